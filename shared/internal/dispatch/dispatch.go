// Package dispatch is what the dispatcher does: it pops ready jobs, hands them
// to live workers, and invokes new workers where none has room.
package dispatch

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/internal/reap"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

const (
	// pollPause spaces the tries while BLMOVE cannot be used.
	pollPause     = 50 * time.Millisecond
	invokeTimeout = 5 * time.Second
	// invokeBackoff keeps the jobs of a failed invoke from going round in a tight loop.
	invokeBackoff = time.Second
)

// Dispatcher runs dispatcher invocations. Any number may run at once.
type Dispatcher struct {
	Jobs     *submit.Service
	Capacity queue.Capacity
	// Invoke starts a worker, and does not wait for it.
	Invoke func(ctx context.Context, booking queue.Booking) error
}

// Run dispatches until ctx ends or, if yield is set, until a newer dispatcher is
// live, so that there is no gap between two schedules. It gives how many jobs it handed out.
func (d *Dispatcher) Run(ctx context.Context, yield bool) (dispatched int) {
	store := d.Jobs.Queue
	store.Reconfigure()
	if memory, err := store.Memory(ctx); err == nil {
		for _, warning := range memory.Warnings() {
			slog.WarnContext(ctx, warning)
		}
	}

	var background sync.WaitGroup
	defer background.Wait()
	onDuty, relieve := context.WithCancel(ctx)
	background.Go(func() {
		defer relieve()
		_, _ = reap.Until(ctx, d.Jobs, store.NewDispatcherID(ctx), func(swept queue.Swept) bool { // It logs its errors.
			if yield && swept.Superseded {
				relieve()
			}
			return onDuty.Err() != nil
		})
	})

	for onDuty.Err() == nil {
		item, err := store.Pop(ctx)
		claimed := 0
		// A full Redis refuses BLMOVE, but the claim finds what is ready by itself.
		if item != "" || errors.Is(err, queue.ErrFull) {
			var booked []queue.Booking
			claimed, booked = d.claim(ctx, item)
			for _, booking := range booked {
				background.Go(func() { d.invoke(ctx, booking) })
			}
		}
		if dispatched += claimed; err != nil && claimed == 0 {
			pause(onDuty)
		}
	}
	return dispatched
}

// claim insists, under one id. If ctx ends first, a sweep returns the item from processing.
func (d *Dispatcher) claim(ctx context.Context, item string) (claimed int, booked []queue.Booking) {
	for callID := queue.NewID(); ctx.Err() == nil; pause(ctx) {
		// A claim that is under way is seen through, or its workers would never be invoked.
		claimed, booked, err := d.Jobs.Queue.Claim(context.WithoutCancel(ctx), callID, item, d.Capacity)
		if err == nil {
			return claimed, booked
		}
	}
	return 0, nil
}

func (d *Dispatcher) invoke(ctx context.Context, booking queue.Booking) {
	ctx = context.WithoutCancel(ctx)
	invoking, cancel := context.WithTimeout(ctx, invokeTimeout)
	defer cancel()
	if err := d.Invoke(invoking, booking); err != nil {
		slog.ErrorContext(ctx, "could not invoke a worker; its jobs go back", "worker", booking.Worker, "error", err)
		// If this fails too, their leases expire.
		_ = d.Jobs.Queue.Unbook(ctx, booking.Worker, invokeBackoff)
	}
}

func pause(ctx context.Context) {
	select {
	case <-time.After(pollPause):
	case <-ctx.Done():
	}
}
