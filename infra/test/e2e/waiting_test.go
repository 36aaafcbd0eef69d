package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/faultproxy"
	"github.com/sluiceq/sluice/shared/job"
)

// hold is the length of a timed wait: long enough to be seen on a busy machine.
const hold = 20 * time.Second

// obstacle puts the job with the prompt "waiter" behind one thing alone. It gives
// the job's id, and what takes the thing away, or nil if time does.
type obstacle struct {
	setup
	raise func(s *system, p *process) (id string, lift func())
}

// blockerGets answers the first call of the prompt "blocker" so.
func blockerGets(reply fakeprovider.Reply) fakeprovider.Behaviour {
	return func(call fakeprovider.Call) fakeprovider.Reply {
		if call.Prompt == "blocker" && call.Try == 1 {
			return reply
		}
		return fakeprovider.Reply{}
	}
}

// behindRunning has the waiter follow a blocker that runs until the obstacle is lifted.
func behindRunning(llm string, with func(blocker string) job.Request) obstacle {
	release := make(chan struct{})
	return obstacle{setup{llm: llm, behave: blockerGets(fakeprovider.Reply{Hold: release})}, func(s *system, p *process) (string, func()) {
		blocker := p.submit(ask("blocker", job.Request{OrderKey: "shared"}, nil))
		s.awaitActive(1)
		return p.submit(ask("waiter", with(blocker), nil)), func() { close(release) }
	}}
}

// behindAnswered has the waiter follow a blocker whose answer stops the queue for a while.
func behindAnswered(llm string, reply fakeprovider.Reply) obstacle {
	return obstacle{setup{llm: llm, behave: blockerGets(reply)}, func(s *system, p *process) (string, func()) {
		blocker := p.submit(chat("blocker"))
		s.awaitCalls(1)
		kit.Eventually(s.t, "the blocker's answer", func() bool { return p.Job(blocker).State != job.Running })
		return p.submit(chat("waiter")), nil
	}}
}

// withoutCommands keeps the matching commands from Redis until the obstacle is lifted.
func withoutCommands(matches ...faultproxy.Match) obstacle {
	return obstacle{setup{proxied: true}, func(s *system, p *process) (string, func()) {
		lift := s.proxy.OnCommand(func(c faultproxy.Command) faultproxy.Action {
			if slices.ContainsFunc(matches, func(match faultproxy.Match) bool { return match(c) }) {
				return faultproxy.HangUp
			}
			return faultproxy.Pass
		})
		return p.submit(chat("waiter")), lift
	}}
}

func submitRemotely(p *process) (id string) {
	p.ok("PUT", "/v1/kinds/remote.chat", nil)
	return p.submit(job.Request{Kind: "remote.chat", Input: chatInput("waiter", nil)})
}

// answerRemotely does a worker's part for that job, once it can be claimed.
func answerRemotely(s *system, p *process) (err error) {
	var reply struct{ Jobs []object }
	for len(reply.Jobs) == 0 && err == nil {
		err = p.Call("POST", "/v1/worker/claim", `{"kinds": ["remote.chat"], "wait": "20s"}`, &reply)
	}
	var answer json.RawMessage
	if err == nil {
		err = p.Call("POST", s.llm.URL()+"/chat/completions", reply.Jobs[0]["input"], &answer)
	}
	if err != nil {
		return err
	}
	return p.Call("POST", "/v1/worker/finish", object{"lease": reply.Jobs[0]["lease"], "result": answer}, nil)
}

func withoutItsWorker(s *system, p *process) (string, func()) {
	return submitRemotely(p), func() { kit.Check(s.t, answerRemotely(s, p)) }
}

// inStep suspends that job, and has a worker ready for it throughout.
func inStep(field string, value any, lift func(p *process, id string)) obstacle {
	return obstacle{raise: func(s *system, p *process) (string, func()) {
		id := submitRemotely(p)
		p.Pause("echo", true)
		claimed := kit.Decode[struct{ Jobs []object }](s.t, p.ok("POST", "/v1/worker/claim", `{"kinds": ["remote.chat"]}`)).Jobs[0]
		p.ok("POST", "/v1/worker/step", object{"lease": claimed["lease"], "name": "wait", field: value})
		go func() { _ = answerRemotely(s, p) }() // Failing that, the job is never done.
		if lift == nil {
			return id, nil
		}
		return id, func() { lift(p, id) }
	}}
}

// beforeHours starts a process whose file gives the queue hours that are about to begin.
func beforeHours(s *system, _ *process) (string, func()) {
	p := s.startAfter(func() {
		opens := time.Now().UTC().Add(hold)
		hours := fmt.Sprintf("llm: {hours: {from: %q, to: %q, timezone: UTC}, ", opens.Format(time.TimeOnly), opens.Add(time.Hour).Format(time.TimeOnly))
		kit.Write(s.t, s.config, strings.Replace(string(kit.Must(os.ReadFile(s.config))), "llm: {", hours, 1))
	})
	return p.submit(chat("waiter")), nil
}

// behindReservation has a blocker hold most of a budget while it runs.
func behindReservation() obstacle {
	o := behindRunning(`prices: {plain: {input: 0, output: 1, max_output: 600000}}`, func(string) job.Request { return job.Request{} })
	return obstacle{o.setup, func(s *system, p *process) (string, func()) {
		awayFromMidnight()
		p.ok("PUT", "/v1/tenants/default", object{"daily_budget_usd": 1})
		return o.raise(s, p)
	}}
}

