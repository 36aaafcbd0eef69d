package metrics

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// PrometheusType is the media type of what Prometheus gives.
const PrometheusType = "text/plain; version=0.0.4; charset=utf-8"

// Prometheus gives the metrics in Prometheus's text format. It does without the
// client library, whose start-up every cold api function would pay for.
func Prometheus(ctx context.Context, jobs *queue.Store) ([]byte, error) {
	health, err := jobs.Health(ctx)
	if err != nil {
		return nil, err
	}
	queues, err := jobs.Queues(ctx, store.AnyTenant)
	if err != nil {
		return nil, err
	}
	e := &exposition{queues: queues}
	e.states()
	e.totals()
	e.health(health)
	return e.Bytes(), nil
}

type exposition struct {
	bytes.Buffer
	queues []queue.Status
	// family is the name of the metric being written.
	family string
}

func (e *exposition) states() {
	e.begin("jobs", "gauge", "Jobs that are stored now, by state.")
	for _, q := range e.queues {
		e.ofQueue(q, "", float64(q.Counts.Queued), label("state", job.Queued))
		e.ofQueue(q, "", float64(q.Counts.Running), label("state", job.Running))
		e.ofQueue(q, "", float64(q.Counts.Done), label("state", job.Done))
		e.ofQueue(q, "", float64(q.Counts.Failed), label("state", job.Failed))
		e.ofQueue(q, "", float64(q.Counts.Cancelled), label("state", job.Cancelled))
	}
	e.byQueue("oldest_wait_seconds", "gauge", "How long the oldest due job has waited.", func(q queue.Status) float64 { return q.OldestWait.Seconds() })
	e.byQueue("slots_used", "gauge", "Jobs that hold a slot.", func(q queue.Status) float64 { return float64(q.SlotsUsed) })
	e.byQueue("slots", "gauge", "The concurrency limit in force.", func(q queue.Status) float64 { return float64(q.Limits.Concurrency) })
	e.byQueue("paused", "gauge", "1 while the queue is paused.", func(q queue.Status) float64 { return oneIf(q.Paused) })
	e.byQueue("circuit_open", "gauge", "1 while the queue's circuit is open.", func(q queue.Status) float64 { return oneIf(q.Circuit.Open) })
}

func (e *exposition) totals() {
	e.begin("jobs_finished_total", "counter", "Jobs that have reached a final state.")
	for _, q := range e.queues {
		e.ofQueue(q, "", float64(q.Totals.Done), label("state", job.Done))
		e.ofQueue(q, "", float64(q.Totals.Failed), label("state", job.Failed))
		e.ofQueue(q, "", float64(q.Totals.Cancelled), label("state", job.Cancelled))
	}
	e.byQueue("retries_total", "counter", "Attempts after which the job was queued again.", func(q queue.Status) float64 { return float64(q.Totals.Retried) })
	e.byQueue("reclaims_total", "counter", "Leases that expired.", func(q queue.Status) float64 { return float64(q.Totals.Reclaimed) })
	e.byQueue("tokens_total", "counter", "Prompt and completion tokens.", func(q queue.Status) float64 { return float64(q.Totals.Tokens) })

	e.money()

	e.begin("wait_seconds", "histogram", "From a job being due to its first start.")
	for _, q := range e.queues {
		e.histogram(q, q.Totals.Wait)
	}
	e.begin("run_seconds", "histogram", "The length of an attempt.")
	for _, q := range e.queues {
		e.histogram(q, q.Totals.Run)
	}
}

// money gives no cost for a queue that has paid nothing, since that may be for want of a price.
func (e *exposition) money() {
	e.byQueue("unpriced_requests_total", "counter", "LLM calls whose price is unknown.", func(q queue.Status) float64 { return float64(q.Totals.Unpriced) })
	paying := slices.DeleteFunc(slices.Clone(e.queues), func(q queue.Status) bool { return q.Totals.Cost == 0 })
	e.begin("cost_usd_total", "counter", "What the LLM calls with a price have cost.")
	for _, q := range paying {
		e.ofQueue(q, "", q.Totals.Cost.USD(), "")
	}
	e.begin("wasted_usd_total", "counter", "The part of that whose answers nobody got.")
	for _, q := range paying {
		e.ofQueue(q, "", q.Totals.Wasted.USD(), "")
	}
}

func (e *exposition) health(health queue.Health) {
	e.gauge("dispatcher_age_seconds", "Time since a dispatcher last swept.", age(health.Now, health.DispatcherAt).Seconds())
	e.gauge("reaper_age_seconds", "Time since the reaper last swept.", age(health.Now, health.ReaperAt).Seconds())
	if memory := health.Memory; memory.UsedBytes > 0 {
		e.gauge("redis_memory_used_bytes", "Memory that counts towards Redis's maxmemory.", float64(memory.UsedBytes))
	}
	if memory := health.Memory; memory.MaxBytes > 0 {
		e.gauge("redis_memory_max_bytes", "Redis's maxmemory.", float64(memory.MaxBytes))
	}
}

func (e *exposition) begin(name, kind, help string) {
	e.family = "sluice_" + name
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", e.family, help, kind)
}

func (e *exposition) gauge(name, help string, value float64) {
	e.begin(name, "gauge", help)
	fmt.Fprintf(e, "%s %s\n", e.family, number(value))
}

func (e *exposition) byQueue(name, kind, help string, value func(queue.Status) float64) {
	e.begin(name, kind, help)
	for _, q := range e.queues {
		e.ofQueue(q, "", value(q), "")
	}
}

// ofQueue can quote as Go does, since a queue's name is plain ASCII.
func (e *exposition) ofQueue(q queue.Status, suffix string, value float64, moreLabels string) {
	fmt.Fprintf(e, "%s%s{queue=%q%s} %s\n", e.family, suffix, q.Name, moreLabels, number(value))
}

func (e *exposition) histogram(q queue.Status, h queue.Histogram) {
	var upTo int64
	for i, count := range h.Buckets {
		bound := "+Inf"
		if i < len(queue.HistogramBounds) {
			bound = number(queue.HistogramBounds[i].Seconds())
		}
		upTo += count
		e.ofQueue(q, "_bucket", float64(upTo), label("le", bound))
	}
	e.ofQueue(q, "_sum", h.Sum.Seconds(), "")
	e.ofQueue(q, "_count", float64(upTo), "")
}

func label[T ~string](name string, value T) string { return fmt.Sprintf(",%s=%q", name, value) }

func number(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// age counts what has never happened as a day old, so that an alarm on it rings.
func age(now, last time.Time) time.Duration {
	if last.IsZero() {
		return 24 * time.Hour
	}
	return now.Sub(last)
}
