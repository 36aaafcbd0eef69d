// Package reap does what time alone sets off. The reaper does it once a minute,
// and every dispatcher all the time.
package reap

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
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
	FireSchedules func(context.Context) error
	// Migrate is for an earlier release's data that appears under a running process, as from a snapshot.
	Migrate func(context.Context) error
	// CollectSpans is nil unless traces are recorded.
	CollectSpans func(context.Context) error
	// BlobsLast says that what is moved to the blob store will still be there for other processes.
	BlobsLast bool
}

// Until sweeps again and again, as dispatcher or as queue.AsReaper, until enough
// says so or ctx ends. It gives how many leases it reclaimed, and the last sweep's error.
func (r Reaper) Until(ctx context.Context, dispatcher string, enough func(queue.Swept) bool) (reclaimed int, err error) {
	var chores sync.WaitGroup
	defer chores.Wait()
	start := func(name string, do func(context.Context) error) func(due bool) {
		c := &chore{name: name, do: do}
		return func(due bool) { c.startIf(ctx, &chores, due) }
	}
	emptyTrash, fireSchedules := start("delete expired blobs", r.Queue.EmptyTrash), start("fire schedules", r.FireSchedules)
	packStreams, migrate := start("pack finished streams", r.Queue.PackStreams), start("migrate the data", r.Migrate)
	archive, restore := start("archive finished jobs", r.Queue.Archive), start("restore archived jobs", r.Queue.RestoreDue)
	collectSpans := start("collect spans", r.CollectSpans)

	interval := min(longestPause, r.Queue.Lease()/10)
	var lastFault queue.Fault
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
		for _, fault := range swept.Faults {
			if fault != lastFault { // One that is no job's comes again at each sweep.
				slog.ErrorContext(ctx, "a script failed in Redis, and went on with its other work", "job", fault.Job, "error", fault.Text)
			}
			lastFault = fault
		}
		emptyTrash(swept.TrashDue)
		fireSchedules(swept.ScheduleDue)
		packStreams(swept.StreamDue)
		restore(swept.BundleDue)
		archive(err == nil && r.BlobsLast && r.Queue.ArchiveDue(ctx))
		collectSpans(err == nil && r.CollectSpans != nil)
		migrate(errors.Is(err, store.ErrMigrating))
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
	do       func(context.Context) error
	busy     atomic.Bool
	failedAt time.Time
}

func (c *chore) startIf(ctx context.Context, running *sync.WaitGroup, due bool) {
	if !due || c.busy.Load() || time.Since(c.failedAt) < errorPause {
		return
	}
	c.busy.Store(true)
	running.Go(func() {
		defer c.busy.Store(false)
		if err := c.do(ctx); err != nil && ctx.Err() == nil {
			c.failedAt = time.Now()
			slog.ErrorContext(ctx, "could not "+c.name, "error", err)
		}
	})
}
