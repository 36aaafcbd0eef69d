package schedules

import (
	"cmp"
	"context"
	"errors"

	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

var errStopped = &queue.Refusal{Reason: queue.WrongState, Detail: "stopped, until it is put again"}

// Fired is what a schedule has submitted.
type Fired struct {
	ID   string            `json:"id" doc:"The job or batch. For a graph, its id if it has a callback_url, else its first job"`
	Jobs map[string]string `json:"jobs,omitempty" doc:"The id of each job of the graph, by its name"`
}

// Made tells what a submit of the definition made, from the id of its first job.
func (d Definition) Made(firstID string) Fired {
	switch {
	case firstID != "" && d.Batch != nil:
		return Fired{ID: queue.BatchID(firstID)}
	case firstID != "" && d.Graph != nil:
		graph := d.Graph.MadeWith(firstID)
		return Fired{ID: cmp.Or(graph.ID, firstID), Jobs: graph.Jobs}
	}
	return Fired{ID: firstID}
}

// FireNow submits what a tick would, and leaves the schedule's ticks as they are. It has only
// the rights that the caller has too, also for the lines of a file and for a job's children.
func FireNow(ctx context.Context, service *submit.Service, keys *access.Store, caller submit.Caller, schedule queue.Schedule, idempotencyKey string) (fired Fired, repeated bool, err error) {
	stored, err := Read(schedule)
	if err != nil || schedule.NextAt.IsZero() {
		return fired, false, errStopped
	}
	if stopped, err := stopIfRevoked(ctx, service.Queue, keys, schedule, stored); err != nil {
		return fired, false, err
	} else if stopped {
		return fired, false, errStopped
	}
	if stored.Caller, err = stored.Caller.LimitedBy(caller); err != nil {
		return fired, false, err
	}
	stored.Caller.Trace = caller.Trace
	fired, repeated, err = stored.submit(ctx, service, idempotencyKey)
	if errors.Is(err, handler.ErrNotHere) {
		err = job.Invalid("", "the schedule's LLM provider is no longer configured")
	}
	return fired, repeated, err
}

func (s Stored) submit(ctx context.Context, service *submit.Service, idempotencyKey string) (Fired, bool, error) {
	switch {
	case s.Batch != nil:
		request := s.Batch.request()
		request.IdempotencyKey = idempotencyKey
		batch, repeated, err := batches.Submit(ctx, service, s.Caller, request)
		if rejection, rejected := errors.AsType[batches.Rejection](err); rejected && !submit.IsRequestsFault(err) {
			return Fired{}, false, rejection[0].Cause // A refusal keeps its status and its code.
		}
		return Fired{ID: batch.ID}, repeated, under("batch", err)
	case s.Graph != nil:
		s.Graph.IdempotencyKey = idempotencyKey
		jobs, err := service.PrepareGraph(ctx, s.Caller, *s.Graph)
		if err != nil {
			return Fired{}, false, under("graph", err)
		}
		first, err := service.SubmitAll(ctx, jobs, service.Queue.SubmitTogether)
		return s.Made(first.ID), first.Repeated, err
	}
	s.Job.IdempotencyKey = idempotencyKey
	j, err := service.Prepare(ctx, s.Caller, *s.Job)
	if err != nil {
		return Fired{}, false, under("job", err)
	}
	submitted, err := service.Submit(ctx, j, false)
	return s.Made(submitted.ID), submitted.Repeated, err
}
