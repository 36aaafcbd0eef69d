package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

// The prices are in billionths of a dollar a token. max_output makes each reservation a little more than an answer costs.
const (
	prices                               = `{"*": {input: 0.002, cached_input: 0.001, output: 0.003, max_output: 100000000}}`
	inputPrice, cachedPrice, outputPrice = 2, 1, 3
	cachedPerAnswer                      = tokensPerAnswer / 10
	answerCost                           = (tokensPerAnswer/2-cachedPerAnswer)*inputPrice + cachedPerAnswer*cachedPrice + tokensPerAnswer/2*outputPrice
	reservationUSD                       = 0.3

	budgetPath = "/v1/tenants/third"
	// allowanceUSD is what that tenant is left with whenever its budget is raised.
	allowanceUSD = 30 * reservationUSD
)

type balance struct {
	Spent    float64 `json:"spent_this_month_usd"`
	Reserved float64 `json:"reserved_usd"`
}

// bill is a tenant's money in its usage, in billionths of a dollar.
type bill struct {
	cost, wasted, costThisMonth, completion int
	balance
}

func billionths(usd *float64) int { return int(math.Round(*cmp.Or(usd, new(0.0)) * 1e9)) }

func (r *run) setBudget(ctx context.Context, usd float64) {
	r.must(ctx, http.MethodPut, budgetPath, map[string]float64{"monthly_budget_usd": usd}, nil)
}

// rationMoney keeps one tenant near the end of its budget, which it raises about once a second.
func (r *run) rationMoney(ctx context.Context) {
	// An earlier PUT may yet arrive, so only the highest is sure to hold.
	budget := allowanceUSD
	for turn := 0; ctx.Err() == nil; turn++ {
		var now balance
		if turn%4 == 0 {
			r.setBudget(ctx, budget)
		}
		r.request(ctx, http.MethodGet, budgetPath, nil, &now)
		r.mu.Lock()
		r.budgetReadings, r.budgetFull = r.budgetReadings+1, r.budgetFull+oneIf(now.Spent+now.Reserved+reservationUSD > budget)
		if now.Spent+now.Reserved > budget+1e-9 {
			r.overspent = append(r.overspent, fmt.Sprintf("%+v of %v at %s", now, budget, clock(time.Now())))
		}
		r.mu.Unlock()
		if turn%4 == 3 {
			budget = max(budget, math.Ceil(now.Spent+allowanceUSD))
		}
		sleep(ctx, 200*time.Millisecond)
	}
}

// hasWrongCost wants each attempt to cost what the provider counted, unless it is marked as estimated or has failed for nothing.
func (h *history) hasWrongCost(e *entry) bool {
	if h.bills == nil || e.isRemote() {
		return false
	}
	sum := 0
	for _, attempt := range e.last.Attempts {
		cost := billionths(attempt.CostUSD)
		if sum += cost; attempt.Estimated {
			if cost == 0 || cost > largestEstimate*outputPrice {
				return true
			}
		} else if cost != answerCost && (cost != 0 || attempt.Error == nil) {
			return true
		}
	}
	return sum != billionths(e.last.CostUSD)
}

// mischarges prices each tenant's calls: those that miscounts finds counted by the provider's figures, and the others by their estimates.
func (h *history) mischarges() (faults []string) {
	for _, tenant := range slices.Sorted(maps.Keys(h.bills)) {
		u, b := h.usage[tenant], h.bills[tenant]
		counted, kept := u.Requests-u.Estimated, 0
		for _, e := range h.entries {
			kept += oneIf(e.request.Tenant == tenant && !e.isRemote() && e.last.State == job.Done)
		}
		estimatedOutput := b.completion - counted*tokensPerAnswer/2
		estimatedInput := u.Tokens - counted*tokensPerAnswer - estimatedOutput
		want := counted*answerCost + estimatedInput*inputPrice + estimatedOutput*outputPrice
		if b.cost != want || b.wasted != want-kept*answerCost || billionths(&b.Spent) != b.costThisMonth || b.Reserved != 0 {
			faults = append(faults, fmt.Sprintf("tenant %s has %+v, want the cost %d of which %d answers are not waste", tenant, b, want, kept))
		}
	}
	return faults
}
