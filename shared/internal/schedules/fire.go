package schedules

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// unreadablePause is how long a schedule rests that this release cannot read. A newer one may.
const unreadablePause = time.Minute

// FireDue submits once for each schedule that is due, however many of its ticks
// have passed. Any number of callers may race. After an error, what is left stays due.
func FireDue(ctx context.Context, service *submit.Service, keys *access.Store) error {
	for {
		now, err := service.Queue.Now(ctx)
		if err != nil {
			return err
		}
		due, err := service.Queue.DueSchedules(ctx, now)
		for _, schedule := range due {
			if err = errors.Join(err, fire(ctx, service, keys, schedule, now)); errors.Is(err, store.ErrUnavailable) {
				break
			}
		}
		if err != nil || len(due) < queue.MaxPerCall {
			return err
		}
	}
}

func fire(ctx context.Context, service *submit.Service, keys *access.Store, due queue.Schedule, now time.Time) error {
	var next time.Time
	if stored, err := Read(due); err == nil {
		if stopped, err := stopIfRevoked(ctx, service.Queue, keys, due, stored); stopped || err != nil {
			return err
		}
		if times, err := parseTimetable(stored.Cron, stored.Timezone); err == nil {
			next = times.next(now)
		}
		if !next.IsZero() {
			err := submitTick(ctx, service, stored, due, next)
			if now.Sub(due.NextAt) < queue.InForce && isForAnother(ctx, service, err) {
				return handler.ErrNotHere
			}
			return skipIfRefused(ctx, service, due, next, err)
		}
	}
	return service.Queue.SkipTick(ctx, due, now.Add(unreadablePause), "the stored schedule cannot be read: put it again")
}

func submitTick(ctx context.Context, service *submit.Service, stored Stored, due queue.Schedule, next time.Time) error {
	jobs, err := stored.prepare(ctx, service)
	if err != nil {
		return err
	}
	_, err = service.SubmitAll(ctx, jobs, func(ctx context.Context, jobs []queue.NewJob) (queue.Submitted, error) {
		return queue.Submitted{}, service.Queue.SubmitTick(ctx, due, next, jobs...)
	})
	return err
}

// isForAnother reports whether a process with another configuration may be able to make the tick's job.
func isForAnother(ctx context.Context, service *submit.Service, err error) bool {
	if _, invalid := errors.AsType[*job.FieldError](err); !invalid {
		return errors.Is(err, handler.ErrNotHere)
	}
	other, err := service.Queue.OtherConfigInForce(ctx)
	return other || err != nil
}

// skipIfRefused passes over a tick whose job a caller could not have submitted either.
func skipIfRefused(ctx context.Context, service *submit.Service, due queue.Schedule, next time.Time, err error) error {
	refusal, refused := errors.AsType[*queue.Refusal](err)
	if refused && refusal.Reason == queue.StaleTick {
		return nil
	}
	if !refused && !submit.IsRequestsFault(err) && !errors.Is(err, handler.ErrNotHere) {
		return err
	}
	// The cause may quote the input, so it goes only into the schedule.
	slog.WarnContext(ctx, "a schedule's tick made no job: see its last_error", "tenant", due.Tenant)
	if err := service.Queue.SkipTick(ctx, due, next, err.Error()); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}
