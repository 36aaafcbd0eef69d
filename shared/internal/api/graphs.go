package api

import (
	"log/slog"
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

type graphView struct {
	Jobs map[string]string `json:"jobs" doc:"The id of each job, by its name"`
}

func (s *server) submitGraph(c *web.Call) error {
	var graph submit.Graph
	err := c.Decode(&graph)
	if err != nil {
		return err
	}
	if graph.IdempotencyKey, err = c.IdempotencyKey(graph.IdempotencyKey); err != nil {
		return err
	}
	ids, repeated, err := s.Submit.SubmitGraph(c.Ctx, c.Caller, graph)
	if err != nil {
		return err
	}
	for _, node := range graph.Jobs {
		c.Log(slog.LevelInfo, "job submitted", "job", ids[node.Name], "kind", node.Kind, "repeated", repeated)
	}
	if repeated {
		return c.Reply(http.StatusOK, graphView{ids})
	}
	return c.Reply(http.StatusAccepted, graphView{ids})
}
