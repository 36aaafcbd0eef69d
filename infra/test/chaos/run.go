package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
)

const (
	// scheduleEvery stands for the minute, so that dispatchers relieve each other often.
	scheduleEvery = lease
	// unfinishedAtOnce bounds the backlog, so that each job is read before it expires.
	unfinishedAtOnce = 600
	// slowestPace spreads a short run's jobs over its faults.
	slowestPace = 10 * time.Millisecond
	// patience is how long the run goes on without progress. An unstarted job's lease can last six times the usual.
	patience = 12 * lease
	// longestOvertime bounds the wait for a fault that keeps missing.
	longestOvertime = 3 * time.Minute
)

var errNoProgress = errors.New("no job was accepted or ended for a long time")

// settings describe a run.
type settings struct {
	// jobs is the least to submit. More follow until each fault has hit.
	jobs int
	// stopAfter, if set, takes the place of jobs when it is reached first.
	stopAfter time.Duration
	seed      uint64
	// lossy replaces all faults with one failover that loses writes.
	lossy bool
	// remote adds Python workers, and jobs for them.
	remote bool
	// binaries holds the built functions, and dir gets their files.
	binaries, dir string
}

// run is one deployment under faults, and the clients that watch it.
type run struct {
	settings
	redis    *redisSet
	stack    *stack.Stack
	provider *fakeprovider.Server
	fleet    *fleet
	timeline *slog.Logger
	// whole ends only when the run is given up.
	whole    context.Context
	giveUp   context.CancelCauseFunc
	rereads  sync.WaitGroup
	requests chan struct{}

	line         atomic.Int64
	progressAt   atomic.Int64
	healed       atomic.Bool
	weather      atomic.Value
	mistreatment atomic.Pointer[mistreatment]
	slowInvokes  atomic.Bool
	workerEvents atomic.Int64

	mu sync.Mutex
	history
	// spoiled holds the provider's fault for a call's number.
	spoiled map[int]string
	traps   []*trap
}

// perform submits jobs under faults, heals, drains, and waits for everything to expire.
func perform(ctx context.Context, s settings) (*history, error) {
	r := &run{
		settings: s, requests: make(chan struct{}, requestsAtOnce), spoiled: map[int]string{},
		history: history{strikes: map[string][]strike{}, struck: map[string]int{}},
	}
	ctx, r.giveUp = context.WithCancelCause(ctx)
	defer r.giveUp(nil)
	r.whole = ctx
	var err error
	if r.redis, err = startRedis(); err != nil {
		return nil, err
	}
	defer r.redis.stop()
	r.provider = fakeprovider.Start(r.answer)
	defer r.provider.Close()
	receiver := httptest.NewServer(http.HandlerFunc(r.receiveCallback))
	defer receiver.Close()
	if r.stack, err = stack.Deploy(stack.Options{
		Binaries: s.binaries, Dir: s.dir, RedisURL: r.redis.proxy.URL(), Config: configuration(r.provider.URL()),
		Env: []string{"SLUICE_LEASE=" + lease.String(), "SLUICE_IO_SLOTS=16", "SLUICE_ALLOW_NETS=127.0.0.1"},
	}); err != nil {
		return nil, err
	}
	defer r.stack.Close()
	r.timeline = slog.New(slog.NewJSONHandler(r.stack.Log, nil)).With("function", "chaos")
	r.stack.Intercept(r.fateOf)
	r.stack.Schedule(stack.Dispatcher, scheduleEvery)
	r.stack.Schedule(stack.Reaper, scheduleEvery)

	stopFleet := func() {}
	if s.remote {
		r.fleet, err = r.startFleet()
		stopFleet = r.fleet.stop
	}
	defer stopFleet()
	if err != nil {
		return nil, err
	}

	began := time.Now()
	r.drive(ctx, receiver.URL)
	r.took = time.Since(began)
	stopFleet()
	if ctx.Err() == nil {
		r.awaitExpiry(ctx)
	}
	if err := context.Cause(ctx); err != nil && !errors.Is(err, errNoProgress) {
		return nil, err
	}
	r.readUsage(context.WithoutCancel(ctx))
	r.gatherEndings()
	r.stack.Close()
	receiver.Close()
	r.provider.Close()
	r.gatherCalls()
	return &r.history, nil
}

