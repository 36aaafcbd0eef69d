package schedules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// Run is what has come of one tick.
type Run struct {
	ID    string     `json:"id" doc:"As last_id. For a graph that has failed, the job that did"`
	State job.State  `json:"state" enum:"queued,running,done,failed,cancelled" doc:"A graph or a batch has failed if any of its jobs has"`
	Error *job.Error `json:"error,omitempty" doc:"Why it failed, or why the last attempt of an unfinished job did"`
}

// Runs gives those of a schedule's latest ticks whose jobs are still kept, newest first.
func Runs(ctx context.Context, jobs *queue.Store, schedule queue.Schedule) ([]Run, error) {
	stored, _ := Read(schedule)
	runs := []Run{}
	for _, firstID := range schedule.RecentIDs {
		read := runOfJobs
		if stored.Batch != nil {
			read = runOfBatch
		}
		if run, err := read(ctx, jobs, stored.Made(firstID)); err == nil {
			runs = append(runs, run)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return runs, nil
}

// worstFirst says which job's state stands for its graph.
var worstFirst = []job.State{job.Failed, job.Running, job.Queued, job.Cancelled, job.Done}

func runOfJobs(ctx context.Context, jobs *queue.Store, made Fired) (Run, error) {
	ids := []string{made.ID}
	if made.Jobs != nil {
		ids = slices.Sorted(maps.Values(made.Jobs))
	}
	found, err := jobs.Outlines(ctx, ids)
	if len(found) == 0 || err != nil {
		return Run{}, cmp.Or(err, store.ErrNotFound)
	}
	rank := func(record queue.Record) int {
		rank := 2 * slices.Index(worstFirst, record.State)
		if record.Error != nil && record.Error.Code == queue.DependencyFailed {
			rank++
		}
		return rank
	}
	worst := slices.MinFunc(found, func(a, b queue.Record) int { return rank(a) - rank(b) })
	run := Run{ID: made.ID, State: worst.State, Error: worst.Error}
	if worst.State == job.Failed {
		run.ID = worst.ID
	}
	for _, attempt := range worst.Attempts {
		if worst.FinishedAt.IsZero() {
			run.Error = cmp.Or(attempt.Error, run.Error)
		}
	}
	return run, nil
}

func runOfBatch(ctx context.Context, jobs *queue.Store, made Fired) (Run, error) {
	batch, err := jobs.Batch(ctx, store.AnyTenant, made.ID)
	run := Run{ID: made.ID, State: job.Done, Error: batch.Error}
	switch {
	case batch.State == queue.BatchRejected:
		run.State = job.Failed
	case batch.Counts.Failed > 0:
		run.State, run.Error = job.Failed, &job.Error{Code: "lines_failed", Message: fmt.Sprintf("%d of %d lines failed", batch.Counts.Failed, batch.Total)}
	case !batch.Ended():
		run.State = job.Running
	case batch.Counts.Cancelled > 0 || batch.State == queue.BatchCancelled:
		run.State = job.Cancelled
	}
	return run, err
}
