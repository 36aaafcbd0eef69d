// Package reap does what time alone sets off. The reaper does it once a minute,
// and every dispatcher all the time.
package reap

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/shared/internal/schedules"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

const (
	longestPause = 100 * time.Millisecond
	// errorPause keeps an outage from flooding the log.
	errorPause = time.Second
)

// Until sweeps again and again, as dispatcher or as queue.AsReaper, until enough
// says so or ctx ends. It gives how many leases it reclaimed, and the last sweep's error.
func Until(ctx context.Context, service *submit.Service, dispatcher string, enough func(queue.Swept) bool) (reclaimed int, err error) {
	trash := errand{name: "delete expired blobs", do: func() error { return service.Queue.EmptyTrash(ctx, service.Blobs) }}
	ticks := errand{name: "fire schedules", do: func() error { return schedules.FireDue(ctx, service) }}
	defer trash.done.Wait()
	defer ticks.done.Wait()

	interval := min(longestPause, service.Queue.Lease()/10)
	for {
		swept, sweepErr := service.Queue.Sweep(ctx, dispatcher)
		if ctx.Err() != nil {
			return reclaimed, err
		}
		pause := min(swept.NextIn, interval)
		if sweepErr != nil {
			if pause = interval; err == nil {
				slog.ErrorContext(ctx, "cannot sweep, and will keep trying", "error", sweepErr)
			}
		}
		err, reclaimed = sweepErr, reclaimed+len(swept.Reclaimed)
		for _, id := range swept.Reclaimed {
			slog.WarnContext(ctx, "reclaimed a job whose lease had expired", "job", id)
		}
		trash.startIf(ctx, swept.TrashDue)
		ticks.startIf(ctx, swept.ScheduleDue)
		if err == nil && enough(swept) {
			return reclaimed, nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return reclaimed, err
		}
	}
}

// Run is the reaper. It sweeps until nothing is due, and waits out the grace
// that leases get after a time without sweeps.
func Run(ctx context.Context, service *submit.Service) (reclaimed int, err error) {
	return Until(ctx, service, queue.AsReaper, func(swept queue.Swept) bool { return swept.NextIn > 0 && swept.GraceLeft == 0 })
}

// errand is slow work that a sweep finds. It runs beside the sweeps, one run at a time.
type errand struct {
	name     string
	do       func() error
	busy     atomic.Bool
	failedAt time.Time
	done     sync.WaitGroup
}

func (e *errand) startIf(ctx context.Context, due bool) {
	if !due || e.busy.Load() || time.Since(e.failedAt) < errorPause {
		return
	}
	e.busy.Store(true)
	e.done.Go(func() {
		defer e.busy.Store(false)
		if err := e.do(); err != nil && ctx.Err() == nil {
			e.failedAt = time.Now()
			slog.ErrorContext(ctx, "could not "+e.name, "error", err)
		}
	})
}
