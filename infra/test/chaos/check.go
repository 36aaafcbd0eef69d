package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

// verdict is the account of a history.
type verdict struct {
	// billed leaves out the calls of the remote jobs, which Sluice does not see.
	accepted, remote, agents, calls, billed int
	// endings counts the jobs by final state and error code, and repeats the runs after a job's first by their cause.
	endings, repeats map[string]int
	// onceOnly counts the jobs with if_lost: fail.
	onceOnly int
	slowest  time.Duration
	limits   []limit
	found    map[breach][]string
}

func (h *history) check() verdict {
	v := verdict{endings: map[string]int{}, repeats: map[string]int{}, found: map[breach][]string{}}
	for _, e := range h.entries {
		if e.id == "" {
			continue
		}
		v.count(e)
		causes, inexplicable := h.traceRepeats(e)
		for _, cause := range causes {
			v.repeats[cause]++
		}
		settled := e.last.State.Final() && !e.vanished
		for b, holds := range map[breach]bool{
			lost:         e.vanished,
			unread:       e.late,
			stuck:        !e.last.State.Final() && !e.vanished && !e.late,
			twoOutcomes:  e.hasTwoOutcomes(),
			duplicated:   slices.ContainsFunc(e.calls, func(c call) bool { return c.jobID != e.id }),
			wrongResult:  e.last.State == job.Done && !slices.ContainsFunc(e.calls, func(c call) bool { return e.kept(c) && c.fault == "" }),
			unexplained:  inexplicable,
			repeatedOnce: e.request.IfLost == job.FailIfLost && e.timesWorkedOn() > 1,
			needless:     settled && !h.hadCause(e),
			overpaid:     h.isOverpaid(e),
			mischarged:   settled && h.hasWrongCost(e),
			dearer:       e.wasMadeDearer(),
			early:        e.ranEarly(),
			badCallback:  settled && e.request.CallbackURL != "" && len(slices.Compact(slices.Clone(e.callbacks))) != 1,
		} {
			if holds {
				v.found[b] = append(v.found[b], h.describe(e))
			}
		}
	}
	for _, s := range h.sieges {
		if s.wasHeldOut() {
			v.found[heldOut] = append(v.found[heldOut], h.describe(s.good[0]))
		}
	}
	v.found[miscounted], v.limits = h.miscounts(), h.limits()
	v.found[mischarged], v.found[overspent] = append(v.found[mischarged], h.mischarges()...), h.overspent
	for _, l := range v.limits {
		if l.peak > l.allowed {
			v.found[limitExceeded] = append(v.found[limitExceeded], fmt.Sprintf("%s: %d at %s", l.name, l.peak, clock(l.at)))
		}
	}
	v.found[keyLeft], v.found[blobLeft], v.found[mishap] = h.keysLeft, h.blobsLeft, h.mishaps
	return v
}

func (v *verdict) count(e *entry) {
	v.accepted++
	v.agents += oneIf(e.isAgent() && e.last.State == job.Done)
	if v.calls += len(e.calls); e.isRemote() {
		v.remote++
	} else {
		v.billed += e.timesWorkedOn()
	}
	if e.request.IfLost == job.FailIfLost {
		v.onceOnly++
	}
	if ending := string(e.last.State); e.last.State.Final() {
		if e.last.State == job.Failed && e.last.Error != nil {
			ending += ": " + e.last.Error.Code
		}
		v.endings[ending]++
		v.slowest = max(v.slowest, e.last.FinishedAt.Sub(e.sent))
	}
}

// kept says whether the call's answer is the job's result.
func (e *entry) kept(c call) bool {
	return slices.Contains(e.outcomes, outcome{state: job.Done, answer: c.number})
}

func (e *entry) timesWorkedOn() (times int) {
	for _, c := range e.calls {
		if !c.refused {
			times++
		}
	}
	return times
}

