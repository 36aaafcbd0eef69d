package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/metrics"
	"github.com/sluiceq/sluice/shared/internal/platform/gateway"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/work"
	"github.com/sluiceq/sluice/shared/job"
)

// Function is one of Sluice's Lambda functions.
type Function string

// The functions.
const (
	API        Function = "api"
	Dispatcher Function = "dispatcher"
	Worker     Function = "worker"
	Reaper     Function = "reaper"
)

const (
	// lastCalls is the time that the dispatcher and the reaper keep for calls under way.
	lastCalls = 10 * time.Second
	// earlyReadTimeout is well inside the 10 s that Lambda gives a process to start.
	earlyReadTimeout = 4 * time.Second
	// samRunFor is how long a dispatcher stays under sam local, where no schedule relieves it.
	samRunFor = 2 * time.Second
	// Lambda gives CPU in proportion to memory. One turn a second for this much takes about half of it.
	mbForASocketTurn, leastMemoryMB = 2, 128
)

// Main is the whole main function of a Lambda: it reads the settings and serves
// invocations. Give all four functions the same kinds.
func Main(function Function, kinds ...job.Definition) {
	handler, err := lambdaHandler(function, kinds)
	if err != nil {
		slog.Error("cannot start", "error", err)
		os.Exit(1)
	}
	lambda.Start(handler)
}

func lambdaHandler(function Function, kinds []job.Definition) (any, error) {
	settings, err := config.Load()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)).With("function", function))
	if err != nil {
		return nil, err
	}
	a, err := New(settings, kinds...)
	if err != nil {
		return nil, err
	}
	a.onLambda = true
	limitMemory()
	a.readSecretsEarly(function)
	switch function {
	case API:
		return a.flushing(gateway.Handler(a.api(), a.sockets)), nil
	case Dispatcher:
		return a.flushing(a.onDispatcherEvent), nil
	case Worker:
		return a.flushing(a.onWorkerEvent), nil
	case Reaper:
		return a.flushing(a.onReaperEvent), nil
	}
	return nil, fmt.Errorf("there is no function %q", function)
}

// limitMemory has the collector work harder before Lambda would kill the process.
func limitMemory() {
	if lambdacontext.MemoryLimitInMB > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(lambdacontext.MemoryLimitInMB) << 20 * 8 / 10)
	}
}

// readSecretsEarly keeps the first call to Secrets Manager, which is slow on a
// small function, out of the short time that a call to Redis has. A secret that
// cannot be read now is asked for again, and reported, when it is needed.
func (a *App) readSecretsEarly(function Function) {
	ctx, cancel := context.WithTimeout(context.Background(), earlyReadTimeout)
	defer cancel()
	_, _ = a.secrets.Resolve(ctx, config.Secret{Secret: a.settings.RedisPasswordSecret})
	if function == API {
		_, _ = a.adminKey(ctx)
	}
}

// beforeTheEnd gives a context that ends in time for the handler to return.
func beforeTheEnd(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, _ := ctx.Deadline()
	return context.WithDeadline(ctx, deadline.Add(-min(lastCalls, time.Until(deadline)/4)))
}

type dispatcherEvent struct {
	// RunFor keeps the dispatcher for this long, in place of until its successor is up.
	RunFor job.Duration `json:"run_for"`
}

type dispatcherReply struct {
	Dispatched int `json:"dispatched"`
	// Workers are the events of those that it had no function to invoke for.
	Workers []workerEvent `json:"workers"`
}

