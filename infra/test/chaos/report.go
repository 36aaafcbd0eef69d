package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// examples is how many cases of a breach a report spells out.
const examples = 5

func (v verdict) write(w io.Writer, h *history) {
	fmt.Fprintf(w, "%d jobs accepted, %d of them with `if_lost: fail` and %d for remote workers, and %d calls, in %s. %d agents with steps were done. The slowest job took %s.\n",
		v.accepted, v.onceOnly, v.remote, v.calls, h.took.Round(time.Second), v.agents, v.slowest.Round(time.Second))
	writeCounts(w, "Fault | Hits", h.struck)
	writeCounts(w, "Ending | Jobs", v.endings)
	writeCounts(w, "Cause of a repeated run | Runs", v.repeats)
	var all usage
	for _, u := range h.usage {
		all.Requests, all.Estimated = all.Requests+u.Requests, all.Estimated+u.Estimated
	}
	fmt.Fprintf(w, "\nThe provider worked on %d calls of LLM jobs. Usage counts %d, of which %d are estimates.\n", v.billed, all.Requests, all.Estimated)
	cost, wasted := 0, 0
	for _, b := range h.bills {
		cost, wasted = cost+b.cost, wasted+b.wasted
	}
	fmt.Fprintf(w, "They cost $%.9f, of which $%.9f was wasted. The budget had no room at %d of %d readings.\n", float64(cost)/1e9, float64(wasted)/1e9, h.budgetFull, h.budgetReadings)
	fmt.Fprint(w, "\n| Limit | Peak | Allowed |\n|---|---|---|\n")
	for _, l := range v.limits {
		fmt.Fprintf(w, "| %s | %d | %d |\n", l.name, l.peak, l.allowed)
	}
	fmt.Fprint(w, "\n| Check | Found |\n|---|---|\n")
	for _, b := range breaches {
		fmt.Fprintf(w, "| %s | %d |\n", b, len(v.found[b]))
	}
}

func writeCounts(w io.Writer, heading string, counts map[string]int) {
	if len(counts) == 0 {
		return
	}
	fmt.Fprintf(w, "\n| %s |\n|---|---|\n", heading)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(w, "| %s | %d |\n", name, counts[name])
	}
}

// failure gives the cases of the given breaches as an error, or nil if there is none.
func (v verdict) failure(counted ...breach) error {
	var text strings.Builder
	for _, b := range counted {
		if cases := v.found[b]; len(cases) > 0 {
			fmt.Fprintf(&text, "\n%s: %d\n  %s", b, len(cases), strings.Join(cases[:min(len(cases), examples)], "\n  "))
		}
	}
	if text.Len() == 0 {
		return nil
	}
	return fmt.Errorf("the guarantees did not hold:%s", text.String())
}

// describe tells a job's story, with the ids and times to look for in the log.
func (h *history) describe(e *entry) string {
	lines := []string{fmt.Sprintf("job %d, %s, sent %s: %s; outcomes %v", e.number, e.id, clock(e.sent), e.last.State, e.outcomes)}
	if e.last.Waiting != nil {
		lines = append(lines, fmt.Sprint("waits for ", e.last.Waiting.Reason))
	}
	if e.last.Error != nil {
		lines = append(lines, fmt.Sprint("ended ", clock(e.last.FinishedAt), " with ", e.last.Error.Code))
	}
	for _, a := range e.last.Attempts {
		line := fmt.Sprintf("attempt by %s, %s to %s", a.RequestID, clock(a.StartedAt), clock(a.FinishedAt))
		if a.Error != nil {
			line += ": " + a.Error.Code
		}
		for _, s := range h.strikes[a.RequestID] {
			line += fmt.Sprintf(" (%s at %s)", s.fault, clock(s.from))
		}
		lines = append(lines, line)
	}
	for _, c := range e.calls {
		lines = append(lines, fmt.Sprintf("call %d by %s, %s to %s %s", c.number, c.invocation, clock(c.start), clock(c.end), c.fault))
	}
	return strings.Join(lines, "\n    ")
}

func clock(t time.Time) string { return t.Local().Format("15:04:05.000") }
