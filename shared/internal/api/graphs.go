package api

import (
	"log/slog"
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/submit"
)

type graphView struct {
	Jobs map[string]string `json:"jobs" doc:"The id of each job, by its name"`
}

func init() {
	register(route{
		pattern: "POST /v1/graphs", summary: "Submit jobs that depend on each other, all or none", allow: submitters, handle: (*call).submitGraph,
		headers: []parameter{{"Idempotency-Key", "The same as idempotency_key"}},
		body:    submit.Graph{}, reply: graphView{}, status: http.StatusAccepted,
	})
}

func (c *call) submitGraph() error {
	var graph submit.Graph
	err := c.decode(&graph)
	if err != nil {
		return err
	}
	if graph.IdempotencyKey, err = c.idempotencyKey(graph.IdempotencyKey); err != nil {
		return err
	}
	ids, repeated, err := c.jobs.SubmitGraph(c.ctx, c.caller, graph)
	if err != nil {
		return err
	}
	for _, node := range graph.Jobs {
		c.log(slog.LevelInfo, "job submitted", "job", ids[node.Name], "kind", node.Kind, "repeated", repeated)
	}
	if repeated {
		return c.reply(http.StatusOK, graphView{ids})
	}
	return c.reply(http.StatusAccepted, graphView{ids})
}
