package api

import (
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/metrics"
	"github.com/sluiceq/sluice/shared/job"
)

func init() {
	register(route{
		pattern: "GET /v1/history", summary: "Read each queue's outcomes and backlog over time", allow: overseers,
		handle: (*call).getHistory, reply: metrics.History{},
		query: []parameter{{"span", "How far back: from 1m to 24h, and 1h by default"}},
	})
}

func (c *call) getHistory() error {
	span, err := c.durationQuery("span")
	if err != nil {
		return err
	}
	if c.query.Get("span") == "" {
		span = time.Hour
	}
	if span < time.Minute || span > 24*time.Hour {
		return job.Invalid("span", "must be from 1m to 24h")
	}
	history, err := metrics.ReadHistory(c.ctx, c.jobs.Queue, span)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, history)
}