func (a *App) onDispatcherEvent(ctx context.Context, event dispatcherEvent) (dispatcherReply, error) {
	ctx, cancel := beforeTheEnd(ctx)
	defer cancel()
	runFor := time.Duration(event.RunFor)
	if os.Getenv("AWS_SAM_LOCAL") == "true" {
		runFor = cmp.Or(runFor, samRunFor)
	}
	ready := func(ctx context.Context) error { return await(ctx, a.prepareStores) }
	if runFor > 0 {
		ready = a.prepareStores
	}
	if err := ready(ctx); err != nil {
		return dispatcherReply{}, err
	}
	// Without Redis, the reaper or the next dispatcher does it.
	_ = a.imposeLimits(ctx)
	if runFor > 0 {
		ctx, cancel = context.WithTimeout(ctx, runFor)
		defer cancel()
	}

	settings := a.settings
	if settings.SocketURL != "" {
		defer a.pushToSockets(ctx)()
	}
	functions := map[queue.Class]string{queue.IO: settings.WorkerFunction, queue.CPU: cmp.Or(settings.CPUWorkerFunction, settings.WorkerFunction)}
	reply := dispatcherReply{Workers: []workerEvent{}}
	var listing sync.Mutex
	capacity := queue.Capacity{Life: settings.WorkerTimeout}
	if !settings.DeployedAt.IsZero() {
		capacity.Deploy = settings.DeployedAt.String()
	}
	dispatched := a.dispatcher(capacity, func(ctx context.Context, launch queue.Launch) error {
		if function := functions[launch.Class]; function != "" {
			return invoke(ctx, function, workerEvent{Worker: launch.Worker})
		}
		listing.Lock()
		defer listing.Unlock()
		reply.Workers = append(reply.Workers, workerEvent{Worker: launch.Worker})
		return nil
	}).Run(ctx, runFor <= 0)
	reply.Dispatched = dispatched
	if dispatched > 0 {
		return reply, nil
	}
	// Having nothing to do must not look the same as having no Redis.
	_, err := a.queue.Now(context.WithoutCancel(ctx))
	return reply, err
}

// pushToSockets goes on until stop, which waits while the readers are handed on.
func (a *App) pushToSockets(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var pushing sync.WaitGroup
	pushing.Go(func() { a.sockets.Push(ctx, max(lambdacontext.MemoryLimitInMB, leastMemoryMB)/mbForASocketTurn) })
	return func() {
		cancel()
		pushing.Wait()
	}
}

type workerEvent struct {
	// Worker is the launched worker to be. Empty takes every one that waits to be invoked.
	Worker string `json:"worker"`
}

type workerReply struct {
	Jobs int `json:"jobs"`
}

func (a *App) onWorkerEvent(ctx context.Context, event workerEvent) (reply workerReply, err error) {
	// For as long as the launch's jobs could still be this worker's.
	waiting, cancel := context.WithTimeout(ctx, 2*a.settings.Lease)
	defer cancel()
	workers, err := []string{event.Worker}, await(waiting, a.checkStores)
	if event.Worker == "" && err == nil {
		workers, err = a.queue.Uninvoked(ctx)
	}
	invocation, _ := lambdacontext.FromContext(ctx)
	for i := 0; i < len(workers) && err == nil; i++ {
		var started int
		started, err = a.worker.Run(ctx, workers[i], invocation.AwsRequestID)
		reply.Jobs += started
	}
	if errors.Is(err, work.ErrAbandoned) {
		// Lambda reports a panic and ends the process. Else the handler would run on in the next invocation.
		panic(err)
	}
	return reply, err
}

type reaperReply struct {
	Reclaimed int `json:"reclaimed"`
}

func (a *App) onReaperEvent(ctx context.Context) (reaperReply, error) {
	sweeping, cancel := beforeTheEnd(ctx)
	defer cancel()
	if err := await(sweeping, a.prepareStores); err != nil {
		return reaperReply{}, err
	}
	_ = a.imposeLimits(sweeping) // The sweep reports an outage.
	reclaimed, err := a.reaper().Run(sweeping)
	if err == nil {
		err = metrics.WriteEMF(ctx, os.Stdout, a.queue, a.settings.Namespace)
	}
	return reaperReply{Reclaimed: reclaimed}, err
}
