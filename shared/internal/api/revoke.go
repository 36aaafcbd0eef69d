package api

import (
	"errors"
	"log/slog"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/schedules"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/job"
)

// revokeKey deletes the key last, so that a request which fails can be sent again.
func (s *server) revokeKey(c *web.Call) error {
	key, err := s.Access.Key(c.Ctx, c.R.PathValue("id"))
	if err != nil {
		return web.Missing("key", err)
	}
	if c.Query.Has("successor") {
		err = s.handOver(c, key)
	} else {
		err = schedules.Stop(c.Ctx, s.Queue, key)
	}
	if err == nil {
		err = s.Access.DeleteKey(c.Ctx, key.ID)
	}
	if err != nil {
		return unfinished(c, err)
	}
	c.Log(slog.LevelInfo, "key revoked", "id", key.ID, "successor", c.Query.Get("successor"))
	return c.NoContent()
}

func (s *server) handOver(c *web.Call, key access.Key) error {
	successor, err := s.Access.Key(c.Ctx, c.Query.Get("successor"))
	switch {
	case errors.Is(err, store.ErrNotFound), successor.ID == key.ID:
		return job.Invalid("successor", "must be the id of another key")
	case err != nil:
		return err
	case successor.Expired():
		return job.Invalid("successor", "has expired")
	case successor.Tenant != key.Tenant:
		return job.Invalid("successor", "must be of the same scope: two keys of one tenant, or two that are no tenant's")
	case web.RoleNamed(successor.Role)&web.Submitters == 0:
		return job.Invalid("successor", "is a %s key, which cannot submit jobs", successor.Role)
	}
	return schedules.HandOver(c.Ctx, s.Submit, key, successor)
}
