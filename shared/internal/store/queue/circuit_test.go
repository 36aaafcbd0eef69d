package queue

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

var (
	down      = Failure{Trouble: "down", Wait: time.Second}
	providers = []Config{limited(Limits{Concurrency: 5}), named("spare", Limits{})}
)

func routed(maxWait time.Duration) NewJob {
	return NewJob{Route: []RouteStep{
		{Queue: "q", Model: "first", Timeout: time.Minute, MaxAttempts: 2, MaxWait: maxWait},
		{Queue: "spare", Model: "second", Timeout: time.Minute, MaxAttempts: 2},
	}}
}

func TestThrottleCoolsTheWholeQueueAndSpendsNoAttempt(t *testing.T) {
	onEachServer(t, func(r *rig) {
		first := r.submit(NewJob{MaxAttempts: 1})
		running := r.takeOnly(first)
		admitted := r.submit(NewJob{})
		running.fail(Failure{Trouble: "throttled", Wait: 7 * time.Second})
		r.takeNone()
		r.equal(r.is(admitted, "queued cool_down").Waiting.Until, r.now.Add(7*time.Second))
		r.pass(7*time.Second - time.Millisecond)
		r.takeNone()
		r.pass(time.Millisecond)
		r.equal(idsOf(r.drain()), []string{first, admitted})
	})
}

func TestCoolDownsDoubleUntilASuccess(t *testing.T) {
	onEachServer(t, func(r *rig) {
		refusal := Failure{Trouble: "throttled", Wait: 20 * time.Second, LeastWait: 8000}
		ids := []string{r.submit(NewJob{}), r.submit(NewJob{})}
		refuseAll := func(want time.Duration) {
			// Calls that are refused together count once.
			for _, a := range r.take() {
				a.fail(refusal)
			}
			r.equal(r.is(ids[1], "queued cool_down").Waiting.Until, r.now.Add(want))
			r.pass(want)
		}
		for _, seconds := range []int{20, 20, 32, 60, 60} {
			refuseAll(time.Duration(seconds) * time.Second)
		}
		r.equal(idsOf(r.drain()), ids)
		ids[1] = r.submit(NewJob{})
		refuseAll(20 * time.Second)
	})
}

func TestCrowdedProviderGetsFewerJobsUntilItHasEarnedThemBack(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.submitMany(8, NewJob{MaxAttempts: 1})
		started := r.take()
		r.submitMany(60, NewJob{})
		started = append(started, r.take()...)
		taken := len(started)
		started[0].fail(Failure{Trouble: "crowded", Wait: time.Hour})
		r.is(started[0].ID, "queued backoff")
		for _, a := range started[1:] {
			a.end(Outcome{})
		}
		r.submitMany(200, NewJob{})
		r.equal(len(r.take()), (taken/2*10+taken-1)/10)
	})
}

func forEach(t *testing.T, counts []int, test func(t *testing.T, count int)) {
	t.Parallel()
	for _, count := range counts {
		t.Run(fmt.Sprint(count), func(t *testing.T) { test(t, count) })
	}
}

// failAll fails whatever starts, until nothing does, and gives how many calls that was.
func (r *rig) failAll() (calls int) {
	for started := r.take(); len(started) > 0; started = r.take() {
		for _, a := range started {
			a.fail(down)
		}
		calls += len(started)
	}
	return calls
}

// answerFor plays a provider that fails the jobs which are bad, for a time, and gives the others' ids as they ran.
func (r *rig) answerFor(length time.Duration, isBad func(attempt) bool) (good []string) {
	for end := r.now.Add(length); ; r.pass(time.Second) {
		for started := r.take(); len(started) > 0; started = r.take() {
			for _, a := range started {
				if a.Queue == "q" && isBad(a) {
					a.fail(down)
				} else if a.succeed(); !isBad(a) {
					good = append(good, a.ID)
				}
			}
		}
		if !r.now.Before(end) {
			return good
		}
	}
}

