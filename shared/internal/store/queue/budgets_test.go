package queue

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

const cent = money.Amount(1e7)

// Each token of the models m, first and second costs a cent, and of the prompt's cache a tenth of that.
var testPrices = []Price{
	{Queue: "q", Model: "m", Input: 1e10, CachedInput: 1e9, Output: new(int64(1e10))},
	{Queue: "q", Model: "long", Input: 1e10, CachedInput: 1e10, Output: new(int64(1e10)), MaxOutput: 90},
	{Queue: "q", Model: "free", Output: new(int64(0))},
	{Queue: "q", Model: "first", Input: 1e10, CachedInput: 1e10, Output: new(int64(1e10))},
	{Queue: "spare", Model: "second", Input: 1e10, CachedInput: 1e10, Output: new(int64(1e10))},
}

func (r *rig) setPrices(prices ...Price) {
	r.options.Prices = prices
	kit.Must(r.Impose(background, time.Time{}))
}

func (r *rig) setPlan(plan Plan) { kit.Must(r.PutPlan(background, "default", plan)) }

func daily(cents money.Amount) Plan { return Plan{DailyBudget: new(cents * cent)} }

// costing can cost so many cents at most.
func costing(cents int) NewJob { return NewJob{Tokens: cents, PromptTokens: 1, Model: "m"} }

func capped(j NewJob, cents money.Amount) NewJob {
	j.MaxCost = new(cents * cent)
	return j
}

func (a attempt) spend(cents int) { a.end(Outcome{Result: []byte("1"), Usage: used(cents)}) }

// stands checks the cents that have been spent today and this month, and those that are reserved.
func (r *rig) stands(today, month, reserved money.Amount) {
	r.t.Helper()
	a := kit.Must(r.Account(background, "default"))
	r.equal([]money.Amount{a.SpentToday, a.SpentThisMonth, a.Reserved}, []money.Amount{today * cent, month * cent, reserved * cent})
}

func centsOf(cost job.Cost) string {
	if cost.CostUSD == nil {
		return "unknown"
	}
	return fmt.Sprintf("%.6g wasted %.6g unpriced %d", *cost.CostUSD*100, *cost.WastedUSD*100, cost.UnpricedRequests)
}

func withPrices(t *testing.T, test func(r *rig)) {
	onEachServer(t, func(r *rig) {
		r.setPrices(testPrices...)
		test(r)
	}, limited(Limits{}), named("spare", Limits{}), named("odd", Limits{}), named(LoadersQueue, Limits{}))
}

func TestEachTokenIsPricedOnceAndAnUnknownPriceIsNotZero(t *testing.T) {
	withPrices(t, func(r *rig) {
		r.setPrices(append(testPrices, Price{Queue: "q", Model: "vectors", Input: 20_000}, Price{Queue: "spare", Model: "*", Input: 1e10})...)
		for want, usage := range map[string]Usage{
			"74 wasted 0 unpriced 0":    {Model: "m", PromptTokens: 100, CachedTokens: 40, CompletionTokens: 10, ReasoningTokens: 7},
			"0 wasted 0 unpriced 0":     {Model: "free", PromptTokens: 100, CompletionTokens: 10},
			"6e-06 wasted 0 unpriced 0": {Model: "vectors", PromptTokens: 3},
			"unknown":                   {Model: "other", PromptTokens: 100},
		} {
			a := r.takeOnly(r.submit(NewJob{Tokens: 1, Model: usage.Model}))
			a.end(Outcome{Result: []byte("1"), Usage: &usage, RequestID: "req_1"})
			done := r.get(a.ID)
			r.equal([]string{centsOf(done.Cost), centsOf(done.Attempts[0].Cost), done.Attempts[0].ProviderRequestID}, []string{want, want, "req_1"})
		}
		r.takeOnly(r.submit(NewJob{Tokens: 1})).end(Outcome{Result: []byte("1"), Usage: &Usage{Model: "vectors", CompletionTokens: 1}})
		r.takeOnly(r.submit(NewJob{Tokens: 1, Queue: "spare"})).end(Outcome{Result: []byte("1"), Usage: &Usage{Model: "any", PromptTokens: 2}})
		var rows []string
		for _, u := range kit.Must(r.Usage(background, r.now, []string{"default"})) {
			rows = append(rows, fmt.Sprint(u.Model, " ", u.CachedTokens, u.ReasoningTokens, " ", centsOf(u.Money.Shown())))
		}
		r.equal(rows, []string{
			"any 0 0 2 wasted 0 unpriced 0", "free 0 0 0 wasted 0 unpriced 0", "m 40 7 74 wasted 0 unpriced 0", "other 0 0 unknown", "vectors 0 0 6e-06 wasted 0 unpriced 1",
		})
		r.equal([]any{r.status("q").Totals.Cost, r.status("q").Totals.Unpriced}, []any{74*cent + 60, int64(2)})
	})
}

