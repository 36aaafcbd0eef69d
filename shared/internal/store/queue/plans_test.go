package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

func TestPlansQuotaOverridesTheFilesAtOnce(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.setQuotas(Quotas{Everyone: 1000})
		r.setPlan(Plan{DailyTokens: new(10)})
		first, second := r.submit(call), r.submit(call)
		r.takeOnly(first).spend(100_000_000) // Redis may spell that with an exponent.
		r.is(second, "queued tenant_limit")
		r.setPlan(Plan{DailyTokens: new(0)})
		r.sweep()
		r.takeOnly(second).succeed()

		r.setPlan(Plan{})
		r.must(r.EraseTenant(background, "default"))
		_, err := r.try(call)
		r.refused(err, Quota)
		r.must(r.EraseAccount(background, "default"))
		r.submit(call)
	}, limited(Limits{Concurrency: 1}))
}

func TestPlansRateHoldsOverAllQueuesAndForNoOtherTenant(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.setPlan(Plan{RequestsPerMinute: 120})
		r.submitMany(50, NewJob{CallbackURL: "https://example.com/"})
		waiting := r.submitMany(50, NewJob{Queue: "spare", Priority: job.High})
		r.submitMany(50, NewJob{Tenant: "other"})
		r.is(waiting[49], "queued tenant_limit")
		started := map[string]int{}
		for range 100 {
			for _, a := range r.drain() {
				started[a.Tenant+" "+a.Kind]++
			}
			r.pass(100 * time.Millisecond)
		}
		r.equal([]int{started["default echo"], started["other echo"]}, []int{22, 50})
		r.equal(started["default "+CallbackKind], r.status("q").Counts.Done-50)

		r.setPlan(Plan{})
		r.sweep()
		r.drain()
		r.is(waiting[49], "done")
	}, limited(Limits{}), named("spare", Limits{}))
}

func TestPlanHoldsForJobsThatWaitAreRetriedOrAreCalled(t *testing.T) {
	onEachServer(t, func(r *rig) {
		parent := r.takeOnly(r.submit(NewJob{Priority: job.High}))
		r.pause(true)
		dear, urgent := r.submit(NewJob{Tokens: 1, Model: "dear"}), r.submit(NewJob{Priority: job.High})
		others := r.submit(NewJob{Tenant: "other"})
		plan := Plan{Models: []string{"m", "수문"}, MaxPriority: job.Low}
		r.equal(kit.Must(r.PutPlan(background, "default", plan)).Plan, plan)
		for _, model := range []string{"dear", "", "m\n수문", "M"} {
			_, err := r.try(NewJob{Tokens: 1, Model: model})
			r.refused(err, ModelNotAllowed)
		}
		for _, priority := range []job.Priority{job.High, job.Normal} {
			_, err := r.try(NewJob{Priority: priority})
			r.refused(err, PriorityNotAllowed)
		}
		plain := r.submit(NewJob{Tokens: 1, Model: "수문"})
		children := parent.call("ask", NewJob{Tokens: 1, Model: "dear"}, NewJob{Priority: job.High})

		r.pause(false)
		ran := r.drain()
		r.equal(idsOf(ran), []string{others, urgent, plain, children[1], parent.ID})
		r.equal(slices.ContainsFunc(ran[1:], func(a attempt) bool { return a.Priority != job.Low }), false)
		r.is(children[0], "failed model_not_allowed")
		r.is(dear, "failed model_not_allowed")
		_, err := r.Retry(background, store.AnyTenant, dear)
		r.refused(err, ModelNotAllowed)
		kit.Must(r.RetryAs(background, filled(NewJob{ID: dear, Tokens: 1, Model: "m"})))
		r.takeOnly(dear).succeed()

		r.setPlan(Plan{Models: []string{}})
		_, err = r.try(call)
		r.refused(err, ModelNotAllowed)
	}, limited(Limits{Concurrency: 1}))
}
