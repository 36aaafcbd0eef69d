package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/work"
)

const (
	reaperEvery = time.Minute
	// requestGrace is how long requests may go on after a shutdown begins.
	requestGrace = time.Second
)

// Serve runs the API on listener, with a dispatcher, a reaper and workers, until
// ctx ends. It then hands running jobs back: at once, or after the settings' Drain if
// signal.NotifyContext ended ctx for a SIGTERM. Any number of processes may serve
// one Redis. It refuses stores that could lose jobs and, without an admin key, any
// address that is not loopback.
func (a *App) Serve(ctx context.Context, listener net.Listener) error {
	if err := a.checkExposure(listener.Addr()); err != nil {
		return err
	}
	// The API makes links from each request's own address. Workers have no request to go by.
	server := &http.Server{Handler: a.api(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	// Closing the server leaves its WebSockets open.
	serving, endSockets := context.WithCancel(context.Background())
	defer a.sockets.AwaitClosed(requestGrace)
	defer endSockets()
	server.BaseContext = func(net.Listener) context.Context { return serving }
	if !a.hasAdminKey() {
		server.ConnContext = web.NoteStranger
	}
	a.worker.Links.LocalURL = "http://" + listener.Addr().String()
	a.sender.PublicURL = cmp.Or(a.settings.PublicURL, a.worker.Links.LocalURL)
	if err := a.checkStores(ctx); errors.Is(err, store.ErrUnfit) {
		return err
	} else if err == nil {
		// So that the first request finds the limits in force and a dispatcher live. The dispatcher reports a failure.
		_ = a.imposeLimits(ctx)
		_, _ = a.queue.Sweep(ctx, a.queue.NewDispatcherID(ctx))
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	working, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWork()
	var functions sync.WaitGroup
	defer functions.Wait()
	functions.Go(func() {
		defer stopWork()
		if err := await(ctx, a.prepareStores); err != nil {
			stop(err)
			return
		}
		_ = a.imposeLimits(ctx) // The reaper tries again.
		functions.Go(func() { a.reapOnSchedule(ctx) })
		a.dispatchHere(ctx, working)
	})
	functions.Go(func() {
		a.drain(ctx, working, func(ctx context.Context) { _ = server.Shutdown(ctx) }) // What is still open gets the usual grace.
		stopWork()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close()
		}
	})

	err := server.Serve(listener)
	if stop(nil); errors.Is(context.Cause(ctx), store.ErrUnfit) {
		return context.Cause(ctx)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func (a *App) checkExposure(listening net.Addr) error {
	const remedy = "set SLUICE_ADMIN_KEY, or anyone who reaches it is an admin"
	host, _, _ := net.SplitHostPort(listening.String())
	public, err := url.Parse(a.settings.PublicURL)
	switch {
	case a.hasAdminKey():
		return nil
	case !web.IsLoopback(host):
		return fmt.Errorf("%s is not a loopback address: %s", listening, remedy)
	case a.settings.PublicURL != "" && (err != nil || !web.IsLoopback(public.Hostname())):
		return errors.New("SLUICE_PUBLIC_URL is not a loopback address: " + remedy)
	}
	return nil
}

// dispatchHere invokes workers as goroutines, which finish their jobs for as long as working lasts. It never yields to another
// process's dispatcher, since no schedule would start it again.
func (a *App) dispatchHere(ctx, working context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	a.dispatcher(queue.Capacity{Life: queue.Forever, Process: processName()}, func(_ context.Context, launch queue.Launch) error {
		workers.Go(func() {
			if _, err := a.worker.RunUntil(working, ctx, launch.Worker, ""); err != nil && !errors.Is(err, work.ErrAbandoned) {
				slog.Error("a worker could not start", "worker", launch.Worker, "error", err)
			}
		})
		return nil
	}).Run(ctx, false)
}

func (a *App) reapOnSchedule(ctx context.Context) {
	for ctx.Err() == nil {
		turn, cancel := context.WithTimeout(ctx, reaperEvery)
		_, _ = a.reaper().Run(turn) // It logs its errors.
		<-turn.Done()
		cancel()
		_ = a.imposeLimits(ctx) // The sweeps report an outage.
	}
}