func TestLargeAmountsKeepEveryDigit(t *testing.T) {
	withPrices(t, func(r *rig) {
		r.setPrices(Price{Queue: "q", Model: "m", Input: 1000, CachedInput: 1000, Output: new(int64(1e11))})
		const most = money.Amount(999_999_999_999_999)
		r.setPlan(Plan{MonthlyBudget: new(most)})
		a := r.takeOnly(r.submit(NewJob{Tokens: 2, PromptTokens: 1, Model: "m", MaxCost: new(most), MaxAttempts: 50}))
		for range 20 {
			a.end(Outcome{Failure: &Failure{Error: job.Error{Code: "cut"}}, Usage: &Usage{Model: "m", PromptTokens: 1, CompletionTokens: 80_000}})
			a = r.takeOnly(a.ID)
		}
		account := kit.Must(r.Account(background, "default"))
		r.equal([]money.Amount{*a.Money.Cost, account.SpentThisMonth, *account.MonthlyBudget}, []money.Amount{160_000_000_000_020, 160_000_000_000_020, most})
	})
}

func TestWorkThatDoesNotFitWaitsUntilTheBudgetChanges(t *testing.T) {
	for name, change := range map[string]func(r *rig){
		"the day turns":       func(r *rig) { r.pass(12 * time.Hour) },
		"it is raised":        func(r *rig) { r.setPlan(daily(200)) },
		"the plan is dropped": func(r *rig) { r.setPlan(Plan{}) },
	} {
		t.Run(name, func(t *testing.T) {
			withPrices(t, func(r *rig) {
				r.setPlan(daily(100))
				first, next := r.submit(costing(60)), routed(time.Second)
				next.Tokens, next.PromptTokens = 60, 1
				second := r.submit(next)
				r.equal(r.is(second, "queued budget").Waiting.Until, time.Time{})
				r.stands(0, 0, 60)
				r.takeOnly(first).spend(50)
				r.equal(r.is(second, "queued budget").Waiting.Until, r.now.Add(12*time.Hour))

				// It holds up nothing that fits, does not fall back, and rings no alarm.
				r.takeOnly(r.submit(costing(50))).spend(1)
				r.pass(30 * time.Second)
				r.takeNone()
				r.equal([]any{r.get(second).Queue, r.status("q").OldestWait}, []any{"q", time.Duration(0)})

				change(r)
				r.takeOnly(second).succeed()
				r.checkMemoryReturns()
			})
		})
	}
}

func TestFreedMoneyGoesByPriorityAndThenToWhatFits(t *testing.T) {
	withPrices(t, func(r *rig) {
		r.setPlan(daily(100))
		running := r.takeOnly(r.submit(costing(100)))
		urgent := costing(90)
		urgent.Priority = job.High
		large, small, high := r.submit(costing(95)), r.submit(costing(20)), r.submit(urgent)
		running.spend(10)
		r.takeOnly(high).spend(10)
		r.takeOnly(small)
		r.is(large, "queued budget")
	})
}

func TestBudgetRefusesWhatItCannotHold(t *testing.T) {
	withPrices(t, func(r *rig) {
		open := func(model string) NewJob { return NewJob{Tokens: 20, PromptTokens: 10, OpenAnswers: 1, Model: model} }
		unpriced := NewJob{Tokens: 1, Model: "other"}
		r.pause(true)
		earlier := r.submit(unpriced)
		_, err := r.try(capped(unpriced, 100))
		r.refused(err, NoPrice)
		r.setPlan(daily(100))
		for reason, j := range map[RefusalReason]NewJob{NoPrice: unpriced, NoOutputLimit: open("m"), OverBudget: costing(101)} {
			_, err := r.try(j)
			r.refused(err, reason)
		}
		r.pause(false)
		r.is(earlier, "failed no_price")
		_, err = r.Retry(background, store.AnyTenant, earlier)
		r.refused(err, NoPrice)

		a := r.takeOnly(r.submit(open("long")))
		r.stands(0, 0, 100)
		a.spend(100)
		_, err = r.try(costing(1))
		r.refused(err, BudgetSpent)
		r.equal(err.(*Refusal).RetryAfter(), 12*time.Hour) //nolint:errorlint // Submit does not wrap it.
		r.takeOnly(r.submit(open("free"))).succeed()
		r.takeOnly(r.submit(NewJob{})).succeed()

		// A price that is added holds for the jobs that are there.
		r.setPrices(Price{Queue: "q", Model: "other"})
		kit.Must(r.Retry(background, store.AnyTenant, earlier))
		r.takeOnly(earlier)
	})
}

