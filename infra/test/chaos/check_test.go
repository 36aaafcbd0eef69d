package main

import (
	"slices"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

func second(s float64) time.Time {
	return time.Unix(1e9, 0).Add(time.Duration(s * float64(time.Second)))
}

// soundEntry is a job that the invocation B ran once, from second 10 to 11.
func soundEntry() *entry {
	return &entry{
		id: "job", sent: second(0), request: job.Request{Queue: mainQueue},
		last: job.Job{
			State: job.Done, CreatedAt: second(0), FinishedAt: second(11),
			Attempts: []job.Attempt{{RequestID: "B", StartedAt: second(10), FinishedAt: second(11)}},
		},
		outcomes: []outcome{{job.Done, 2}},
		calls:    []call{{number: 2, jobID: "job", invocation: "B", start: second(10), end: second(11)}},
	}
}

func TestCheckerNamesEachBreachAndNoOther(t *testing.T) {
	t.Parallel()
	runByA := func(e *entry, fault string) {
		e.calls = slices.Insert(e.calls, 0, call{number: 1, jobID: "job", invocation: "A", start: second(1), end: second(2), fault: fault})
	}
	lostByA := func(e *entry) {
		e.last.Attempts = slices.Insert(e.last.Attempts, 0, job.Attempt{RequestID: "A", FinishedAt: second(9), Error: &job.Error{Code: "worker_lost"}})
	}
	killA := func(h *history, at float64) {
		h.strikes["A"] = []strike{{fault: workerKilled, from: second(at), until: second(at)}}
	}
	endUnknown := func(e *entry, deadline time.Duration) {
		unknown := &job.Error{Code: "outcome_unknown"}
		e.request.IfLost, e.request.Deadline, e.outcomes = job.FailIfLost, job.Duration(deadline), []outcome{{state: job.Failed}}
		e.last.State, e.last.Error, e.last.Attempts[0].Error = job.Failed, unknown, unknown
	}
	charge := func(h *history, e *entry, jobs float64, tenants bill) {
		e.last.CostUSD, e.last.Attempts[0].CostUSD = &jobs, &jobs
		tenants.completion, tenants.costThisMonth, tenants.Spent = tokensPerAnswer/2, tenants.cost, float64(tenants.cost)/1e9
		h.usage, h.bills = map[string]usage{"": {1, 0, tokensPerAnswer}}, map[string]bill{"": tenants}
	}
	besiege := func(h *history, good *entry, until float64) {
		bad := &entry{last: job.Job{FinishedAt: second(until), Error: &job.Error{Code: "deadline_exceeded"}}}
		h.sieges = []siege{{[]*entry{bad}, []*entry{good}}}
	}
	crowd := func(h *history, count int, change func(i int, e *entry)) {
		h.entries = nil
		for i := range count {
			h.entries = append(h.entries, soundEntry())
			change(i, h.entries[i])
		}
	}
	for name, c := range map[string]struct {
		change func(h *history, e *entry)
		want   breach
	}{
		"one run":                     {func(*history, *entry) {}, ""},
		"a repeat after a cut stream": {func(_ *history, e *entry) { runByA(e, cutsStream) }, ""},
		"a repeat after a kill":       {func(h *history, e *entry) { runByA(e, ""); lostByA(e); killA(h, 1.5) }, ""},
		"a repeat for nothing":        {func(_ *history, e *entry) { runByA(e, "") }, unexplained},
		"a repeat after a 400":        {func(_ *history, e *entry) { runByA(e, answers400) }, unexplained},
		"a repeat before the kill":    {func(h *history, e *entry) { runByA(e, ""); killA(h, 20) }, unexplained},
		"a repeat long after a thaw":  {func(h *history, e *entry) { runByA(e, ""); killA(h, -20) }, unexplained},
		"a repeat of a once-only job": {func(_ *history, e *entry) { runByA(e, hangs); e.request.IfLost = job.FailIfLost }, repeatedOnce},
		"a call too many":             {func(_ *history, e *entry) { runByA(e, cutsStream); e.request.MaxAttempts = 1 }, overpaid},
		"refused calls":               {func(_ *history, e *entry) { runByA(e, answers500); e.calls[0].refused, e.request.MaxAttempts = true, 1 }, ""},
		"the right usage":             {func(h *history, _ *entry) { h.usage = map[string]usage{"": {1, 0, tokensPerAnswer}} }, ""},
		"tokens counted twice":        {func(h *history, _ *entry) { h.usage = map[string]usage{"": {1, 0, 2 * tokensPerAnswer}} }, miscounted},
		"a call counted twice":        {func(h *history, _ *entry) { h.usage = map[string]usage{"": {2, 1, tokensPerAnswer + 9}} }, miscounted},
		"a cut call not counted": {func(h *history, e *entry) {
			runByA(e, cutsStream)
			h.usage = map[string]usage{"": {1, 0, tokensPerAnswer}}
		}, miscounted},
		"the right cost":                      {func(h *history, e *entry) { charge(h, e, 0.24, bill{cost: answerCost}) }, ""},
		"a job's cached tokens at full price": {func(h *history, e *entry) { charge(h, e, 0.25, bill{cost: answerCost}) }, mischarged},
		"a tenant's cost a billionth off":     {func(h *history, e *entry) { charge(h, e, 0.24, bill{cost: answerCost + 1}) }, mischarged},
		"an answer counted as waste":          {func(h *history, e *entry) { charge(h, e, 0.24, bill{cost: answerCost, wasted: answerCost}) }, mischarged},
		"a reservation left": {func(h *history, e *entry) {
			charge(h, e, 0.24, bill{cost: answerCost, balance: balance{Reserved: 0.3}})
		}, mischarged},
		"a needless fallback":      {func(_ *history, e *entry) { e.calls[0].model = paidQueue }, dearer},
		"a call after the siege":   {func(h *history, e *entry) { besiege(h, e, 9) }, heldOut},
		"a call during the siege":  {func(h *history, e *entry) { besiege(h, e, 12) }, ""},
		"a job that is not found":  {func(_ *history, e *entry) { e.vanished = true }, lost},
		"a job that stays queued":  {func(_ *history, e *entry) { e.last.State = job.Queued }, stuck},
		"a job that was read late": {func(_ *history, e *entry) { e.last.State, e.late = job.Queued, true }, unread},
		"a state that changes":     {func(_ *history, e *entry) { e.outcomes = append(e.outcomes, outcome{state: job.Cancelled}) }, twoOutcomes},
		"a result that changes":    {func(_ *history, e *entry) { e.outcomes = append(e.outcomes, outcome{job.Done, 3}) }, twoOutcomes},
		"a stale worker's result": {func(h *history, e *entry) {
			lostByA(e)
			killA(h, 8)
			e.calls[0].invocation = "A"
		}, twoOutcomes},
		"a stale remote worker's result": {func(h *history, e *entry) {
			lostByA(e)
			killA(h, 8)
			e.request.Kind, e.calls[0].start = remoteKind, second(8)
		}, twoOutcomes},
		"another job's result":     {func(_ *history, e *entry) { e.outcomes[0].answer = 7 }, wrongResult},
		"half a stream as result":  {func(_ *history, e *entry) { e.calls[0].fault = cutsStream }, wrongResult},
		"a second id":              {func(_ *history, e *entry) { e.calls[0].jobID = "twin" }, duplicated},
		"a sound worker given up":  {func(_ *history, e *entry) { lostByA(e) }, needless},
		"a failure out of nowhere": {func(_ *history, e *entry) { e.last.State, e.last.Error = job.Failed, &job.Error{Code: "error"} }, needless},
		"unknown at its deadline":  {func(_ *history, e *entry) { endUnknown(e, 11*time.Second) }, ""},
		"unknown before then":      {func(_ *history, e *entry) { endUnknown(e, 12*time.Second) }, needless},
		"a delay cut short":        {func(_ *history, e *entry) { e.request.Delay = job.Duration(time.Minute) }, early},
		"a start out of turn":      {func(_ *history, e *entry) { e.follows = soundEntry() }, early},
		"no callback":              {func(_ *history, e *entry) { e.request.CallbackURL = "set" }, badCallback},
		"one callback twice":       {func(_ *history, e *entry) { e.request.CallbackURL, e.callbacks = "set", []string{"1", "1"} }, ""},
		"two callbacks":            {func(_ *history, e *entry) { e.request.CallbackURL, e.callbacks = "set", []string{"1", "2"} }, badCallback},
		"a tenant at its limit":    {func(h *history, _ *entry) { crowd(h, tenantConcurrency, func(int, *entry) {}) }, ""},
		"a tenant over its limit":  {func(h *history, _ *entry) { crowd(h, tenantConcurrency+1, func(int, *entry) {}) }, limitExceeded},
		"a queue over its limit": {func(h *history, _ *entry) {
			crowd(h, mainConcurrency+1, func(i int, e *entry) { e.request.Tenant = string(rune('A' + i)) })
		}, limitExceeded},
		"twice the rate": {func(h *history, _ *entry) {
			crowd(h, 60, func(i int, e *entry) {
				start := second(float64(i) / (2 * meteredPerSecond))
				e.request.Queue, e.calls[0].start, e.calls[0].end = meteredQueue, start, start.Add(time.Millisecond)
			})
		}, limitExceeded},
	} {
		h := &history{entries: []*entry{soundEntry()}, strikes: map[string][]strike{}}
		c.change(h, h.entries[0])
		v := h.check()
		for _, b := range breaches {
			if found := v.failure(b) != nil; found != (b == c.want) {
				t.Errorf("%s: %q found: %t", name, b, found)
			}
		}
	}
}