var poison = NewJob{Kind: "bad", MaxAttempts: 6}

func isPoison(a attempt) bool { return a.Kind == poison.Kind }

func TestOutageCostsNoJobItsAttemptsAndIsProbedAtGrowingIntervals(t *testing.T) {
	forEach(t, []int{1, 10}, func(t *testing.T, tenants int) {
		onEachServer(t, func(r *rig) {
			r.pause(true)
			for i := range tenants {
				r.submitMany(40/tenants, NewJob{Tenant: fmt.Sprint(i), MaxAttempts: 2})
			}
			r.pause(false)
			r.equal(r.failAll(), 5+1)
			circuit := r.status("q").Circuit
			r.equal([]any{circuit.Open, circuit.Tenants == nil}, []any{true, tenants > 1})
			for _, seconds := range []int{5, 10, 20, 40, 60, 60, 60} {
				r.pass(time.Duration(seconds)*time.Second - time.Millisecond)
				r.takeNone()
				r.pass(time.Millisecond)
				r.equal(r.failAll(), 1)
			}
			r.pass(time.Minute)
			r.drain()
			status := r.status("q")
			r.equal([]any{status.Counts, status.Circuit}, []any{Counts{Done: 40}, Circuit{}})
		}, providers...)
	})
}

func TestJobThatHasNotFailedIsTheNextProbe(t *testing.T) {
	onEachServer(t, func(r *rig) {
		bad := r.submitMany(2, poison)
		r.answerFor(time.Minute, isPoison)
		r.is(bad[0], "queued circuit_open")
		r.submitMany(20, NewJob{})
		r.equal(len(r.answerFor(0, isPoison)), 20)
	}, providers...)
}

func TestNoNumberOfBadJobsKeepsTheGoodOnesWaiting(t *testing.T) {
	for name, lane := range map[string][3]int{"behind them": {200, 20, 0}, "among them": {60, 20, 60}, "before them": {6, 20, 200}} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(r *rig) {
				r.pause(true)
				r.submitMany(lane[0], NewJob{Kind: poison.Kind, MaxAttempts: 1})
				r.submitMany(lane[1], NewJob{})
				r.submitMany(lane[2], NewJob{Kind: poison.Kind, MaxAttempts: 1})
				r.pause(false)
				good := 0
				for minutes := 0; good < lane[1]; minutes++ {
					good += len(r.answerFor(time.Minute, isPoison))
					r.between(minutes, 0, 4)
				}
			}, providers...)
		})
	}
}

func TestNewBadJobsDoNotKeepOutAGoodOneThatMetAnOutage(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{MaxAttempts: 6})
		r.answerFor(10*time.Second, func(attempt) bool { return true })
		r.is(id, "queued circuit_open")
		for round := 0; !r.get(id).State.Final(); round++ {
			r.submitMany(2, poison)
			r.answerFor(20*time.Second, isPoison)
			r.between(round, 0, 12)
		}
		r.is(id, "done")
	}, providers...)
}

func TestOneTenantsFailuresNeitherHoldNorMoveAnothersJobs(t *testing.T) {
	onEachServer(t, func(r *rig) {
		hostile := poison
		hostile.Tenant = "hostile"
		r.submitMany(50, hostile)
		r.answerFor(20*time.Second, isPoison)
		r.pass(15 * time.Second)
		r.equal(len(r.take()), 1) // Its probe hangs.
		r.equal(r.status("q").Circuit.Tenants, []string{"hostile"})
		own, err := r.Queue(background, "default", "q")
		r.equal([]any{own.Circuit.Open, own.HeldBy == nil, err}, []any{false, true, nil})

		r.submitMany(100, routed(0))
		started := r.take()
		r.equal(len(started), 4)
		started[0].fail(down)
		for _, a := range started[1:] {
			a.succeed()
		}
		r.equal(len(r.answerFor(2*time.Second, isPoison)), 100-3)
		r.equal(r.status("spare").Counts, Counts{})
	}, providers...)
}

