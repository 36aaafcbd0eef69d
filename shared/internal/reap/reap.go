// Package reap does what time alone sets off. The reaper does it once a minute,
// and every dispatcher all the time.
package reap

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

const (
	longestPause = 100 * time.Millisecond
	// errorPause keeps an outage from flooding the log.
	errorPause = time.Second
)

// Reaper sweeps the queue, and does the chores that a sweep finds.
type Reaper struct {
	Queue         *queue.Store
	Blobs         queue.FolderDeleter
	FireSchedules func(context.Context) error
}

// Until sweeps again and again, as dispatcher or as queue.AsReaper, until enough
// says so or ctx ends. It gives how many leases it reclaimed, and the last sweep's error.
func (r Reaper) Until(ctx context.Context, dispatcher string, enough func(queue.Swept) bool) (reclaimed int, err error) {
	trash := chore{name: "delete expired blobs", do: func() error { return r.Queue.EmptyTrash(ctx, r.Blobs) }}
	ticks := chore{name: "fire schedules", do: func() error { return r.FireSchedules(ctx) }}
	defer trash.done.Wait()
	defer ticks.done.Wait()

	interval := min(longestPause, r.Queue.Lease()/10)
	for {
		swept, sweepErr := r.Queue.Sweep(ctx, dispatcher)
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
func (r Reaper) Run(ctx context.Context) (reclaimed int, err error) {
	return r.Until(ctx, queue.AsReaper, func(swept queue.Swept) bool { return swept.NextIn > 0 && swept.GraceLeft == 0 })
}

// chore is slow work that a sweep finds. It runs beside the sweeps, one run at a time.
type chore struct {
	name     string
	do       func() error
	busy     atomic.Bool
	failedAt time.Time
	done     sync.WaitGroup
}

func (c *chore) startIf(ctx context.Context, due bool) {
	if !due || c.busy.Load() || time.Since(c.failedAt) < errorPause {
		return
	}
	c.busy.Store(true)
	c.done.Go(func() {
		defer c.busy.Store(false)
		if err := c.do(); err != nil && ctx.Err() == nil {
			c.failedAt = time.Now()
			slog.ErrorContext(ctx, "could not "+c.name, "error", err)
		}
	})
}
