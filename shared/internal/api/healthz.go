package api

import (
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/store"
)

type healthy struct {
	Status string `json:"status" enum:"ok"`
}

func (s *server) healthz(c *web.Call) error {
	health, err := s.Queue.Health(c.Ctx)
	switch {
	case err != nil:
		return err
	case s.Queue.Full(c.Ctx):
		return store.ErrFull
	case !health.DispatcherLive:
		return web.Unavailable("no_dispatcher", 5*time.Second, "jobs are accepted, but no dispatcher is running")
	}
	return c.Reply(http.StatusOK, healthy{Status: "ok"})
}
