package metrics

import (
	"context"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

const maxSteps = 60

// History is what the queues did in each of up to 60 steps. The last step is the one under way.
type History struct {
	Start       time.Time      `json:"start" doc:"When the first step begins"`
	StepSeconds int            `json:"step_seconds"`
	Queues      []QueueHistory `json:"queues"`
}

// QueueHistory has one number for each step in each list.
type QueueHistory struct {
	Name   string  `json:"name"`
	Done   []int64 `json:"done" doc:"Jobs done in each step"`
	Failed []int64 `json:"failed" doc:"Jobs that failed for good in each step"`
	Queued []int   `json:"queued" doc:"The largest backlog seen in each step. It is looked at once a second"`
}

// ReadHistory gives the span that ends now.
func ReadHistory(ctx context.Context, jobs *queue.Store, span time.Duration) (History, error) {
	queues, err := jobs.Queues(ctx, store.AnyTenant)
	if err != nil {
		return History{}, err
	}
	now, err := jobs.Now(ctx)
	if err != nil {
		return History{}, err
	}
	axis := axisOf(now, span)
	history := History{Start: axis.start.UTC(), StepSeconds: int(axis.step.Seconds()), Queues: make([]QueueHistory, len(queues))}
	for i, status := range queues {
		samples, err := jobs.Samples(ctx, status.Name, int(now.Sub(axis.start)/time.Minute)+1)
		if err != nil {
			return History{}, err
		}
		present := queue.Sample{Minute: now, Done: status.Totals.Done, Failed: status.Totals.Failed, Queued: status.Counts.Queued}
		history.Queues[i] = axis.spread(status.Name, append(samples, present))
	}
	return history, nil
}

type timeAxis struct {
	start time.Time
	step  time.Duration
	steps int
}

func axisOf(now time.Time, span time.Duration) timeAxis {
	step := time.Duration(divideUp(span, maxSteps*time.Minute)) * time.Minute
	steps := divideUp(span, step)
	// Steps begin at fixed times, so that a chart keeps its shape between reads.
	return timeAxis{start: now.Truncate(step).Add(time.Duration(1-steps) * step), step: step, steps: steps}
}

func divideUp(a, b time.Duration) int { return int((a + b - 1) / b) }

// spread counts what happened between two samples in the step of the earlier one.
func (a timeAxis) spread(name string, samples []queue.Sample) QueueHistory {
	history := QueueHistory{Name: name, Done: make([]int64, a.steps), Failed: make([]int64, a.steps), Queued: make([]int, a.steps)}
	for i, sample := range samples {
		step := int(sample.Minute.Sub(a.start) / a.step)
		if sample.Minute.Before(a.start) || step >= a.steps {
			continue
		}
		history.Queued[step] = max(history.Queued[step], sample.Queued)
		if i+1 < len(samples) {
			history.Done[step] += growth(samples[i+1].Done, sample.Done)
			history.Failed[step] += growth(samples[i+1].Failed, sample.Failed)
		}
	}
	return history
}
