package main

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit/faultproxy"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/shared/job"
)

// The faults that may cost a worker its jobs. No other fault of a process, an invoke or Redis excuses a second run.
const (
	workerKilled = "worker killed"
	workerFrozen = "worker frozen past its lease"
)

// fault breaks something, mends it, and reports whether it hit anything.
type fault struct {
	name   string
	strike func(ctx context.Context, r *run) (hit bool)
}

// decks are played side by side, so faults of different decks overlap.
func (r *run) decks() [][]fault {
	decks := [][]fault{processFaults(), invokeFaults(), redisFaults(), providerFaults(), callerFaults()}
	if r.remote {
		decks = append(decks, r.fleet.faults())
	}
	return decks
}

// play goes through a deck again and again until ctx ends, each time in a new order.
func (r *run) play(ctx context.Context, deck []fault, random *rand.Rand) {
	missed := func(f fault) bool { return r.hits(f.name) == 0 }
	for {
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		for _, f := range deck {
			// The run cannot end until each has hit. After that, longer pauses let a long run get on.
			pause := time.Duration(1500+random.IntN(4000)) * time.Millisecond
			if slices.ContainsFunc(deck, missed) {
				if pause /= 4; !missed(f) {
					continue
				}
			}
			if sleep(ctx, pause); ctx.Err() != nil {
				return
			}
			r.inflict(ctx, f)
		}
	}
}

func (r *run) inflict(ctx context.Context, f fault) {
	r.timeline.Info("begins", "fault", f.name)
	hit := f.strike(ctx, r)
	r.timeline.Info("ends", "fault", f.name, "hit", hit)
	if hit {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.struck[f.name]++
	}
}

func (r *run) hits(name string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.struck[name]
}

func (r *run) noteStrike(invocation lambdahost.Invocation, s strike) {
	r.timeline.Info(s.fault, "request", invocation.ID, "from", s.from)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.strikes[invocation.ID] = append(r.strikes[invocation.ID], s)
}

func processFaults() []fault {
	kill := func(_ context.Context, p *lambdahost.Process) { p.Kill() }
	freeze := func(length time.Duration) func(context.Context, *lambdahost.Process) {
		return func(ctx context.Context, p *lambdahost.Process) {
			defer p.Freeze()()
			sleep(ctx, length)
		}
	}
	return []fault{
		{"worker: kill", toOne(stack.Worker, kill)},
		{"worker: kill during a call", killCaller(func(e *entry) bool { return e.request.IfLost != job.FailIfLost })},
		{"worker: kill during an if_lost: fail call", killCaller(func(e *entry) bool { return e.request.IfLost == job.FailIfLost })},
		{"worker: freeze briefly", toOne(stack.Worker, freeze(lease/8))},
		{"dispatcher: kill", toOne(stack.Dispatcher, kill)},
		{"dispatcher: kill between BLMOVE and claim", killAtReply(stack.Dispatcher, faultproxy.Named("BLMOVE"))},
		{"dispatcher: freeze", toOne(stack.Dispatcher, freeze(lease))},
		{"api: kill between submit and answer", killAtReply(stack.API, faultproxy.Script("submit"))},
		{"api: freeze", toOne(stack.API, freeze(lease/2))},
		{"reaper: kill", toOne(stack.Reaper, kill)},
	}
}

// toOne harms a function's oldest running invocation, which is the one that has most to lose.
func toOne(function string, harm func(context.Context, *lambdahost.Process)) func(context.Context, *run) bool {
	return func(ctx context.Context, r *run) bool {
		return await(ctx, lease, func() bool {
			running := r.stack.Running(function)
			if len(running) > 0 {
				harm(ctx, running[0].Process)
			}
			return len(running) > 0
		})
	}
}

func killCaller(wanted func(*entry) bool) func(context.Context, *run) bool {
	return func(ctx context.Context, r *run) bool {
		return r.catch(ctx, wanted, func(worker lambdahost.Invocation, _ string) { worker.Process.Kill() })
	}
}

func killAtReply(function string, match faultproxy.Match) func(context.Context, *run) bool {
	return func(ctx context.Context, r *run) bool {
		killed, remove := killBeforeReply(r.stack, r.redis.proxy, function, match)
		defer remove()
		return await(ctx, lease, killed.Load)
	}
}