func inFrozenBatch(s *system, p *process) (string, func()) {
	s.llm.AdvanceBatches(func(fakeprovider.Batch) fakeprovider.Stage { return fakeprovider.Stage{Status: "finalizing"} })
	var batch economyBatch
	p.Do(http.MethodPost, "/v1/batches?economy=true&live_after="+hold.String(), chat("waiter")).Want(http.StatusAccepted).Into(&batch)
	return strings.TrimPrefix(batch.ID, "batch_") + "-1", nil
}

func obstacles() map[job.Reason]obstacle {
	plain := func(string) job.Request { return job.Request{} }
	later := fakeprovider.ServerError()
	later.RetryAfter = hold
	return map[job.Reason]obstacle{
		job.ReasonSleeping:      inStep("sleep", hold.String(), nil),
		job.ReasonSignal:        inStep("signal", "go", func(p *process, id string) { p.ok("POST", "/v1/jobs/"+id+"/signals/go", nil) }),
		job.ReasonChildren:      inStep("call", object{"kind": "echo", "input": 1}, func(p *process, _ string) { p.Pause("echo", false) }),
		job.ReasonProviderBatch: {setup{llm: "batch: {}"}, inFrozenBatch},
		job.ReasonScheduled: {raise: func(_ *system, p *process) (string, func()) {
			return p.submit(ask("waiter", job.Request{RunAt: time.Now().Add(hold)}, nil)), nil
		}},
		job.ReasonBackoff: {setup{behave: firstTry(later)}, func(_ *system, p *process) (string, func()) {
			return p.submit(chat("waiter")), nil
		}},
		job.ReasonDependencies: behindRunning("", func(blocker string) job.Request { return job.Request{After: []string{blocker}} }),
		job.ReasonOrder:        behindRunning("", func(string) job.Request { return job.Request{OrderKey: "shared"} }),
		job.ReasonPaused: {raise: func(_ *system, p *process) (string, func()) {
			p.Pause("llm", true)
			return p.submit(chat("waiter")), func() { p.Pause("llm", false) }
		}},
		job.ReasonHours:        {raise: beforeHours},
		job.ReasonConcurrency:  behindRunning("concurrency: 1", plain),
		job.ReasonRateLimit:    behindAnswered("requests_per_minute: 3", fakeprovider.Reply{}),
		job.ReasonTokenLimit:   behindAnswered("tokens_per_minute: 6000", fakeprovider.Reply{Tokens: 2100}),
		job.ReasonTenantLimit:  behindRunning("tenant_concurrency: 1", plain),
		job.ReasonBudget:       behindReservation(),
		job.ReasonCoolDown:     behindAnswered("", fakeprovider.RateLimited(hold)),
		job.ReasonCircuitOpen:  behindAnswered("circuit_wait: 20s", fakeprovider.BadKey()),
		job.ReasonNoWorker:     {raise: withoutItsWorker},
		job.ReasonNoDispatcher: withoutCommands(faultproxy.Script("sweep"), faultproxy.Script("claim")),
		job.ReasonDispatch:     withoutCommands(faultproxy.Script("claim")),
	}
}

// A reason is true if the job stays put while its cause lasts, and runs when only that cause goes.
func TestEveryWaitingReasonIsTrue(t *testing.T) {
	t.Parallel()
	for reason, o := range obstacles() {
		t.Run(string(reason), func(t *testing.T) {
			o.load = mostlyWaiting
			s := newSystem(t, o.setup)
			a, b := s.startTwo()
			id, lift := o.raise(s, a)
			until := b.waitsFor(id, reason).Until
			if lift != nil {
				equal(t, "until", until, time.Time{})
				throughout(2*time.Second, func() { b.waitsFor(id, reason) })
				until = time.Now()
				lift()
			} else if left := time.Until(until); left < -kit.Patience || left > hold+time.Second {
				t.Fatalf("a wait of %s is said to end in %s", hold, left)
			}

			if j := b.done(id); j.Waiting != nil {
				t.Errorf("a done job waits for %s", j.Waiting.Reason)
			}
			calls := s.llm.CallsFor("waiter")
			notBefore(t, calls[len(calls)-1], until)
			late := calls[len(calls)-1].Start.Sub(until)
			t.Logf("it ran %s after its reason ended", rounded(late))
			if late > hold {
				t.Error("something else held it too")
			}
		})
	}
}

func TestEveryDocumentedWaitingReasonHasAnObstacle(t *testing.T) {
	a := newSystem(t, setup{}).start()
	enum := regexp.MustCompile(`\[[^][]*"circuit_open"[^][]*\]`).Find(a.ok("GET", "/openapi.json", nil))
	documented, tested := slices.Sorted(slices.Values(kit.Decode[[]job.Reason](t, enum))), slices.Sorted(maps.Keys(obstacles()))
	if !slices.Equal(documented, tested) {
		t.Errorf("documented: %v\ntested: %v", documented, tested)
	}
}

func TestWaitingJobCountsThoseAheadInItsLane(t *testing.T) {
	a := newSystem(t, setup{}).start()
	a.Pause("llm", true)
	first := a.submit(chat("first"))
	a.submit(chatAs("another", "in another lane"))
	a.submit(chat("second"))
	third := a.submit(chat("third"))
	equal(t, "ahead", *a.waitsFor(third, job.ReasonPaused).Ahead, 2)
	a.ok("POST", "/v1/jobs/"+first+"/cancel", nil)
	equal(t, "ahead", *a.waitsFor(third, job.ReasonPaused).Ahead, 1)
}
