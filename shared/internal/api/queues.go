package api

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// maxLimit keeps the scripts' arithmetic exact.
const maxLimit = 1_000_000_000

type queueList struct {
	Queues []queueView `json:"queues"`
}

type queueView struct {
	Name   string       `json:"name"`
	Paused bool         `json:"paused"`
	Counts queue.Counts `json:"counts"`
	queue.Limits
	Configured          queue.Limits   `json:"configured" doc:"The limits without overrides. Zero means none"`
	Overrides           map[string]int `json:"overrides,omitempty" doc:"The limits that were set through the API, even if to the configured value"`
	Hours               queue.Hours    `json:"hours,omitzero" doc:"The only ones in which its jobs start"`
	SlotsUsed           int            `json:"slots_used" doc:"Jobs that count against concurrency"`
	OldestQueuedSeconds float64        `json:"oldest_queued_seconds" doc:"Leaves out jobs that are not due, have snoozed, or wait for other jobs, and the time before the queue's hours began"`
	Waiting             *job.Waiting   `json:"waiting,omitempty" doc:"What would hold back a job that is due"`
	Holds               []queue.Hold   `json:"holds,omitempty" doc:"Why its jobs wait, by a sample: the first in each line, and some that a quota or a budget holds"`
	Outage              *queue.Outage  `json:"outage,omitempty" doc:"Absent unless its provider is in trouble"`
	LastDoneAt          time.Time      `json:"last_done_at,omitzero" doc:"To about a second. Absent where one tenant is counted"`
	Circuit             queueCircuit   `json:"circuit"`
	FailedByCode        map[string]int `json:"failed_by_code,omitempty" doc:"Absent where one tenant is counted"`
}

type queueCircuit struct {
	State    string    `json:"state" enum:"closed,open,probing"`
	Tenants  []string  `json:"tenants,omitempty" doc:"The only tenants that it holds. Absent if it holds all"`
	Failures int       `json:"failures" doc:"How many have come in a row"`
	Cause    string    `json:"cause,omitempty" doc:"The error code that opened it"`
	ProbeAt  time.Time `json:"probe_at,omitzero"`
}

func viewQueue(status queue.Status) queueView {
	circuit := queueCircuit{State: "closed", Failures: status.Circuit.Failures, Tenants: status.Circuit.Tenants}
	if status.Circuit.Open {
		circuit.State, circuit.Cause, circuit.ProbeAt = "open", status.Circuit.Cause, status.Circuit.ProbeAt
	}
	if status.Circuit.Probing {
		circuit.State = "probing"
	}
	return queueView{
		Name: status.Name, Paused: status.Paused, Counts: status.Counts, Limits: status.Limits, Configured: status.Configured, Hours: status.Hours,
		SlotsUsed: status.SlotsUsed, OldestQueuedSeconds: status.OldestWait.Seconds(), Waiting: status.HeldBy,
		Overrides: status.Overrides, Holds: status.Holds, Outage: status.Outage, LastDoneAt: status.DoneAt, Circuit: circuit, FailedByCode: status.Causes,
	}
}

func (s *server) listQueues(c *web.Call) error {
	tenant, err := c.TenantFilter(c.Query.Get("tenant"))
	if err != nil {
		return err
	}
	statuses, err := s.Queue.Queues(c.Ctx, tenant)
	if err != nil {
		return err
	}
	list := queueList{Queues: make([]queueView, len(statuses))}
	for i, status := range statuses {
		list.Queues[i] = viewQueue(status)
	}
	return c.Reply(http.StatusOK, list)
}

func (s *server) getQueue(c *web.Call) error {
	tenant, err := c.TenantFilter(c.Query.Get("tenant"))
	if err != nil {
		return err
	}
	status, err := s.Queue.Queue(c.Ctx, tenant, c.R.PathValue("name"))
	if err != nil {
		return web.Missing("queue", err)
	}
	return c.Reply(http.StatusOK, viewQueue(status))
}

// patched is a field of a PATCH, in which null differs from absent.
type patched[T any] struct {
	given bool
	value *T
}

func (patched[T]) Forms() []any { return []any{new(T)} }

func (p *patched[T]) UnmarshalJSON(text []byte) error {
	p.given = true
	return json.Unmarshal(text, &p.value)
}

type queuePatch struct {
	Paused            patched[bool] `json:"paused,omitzero" doc:"Running jobs finish, and no other starts"`
	Concurrency       patched[int]  `json:"concurrency,omitzero" doc:"At least 1. null restores the configured value"`
	TenantConcurrency patched[int]  `json:"tenant_concurrency,omitzero" doc:"0 lifts the limit. null restores the configured value"`
	RequestsPerMinute patched[int]  `json:"requests_per_minute,omitzero" doc:"0 lifts the limit. null restores the configured value"`
	TokensPerMinute   patched[int]  `json:"tokens_per_minute,omitzero" doc:"0 lifts the limit. null restores the configured value"`
}

func (s *server) patchQueue(c *web.Call) error {
	var patch queuePatch
	if err := c.Decode(&patch); err != nil {
		return err
	}
	name := c.R.PathValue("name")
	limits, changes := map[string]*int{}, []any{"queue", name}
	for _, limit := range []struct {
		name  string
		least int
		patched[int]
	}{
		{"concurrency", 1, patch.Concurrency}, {"tenant_concurrency", 0, patch.TenantConcurrency},
		{"requests_per_minute", 0, patch.RequestsPerMinute}, {"tokens_per_minute", 0, patch.TokensPerMinute},
	} {
		switch {
		case !limit.given:
		case limit.value == nil:
			limits[limit.name], changes = nil, append(changes, limit.name, "configured")
		case *limit.value < limit.least || *limit.value > maxLimit:
			return job.Invalid(limit.name, "must be from %d to %d, or null for the configured value", limit.least, maxLimit)
		default:
			limits[limit.name], changes = limit.value, append(changes, limit.name, *limit.value)
		}
	}
	var paused *bool
	if patch.Paused.given {
		paused = new(patch.Paused.value != nil && *patch.Paused.value)
		changes = append(changes, "paused", *paused)
	}
	if err := s.Queue.Override(c.Ctx, name, paused, limits); err != nil {
		return web.Missing("queue", err)
	}
	c.Log(slog.LevelInfo, "queue changed", changes...)
	return s.getQueue(c)
}
