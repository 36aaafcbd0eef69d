package api

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// maxLimit keeps the scripts' arithmetic exact.
const maxLimit = 1_000_000_000

func init() {
	tenant := []parameter{{"tenant", "Count only this tenant's jobs"}}
	register(
		route{pattern: "GET /v1/queues", summary: "List the queues", allow: readers, handle: (*call).listQueues, query: tenant, reply: queueList{}},
		route{pattern: "GET /v1/queues/{name}", summary: "Read a queue", allow: readers, handle: (*call).getQueue, query: tenant, reply: queueView{}},
		route{
			pattern: "PATCH /v1/queues/{name}", summary: "Pause a queue or override its limits", allow: roleAdmin, handle: (*call).patchQueue,
			body: queuePatch{}, reply: queueView{},
		},
		route{
			pattern: "POST /v1/queues/{name}/redrive", summary: "Retry failed jobs, oldest first", allow: submitters, handle: (*call).redrive,
			body: redriveFilter{}, reply: redriven{},
		},
	)
}

type queueList struct {
	Queues []queueView `json:"queues"`
}

type queueView struct {
	Name   string       `json:"name"`
	Paused bool         `json:"paused"`
	Counts queue.Counts `json:"counts"`
	queue.Limits
	Configured          queue.Limits   `json:"configured" doc:"The limits without overrides. Zero means none"`
	SlotsUsed           int            `json:"slots_used" doc:"Jobs that count against concurrency"`
	OldestQueuedSeconds float64        `json:"oldest_queued_seconds" doc:"Leaves out jobs that are not due, or wait for other jobs"`
	Waiting             *job.Waiting   `json:"waiting,omitempty" doc:"What would hold back a job that is due"`
	Circuit             queueCircuit   `json:"circuit"`
	FailedByCode        map[string]int `json:"failed_by_code,omitempty" doc:"Absent where one tenant is counted"`
}

type queueCircuit struct {
	State    string    `json:"state" enum:"closed,open,probing"`
	Failures int       `json:"failures" doc:"How many have come in a row"`
	Cause    string    `json:"cause,omitempty" doc:"The error code that opened it"`
	ProbeAt  time.Time `json:"probe_at,omitzero"`
}

func viewQueue(status queue.Status) queueView {
	circuit := queueCircuit{State: "closed", Failures: status.Circuit.Failures}
	if status.Circuit.Open {
		circuit.State, circuit.Cause, circuit.ProbeAt = "open", status.Circuit.Cause, status.Circuit.ProbeAt
	}
	if status.Circuit.Probing {
		circuit.State = "probing"
	}
	return queueView{
		Name: status.Name, Paused: status.Paused, Counts: status.Counts, Limits: status.Limits, Configured: status.Configured,
		SlotsUsed: status.SlotsUsed, OldestQueuedSeconds: status.OldestWait.Seconds(), Waiting: status.HeldBy,
		Circuit: circuit, FailedByCode: status.Causes,
	}
}

func (c *call) listQueues() error {
	tenant, err := c.tenantFilter(c.query.Get("tenant"))
	if err != nil {
		return err
	}
	statuses, err := c.jobs.Queue.Queues(c.ctx, tenant)
	if err != nil {
		return err
	}
	list := queueList{Queues: make([]queueView, len(statuses))}
	for i, status := range statuses {
		list.Queues[i] = viewQueue(status)
	}
	return c.reply(http.StatusOK, list)
}

func (c *call) getQueue() error {
	tenant, err := c.tenantFilter(c.query.Get("tenant"))
	if err != nil {
		return err
	}
	status, err := c.jobs.Queue.Queue(c.ctx, tenant, c.r.PathValue("name"))
	if err != nil {
		return missing("queue", err)
	}
	return c.reply(http.StatusOK, viewQueue(status))
}

// patched is a field of a PATCH, in which null differs from absent.
type patched[T any] struct {
	given bool
	value *T
}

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

func (c *call) patchQueue() error {
	var patch queuePatch
	if err := c.decode(&patch); err != nil {
		return err
	}
	name := c.r.PathValue("name")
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
	if err := c.jobs.Queue.Override(c.ctx, name, paused, limits); err != nil {
		return missing("queue", err)
	}
	c.log(slog.LevelInfo, "queue changed", changes...)
	return c.getQueue()
}

type redriveFilter struct {
	Code   string `json:"code,omitempty" doc:"Only jobs that failed with this error code"`
	Tenant string `json:"tenant,omitempty"`
	Kind   string `json:"kind,omitempty"`
}

type redriven struct {
	Retried int `json:"retried"`
}

func (c *call) redrive() error {
	var asked redriveFilter
	if err := c.decodeOptional(&asked); err != nil {
		return err
	}
	tenant, err := c.tenantFilter(asked.Tenant)
	if err != nil {
		return err
	}
	if err := c.mayRun(asked.Kind); err != nil {
		return err
	}
	name := c.r.PathValue("name")
	if _, err := c.jobs.Queue.Queue(c.ctx, c.caller.Tenant, name); err != nil {
		return missing("queue", err)
	}
	retried, err := c.jobs.Queue.Redrive(c.ctx, queue.Filter{Queue: name, Tenant: tenant, Code: asked.Code, Kind: asked.Kind})
	c.log(slog.LevelInfo, "queue redriven", "queue", name, "code", asked.Code, "tenant", tenant, "kind", asked.Kind, "retried", retried)
	if err != nil {
		return c.unfinished(err)
	}
	return c.reply(http.StatusOK, redriven{Retried: retried})
}
