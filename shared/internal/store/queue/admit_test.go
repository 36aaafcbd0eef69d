package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

func TestPauseHoldsEvenAdmittedJobsAndKeepsTheirOrder(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.submitMany(2, NewJob{})
		r.pause(true)
		ids = append(ids, r.submit(NewJob{}))
		r.takeNone()
		r.is(ids[0], "queued paused")
		r.pause(false)
		r.equal(idsOf(r.drain()), ids)
	})
}

func TestOverrideActsAtOnceSurvivesARestartAndCanBeTakenBack(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.submitMany(9, NewJob{})
		r.must(r.Override(background, "q", nil, map[string]*int{"concurrency": new(3)}))
		_, err := r.Impose(background, time.Time{})
		r.must(err)
		running := r.take()
		r.equal(len(running), 3)
		r.must(r.Override(background, "q", nil, map[string]*int{"concurrency": nil}))
		for _, a := range running {
			a.succeed()
		}
		r.equal(len(r.take()), 1)
	}, limited(Limits{Concurrency: 1}))
}

func TestTenantsTakeTurns(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.submitMany(200, NewJob{Tenant: "big"})
		r.submitMany(2, NewJob{Tenant: "small"})
		var order []string
		for range 6 {
			a := r.take()[0]
			order = append(order, a.Tenant)
			a.succeed()
		}
		r.equal(order, []string{"big", "big", "small", "big", "small", "big"})
	}, limited(Limits{Concurrency: 1}))
}

func TestTenantAtItsLimitHoldsNobodyElseBack(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.submitMany(4, NewJob{Tenant: "a"})
		running := r.take()
		r.equal(idsOf(running), ids[:2])
		r.is(ids[2], "queued tenant_limit")
		r.takeOnly(r.submit(NewJob{Tenant: "b"}))
		running[0].succeed()
		r.takeOnly(ids[2])
		r.must(r.Override(background, "q", nil, map[string]*int{"tenant_concurrency": new(3)}))
		r.takeOnly(ids[3])
		r.checkMemoryReturns()
	}, limited(Limits{TenantConcurrency: 2}))
}

func TestPrioritiesShareSlotsSevenTwoOne(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.pause(true)
		for _, priority := range []job.Priority{job.Low, job.Normal, job.High} {
			r.submitMany(20, NewJob{Priority: priority})
		}
		r.pause(false)
		shares := map[job.Priority]int{}
		for _, a := range r.drain()[:20] {
			shares[a.Priority]++
		}
		r.equal(shares, map[job.Priority]int{job.High: 14, job.Normal: 4, job.Low: 2})
	}, limited(Limits{Concurrency: 1}))
}

func TestOrderKeyRunsOneAtATimeThroughRetries(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ordered := NewJob{Spec: Spec{OrderKey: "k"}}
		ids := r.submitMany(3, ordered)
		r.takeOnly(ids[0]).fail(Failure{Wait: time.Second})
		r.is(ids[1], "queued order")
		ordered.Tenant = "other"
		r.takeOnly(r.submit(ordered)).succeed()
		r.pass(time.Second)
		r.takeOnly(ids[0]).fail(Failure{Permanent: true})
		second := r.takeOnly(ids[1])
		_, err := r.Retry(background, store.AnyTenant, ids[0])
		r.must(err)
		r.takeNone()
		second.succeed()
		r.equal(idsOf(r.drain()), []string{ids[2], ids[0]})
		r.checkMemoryReturns()
	})
}

// startsWithin counts the jobs that start in a time, each ending at once with the given usage.
func (r *rig) startsWithin(span time.Duration, usage *Usage) (starts int) {
	for end := r.now.Add(span); r.now.Before(end); r.pass(250 * time.Millisecond) {
		for _, a := range r.take() {
			starts++
			a.end(Outcome{Result: []byte("1"), Usage: usage})
		}
	}
	return starts
}

func (r *rig) between(got, least, most int) {
	r.t.Helper()
	if got < least || got > most {
		r.t.Fatalf("got %d, want %d to %d", got, least, most)
	}
}

func TestRequestRateIsUsedAndNotExceededBeyondItsBurst(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.pass(time.Hour)
		ids := r.submitMany(100, NewJob{})
		r.equal(r.is(ids[99], "queued rate_limit").Waiting.Until, r.now.Add(250*time.Millisecond))
		r.between(r.startsWithin(10*time.Second, nil), 40, 40+4+1)
	}, limited(Limits{RequestsPerMinute: 240}))
}

func TestTokenEstimatesAreCorrectedByUsage(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.submitMany(100, NewJob{Tokens: 1000})
		r.is(ids[99], "queued token_limit")
		r.between(r.startsWithin(10*time.Second, &Usage{Model: "m", PromptTokens: 200, CompletionTokens: 300}), 20, 20+2+1)
	}, limited(Limits{TokensPerMinute: 60000}))
}

func TestLargeRequestIsNotStarvedAndOneThatNeverFitsIsRefused(t *testing.T) {
	onEachServer(t, func(r *rig) {
		_, err := r.try(NewJob{Tokens: 6001})
		r.refused(err, NeverFits)
		r.submitMany(100, NewJob{Tenant: "small", Tokens: 50})
		large := r.submit(NewJob{Tenant: "large", Tokens: 6000})
		r.startsWithin(2*time.Second, nil)
		r.is(large, "done")
	}, limited(Limits{TokensPerMinute: 6000}))
}

func TestBacklogCapsRefuseAndStoreNothing(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.pause(true)
		r.submitMany(2, NewJob{Tenant: "a"})
		_, err := r.try(NewJob{Tenant: "a"})
		r.refused(err, TenantBacklog)
		_, err = r.SubmitTogether(background, []NewJob{filled(NewJob{Tenant: "b"}), filled(NewJob{Tenant: "c"})})
		r.refused(err, Backlog)
		r.equal(r.status("q").Counts, Counts{Queued: 2})
	}, limited(Limits{MaxBacklog: 3, TenantBacklog: 2}))
}

func TestBusyQueueDoesNotKeepAnotherFromTheReadyList(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.submitMany(1100, NewJob{})
		other := r.submit(NewJob{Queue: "other"})
		var started []string
		for range 7 {
			for _, launch := range r.claim() {
				r.join(launch)
			}
			r.pass(time.Millisecond)
		}
		for _, s := range r.workers {
			for _, ticket := range r.mail(s).Run {
				started = append(started, ticket.JobID())
			}
		}
		r.equal(slices.Contains(started, other), true)
	}, limited(Limits{Concurrency: 5000}), named("other", Limits{}))
}