func TestBadJobsDoNotSendTheirOwnTenantsBacklogToTheFallback(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.pause(true)
		r.submitMany(8, poison)
		r.submitMany(100, routed(0))
		r.pause(false)
		r.equal(len(r.answerFor(0, isPoison)), 100)
		r.equal(r.status("spare").Counts, Counts{})
	}, providers...)
}

func TestCallThatMayHaveBeenBilledSpendsAnAttemptProbeOrNot(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.submitMany(12, NewJob{MaxAttempts: 1, Tokens: 1})
		calls := 0
		for range 20 {
			for _, a := range r.take() {
				cut := Failure{Error: job.Error{Code: "reply_cut"}, Trouble: "down", Unknown: true}
				a.end(Outcome{Failure: &cut, Usage: used(1)})
				calls++
			}
			r.pass(time.Minute)
		}
		r.equal([]any{calls, r.status("q").Counts, r.usageOf("default")[0]}, []any{12, Counts{Failed: 12}, int64(12)})
	}, providers...)
}

func TestProbeThatHangsDoesNotKeepAnotherTenantsOut(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.takeOnly(r.submit(NewJob{Tenant: "slow"})).fail(Failure{Trouble: "misconfigured"})
		r.pass(5 * time.Second)
		r.equal(len(r.take()), 1)
		other := r.submit(NewJob{Tenant: "other"})
		r.takeNone()
		r.pass(5 * time.Second)
		r.takeOnly(other).succeed()
		r.equal(r.status("q").Circuit, Circuit{})
	}, providers...)
}

func TestBadKeyOpensTheCircuitAtOnceAndFailsNoJob(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{MaxAttempts: 1})
		r.takeOnly(id).fail(Failure{Trouble: "misconfigured"})
		r.is(id, "queued circuit_open")
	}, providers...)
}

func TestLostProbeDoesNotKeepTheCircuitOpen(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{})
		r.takeOnly(id).fail(Failure{Trouble: "misconfigured"})
		r.pass(5 * time.Second)
		r.takeOnly(id)
		r.pass(lease)
		r.takeOnly(id).succeed()
		r.equal(r.status("q").Circuit.Open, false)
	}, providers...)
}

func TestRouteFallsBack(t *testing.T) {
	causes := map[string]func(r *rig, id string){
		"when attempts run out": func(r *rig, id string) {
			r.takeOnly(id).fail(Failure{})
			r.takeOnly(id).fail(Failure{})
		},
		"when credit is gone":    func(r *rig, id string) { r.takeOnly(id).fail(Failure{Trouble: "unusable"}) },
		"when the circuit opens": func(r *rig, id string) { r.takeOnly(id).fail(Failure{Trouble: "misconfigured"}) },
		"after max_wait": func(r *rig, _ string) {
			r.pause(true)
			r.takeNone()
			r.pass(29 * time.Second)
			r.takeNone()
			r.pass(time.Second)
		},
	}
	for name, cause := range causes {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(r *rig) {
				id := r.submit(routed(30 * time.Second))
				cause(r, id)
				second := r.takeOnly(id)
				r.equal([]any{second.Queue, second.Model, second.Spent}, []any{"spare", "second", 0})
				second.succeed()
				r.checkMemoryReturns()
			}, providers...)
		})
	}
}

func TestOutageSendsAllWaitingJobsToTheirFallback(t *testing.T) {
	forEach(t, []int{5, 300}, func(t *testing.T, jobs int) {
		onEachServer(t, func(r *rig) {
			r.submitMany(jobs, routed(0))
			r.answerFor(time.Second, func(attempt) bool { return true })
			r.equal(r.status("spare").Counts, Counts{Done: jobs})
			r.checkMemoryReturns()
		}, providers...)
	})
}
