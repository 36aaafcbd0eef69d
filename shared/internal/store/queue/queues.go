package queue

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// Limits hold for a queue across all processes. Zero means none; Concurrency is never zero.
type Limits struct {
	Concurrency       int `json:"concurrency"`
	TenantConcurrency int `json:"tenant_concurrency"`
	RequestsPerMinute int `json:"requests_per_minute"`
	TokensPerMinute   int `json:"tokens_per_minute"`
	MaxBacklog        int `json:"max_backlog"`
	TenantBacklog     int `json:"tenant_backlog"`
}

// queueNames includes queues that are no longer configured: they may still have jobs.
func (s *Store) queueNames(ctx context.Context) ([]string, error) {
	return store.Command(ctx, s.redis, func(ctx context.Context) ([]string, error) {
		return s.redis.Client.SMembers(ctx, s.key("queues")).Result()
	})
}

// Override changes a queue's live settings. limits is keyed by the JSON names of
// Limits, and a nil value restores the configured one. A nil paused stays as it is.
func (s *Store) Override(ctx context.Context, name string, paused *bool, limits map[string]*int) error {
	if _, err := s.Queue(ctx, store.AnyTenant, name); err != nil {
		return err
	}
	args := []any{name}
	if paused != nil {
		args = append(args, "paused", *paused)
	}
	for limit, value := range limits {
		if value == nil {
			args = append(args, limit, "")
		} else {
			args = append(args, limit, *value)
		}
	}
	_, err := s.run(ctx, overrideScript, args...)
	return err
}

