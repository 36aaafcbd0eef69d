package api

import (
	"cmp"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/schedules"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

// schedulesPerPage of the largest definitions fit one reply.
const schedulesPerPage = 50

type scheduleView struct {
	Name   string `json:"name"`
	Scope  string `json:"scope,omitempty" doc:"The tenant whose key put it; absent in the shared scope"`
	Tenant string `json:"tenant" doc:"The tenant of its jobs"`
	schedules.Definition
	KeyID     string            `json:"key_id,omitempty" doc:"The key whose rights it has: an id, or admin for the first admin key"`
	NextAt    time.Time         `json:"next_at,omitzero" doc:"Absent once its key is revoked"`
	LastAt    time.Time         `json:"last_at,omitzero" doc:"When it last ticked"`
	LastID    string            `json:"last_id,omitempty" doc:"The job or batch that the last tick made. For a graph, its id if it has a callback_url, else its first job"`
	LastJobs  map[string]string `json:"last_jobs,omitempty" doc:"The id of each job of that graph, by its name"`
	LastError string            `json:"last_error,omitempty" doc:"Why the last tick made none"`
	Runs      []schedules.Run   `json:"runs,omitempty" doc:"What came of the last five ticks that made a job, newest first, as far as those jobs are kept"`
}

type schedulePage struct {
	Schedules  []scheduleView `json:"schedules"`
	NextCursor string         `json:"next_cursor,omitempty"`
}

// viewOfSchedule shows what it can of a damaged schedule, whose last_error tells the rest.
func viewOfSchedule(c *web.Call, s queue.Schedule) scheduleView {
	stored, _ := schedules.Read(s)
	last := stored.Made(s.LastID)
	if stored.Caller.Tenant != c.Caller.Tenant {
		stored.Definition = stored.Concealed()
	}
	return scheduleView{
		Name: stored.Name, Scope: stored.Caller.Tenant, Tenant: s.Tenant, Definition: stored.Definition, KeyID: stored.KeyID,
		NextAt: s.NextAt, LastAt: s.LastAt, LastID: last.ID, LastJobs: last.Jobs, LastError: s.LastError,
	}
}

func (s *server) putSchedule(c *web.Call) error {
	var definition schedules.Definition
	if err := c.Decode(&definition); err != nil {
		return err
	}
	schedule, err := schedules.Put(c.Ctx, s.Submit, c.Caller, c.KeyID, c.R.PathValue("name"), definition)
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, viewOfSchedule(c, schedule))
}

func scheduleKey(c *web.Call) (string, error) {
	scope, err := c.TenantFilter(c.Query.Get("scope"))
	return schedules.Key(scope, c.R.PathValue("name")), err
}

func (s *server) getSchedule(c *web.Call) error {
	key, err := scheduleKey(c)
	if err != nil {
		return err
	}
	schedule, err := s.Queue.Schedule(c.Ctx, key)
	if err != nil {
		return web.Missing("schedule", err)
	}
	view := viewOfSchedule(c, schedule)
	if view.Runs, err = schedules.Runs(c.Ctx, s.Queue, schedule); err != nil {
		return err
	}
	return c.Reply(http.StatusOK, view)
}

func (s *server) fireSchedule(c *web.Call) error {
	key, badScope := scheduleKey(c)
	idempotencyKey, badKey := c.IdempotencyKey("")
	if err := cmp.Or(badScope, badKey, c.DecodeOptional(&struct{}{})); err != nil {
		return err
	}
	// It would use a tenant's own credentials and webhook secret. Only an admin could make itself a key for that.
	if c.Role == web.RoleService && c.Query.Get("scope") != "" {
		return web.RefuseField(http.StatusForbidden, "scope", "only the tenant's own keys and an admin may fire its schedules")
	}
	schedule, err := s.Queue.Schedule(c.Ctx, key)
	if err != nil {
		return web.Missing("schedule", err)
	}
	fired, repeated, err := schedules.FireNow(c.Ctx, s.Submit, s.Access, c.Caller, schedule, idempotencyKey)
	if err != nil {
		return err
	}
	c.Log(slog.LevelInfo, "schedule fired", "schedule", c.R.PathValue("name"), "tenant", schedule.Tenant, "made", fired.ID, "repeated", repeated)
	if repeated {
		return c.Reply(http.StatusOK, fired)
	}
	return c.Reply(http.StatusAccepted, fired)
}

func (s *server) deleteSchedule(c *web.Call) error {
	key, err := scheduleKey(c)
	if err != nil {
		return err
	}
	if _, err := s.Queue.Schedule(c.Ctx, key); err != nil {
		return web.Missing("schedule", err)
	}
	if err := web.UnlessGone(s.Queue.DeleteSchedule(c.Ctx, key)); err != nil {
		return err
	}
	return c.NoContent()
}

func (s *server) listSchedules(c *web.Call) error {
	tenant, badTenant := c.TenantFilter(c.Query.Get("tenant"))
	offset, badCursor := c.IntQuery("cursor", 0, 0, math.MaxInt32)
	limit, badLimit := c.IntQuery("limit", schedulesPerPage, 1, queue.MaxPerCall)
	if err := cmp.Or(badTenant, badCursor, badLimit); err != nil {
		return err
	}
	limit = min(limit, schedulesPerPage)
	page := schedulePage{Schedules: []scheduleView{}}
	for more := true; more; {
		var found []queue.Schedule
		var err error
		if found, more, err = s.Queue.SchedulesNamed(c.Ctx, tenant, strings.TrimSpace(c.Query.Get("name")), offset, schedulesPerPage); err != nil {
			return err
		}
		for i, schedule := range found {
			view := viewOfSchedule(c, schedule)
			// What the shared scope runs on a tenant's behalf is not that tenant's to see.
			if c.Caller.Tenant != store.AnyTenant && view.Scope != c.Caller.Tenant {
				continue
			}
			if len(page.Schedules) == limit {
				page.NextCursor = strconv.Itoa(offset + i)
				return c.Reply(http.StatusOK, page)
			}
			if view.Runs, err = schedules.Runs(c.Ctx, s.Queue, schedule); err != nil {
				return err
			}
			page.Schedules = append(page.Schedules, view)
		}
		offset += schedulesPerPage
	}
	return c.Reply(http.StatusOK, page)
}
