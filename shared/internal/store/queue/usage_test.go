package queue

import (
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/store"
)

var call = NewJob{Tokens: 50, PromptTokens: 10, Model: "m"}

func used(tokens int) *Usage { return &Usage{Model: "m", PromptTokens: tokens} }

func (r *rig) setQuotas(quotas Quotas) {
	r.options.Quotas = quotas
	kit.Must(r.Impose(background, time.Time{}))
}

// usageOf gives today's requests, the estimated ones among them, and the tokens.
func (r *rig) usageOf(tenant string) (sum [3]int64) {
	for _, u := range kit.Must(r.Usage(background, r.now, []string{tenant})) {
		sum = [3]int64{sum[0] + u.Requests, sum[1] + u.Estimated, sum[2] + u.PromptTokens + u.CompletionTokens}
	}
	return sum
}

func TestSpentQuotaRefusesNewJobsAndHoldsWaitingOnesUntilItChanges(t *testing.T) {
	for name, change := range map[string]func(r *rig){
		"the day turns":        func(r *rig) { r.pass(12 * time.Hour) },
		"the quota is raised":  func(r *rig) { r.setQuotas(Quotas{Everyone: 101}) },
		"the tenant is exempt": func(r *rig) { r.setQuotas(Quotas{Everyone: 100, Exceptions: map[string]int{"default": 0}}) },
		"quotas are dropped":   func(r *rig) { r.setQuotas(Quotas{}) },
	} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(r *rig) {
				first, waiting := r.submit(call), routed(time.Second)
				waiting.Tokens = 1
				second := r.submit(waiting)
				r.setQuotas(Quotas{Everyone: 100})
				r.takeOnly(first).end(Outcome{Result: []byte("1"), Usage: used(100)})
				_, err := r.try(call)
				r.refused(err, Quota)
				r.equal(r.is(second, "queued tenant_limit").Waiting.Until, r.now.Add(12*time.Hour))

				other := call
				other.Tenant = "other"
				r.takeOnly(r.submit(other)).succeed()
				r.pass(30 * time.Second)
				r.takeNone()
				r.equal([]any{r.status("q").OldestWait, string(r.status("q").HeldBy.Reason)}, []any{30 * time.Second, "tenant_limit"})

				change(r)
				r.sweep()
				r.takeOnly(second).succeed()
				r.checkMemoryReturns()
			}, limited(Limits{Concurrency: 1}), named("spare", Limits{}))
		})
	}
}

func TestAttemptThatEndsWithoutItsWorkerIsCountedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(r *rig, a attempt)
		want   [3]int64
	}{
		"cancelled, and the worker says what it used": {func(r *rig, a attempt) {
			kit.Must(r.Cancel(background, store.AnyTenant, a.ID))
		}, [3]int64{1, 0, 77}},
		"deleted, and the worker says": {func(r *rig, a attempt) { r.must(r.Delete(background, store.AnyTenant, a.ID)) }, [3]int64{1, 0, 77}},
		"cancelled, and the worker is late": {func(r *rig, a attempt) {
			kit.Must(r.Cancel(background, store.AnyTenant, a.ID))
			r.pass(lease)
		}, [3]int64{1, 1, 12}},
		"cancelled before anything was sent": {func(r *rig, a attempt) {
			kit.Must(r.Cancel(background, store.AnyTenant, a.ID))
			a.fail(Failure{Free: true})
		}, [3]int64{}},
		"reclaimed":            {func(r *rig, _ attempt) { r.pass(lease) }, [3]int64{1, 1, 12}},
		"its tenant is erased": {func(r *rig, _ attempt) { r.must(r.EraseTenant(background, "default")) }, [3]int64{}},
	} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(r *rig) {
				a := r.takeOnly(r.submit(call))
				r.must(a.worker.Report(background, []Report{{Ticket: a.ticket, Deltas: []Delta{{Number: 1, Text: "a"}, {Number: 2, Text: "b"}}}}))
				c.happen(r, a)
				r.resend = true
				r.equal(a.end(Outcome{Result: []byte("1"), Usage: used(77)}), false)
				r.resend = false
				r.pause(true)
				r.pass(2 * lease)
				r.equal(r.usageOf("default"), c.want)
				r.checkMemoryReturns()
			})
		})
	}
}

func TestRefusedRequestGivesBackItsOutputEstimate(t *testing.T) {
	onEachServer(t, func(r *rig) {
		greedy := r.takeOnly(r.submit(NewJob{Tenant: "greedy", Tokens: 32_010, PromptTokens: 10}))
		small := r.submit(call)
		r.is(small, "queued token_limit")
		greedy.fail(Failure{Permanent: true})
		r.takeOnly(small)
		r.equal(r.usageOf("greedy"), [3]int64{})
	}, limited(Limits{TokensPerMinute: 200_000}))
}
