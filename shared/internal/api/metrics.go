package api

import (
	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/metrics"
)

func (s *server) metrics(c *web.Call) error {
	text, err := metrics.Prometheus(c.Ctx, s.Queue)
	if err != nil {
		return err
	}
	c.W.Header().Set("Content-Type", metrics.PrometheusType)
	_, _ = c.W.Write(text) // Nobody is left to tell of a failure.
	return nil
}