func TestFallbackReservesAfreshAndPassesOverStepsWithoutAPrice(t *testing.T) {
	withPrices(t, func(r *rig) {
		r.setPrices(testPrices[3], Price{Queue: "spare", Model: "second", Input: 3e10, CachedInput: 3e10, Output: new(int64(3e10))})
		r.setPlan(daily(100))
		j, odd := routed(0), RouteStep{Queue: "odd", Model: "x", Timeout: time.Minute, MaxAttempts: 1}
		j.Tokens, j.PromptTokens, j.Route = 10, 1, []RouteStep{odd, j.Route[0], odd, j.Route[1], odd}
		a := r.takeOnly(r.submit(j))
		r.stands(0, 0, 10)
		a.fail(Failure{Trouble: "unusable"})
		a = r.takeOnly(a.ID)
		r.stands(0, 0, 30)
		a.fail(Failure{Trouble: "unusable"})
		r.equal(r.is(a.ID, "failed boom").Queue, "spare")
		r.stands(0, 0, 0)
	})
}

func TestNoEndLeavesAReservationOrChargesTwice(t *testing.T) {
	cancel := func(r *rig, a attempt) { kit.Must(r.Cancel(background, store.AnyTenant, a.ID)) }
	for name, c := range map[string]struct {
		happen func(r *rig, a attempt)
		// The worker says 7 at last, and the estimate is 1.
		cents money.Amount
		gone  bool
	}{
		"cancelled":                         {happen: cancel, cents: 7},
		"cancelled, and the worker is late": {happen: func(r *rig, a attempt) { cancel(r, a); r.pass(lease) }, cents: 1},
		"killed":                            {happen: func(r *rig, _ attempt) { r.pass(lease) }, cents: 1},
		"expired":                           {happen: func(r *rig, a attempt) { r.pass(10 * time.Second) }, cents: 7},
		"deleted":                           {happen: func(r *rig, a attempt) { r.must(r.Delete(background, store.AnyTenant, a.ID)) }, cents: 7, gone: true},
		"erased by its tenant":              {happen: func(r *rig, _ attempt) { r.must(r.EraseTenant(background, "default")) }, cents: 1, gone: true},
		"its record is lost":                {happen: func(r *rig, a attempt) { r.redis.Client.Set(background, r.key("job:"+a.ID), "?", 0) }, gone: true},
	} {
		t.Run(name, func(t *testing.T) {
			withPrices(t, func(r *rig) {
				r.setPlan(daily(100))
				j := costing(50)
				j.Deadline = map[bool]time.Duration{true: 10 * time.Second}[name == "expired"]
				a := r.takeOnly(r.submit(j))
				unstarted := r.submit(costing(50))
				r.stands(0, 0, 100)
				kit.Must(r.Cancel(background, store.AnyTenant, unstarted))
				r.pause(true)
				r.resend = name != "deleted"
				c.happen(r, a)
				r.resend = true
				a.end(Outcome{Result: []byte("1"), Usage: used(7), RequestID: "req_1"})
				r.pass(2 * lease)
				if r.stands(c.cents, c.cents, 0); !c.gone {
					ended, want := r.get(a.ID), fmt.Sprintf("%d wasted %[1]d unpriced 0", c.cents)
					r.equal([]any{centsOf(ended.Cost), centsOf(ended.Attempts[0].Cost), ended.Attempts[0].ProviderRequestID != ""}, []any{want, want, c.cents == 7})
				}
				r.resend = false
				r.checkMemoryReturns()
			})
		})
	}
}

func TestCallIsChargedToThePeriodThatAdmittedIt(t *testing.T) {
	for _, last := range []string{"2030-02-28", "2032-02-29", "2030-12-31", "2100-02-28"} {
		t.Run(last, func(t *testing.T) {
			withPrices(t, func(r *rig) {
				r.now = kit.Must(time.Parse(time.DateOnly, last)).Add(day - time.Second)
				r.setPlan(Plan{MonthlyBudget: new(100 * cent)})
				r.now = r.now.Add(-27 * day)
				r.sweep()
				r.takeOnly(r.submit(costing(10))).spend(10)
				r.now = r.now.Add(27 * day)
				r.sweep()
				a, waiting := r.takeOnly(r.submit(costing(90))), r.submit(costing(100))
				r.equal(r.is(waiting, "queued budget").Waiting.Until, r.now.Add(time.Second))
				r.stands(0, 10, 90)

				r.pass(2 * time.Second)
				a.spend(80)
				r.takeOnly(waiting).succeed()
				r.stands(0, 0, 0)
				r.equal(r.usageOf("default"), [3]int64{})
				r.now = r.now.Add(-2 * time.Second)
				r.stands(80, 90, 0)
				r.equal(r.usageOf("default"), [3]int64{1, 0, 80})
			})
		})
	}
}

