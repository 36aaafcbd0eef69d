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
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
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
	Queue    *queue.Store
	Reaper   reap.Reaper
	Capacity queue.Capacity
	// Invoke starts a worker, and does not wait for it. One that only stands in, with no Capacity, needs none.
	Invoke func(ctx context.Context, launch queue.Launch) error
}

// Run dispatches until ctx ends or, if yield is set, until a newer dispatcher is
// live, so that there is no gap between two schedules. It gives how many jobs it handed out.
func (d *Dispatcher) Run(ctx context.Context, yield bool) (dispatched int) {
	if memory, err := d.Queue.Memory(ctx); err == nil {
		for _, warning := range memory.Warnings() {
			slog.WarnContext(ctx, warning)
		}
	}

	var background sync.WaitGroup
	defer background.Wait()
	onDuty, relieve := context.WithCancel(ctx)
	background.Go(func() {
		defer relieve()
		id, attendedAt := queue.AsStandIn, time.Time{}
		if d.Capacity.Life > 0 {
			id = d.Queue.NewDispatcherID(ctx)
		}
		_, _ = d.Reaper.Until(ctx, id, func(swept queue.Swept) bool { // It logs its errors.
			if yield && swept.Superseded {
				relieve()
			} else if id != queue.AsStandIn && (swept.SideLanes || time.Since(attendedAt) > d.Queue.Lease()/3) {
				attendedAt = time.Now()
				_ = d.Queue.Attend(ctx, d.Capacity) // The sweep reports an outage.
			}
			return onDuty.Err() != nil
		})
	})

	for onDuty.Err() == nil {
		item, err := d.Queue.Pop(ctx)
		claimed := 0
		// A full Redis refuses BLMOVE, but the claim finds what is ready by itself.
		if item != "" || errors.Is(err, store.ErrFull) {
			var launches []queue.Launch
			claimed, launches = d.claim(ctx, item)
			for _, launch := range launches {
				background.Go(func() { d.invoke(ctx, launch) })
			}
		}
		if dispatched += claimed; err != nil && claimed == 0 {
			pause(onDuty)
		}
	}
	return dispatched
}

// claim insists, under one id. If ctx ends first, a sweep returns the item from processing.
func (d *Dispatcher) claim(ctx context.Context, item string) (claimed int, launches []queue.Launch) {
	for callID := queue.NewID(); ctx.Err() == nil; pause(ctx) {
		// A claim that is under way is seen through, or its workers would never be invoked.
		claimed, launches, err := d.Queue.Claim(context.WithoutCancel(ctx), callID, item, d.Capacity)
		if err == nil {
			return claimed, launches
		}
		if errors.Is(err, store.ErrScript) {
			slog.ErrorContext(ctx, "could not claim jobs", "error", err)
			pause(ctx)
			break
		}
	}
	return 0, nil
}

func (d *Dispatcher) invoke(ctx context.Context, launch queue.Launch) {
	ctx = context.WithoutCancel(ctx)
	invoking, cancel := context.WithTimeout(ctx, invokeTimeout)
	defer cancel()
	if err := d.Invoke(invoking, launch); err != nil {
		slog.ErrorContext(ctx, "could not invoke a worker; its jobs go back", "worker", launch.Worker, "error", err)
		// If this fails too, their leases expire.
		_ = d.Queue.AbortLaunch(ctx, launch.Worker, invokeBackoff)
	}
}

func pause(ctx context.Context) {
	select {
	case <-time.After(pollPause):
	case <-ctx.Done():
	}
}
