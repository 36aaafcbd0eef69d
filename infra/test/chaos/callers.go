package main

import (
	"context"
	"net/http"
	"sync"
)

// callerFaults are rounds of bad jobs on a provider that is sound, and otherwise idle.
// A round is seen to its end, though the faults heal meanwhile.
func callerFaults() []fault {
	return []fault{
		{"callers: bad prompts open their own tenant's circuit", func(_ context.Context, r *run) bool {
			return r.besiege(doomedJobs(4, "careless", answers500, 6), quietJobs(10, "careless", "any"))
		}},
		{"callers: a hostile tenant opens a circuit", func(_ context.Context, r *run) bool {
			return r.besiege(doomedJobs(8, hostileTenant, answers500, 6), quietJobs(20, "bystander", routed))
		}},
		{"callers: streams that are always cut", func(_ context.Context, r *run) bool {
			r.seeThrough(r.whole, r.submitAll(doomedJobs(8, "streamer", cutsStream, 1))...)
			return true
		}},
	}
}

func quietJobs(count int, tenant, model string) (entries []*entry) {
	for range count {
		e := newEntry(quietQueue, tenant)
		e.model, entries = model, append(entries, e)
	}
	return entries
}

func doomedJobs(count int, tenant, fault string, attempts int) []*entry {
	entries := quietJobs(count, tenant, "any")
	for _, e := range entries {
		e.doom(fault).request.MaxAttempts = attempts
	}
	return entries
}

func (r *run) submitAll(entries []*entry) []*entry {
	r.enlist(entries...)
	var submits sync.WaitGroup
	for _, e := range entries {
		submits.Go(func() { r.submit(r.whole, e) })
	}
	submits.Wait()
	return entries
}

// besiege submits the good jobs once the bad ones have opened a circuit. Those are withdrawn only after the good ones have ended.
func (r *run) besiege(bad, good []*entry) (opened bool) {
	ctx := r.whole
	// A success closes whatever an earlier round has left open.
	r.seeThrough(ctx, r.submitAll(quietJobs(1, "sweeper", "any"))...)
	r.submitAll(bad)
	opened = await(ctx, 4*lease, func() bool {
		var queue struct{ Circuit struct{ State string } }
		sleep(ctx, slowWord)
		return r.must(ctx, http.MethodGet, "/v1/queues/"+quietQueue, nil, &queue) && queue.Circuit.State != "closed"
	})
	if opened {
		r.seeThrough(ctx, r.submitAll(good)...)
		r.mu.Lock()
		r.sieges = append(r.sieges, siege{bad, good})
		r.mu.Unlock()
	}
	for _, e := range bad {
		r.cancel(ctx, e)
	}
	r.seeThrough(ctx, bad...)
	return opened
}