// hasTwoOutcomes also holds if an attempt was given up as lost, and its worker then ended it after all.
func (e *entry) hasTwoOutcomes() bool {
	answer := 0
	for _, seen := range e.outcomes {
		// A callback leaves a large result out.
		if answer = cmp.Or(answer, seen.answer); seen.state != e.outcomes[0].state || seen.answer != 0 && seen.answer != answer {
			return true
		}
	}
	for i, attempt := range e.last.Attempts {
		if attempt.Error == nil || attempt.Error.Code != "worker_lost" {
			continue
		}
		// A remote worker outlives its tasks' process, and may get the job again. An agent's answer is a step of an earlier run.
		if e.isRemote() {
			if !e.isAgent() && slices.ContainsFunc(e.calls, func(c call) bool { return e.kept(c) && c.start.Before(attempt.FinishedAt) }) {
				return true
			}
			continue
		}
		// A job that has lost a worker gets a new invocation for each attempt.
		if slices.ContainsFunc(e.last.Attempts[i+1:], func(later job.Attempt) bool { return later.RequestID == attempt.RequestID }) ||
			slices.ContainsFunc(e.calls, func(c call) bool { return e.kept(c) && c.invocation == attempt.RequestID }) {
			return true
		}
	}
	return false
}

// traceRepeats gives the fault behind each of a job's calls but one: the one
// that was kept or, if none was, any one.
func (h *history) traceRepeats(e *entry) (causes []string, inexplicable bool) {
	for i, c := range e.calls {
		if cause := h.spoiler(e, i); cause != "" && !e.kept(c) {
			causes = append(causes, cause)
		}
	}
	repeats := max(len(e.calls)-1, 0)
	return causes[:min(len(causes), repeats)], len(causes) < repeats
}

// spoiler gives the fault that wasted a job's i-th call, if any did.
func (h *history) spoiler(e *entry, i int) string {
	c := e.calls[i]
	if c.fault != "" && c.fault != answers400 { // A 400 is final.
		return c.fault
	}
	s, struck := h.strikeOn(c)
	// A fault explains no repeat that had begun before it. A thawed worker's late call is itself the repeat.
	if !struck || i+1 < len(e.calls) && s.from.After(e.calls[i+1].start) {
		return ""
	}
	return s.fault
}

// strikeOn gives the first strike on a call's invocation that was not over well before the call.
func (h *history) strikeOn(c call) (strike, bool) {
	for _, s := range h.strikes[c.invocation] {
		if c.start.Before(s.until.Add(lease)) {
			return s, true
		}
	}
	return strike{}, false
}

// hadCause says whether each failed attempt, and the job's ending, goes back to a fault or to its request.
func (h *history) hadCause(e *entry) bool {
	failures, overdue := 0, e.request.Deadline > 0 && e.last.FinishedAt.Sub(e.last.CreatedAt) >= time.Duration(e.request.Deadline)
	for _, attempt := range e.last.Attempts {
		// The deadline ends a running job with if_lost: fail as outcome_unknown.
		if attempt.Error == nil || attempt.Error.Code == "cancelled" || attempt.Error.Code == "deadline_exceeded" || attempt.Error.Code == "outcome_unknown" && overdue {
			continue
		}
		failures++
		spoiled := slices.ContainsFunc(e.calls, func(c call) bool { return c.invocation == attempt.RequestID && c.fault != "" })
		struck := slices.ContainsFunc(h.strikes[attempt.RequestID], func(s strike) bool { return s.from.Before(attempt.FinishedAt.Add(time.Millisecond)) })
		if !spoiled && !struck {
			return false
		}
	}
	if e.last.State == job.Done || e.request.After != nil && e.follows.last.State != job.Done {
		return true
	}
	if e.last.State == job.Cancelled || e.last.Error == nil {
		return e.last.State == job.Cancelled && e.withdrawn
	}
	switch e.last.Error.Code {
	case "deadline_exceeded":
		return overdue
	case "outcome_unknown":
		return e.request.IfLost == job.FailIfLost && (failures > 0 || overdue)
	case "bad_request":
		return failures > 0
	}
	return failures >= e.maxAttempts()
}

func (e *entry) ranEarly() bool {
	if len(e.calls) == 0 {
		return false
	}
	start := e.calls[0].start
	// Redis's times are in whole milliseconds.
	if start.Before(e.sent.Add(time.Duration(e.request.Delay) - time.Millisecond)) {
		return true
	}
	if e.request.After != nil && e.follows.last.State.Final() && e.follows.last.State != job.Done {
		return true
	}
	for before := e.follows; before != nil; before = before.follows {
		if start.Before(before.last.FinishedAt) {
			return true
		}
	}
	return false
}
