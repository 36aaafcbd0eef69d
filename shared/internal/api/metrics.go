package api

import "github.com/sluiceq/sluice/shared/internal/metrics"

func init() {
	register(route{
		pattern: "GET /metrics", summary: "Read the metrics, in Prometheus's text format", allow: overseers,
		handle: (*call).metrics, replyMedia: "text/plain",
	})
}

func (c *call) metrics() error {
	text, err := metrics.Prometheus(c.ctx, c.jobs.Queue)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", metrics.PrometheusType)
	_, _ = c.w.Write(text) // Nobody is left to tell of a failure.
	return nil
}
