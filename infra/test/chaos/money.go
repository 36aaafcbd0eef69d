package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

const (
	// freeDeaths is the most deaths of its workers that a job does not pay for.
	freeDeaths = 2
	// largestEstimate is above the tokens of any prompt here with its longest answer.
	largestEstimate = 6000
)

func (r *run) readUsage(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var page struct {
		Usage []struct {
			Tenant, Day string
			usage
			job.Cost
			Completion int `json:"completion_tokens"`
		}
	}
	r.usage, r.bills = map[string]usage{}, map[string]bill{}
	today := time.Now().UTC()
	if !r.must(ctx, http.MethodGet, "/v1/usage?from="+today.AddDate(0, 0, -1).Format(time.DateOnly), nil, &page) {
		return
	}
	for _, row := range page.Usage {
		sum, b := r.usage[row.Tenant], r.bills[row.Tenant]
		r.usage[row.Tenant] = usage{sum.Requests + row.Requests, sum.Estimated + row.Estimated, sum.Tokens + row.Tokens}
		b.cost, b.wasted, b.completion = b.cost+billionths(row.CostUSD), b.wasted+billionths(row.WastedUSD), b.completion+row.Completion
		if row.Day[:7] == today.Format("2006-01") {
			b.costThisMonth += billionths(row.CostUSD)
		}
		r.must(ctx, http.MethodGet, "/v1/tenants/"+row.Tenant, nil, &b.balance)
		r.bills[row.Tenant] = b
	}
}

func (e *entry) maxAttempts() int { return cmp.Or(e.request.MaxAttempts, maxAttempts) }

// isOverpaid says whether one provider worked on a job more often than it has attempts.
func (h *history) isOverpaid(e *entry) bool {
	billed, deaths := map[string]int{}, 0
	for _, c := range e.calls {
		if _, struck := h.strikeOn(c); !c.refused && struck && deaths < freeDeaths {
			deaths++
		} else if !c.refused {
			billed[c.model]++
		}
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(billed)), func(calls int) bool { return calls > e.maxAttempts() })
}

// wasMadeDearer says whether a job went to its fallback with attempts left at a provider that was sound.
func (e *entry) wasMadeDearer() bool {
	failed := 0
	for _, attempt := range e.last.Attempts {
		if attempt.Queue == quietQueue {
			failed++
		}
	}
	return failed < e.maxAttempts() && slices.ContainsFunc(e.calls, func(c call) bool { return c.model == paidQueue })
}

// wasHeldOut says whether no good job was called before the bad ones had met their deadline.
// A probe whose worker is lost holds its circuit until it is reclaimed, which other faults can put off for as long.
func (s siege) wasHeldOut() bool {
	lostItsWorker := func(bad *entry) bool {
		return slices.ContainsFunc(bad.last.Attempts, func(a job.Attempt) bool { return a.Error != nil && a.Error.Code == "worker_lost" })
	}
	return !slices.ContainsFunc(s.bad, lostItsWorker) && slices.ContainsFunc(s.bad, func(bad *entry) bool {
		return bad.last.Error != nil && bad.last.Error.Code == "deadline_exceeded" &&
			!slices.ContainsFunc(s.good, func(good *entry) bool { return len(good.calls) > 0 && good.calls[0].start.Before(bad.last.FinishedAt) })
	})
}

// ledger is what the provider saw of one tenant.
type ledger struct {
	// billed are the calls that it did not refuse. It gave a count for those in answered, and those in kept became results.
	billed, answered, kept int
	// unrefused are the attempts that ended in anything but its refusal. One whose worker was lost or stopped may have sent nothing.
	unrefused int
}

// miscounts compares each tenant's usage with the provider's own records.
func (h *history) miscounts() (faults []string) {
	if h.usage == nil {
		return nil
	}
	ledgers := map[string]ledger{}
	for _, e := range h.entries {
		if e.isRemote() {
			continue
		}
		l := ledgers[e.request.Tenant]
		for _, c := range e.calls {
			l.billed, l.answered, l.kept = l.billed+oneIf(!c.refused), l.answered+oneIf(c.fault == ""), l.kept+oneIf(e.kept(c))
		}
		for _, attempt := range e.last.Attempts {
			l.unrefused += oneIf(!isRefusal(attempt.Error))
		}
		ledgers[e.request.Tenant] = l
	}
	for _, tenant := range slices.Sorted(maps.Keys(ledgers)) {
		l, u := ledgers[tenant], h.usage[tenant]
		counted := u.Requests - u.Estimated
		estimatedTokens := u.Tokens - counted*tokensPerAnswer
		if u.Requests < l.billed || u.Requests > l.unrefused || counted < l.kept || counted > l.answered ||
			estimatedTokens < u.Estimated || estimatedTokens > u.Estimated*largestEstimate {
			faults = append(faults, fmt.Sprintf("tenant %s has the usage %+v, and the provider saw %+v", tenant, u, l))
		}
	}
	return faults
}

func isRefusal(failure *job.Error) bool {
	return failure != nil && (failure.Code == "provider_error" || failure.Code == "bad_request")
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
