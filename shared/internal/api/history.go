package api

import (
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/metrics"
	"github.com/sluiceq/sluice/shared/job"
)

func (s *server) getHistory(c *web.Call) error {
	span, err := c.DurationQuery("span")
	if err != nil {
		return err
	}
	if c.Query.Get("span") == "" {
		span = time.Hour
	}
	if span < time.Minute || span > 24*time.Hour {
		return job.Invalid("span", "must be from 1m to 24h")
	}
	history, err := metrics.ReadHistory(c.Ctx, s.Queue, span)
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, history)
}
