package app

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/internal/dispatch"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

// Work is a standing worker: it runs jobs of up to 24 hours from the settings' Redis, and serves no API.
// It takes the named kinds, or else all that it has, and as many jobs at a time as IOSlots and CPUSlots say.
// It ends as Serve does.
func (a *App) Work(ctx context.Context, kinds ...string) error {
	runnable := a.runnableKinds()
	// A callback's link to a file in a folder leads to the API, and only a server knows its own address.
	if a.settings.Bucket == "" && a.settings.PublicURL == "" {
		runnable = slices.DeleteFunc(runnable, func(kind string) bool { return strings.HasPrefix(kind, "webhook.") })
	}
	for _, kind := range kinds {
		if !slices.Contains(runnable, kind) {
			return fmt.Errorf("this program cannot run the kind %q, but only %s", kind, strings.Join(runnable, ", "))
		}
	}
	if len(kinds) == 0 {
		kinds = runnable
	}
	if err := await(ctx, a.checkStores); err != nil && ctx.Err() == nil {
		return err
	}
	name := processName()
	slog.Info("working", "worker", name, "kinds", strings.Join(kinds, ","))

	working, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	var workers, background sync.WaitGroup
	for class, slots := range map[queue.Class]int{queue.IO: a.settings.IOSlots, queue.CPU: a.settings.CPUSlots} {
		post := queue.Post{Class: class, Process: name, Kinds: kinds, Credit: queue.Credit{Jobs: slots, Bytes: a.settings.WorkerInputMB << 20}}
		workers.Go(func() { a.worker.Stand(working, ctx, post) })
	}
	background.Go(func() { a.standInForDispatcher(ctx) })
	background.Go(func() {
		a.drain(ctx, working, func(context.Context) {})
		stopWork()
	})
	workers.Wait()
	stopWork()
	background.Wait()
	return nil
}

// standInForDispatcher keeps jobs coming while no dispatcher is live.
func (a *App) standInForDispatcher(ctx context.Context) {
	standIn := dispatch.Dispatcher{Queue: a.queue, Reaper: a.reaper()}
	for ctx.Err() == nil {
		if health, err := a.queue.Health(ctx); err == nil && !health.DispatcherLive {
			standIn.Run(ctx, true)
		}
		select {
		case <-time.After(a.settings.Lease / 5):
		case <-ctx.Done():
		}
	}
}

// processName is new at each call: containers share their process ids, and may share their host's name.
func processName() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%.40s-%s", host, strings.ToLower(rand.Text()[:6]))
}