// Counts is how many jobs are in each state.
type Counts struct {
	Queued    int `json:"queued"`
	Running   int `json:"running"`
	Done      int `json:"done"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
}

func parseCounts(r reply) Counts {
	return Counts{Queued: r.number(0), Running: r.number(1), Done: r.number(2), Failed: r.number(3), Cancelled: r.number(4)}
}

// Status is a queue now. Counts, SlotsUsed and OldestWait are of the tenant that
// was asked about; DoneAt, Totals and Causes are given only for AnyTenant.
type Status struct {
	Name   string
	Paused bool
	// Limits are those in force. Configured are those without overrides.
	Limits, Configured Limits
	// Overrides are keyed by the JSON names of Limits.
	Overrides map[string]int
	Hours     Hours
	Counts    Counts
	SlotsUsed int
	// OldestWait leaves out jobs that are not due, have snoozed or wait for other jobs, and the time outside Hours.
	OldestWait time.Duration
	// HeldBy is what would hold back a job that is due, or nil.
	HeldBy *job.Waiting
	// Holds are why its jobs do wait, by a sample of them.
	Holds []Hold
	// Outage is nil unless there is one.
	Outage  *Outage
	DoneAt  time.Time
	Circuit Circuit
	Totals  Totals
	// Causes counts the failed jobs by their error's code, for up to 100 codes.
	Causes map[string]int

	// declared says that it is a remote kind's.
	declared bool
}

// Circuit is the state of a queue's circuit breaker, as far as it concerns the tenant that was asked about.
type Circuit struct {
	Open bool
	// Tenants are the only ones that it holds. None means all.
	Tenants []string
	// Probing says that a job which may close it is under way.
	Probing bool
	ProbeAt time.Time
	// Failures is how many have come in a row. Cause is the code of the one that opened it.
	Failures int
	Cause    string
}

// storedCircuit is as lua/lib/circuit.lua declares it.
type storedCircuit struct {
	Cause   string
	ProbeAt int64 `json:"probe_at"`
	// Probes is an object, or else false.
	Probes any
}

func circuitFor(tenant string, failures int, open map[string]storedCircuit) Circuit {
	circuit := Circuit{Failures: failures}
	for _, holder := range slices.Sorted(maps.Keys(open)) {
		if holder != "*" && tenant != store.AnyTenant && holder != store.Escape(tenant) {
			continue
		}
		if holder != "*" {
			circuit.Tenants = append(circuit.Tenants, store.Unescape(holder))
		}
		stored := open[holder]
		if at := timeAt(stored.ProbeAt); !circuit.Open || at.Before(circuit.ProbeAt) {
			circuit.Cause, circuit.ProbeAt = stored.Cause, at
		}
		_, probing := stored.Probes.(map[string]any)
		circuit.Open, circuit.Probing = true, circuit.Probing || probing
	}
	return circuit
}

// Queues describes, by name, the queues that are configured, are a remote kind's, or have jobs.
func (s *Store) Queues(ctx context.Context, tenant string) ([]Status, error) {
	return s.statuses(ctx, tenant)
}

// Queue describes one queue.
func (s *Store) Queue(ctx context.Context, tenant, name string) (Status, error) {
	statuses, err := s.statuses(ctx, tenant, store.Escape(name))
	if err != nil {
		return Status{}, err
	}
	if len(statuses) == 0 {
		return Status{}, store.ErrNotFound
	}
	return statuses[0], nil
}

func (s *Store) statuses(ctx context.Context, tenant string, names ...string) ([]Status, error) {
	answers, err := s.run(ctx, statusScript, withAll([]any{store.Escape(tenant)}, names)...)
	var statuses []Status
	for i := range answers {
		if status := parseStatus(tenant, answers.list(i)); s.HasQueue(status.Name) || status.declared || status.Counts != (Counts{}) {
			statuses = append(statuses, status)
		}
	}
	slices.SortFunc(statuses, func(a, b Status) int { return strings.Compare(a.Name, b.Name) })
	return statuses, err
}

func parseStatus(tenant string, answer reply) Status {
	var stored struct {
		Config
		Overrides json.RawMessage          `json:"overrides"`
		Declared  json.RawMessage          `json:"declared"`
		Hours     Hours                    `json:"hours"`
		Paused    bool                     `json:"paused"`
		Failures  int                      `json:"failures"`
		Circuits  map[string]storedCircuit `json:"circuits"`
	}
	_ = json.Unmarshal([]byte(answer.text(0)), &stored) // The script has just encoded it.
	status := Status{
		Name: stored.Name, Paused: stored.Paused, Hours: stored.Hours, Limits: stored.Limits, Configured: stored.Limits,
		Counts: parseCounts(answer.list(1)), SlotsUsed: answer.number(2), OldestWait: answer.duration(3),
		Circuit: circuitFor(tenant, stored.Failures, stored.Circuits),
		Totals:  parseTotals(answer.list(6).texts()), Causes: map[string]int{}, declared: stored.Declared != nil,
	}
	_ = json.Unmarshal(stored.Overrides, &status.Limits) // Most queues have none.
	_ = json.Unmarshal(stored.Overrides, &status.Overrides)
	status.Holds, status.DoneAt, status.Outage = parseHolds(answer.list(8)), answer.time(9), outageOf(status, answer.list(10))
	if reason := answer.text(4); reason != "" {
		status.HeldBy = &job.Waiting{Reason: job.Reason(reason), Until: answer.time(5)}
		if at := slices.IndexFunc(status.Holds, func(hold Hold) bool { return hold.Reason == status.HeldBy.Reason }); at >= 0 {
			status.HeldBy.Limit = status.Holds[at].Limit
		}
	}
	for causes, i := answer.list(7), 0; i < len(causes); i += 2 {
		status.Causes[causes.text(i)] = causes.number(i + 1)
	}
	return status
}

// HistogramBounds are the upper bounds of a Histogram's buckets, as in lua/lib/stats.lua.
var HistogramBounds = [...]time.Duration{
	10 * time.Millisecond, 100 * time.Millisecond, 500 * time.Millisecond, time.Second, 5 * time.Second,
	15 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour,
}

// Totals count what has happened in a queue since it was made.
type Totals struct {
	Done, Failed, Cancelled, Retried, Reclaimed, Tokens int64
	// Cost, of which Wasted is a part, is that of the calls with a price. Unpriced counts the others.
	Cost, Wasted money.Amount
	Unpriced     int64
	// Wait is from being due to the first start. Run is the length of each attempt.
	Wait, Run Histogram
}

// Histogram counts durations. Each is in one bucket; the last has those above every bound.
type Histogram struct {
	Buckets [len(HistogramBounds) + 1]int64
	Sum     time.Duration
}

func parseTotals(pairs []string) Totals {
	counters := map[string]int64{}
	for pair := range slices.Chunk(pairs, 2) {
		counters[pair[0]] = integer(pair[1])
	}
	histogram := func(name string) Histogram {
		h := Histogram{Sum: millis(counters[name])}
		for i := range h.Buckets {
			h.Buckets[i] = counters[name+strconv.Itoa(i+1)]
		}
		return h
	}
	return Totals{
		Done: counters["done"], Failed: counters["failed"], Cancelled: counters["cancelled"], Retried: counters["retried"],
		Reclaimed: counters["reclaimed"], Tokens: counters["tokens"], Wait: histogram("wait"), Run: histogram("run"),
		Cost: money.Amount(counters["cost"]), Wasted: money.Amount(counters["wasted"]), Unpriced: counters["unpriced"],
	}
}
