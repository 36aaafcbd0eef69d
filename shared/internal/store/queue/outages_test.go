package queue

import (
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

func TestOutageDatesFromItsFirstCallAndEndsWithASuccess(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.takeOnly(r.submit(call)).succeed()
		r.pass(2 * time.Second)
		id, began := r.submit(call), r.now
		first := r.takeOnly(id)
		for waited := time.Duration(0); waited < leastSilence; waited += time.Second {
			r.equal(r.status("q").Outage, (*Outage)(nil))
			first.renew()
			r.pass(time.Second)
		}
		r.equal(r.status("q").Outage, &Outage{Sign: "silent", Since: began})

		first.fail(Failure{Error: job.Error{Code: "timeout"}, Trouble: "down"})
		r.equal(r.status("q").Outage, &Outage{Sign: "failing", Since: began, Cause: "timeout"})
		other := call
		other.Tenant, other.Spec.Delay = "other", job.Duration(time.Hour)
		r.submit(other)
		r.equal(kit.Must(r.Queue(background, "other", "q")).Outage, (*Outage)(nil))

		r.pass(time.Second)
		r.takeOnly(id).succeed()
		r.equal(r.status("q").Outage, (*Outage)(nil))
	}, limited(Limits{}))
}

func TestWaitingJobNamesTheJobAheadAndTheLimit(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ordered := NewJob{Spec: Spec{OrderKey: "k"}}
		first := r.submit(ordered)
		r.submit(ordered)
		r.equal(r.is(r.submit(ordered), "queued order").Waiting.Behind, first)

		running := r.takeOnly(first)
		r.equal(r.is(r.submit(NewJob{}), "queued tenant_limit").Waiting.Limit, "tenant_concurrency")
		running.succeed()
		r.drain()

		kit.Must(r.PutPlan(background, "paced", Plan{RequestsPerMinute: 1}))
		r.takeOnly(r.submit(NewJob{Tenant: "paced"})).succeed()
		paced := r.submitMany(3, NewJob{Tenant: "paced"})
		r.drain()
		r.equal(r.is(paced[2], "queued tenant_limit").Waiting.Limit, "requests_per_minute")
	}, limited(Limits{TenantConcurrency: 1}))
}

func TestQuotaIsAHoldOnlyOfTheQueueAndTenantThatItHolds(t *testing.T) {
	onEachServer(t, func(r *rig) {
		first, second := r.submit(call), r.submit(call)
		r.setQuotas(Quotas{Everyone: 100})
		r.takeOnly(first).end(Outcome{Result: []byte("1"), Usage: used(100)})
		held := *r.is(second, "queued tenant_limit").Waiting
		held.Ahead = nil
		r.equal(held.Limit, "daily_tokens")
		r.equal(r.status("q").Holds, []Hold{{held, "default"}})
		r.equal(r.status("spare").Holds, []Hold(nil))
		r.submit(NewJob{Tenant: "other", Spec: Spec{Delay: job.Duration(time.Hour)}})
		r.equal(kit.Must(r.Queue(background, "other", "q")).Holds, []Hold{{Waiting: job.Waiting{Reason: job.ReasonScheduled, Until: r.now.Add(time.Hour)}}})
	}, limited(Limits{Concurrency: 1}), named("spare", Limits{}))
}

func TestRankingByQuotaFollowsEveryChangeOfAQuota(t *testing.T) {
	onEachServer(t, func(r *rig) {
		want := func(tenants ...string) {
			r.equal(kit.Must(r.TenantsByQuota(background, r.now, 0, 10)), append([]string{}, tenants...))
		}
		for tenant, tokens := range map[string]int{"large": 500, "small": 50} {
			own := call
			own.Tenant = tenant
			r.takeOnly(r.submit(own)).end(Outcome{Result: []byte("1"), Usage: used(tokens)})
		}
		want()
		r.setQuotas(Quotas{Everyone: 1000})
		want("large", "small")
		kit.Must(r.PutPlan(background, "small", Plan{DailyTokens: new(60)}))
		want("small", "large")
		r.must(r.EraseAccount(background, "small"))
		want("large")
		r.setQuotas(Quotas{})
		want()
	}, limited(Limits{}))
}

func TestMinuteKeepsTheLargestBacklogSeenInIt(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.pass(time.Second)
		r.submitMany(30, NewJob{Spec: Spec{Delay: job.Duration(3 * time.Second)}})
		r.pass(2 * time.Second)
		r.pass(2 * time.Second)
		r.drain()
		r.pass(2 * time.Second)
		r.equal(kit.Must(r.Samples(background, "q", 5)), []Sample{{Minute: r.now.Truncate(time.Minute), Queued: 30}})
	}, limited(Limits{}))
}

func TestMessagesAreAlikeButForTheirNumbersAndIDs(t *testing.T) {
	for _, pair := range []struct {
		a, b  string
		alike bool
	}{
		{"the request has 131,904 tokens", "the request has 9 tokens", true},
		{"no order 01JD8ZK3V4M6Q9T2W5X7Y0B1CE after 1.5s", "no order 01JD8ZK3V4M6Q9T2W5X7Y0B1CF after 30s", true},
		{"it broke\nin a.py", "it broke\nin b.py", true},
		{"shop.example.com answered 410", "shop.example.com answered 500", false},
		{"shop.example.com answered 410", "crm.example.com answered 410", false},
		{"KeyError: 'shipping_address_line'", "KeyError: 'billing_address_line'", false},
	} {
		if a, b := PatternOf(pair.a), PatternOf(pair.b); (a == b) != pair.alike {
			t.Errorf("%+v give %q and %q", pair, a, b)
		}
	}
}
