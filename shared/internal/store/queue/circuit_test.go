package queue

import (
	"testing"
	"time"
)

var (
	down      = Failure{Trouble: "down", Wait: time.Second}
	providers = []Config{limited(Limits{Concurrency: 5}), named("spare", Limits{})}
)

func routed(maxWait time.Duration) NewJob {
	return NewJob{Route: []Step{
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

func TestOpenCircuitProbesAtGrowingIntervalsAndClosesByItself(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := append(r.submitMany(10, NewJob{Tenant: "a", MaxAttempts: 2}), r.submitMany(10, NewJob{Tenant: "b", MaxAttempts: 2})...)
		for range 2 {
			for _, a := range r.take() {
				a.fail(down)
			}
		}
		r.equal(r.status("q").Circuit.Open, true)
		r.is(ids[9], "queued circuit_open")
		r.pass(10 * time.Second) // The second tenant's job was the first probe.
		for _, wait := range []time.Duration{20 * time.Second, 40 * time.Second, time.Minute, time.Minute} {
			probes := r.take()
			r.equal(len(probes), 1)
			probes[0].fail(down)
			r.pass(wait - time.Millisecond)
			r.takeNone()
			r.pass(time.Millisecond)
		}
		r.drain()
		r.pass(5 * time.Second)
		r.drain()
		status := r.status("q")
		r.equal([]any{status.Counts, status.Circuit}, []any{Counts{Done: 20}, Circuit{}})
	}, providers...)
}

func TestOneTenantsFailuresDoNotHoldAnotherBack(t *testing.T) {
	onEachServer(t, func(r *rig) {
		for _, failure := range []Failure{{Permanent: true}, down} {
			r.submitMany(5, NewJob{Tenant: "bad", MaxAttempts: 1})
			for _, a := range r.take() {
				a.fail(failure)
			}
			r.takeOnly(r.submit(NewJob{Tenant: "good"})).succeed()
			r.equal(r.status("q").Circuit.Open, false)
		}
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

func TestOpenCircuitSendsAllWaitingJobsToTheirFallback(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.submitMany(30, routed(0))
		for _, a := range r.take() {
			a.fail(down)
		}
		r.pass(time.Second)
		r.drain()
		r.equal(r.status("spare").Counts.Done+r.status("q").Counts.Done, 30)
		r.between(r.status("q").Counts.Done, 0, 1)
	}, providers...)
}
