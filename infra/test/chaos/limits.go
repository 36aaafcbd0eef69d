package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// limit is a configured limit, and how near to it the provider's calls came.
type limit struct {
	name          string
	allowed, peak int
	at            time.Time
}

// span is the time for which a call's job surely held a slot.
type span struct{ from, until time.Time }

func (h *history) limits() []limit {
	queues, tenants := map[string][]span{}, map[string][]span{}
	for _, e := range h.entries {
		for _, c := range e.calls {
			if s := h.spanOf(e, c); s.until.After(s.from) {
				queues[e.request.Queue] = append(queues[e.request.Queue], s)
				if e.request.Queue == mainQueue {
					tenants[e.request.Tenant] = append(tenants[e.request.Tenant], s)
				}
			}
		}
	}
	perTenant := limit{name: "Calls at once for one tenant", allowed: tenantConcurrency}
	for _, spans := range tenants {
		if l := mostAtOnce(perTenant, spans); l.peak > perTenant.peak {
			perTenant = l
		}
	}
	// The rate is applied at admission. Beside the bucket's second and its one
	// job of debt, those admitted earlier may all start late.
	rate := limit{
		name:    fmt.Sprintf("Calls over %d a second, in any stretch of time", meteredPerSecond),
		allowed: meteredPerSecond + 1 + meteredConcurrency,
	}
	return []limit{
		mostAtOnce(limit{name: "Calls at once", allowed: mainConcurrency}, queues[mainQueue]),
		perTenant,
		mostAtOnce(limit{name: "Calls at once by remote workers", allowed: remoteConcurrency}, queues[remoteQueue]),
		mostAtOnce(limit{name: "Calls at once to the metered provider", allowed: meteredConcurrency}, queues[meteredQueue]),
		mostOverRate(rate, queues[meteredQueue]),
	}
}

// spanOf ends a call's span where its slot may be given to another job while the
// provider still has the call: Sluice cannot hang up for a frozen worker, and a
// cancel frees the slot first.
func (h *history) spanOf(e *entry, c call) span {
	until := cmp.Or(c.end, c.start)
	ends := []time.Time{e.last.FinishedAt}
	if c.fault == hangs {
		ends = append(ends, c.start.Add(callTimeout/2))
	}
	if s, struck := h.strikeOn(c); struck && !e.kept(c) {
		ends = append(ends, s.from)
	}
	for _, end := range ends {
		if !end.IsZero() && end.Before(until) {
			until = end
		}
	}
	return span{from: c.start, until: until}
}

func mostAtOnce(l limit, spans []span) limit {
	starts, ends := sorted(spans)
	ended := 0
	for started, start := range starts {
		for !ends[ended].After(start) {
			ended++
		}
		if open := started + 1 - ended; open > l.peak {
			l.peak, l.at = open, start
		}
	}
	return l
}

// mostOverRate pours the calls into a bucket that leaks at the rate, and gives its highest level.
func mostOverRate(l limit, spans []span) limit {
	starts, _ := sorted(spans)
	level := 0.0
	for i, start := range starts {
		level = max(0, level-start.Sub(starts[max(i-1, 0)]).Seconds()*meteredPerSecond) + 1
		if int(level) > l.peak {
			l.peak, l.at = int(level), start
		}
	}
	return l
}

func sorted(spans []span) (starts, ends []time.Time) {
	for _, s := range spans {
		starts, ends = append(starts, s.from), append(ends, s.until)
	}
	slices.SortFunc(starts, time.Time.Compare)
	slices.SortFunc(ends, time.Time.Compare)
	return starts, ends
}
