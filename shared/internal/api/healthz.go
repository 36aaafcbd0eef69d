package api

import (
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

func init() {
	register(route{
		pattern: "GET /healthz", summary: "Fail unless jobs are accepted and dispatched", allow: unguarded, anyQuery: true,
		handle: (*call).healthz, reply: healthy{},
	})
}

type healthy struct {
	Status string `json:"status" enum:"ok"`
}

func (c *call) healthz() error {
	health, err := c.jobs.Queue.Health(c.ctx)
	switch {
	case err != nil:
		return err
	case c.jobs.Queue.Full(c.ctx):
		return queue.ErrFull
	case !health.DispatcherLive:
		return unavailable("no_dispatcher", 5*time.Second, "jobs are accepted, but no dispatcher is running")
	}
	return c.reply(http.StatusOK, healthy{Status: "ok"})
}
