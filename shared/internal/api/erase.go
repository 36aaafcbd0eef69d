package api

import (
	"log/slog"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
)

func (s *server) eraseTenant(c *web.Call) error {
	tenant, err := c.TenantFilter(c.R.PathValue("tenant"))
	if err != nil {
		return err
	}
	erase := func(sparedKey string) error {
		// The keys go first, since they can make new jobs.
		if err := s.Access.EraseKeys(c.Ctx, tenant, sparedKey); err != nil {
			return err
		}
		if err := s.Queue.EraseTenant(c.Ctx, tenant); err != nil {
			return err
		}
		return s.Access.EraseWebhookSecret(c.Ctx, tenant)
	}
	// A tenant's own key outlasts the first pass, so that it can ask again after a
	// failure. The second pass takes the key, and whatever it made meanwhile.
	if err = erase(c.KeyID); err == nil && c.Role == web.RoleTenant {
		err = erase("")
	} else if err == nil { // A tenant could otherwise shed its plan, or start its budget afresh.
		err = s.Queue.EraseAccount(c.Ctx, tenant)
	}
	if err != nil {
		return unfinished(c, err)
	}
	c.Log(slog.LevelInfo, "tenant erased", "tenant", tenant)
	return c.NoContent()
}

// unfinished is for work that goes on where it stopped: running out of time is then no fault of Redis's.
func unfinished(c *web.Call, err error) error {
	if deadline, has := c.Ctx.Deadline(); has && !time.Now().Before(deadline) {
		return web.Unavailable("unfinished", time.Second, "part is done, and there was no time for the rest: send the request again")
	}
	return err
}