// killBeforeReply lets Redis run the next matching command that has an effect,
// and kills the function's running invocations before they hear of it.
func killBeforeReply(s *stack.Stack, proxy *faultproxy.Proxy, function string, match faultproxy.Match) (killed *atomic.Bool, remove func()) {
	killed = &atomic.Bool{}
	var once sync.Once
	return killed, proxy.OnReply(func(c faultproxy.Command, reply faultproxy.Message) (action faultproxy.Action) {
		if !killed.Load() && !reply.IsError() && len(reply.Texts) > 0 && match(c) {
			once.Do(func() {
				for _, invocation := range s.Running(function) {
					invocation.Process.Kill()
				}
				action = faultproxy.HangUp
				killed.Store(true)
			})
		}
		return action
	})
}

// freezePastLease thaws a worker once its job has been taken from it. Invokes
// are slow meanwhile, so that it wakes while the job waits for its next owner.
func freezePastLease(ctx context.Context, r *run) (hit bool) {
	var worker lambdahost.Invocation
	var jobID string
	var thaw func()
	frozen := strike{fault: workerFrozen}
	retried := func(e *entry) bool {
		return e.request.IfLost != job.FailIfLost && e.request.Deadline == 0 && e.cancelAfter == 0 && !e.hangsUp
	}
	if !r.catch(ctx, retried, func(caller lambdahost.Invocation, id string) {
		worker, jobID, frozen.from, thaw = caller, id, time.Now(), caller.Process.Freeze()
	}) {
		return false
	}
	sleep(ctx, lease/2)
	r.slowInvokes.Store(true)
	hit = await(ctx, 3*lease, func() bool {
		var read job.Job
		r.request(ctx, http.MethodGet, "/v1/jobs/"+jobID, nil, &read)
		return slices.ContainsFunc(read.Attempts, func(a job.Attempt) bool { return a.RequestID == worker.ID && a.Error != nil })
	})
	thaw()
	r.slowInvokes.Store(false)
	frozen.until = time.Now()
	r.noteStrike(worker, frozen)
	return hit
}

// mistreatment chooses the fate of an event.
type mistreatment func(random *rand.Rand) lambdahost.Fate

func invokeFaults() []fault {
	within := func(random *rand.Rand, longest time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(longest)))
	}
	return []fault{
		{"invokes: drop", mistreat(func(*rand.Rand) lambdahost.Fate { return lambdahost.Fate{} })},
		{"invokes: refuse", mistreat(func(*rand.Rand) lambdahost.Fate { return lambdahost.Fate{Refused: true} })},
		{"invokes: refuse, yet deliver", mistreat(func(*rand.Rand) lambdahost.Fate {
			return lambdahost.Fate{Refused: true, Deliveries: []time.Duration{0}}
		})},
		{"invokes: repeat", mistreat(func(random *rand.Rand) lambdahost.Fate { return lambdahost.Deliver(0, 0, within(random, 2*lease)) })},
		{"invokes: delay", mistreat(func(random *rand.Rand) lambdahost.Fate { return lambdahost.Deliver(within(random, 2*lease)) })},
	}
}

// mistreat meets every event, the schedule's too, until shortly after a worker's has come.
func mistreat(m mistreatment) func(context.Context, *run) bool {
	return func(ctx context.Context, r *run) bool {
		before := r.workerEvents.Load()
		r.mistreatment.Store(&m)
		defer r.mistreatment.Store(nil)
		defer sleep(ctx, 300*time.Millisecond)
		return await(ctx, lease, func() bool { return r.workerEvents.Load() > before })
	}
}

func (r *run) fateOf(event lambdahost.Event) lambdahost.Fate {
	number := r.workerEvents.Load()
	if event.Function == stack.Worker {
		number = r.workerEvents.Add(1)
	}
	if m := r.mistreatment.Load(); m != nil {
		return (*m)(dice(r.seed, -1, int(number)))
	}
	if event.Function == stack.Worker && r.slowInvokes.Load() {
		return lambdahost.Deliver(lease / 2)
	}
	return lambdahost.Deliver(0)
}
