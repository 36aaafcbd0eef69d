// Package metrics gives the queue's metrics to CloudWatch, Prometheus and the dashboard's charts.
// They are read from Redis, so any one process speaks for the whole deployment.
package metrics

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

const namespace = "Sluice"

// WriteEMF writes one line of CloudWatch's embedded metric format for each queue
// that is not idle, and one for the deployment. Counts are of what has happened
// since the call before, by whichever process.
func WriteEMF(ctx context.Context, w io.Writer, jobs *queue.Store, deployment string) error {
	health, err := jobs.Health(ctx)
	if err != nil {
		return fmt.Errorf("read the metrics: %w", err)
	}
	queues, err := jobs.Queues(ctx, store.AnyTenant)
	if err != nil {
		return fmt.Errorf("read the metrics: %w", err)
	}
	before, err := jobs.SwapReported(ctx, queues)
	if err != nil {
		return fmt.Errorf("note what is reported: %w", err)
	}

	var whole period
	for i, status := range queues {
		var one period
		one.add(status, before[i])
		whole.add(status, before[i])
		// CloudWatch bills a metric for each hour in which it has a value, even a zero.
		if one == (period{}) {
			continue
		}
		if err := writeEvent(w, health.Now, one.metrics(), dimension{"Deployment", deployment}, dimension{"Queue", status.Name}); err != nil {
			return err
		}
	}
	return writeEvent(w, health.Now, append(whole.metrics(), healthMetrics(health)...), dimension{"Deployment", deployment})
}

type metric struct {
	Name  string
	Unit  string
	value float64
}

func count(name string, n int64) metric           { return metric{name, "Count", float64(n)} }
func seconds(name string, d time.Duration) metric { return metric{name, "Seconds", d.Seconds()} }

func healthMetrics(health queue.Health) []metric {
	metrics := []metric{seconds("DispatcherAgeSeconds", age(health.Now, health.DispatcherAt)), count("ReaperRuns", 1)}
	if memory := health.Memory; memory.MaxBytes > 0 {
		metrics = append(metrics, metric{"RedisMemoryPercent", "Percent", 100 * float64(memory.UsedBytes) / float64(memory.MaxBytes)})
	}
	return metrics
}

// period is one queue or several: their state now, and their events since the last report.
type period struct {
	backlog, running, openCircuits                      int64
	done, failed, cancelled, retried, reclaimed, tokens int64
	cost, wasted                                        money.Amount
	oldestWait                                          time.Duration
	wait, run                                           mean
}

func (p *period) add(status queue.Status, before queue.Totals) {
	p.backlog += int64(status.Counts.Queued)
	p.running += int64(status.Counts.Running)
	p.oldestWait = max(p.oldestWait, status.OldestWait)
	if status.Circuit.Open {
		p.openCircuits++
	}
	now := status.Totals
	p.done += growth(now.Done, before.Done)
	p.failed += growth(now.Failed, before.Failed)
	p.cancelled += growth(now.Cancelled, before.Cancelled)
	p.retried += growth(now.Retried, before.Retried)
	p.reclaimed += growth(now.Reclaimed, before.Reclaimed)
	p.tokens += growth(now.Tokens, before.Tokens)
	p.cost += growth(now.Cost, before.Cost)
	p.wasted += growth(now.Wasted, before.Wasted)
	p.wait.add(now.Wait, before.Wait)
	p.run.add(now.Run, before.Run)
}

// growth is never negative, though two reapers at once can report out of order.
func growth[T ~int64](now, before T) T { return max(now-before, 0) }

func (p *period) metrics() []metric {
	metrics := []metric{
		count("Backlog", p.backlog), count("Running", p.running), seconds("OldestWaitSeconds", p.oldestWait), count("CircuitOpen", p.openCircuits),
		count("Done", p.done), count("Failed", p.failed), count("Cancelled", p.cancelled),
		count("Retried", p.retried), count("Reclaimed", p.reclaimed), count("Tokens", p.tokens),
	}
	if p.cost > 0 { // Zero may be for want of a price.
		metrics = append(metrics, metric{"CostUSD", "None", p.cost.USD()}, metric{"WastedUSD", "None", p.wasted.USD()})
	}
	return append(append(metrics, p.wait.metrics("WaitSeconds")...), p.run.metrics("RunSeconds")...)
}

type mean struct {
	sum   time.Duration
	count int64
}

func (m *mean) add(now, before queue.Histogram) {
	m.sum += growth(now.Sum, before.Sum)
	for i := range now.Buckets {
		m.count += growth(now.Buckets[i], before.Buckets[i])
	}
}

// metrics gives none for an idle period, whose zero would pull averages down.
func (m *mean) metrics(name string) []metric {
	if m.count == 0 {
		return nil
	}
	return []metric{seconds(name, m.sum/time.Duration(m.count))}
}

type dimension struct{ name, value string }

func writeEvent(w io.Writer, at time.Time, metrics []metric, dimensions ...dimension) error {
	event := map[string]any{}
	var names []string
	for _, d := range dimensions {
		event[d.name], names = d.value, append(names, d.name)
	}
	for _, m := range metrics {
		event[m.Name] = m.value
	}
	event["_aws"] = map[string]any{
		"Timestamp":         at.UnixMilli(),
		"CloudWatchMetrics": []any{map[string]any{"Namespace": namespace, "Dimensions": [][]string{names}, "Metrics": metrics}},
	}
	return json.NewEncoder(w).Encode(event)
}