// drive returns when each job has been followed to its end, or the run is given up.
func (r *run) drive(ctx context.Context, callbackURL string) {
	r.progressed()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	go r.watch(watching)
	var rationing sync.WaitGroup
	r.setBudget(ctx, allowanceUSD)
	rationing.Go(func() { r.rationMoney(watching) })

	faulty, heal := context.WithCancel(ctx)
	var players, clients sync.WaitGroup
	var faults []fault
	if r.lossy {
		r.healed.Store(true)
		faults = []fault{{"redis: fail over, losing writes", administer(failOverLosingWrites)}}
		players.Go(func() {
			await(faulty, patience, func() bool { return r.provider.Count() >= r.jobs/2 })
			r.inflict(faulty, faults[0])
		})
	} else {
		for i, deck := range r.decks() {
			faults = append(faults, deck...)
			players.Go(func() { r.play(faulty, deck, dice(r.seed, -3, i)) })
		}
	}

	window := make(chan struct{}, unfinishedAtOnce)
	pace := time.NewTicker(min(slowestPace, time.Minute/time.Duration(r.jobs)+1))
	defer pace.Stop()
	var previous *entry
	var enoughAt time.Time
	began := time.Now()
	for number := 0; ctx.Err() == nil; number++ {
		if enoughAt.IsZero() && (number == r.jobs || r.stopAfter > 0 && time.Since(began) > r.stopAfter) {
			enoughAt = time.Now()
		}
		if !enoughAt.IsZero() && !slices.ContainsFunc(faults, func(f fault) bool { return r.hits(f.name) == 0 }) {
			break
		}
		if !enoughAt.IsZero() && time.Since(enoughAt) > longestOvertime {
			r.giveUp(errors.New("a fault never hit anything: see the log"))
		}
		<-pace.C
		window <- struct{}{}
		e := plan(r.seed, number, previous, callbackURL)
		if r.remote && number%10 == 1 && e.doomedTo == "" && e.request.Queue == mainQueue {
			e.request.Kind, e.request.Queue, e.stream = remoteKind, remoteQueue, false
		}
		if e.follows == nil { // A parent must not expire before its child is submitted.
			r.yieldToReads(ctx)
		}
		r.enlist(e)
		previous = e
		clients.Go(func() {
			r.follow(ctx, e)
			<-window
			r.reread(ctx, e)
		})
		// A failover that loses writes may take a group's later parts, which would prove nothing more.
		if name := fmt.Sprint("group-", number); number%200 == 50 && !r.lossy {
			clients.Go(func() { r.runBatch(ctx, name) })
		} else if number%200 == 150 && !r.lossy {
			clients.Go(func() { r.runGraph(ctx, name) })
		}
		if number%100 == 25 && r.remote {
			clients.Go(func() { r.runAgent(ctx, []string{"large", "fourth"}[number/100%2]) })
		}
		if number%10_000 == 0 && number > 0 {
			slog.Info("submitted", "jobs", number)
		}
	}
	heal()
	players.Wait()
	r.healed.Store(true)
	r.timeline.Info("healed")
	clients.Wait()
	r.rereads.Wait()
	stopWatching()
	rationing.Wait()
}

func (r *run) progressed() { r.progressAt.Store(time.Now().UnixNano()) }

func (r *run) watch(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, time.Second) {
		if time.Since(time.Unix(0, r.progressAt.Load())) > patience {
			r.giveUp(errNoProgress)
		}
	}
}

// entry gives nil for a number that is not a job's.
func (r *run) entry(number string) *entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i, err := strconv.Atoi(number); err == nil && i >= 0 && i < len(r.entries) {
		return r.entries[i]
	}
	return nil
}

// gatherEndings takes the kills from the host's records, since a process may
// have gone on to its next invocation just as it was picked.
func (r *run) gatherEndings() {
	for function := range r.stack.Functions {
		for _, invocation := range r.stack.Invocations(function) {
			switch invocation.Outcome {
			case lambdahost.Killed:
				r.noteStrike(invocation, strike{fault: workerKilled, from: invocation.End, until: invocation.End})
			case lambdahost.Crashed, lambdahost.TimedOut:
				r.mishap("%s %s %s", function, invocation.ID, invocation.Outcome)
			}
		}
	}
}