func TestAlertsComeOnceAtEachMark(t *testing.T) {
	withPrices(t, func(r *rig) {
		r.options.AlertsEvery = time.Hour
		r.setPrices(testPrices...)
		r.setPlan(daily(100))
		r.resend = true
		var heard []string
		spend := func(most, cents int, want ...string) {
			r.t.Helper()
			if most > 0 {
				r.submit(costing(most))
			}
			for started := r.take(); len(started) > 0; started = r.take() {
				for _, a := range started {
					if alert := kit.Decode[Alert](t, a.Input).Budget; alert != nil {
						heard = append(heard, fmt.Sprint(alert.Percent, " ", alert.Period, " ", alert.Spent/cent, "/", alert.Of/cent))
						a.succeed()
					} else {
						a.spend(cents)
					}
				}
			}
			r.equal(heard, want)
			heard = nil
		}
		spend(79, 79)
		spend(1, 1, "80 daily 80/100")
		spend(5, 5)
		spend(20, 20, "100 daily 85/100") // It waits, and the budget counts as spent for all that does not fit.
		_, err := r.try(costing(20))
		r.refused(err, BudgetSpent)
		spend(15, 15)
		r.setPlan(daily(100))
		spend(0, 0)
		r.setPlan(daily(120))
		spend(0, 20, "100 daily 120/120")
		r.pass(day)
		spend(120, 120, "80 daily 120/120", "100 daily 120/120")
	})
}

func TestMaxCostHoldsABatchsLinesTogether(t *testing.T) {
	withPrices(t, func(r *rig) {
		id := BatchID(r.submit(capped(NewJob{Queue: LoadersQueue, LoadsBatch: true, Spec: Spec{Delay: job.Duration(day)}}, 100)))
		lines := make([]NewJob, 30)
		for i := range lines {
			lines[i] = filled(costing(40))
			lines[i].ID = LineID(id, i+1)
		}
		r.must(r.SubmitLines(background, id, 1, len(lines), lines))
		run := func(want Counts, cost string) {
			for started := r.take(); len(started) > 0; started = r.take() {
				batch := kit.Must(r.Batch(background, "default", id))
				r.equal(len(started) <= 2 && *cmp.Or(batch.Money.Cost, new(money.Amount))+batch.Money.Reserved <= *batch.MaxCost, true)
				for _, a := range started {
					a.spend(10)
				}
			}
			batch := kit.Must(r.Batch(background, "default", id))
			r.equal([]any{batch.State, batch.Counts, centsOf(batch.Money.Shown())}, []any{BatchDone, want, cost})
		}
		r.is(lines[2].ID, "queued budget")
		run(Counts{Done: 7, Failed: 23}, "70 wasted 0 unpriced 0")
		r.is(lines[7].ID, "failed over_budget")

		r.must(r.SetMaxCost(background, "default", id, 150*cent))
		kit.Must(r.RetryBatch(background, "default", id, "", r.now))
		run(Counts{Done: 12, Failed: 18}, "120 wasted 0 unpriced 0")
		r.checkMemoryReturns()
	})
}

func TestMaxCostStopsAnAgentThatGoesOnAsking(t *testing.T) {
	withPrices(t, func(r *rig) {
		agent := r.submit(capped(NewJob{}, 100))
		helper := r.takeOnly(agent).call("help", NewJob{})[0]
		asked := r.takeOnly(helper).call("ask", costing(60), costing(60), NewJob{Tokens: 1, Model: "other"})
		r.is(asked[1], "queued budget")
		r.is(asked[2], "failed no_price")
		r.takeOnly(asked[0]).spend(50)
		r.is(asked[1], "failed over_budget")
		r.takeOnly(helper).succeed()

		// It may make do with less, and a child's own max_cost is the child's affair.
		cheap := r.takeOnly(agent).call("cheap", costing(10), capped(costing(10), 5))
		r.takeOnly(cheap[0]).spend(10)
		r.takeOnly(agent).call("again", costing(60))
		r.equal(centsOf(r.is(agent, "failed over_budget").Cost), "60 wasted 0 unpriced 0")
		r.equal(centsOf(r.get(helper).Cost), "50 wasted 0 unpriced 0")
		r.checkMemoryReturns()
	})
}

func TestJobIsAdmittedAgainWhenItsInputTurnsOutLonger(t *testing.T) {
	withPrices(t, func(r *rig) {
		r.setPlan(daily(100))
		j := costing(10)
		j.Refers = true
		a, other := r.takeOnly(r.submit(j)), r.takeOnly(r.submit(costing(50)))
		r.equal(*a.ToWeigh, Weight{1, "m"})
		a.end(Outcome{Failure: &Failure{}, Weighed: &Weight{71, "m"}})
		r.is(a.ID, "queued budget")
		other.spend(20)
		r.equal(len(r.takeOnly(a.ID).Attempts), 1)
		r.stands(20, 20, 80)
	})
}
