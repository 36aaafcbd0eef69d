package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
)

// The ways in which the provider spoils a call.
const (
	answers400 = "provider: 400"
	answers429 = "provider: 429"
	answers500 = "provider: 500"
	hangs      = "provider: hang"
	cutsStream = "provider: cut a stream"
)

// answerFormat makes each answer name its call, so that a result shows which run it came from.
const answerFormat = "the answer to call %d"

const (
	// tokensPerAnswer is so far above any estimate that a sum of tokens tells how many counts are in it.
	tokensPerAnswer = 100_000_000
	// slowWord is the time between the words of an answer whose caller is to hang up.
	slowWord = 200 * time.Millisecond
)

// padding makes a result too large for Redis, so that it goes to the blob store.
var padding = " " + strings.Repeat("x", 20<<10)

// weather is a state of the provider that lasts for a while, and meets every call.
type weather int

const (
	fair weather = iota
	throttling
	down
	slow
)

func providerFaults() []fault {
	spell := func(w weather, length time.Duration) func(context.Context, *run) bool {
		return func(ctx context.Context, r *run) bool {
			before := r.provider.Count()
			r.weather.Store(w)
			defer sleep(ctx, lease) // Each of these holds up a whole queue.
			defer r.weather.Store(fair)
			defer sleep(ctx, length)
			return await(ctx, lease, func() bool { return r.provider.Count() > before })
		}
	}
	return []fault{
		{"provider: throttle every call", spell(throttling, 100*time.Millisecond)},
		{"provider: fail every call", spell(down, 300*time.Millisecond)},
		{"provider: slow down", spell(slow, time.Second)},
	}
}

// answer is the provider's behaviour.
func (r *run) answer(c fakeprovider.Call) fakeprovider.Reply {
	e := r.entry(c.Prompt)
	if e == nil {
		r.mishap("a call for %s, which was never submitted", c.JobID)
		return fakeprovider.BadRequest()
	}
	random := dice(r.seed, e.number, c.Try)
	reply := fakeprovider.Reply{
		Text: fmt.Sprintf(answerFormat, c.Number), Tokens: tokensPerAnswer, CachedTokens: cachedPerAnswer,
		Delay: time.Duration(5+random.IntN(55)) * time.Millisecond, Gap: 2 * time.Millisecond,
	}
	fault := ""
	switch throw, now := random.IntN(1000), r.weather.Load(); {
	case e.doomedTo == cutsStream:
		fault, reply.CutAfter = cutsStream, 2
	case e.doomedTo != "":
		fault, reply = e.doomedTo, map[string]fakeprovider.Reply{answers400: fakeprovider.BadRequest(), answers500: fakeprovider.ServerError()}[e.doomedTo]
	case r.spring(e, c):
		if e.isRemote() {
			reply.Delay = time.Second // Its worker is harmed meanwhile.
		}
	case e.hangsUp:
		reply.Gap = slowWord
	case r.healed.Load(), e.request.Queue == quietQueue:
	case now == throttling:
		fault, reply = answers429, fakeprovider.RateLimited(time.Second)
	case now == down || throw < 10:
		fault, reply = answers500, fakeprovider.ServerError()
	case throw < 13:
		fault, reply = answers400, fakeprovider.BadRequest()
	case throw < 15 || e.hangsOnce && c.Try == 1:
		fault, reply = hangs, fakeprovider.Hang()
	case throw < 18:
		reply.Delay = lease * 3 / 2
	case throw < 30:
		reply.Text += padding
	case throw < 70 && c.Stream:
		fault, reply.CutAfter = cutsStream, 2
	case now == slow:
		reply.Delay = time.Second
	}
	if fault != "" {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.spoiled[c.Number] = fault
		r.struck[fault]++
	}
	return reply
}

// answerIn gives the number of the call that a result came from: zero for no result, and -1 for a garbled one.
func answerIn(result json.RawMessage) (number int) {
	if result == nil {
		return 0
	}
	var parsed struct {
		Output struct {
			Choices []struct{ Message struct{ Content string } }
		}
	}
	if json.Unmarshal(result, &parsed) != nil || len(parsed.Output.Choices) != 1 {
		return -1
	}
	text := strings.TrimSuffix(parsed.Output.Choices[0].Message.Content, padding)
	if _, err := fmt.Sscanf(text, answerFormat, &number); err != nil || text != fmt.Sprintf(answerFormat, number) {
		return -1
	}
	return number
}

func processOf(c fakeprovider.Call) string {
	return strings.TrimPrefix(c.Header.Get("Authorization"), "Bearer ")
}

// trap catches a worker in the middle of a call.
type trap struct {
	wanted func(*entry) bool
	// remote says that it wants a remote worker, which comes as an invocation with its name for an id.
	remote bool
	// sprung runs before the provider answers.
	sprung func(worker lambdahost.Invocation, jobID string)
	done   chan struct{}
}

// catch reports whether a wanted job's call came soon.
func (r *run) catch(ctx context.Context, wanted func(*entry) bool, sprung func(lambdahost.Invocation, string)) bool {
	return r.setTrap(ctx, &trap{wanted: wanted, sprung: sprung})
}

func (r *run) setTrap(ctx context.Context, t *trap) bool {
	t.done = make(chan struct{})
	r.mu.Lock()
	r.traps = append(r.traps, t)
	r.mu.Unlock()
	select {
	case <-t.done:
	case <-time.After(lease):
	case <-ctx.Done():
	}
	if r.takeTrap(func(other *trap) bool { return other == t }) != nil {
		return false
	}
	<-t.done
	return true
}

func (r *run) takeTrap(fits func(*trap) bool) *trap {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.traps, fits)
	if i < 0 {
		return nil
	}
	t := r.traps[i]
	r.traps = slices.Delete(r.traps, i, i+1)
	return t
}

func (r *run) spring(e *entry, c fakeprovider.Call) bool {
	var caller lambdahost.Invocation
	t := r.takeTrap(func(t *trap) bool {
		if !t.wanted(e) {
			return false
		}
		if caller.ID = processOf(c); e.isRemote() {
			return t.remote
		}
		for _, caller = range r.stack.Running(stack.Worker) {
			if caller.Process.Name == processOf(c) {
				return true
			}
		}
		return false
	})
	if t != nil {
		t.sprung(caller, c.JobID)
		close(t.done)
	}
	return t != nil
}

// gatherCalls gives each job its calls, each with the invocation that made it.
func (r *run) gatherCalls() {
	byProcess := map[string][]lambdahost.Invocation{}
	for _, invocation := range r.stack.Invocations(stack.Worker) {
		byProcess[invocation.Process.Name] = append(byProcess[invocation.Process.Name], invocation)
	}
	for _, c := range r.provider.Calls() {
		e, own := r.entry(c.Prompt), byProcess[processOf(c)]
		if later := sort.Search(len(own), func(i int) bool { return own[i].Start.After(c.Start) }); e != nil {
			fault, invocation := r.spoiled[c.Number], processOf(c)
			if !e.isRemote() {
				invocation = own[later-1].ID
			}
			e.calls = append(e.calls, call{
				number: c.Number, jobID: c.JobID, invocation: invocation, model: c.Model, start: c.Start, end: c.End,
				fault: fault, refused: fault == answers400 || fault == answers429 || fault == answers500,
			})
		}
	}
}
