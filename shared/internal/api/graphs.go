package api

import (
	"log/slog"
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

func (s *server) submitGraph(c *web.Call) error {
	var graph submit.Graph
	err := c.Decode(&graph)
	if err != nil {
		return err
	}
	if graph.IdempotencyKey, err = c.IdempotencyKey(graph.IdempotencyKey); err != nil {
		return err
	}
	made, repeated, err := s.Submit.SubmitGraph(c.Ctx, c.Caller, graph)
	if err != nil {
		return err
	}
	for _, node := range graph.Jobs {
		c.Log(slog.LevelInfo, "job submitted", "job", made.Jobs[node.Name], "kind", node.Kind, "repeated", repeated)
	}
	if repeated {
		return c.Reply(http.StatusOK, made)
	}
	return c.Reply(http.StatusAccepted, made)
}
