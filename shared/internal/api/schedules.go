package api

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/schedules"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

// schedulesPerPage of the largest definitions fit one reply.
const schedulesPerPage = 50

type scheduleView struct {
	Name   string `json:"name"`
	Scope  string `json:"scope,omitempty" doc:"The tenant whose key put it; absent in the shared scope"`
	Tenant string `json:"tenant" doc:"The tenant of its jobs"`
	schedules.Definition
	NextAt    time.Time `json:"next_at"`
	LastAt    time.Time `json:"last_at,omitzero" doc:"When it last ticked"`
	LastID    string    `json:"last_id,omitempty" doc:"The job or batch that the last tick made"`
	LastError string    `json:"last_error,omitempty" doc:"Why the last tick made none"`
}

type schedulePage struct {
	Schedules  []scheduleView `json:"schedules"`
	NextCursor string         `json:"next_cursor,omitempty"`
}

func init() {
	scope := []parameter{{"scope", "The tenant whose key put it; the caller's own scope by default"}}
	register(
		route{
			pattern: "PUT /v1/schedules/{name}", summary: "Create or replace a schedule", allow: submitters, handle: (*call).putSchedule,
			body: schedules.Definition{}, reply: scheduleView{},
		},
		route{pattern: "GET /v1/schedules/{name}", summary: "Read a schedule", allow: readers, handle: (*call).getSchedule, query: scope, reply: scheduleView{}},
		route{
			pattern: "DELETE /v1/schedules/{name}", summary: "Delete a schedule; its jobs stay", allow: submitters, handle: (*call).deleteSchedule,
			query: scope, status: http.StatusNoContent,
		},
		route{
			pattern: "GET /v1/schedules", summary: "List schedules", allow: readers, handle: (*call).listSchedules, reply: schedulePage{},
			query: []parameter{{"tenant", "Only those that make this tenant's jobs"}, {"cursor", "The last page's next_cursor"}, {"limit", "At most 50"}},
		},
	)
}

// viewOfSchedule shows what it can of a damaged schedule, whose last_error tells the rest.
func viewOfSchedule(s queue.Schedule) scheduleView {
	stored, _ := schedules.Read(s)
	if stored.Batch != nil && s.LastID != "" {
		s.LastID = queue.BatchID(s.LastID)
	}
	return scheduleView{
		Name: stored.Name, Scope: stored.Caller.Tenant, Tenant: s.Tenant, Definition: stored.Definition,
		NextAt: s.NextAt, LastAt: s.LastAt, LastID: s.LastID, LastError: s.LastError,
	}
}

func (c *call) putSchedule() error {
	var definition schedules.Definition
	if err := c.decode(&definition); err != nil {
		return err
	}
	schedule, err := schedules.Put(c.ctx, c.jobs, c.caller, c.r.PathValue("name"), definition)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, viewOfSchedule(schedule))
}

func (c *call) scheduleKey() (string, error) {
	scope, err := c.tenantFilter(c.query.Get("scope"))
	return schedules.Key(scope, c.r.PathValue("name")), err
}

func (c *call) getSchedule() error {
	key, err := c.scheduleKey()
	if err != nil {
		return err
	}
	schedule, err := c.jobs.Queue.Schedule(c.ctx, key)
	if err != nil {
		return missing("schedule", err)
	}
	return c.reply(http.StatusOK, viewOfSchedule(schedule))
}

func (c *call) deleteSchedule() error {
	key, err := c.scheduleKey()
	if err != nil {
		return err
	}
	if _, err := c.jobs.Queue.Schedule(c.ctx, key); err != nil {
		return missing("schedule", err)
	}
	if err := unlessGone(c.jobs.Queue.DeleteSchedule(c.ctx, key)); err != nil {
		return err
	}
	return c.noContent()
}

func (c *call) listSchedules() error {
	tenant, badTenant := c.tenantFilter(c.query.Get("tenant"))
	offset, badCursor := c.intQuery("cursor", 0, 0, math.MaxInt32)
	limit, badLimit := c.intQuery("limit", schedulesPerPage, 1, queue.MaxPerCall)
	if err := cmp.Or(badTenant, badCursor, badLimit); err != nil {
		return err
	}
	limit = min(limit, schedulesPerPage)
	found, more, err := c.jobs.Queue.Schedules(c.ctx, tenant, offset, limit)
	if err != nil {
		return err
	}
	page := schedulePage{Schedules: []scheduleView{}}
	for _, schedule := range found {
		// What the shared scope runs on a tenant's behalf is not that tenant's to see.
		if view := viewOfSchedule(schedule); c.caller.Tenant == queue.AnyTenant || view.Scope == c.caller.Tenant {
			page.Schedules = append(page.Schedules, view)
		}
	}
	if more {
		page.NextCursor = strconv.Itoa(offset + limit)
	}
	return c.reply(http.StatusOK, page)
}
