package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	outage = 2 * time.Minute
	// A provider's defaults: 32 calls in flight, and 5 failures in a row. Probes come 5, 15, 35 and 75 s after that.
	inFlight, opening, probes = 32, 5, 4
)

// goDown has the provider fail with its slots full and 1,000 jobs waiting.
func (s *system) goDown(p *process, request func(i int) job.Request) {
	s.t.Helper()
	down, failure := make(chan struct{}), fakeprovider.ServerError()
	failure.Hold = down
	s.llm.Behave(fakeprovider.Always(failure))
	p.submitMany(1000+inFlight, request)
	s.awaitActive(inFlight)
	close(down)
}

func (s *system) comeBack() time.Time {
	s.t.Helper()
	calls := s.llm.Count()
	s.llm.Behave(nil)
	s.t.Logf("the provider saw %d calls in its outage, of which %d were in flight when it began", calls, inFlight)
	if calls > inFlight+opening+probes {
		s.t.Errorf("that is more than those, %d to open the circuit and %d probes", opening, probes)
	}
	return time.Now()
}

func TestTwoMinuteOutageCostsAFewCallsAndNoJob(t *testing.T) {
	s := newSystem(t, setup{load: mostlyWaiting})
	a, b := s.startTwo()
	s.goDown(a, func(i int) job.Request {
		return ask(strconv.Itoa(i), job.Request{Tenant: strconv.Itoa(i % 10), MaxAttempts: 2}, nil)
	})
	throughout(outage, func() { equal(t, "failed jobs", b.queue("llm").Counts.Failed, 0) })
	equal(t, "the circuit", b.queue("llm").Circuit.State, "open")

	back := s.comeBack()
	s.awaitCalls(s.llm.Count() + 1)
	t.Logf("calls resumed %s after it came back", rounded(time.Since(back)))
	equal(t, "counts", a.drained("llm"), counts{Done: 1000 + inFlight})
	equal(t, "the circuit", b.queue("llm").Circuit.State, "closed")
	answered := 0
	for _, call := range s.llm.Calls() {
		if call.Status == http.StatusOK {
			answered++
		}
	}
	equal(t, "answers paid for", answered, 1000+inFlight)
}

func TestTwoMinuteOutageSendsEveryJobToTheFallback(t *testing.T) {
	s := newSystem(t, setup{load: mostlyWaiting})
	a, b := s.startTwo()
	s.goDown(a, func(i int) job.Request { return routedChat(strconv.Itoa(i)) })
	began, jobs := time.Now(), 1000+inFlight
	throughout(outage, func() {
		jobs++
		b.submit(routedChat("meanwhile"))
	})
	equal(t, "the first provider's counts", a.drained("llm"), counts{})
	equal(t, "the fallback's counts", a.drained("backup"), counts{Done: jobs})
	equal(t, "the fallback's calls", s.backup.Count(), jobs)
	t.Logf("the fallback had taken 1,000 jobs after %s", rounded(s.backup.Calls()[999].Start.Sub(began)))

	back := s.comeBack()
	kit.Eventually(t, "the first provider to be used again", func() bool {
		return kit.Decode[llmResult](t, a.done(a.submit(routedChat("afterwards"))).Result).Provider == "llm"
	})
	t.Logf("it was used again %s after it came back", rounded(time.Since(back)))
}

func TestRouteFallsBack(t *testing.T) {
	t.Parallel()
	always := fakeprovider.Always
	for cause, c := range map[string]struct {
		setup
		prepare func(s *system, p *process)
		calls   int
		least   time.Duration
	}{
		"when the circuit is open": {
			setup: setup{llm: "circuit_wait: 10m", behave: always(fakeprovider.BadKey())},
			prepare: func(_ *system, p *process) {
				p.waitsFor(p.submit(chat("opener")), job.ReasonCircuitOpen)
			},
		},
		"when credit is gone":   {setup: setup{behave: always(fakeprovider.NoCredit())}, calls: 1},
		"when attempts run out": {setup: setup{llm: "max_attempts: 2", behave: always(fakeprovider.ServerError())}, calls: 2},
		"when max_wait has passed": {
			setup: setup{llm: "concurrency: 1", firstStep: "max_wait: 2s", behave: always(fakeprovider.Hang())}, least: 2 * time.Second,
			prepare: func(s *system, p *process) {
				p.submit(chat("occupier"))
				s.awaitActive(1)
			},
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := newSystem(t, c.setup)
			a, b := s.startTwo()
			if c.prepare != nil {
				c.prepare(s, a)
			}
			submitted := time.Now()
			result := kit.Decode[llmResult](t, b.done(a.submit(routedChat("moved"))).Result)
			equal(t, "who answered", result.Provider+" "+result.Model, "backup second")
			equal(t, "calls of the first provider", len(s.llm.CallsFor("moved")), c.calls)
			equal(t, "calls of the fallback", s.backup.Count(), 1)
			equal(t, "the model that it was asked for", s.backup.Calls()[0].Model, "second")
			notBefore(t, s.backup.Calls()[0], submitted.Add(c.least))
		})
	}
}

func TestSpentCreditFailsAtOnceAndAPlain429CoolsTheQueueForFree(t *testing.T) {
	const coolDown = 8 * time.Second
	s := newSystem(t, setup{load: mostlyWaiting, behave: firstTry(fakeprovider.NoCredit())})
	a, b := s.startTwo()
	a.fails(a.submit(chat("no credit")), "no_credit")
	equal(t, "calls", s.llm.Count(), 1)

	s.llm.Behave(firstTry(fakeprovider.RateLimited(coolDown)))
	throttled := a.submit(ask("throttled", job.Request{MaxAttempts: 1}, nil))
	b.waitsFor(throttled, job.ReasonCoolDown)
	s.llm.Behave(nil)
	bystander := b.submit(chatAs("another", "bystander"))
	equal(t, "attempts", len(a.done(throttled).Attempts), 1)
	a.done(bystander)
	refusedAt := s.called("throttled", 1).End
	notBefore(t, s.called("throttled", 2), refusedAt.Add(coolDown))
	notBefore(t, s.called("bystander", 1), refusedAt.Add(coolDown))
	waited := s.called("throttled", 2).Start.Sub(refusedAt)
	t.Logf("a Retry-After of %s was followed by a call after %s", coolDown, rounded(waited))
	if waited > 2*coolDown {
		t.Error("that is far longer than asked")
	}
}

func TestOneTenantsBadRequestsCannotOpenTheCircuit(t *testing.T) {
	s := newSystem(t, setup{llm: "circuit_wait: 10m", behave: func(call fakeprovider.Call) fakeprovider.Reply {
		return map[string]fakeprovider.Reply{
			"0": fakeprovider.BadRequest(),
			"1": {Status: 400, Code: "context_length_exceeded", Message: "The prompt is beyond the context length."},
			"2": {Status: 404, Code: "model_not_found", Message: "No such model is served."},
			"3": {Status: 500, Code: "invalid_request_error", Message: "Roles must alternate."},
			"4": {Status: 413, Message: "Request too large."},
		}[call.Prompt]
	}})
	a, b := s.startTwo()
	a.submitMany(100, func(i int) job.Request { return chatAs("careless", strconv.Itoa(i%5)) })
	equal(t, "counts", a.drained("llm"), counts{Failed: 100})
	equal(t, "calls", s.llm.Count(), 100)
	equal(t, "the circuit", b.queue("llm").Circuit.State, "closed")
	b.done(b.submit(chatAs("careful", "fine")))
}

func TestRequestsThatCrashTheProviderHoldUpOnlyTheirOwnTenant(t *testing.T) {
	s := newSystem(t, setup{llm: "concurrency: 4, circuit_wait: 10m", behave: func(call fakeprovider.Call) fakeprovider.Reply {
		if call.Prompt == "poison" {
			return fakeprovider.ServerError()
		}
		return fakeprovider.Reply{}
	}})
	a, b := s.startTwo()
	a.submitMany(200, func(int) job.Request { return chatAs("careless", "poison") })
	s.awaitCalls(opening)
	for range 10 {
		fine := b.done(b.submit(ask("fine", job.Request{Tenant: "careful"}, object{"model": "routed"})))
		equal(t, "who answered the other tenant", kit.Decode[llmResult](t, fine.Result).Provider, "llm")
	}
}

func TestBadKeyHoldsJobsUntilTheOperatorMendsIt(t *testing.T) {
	s := newSystem(t, setup{
		llm: "concurrency: 1, circuit_wait: 1s, api_key_env: TEST_KEY, api_key_header: api-key, headers: {X-Team: blue}",
		behave: func(call fakeprovider.Call) fakeprovider.Reply {
			if call.Header.Get("api-key") != "right-key" || call.Header.Get("X-Team") != "blue" {
				return fakeprovider.BadKey()
			}
			return fakeprovider.Reply{}
		},
	})
	a := s.start("TEST_KEY=wrong-key")
	a.submitMany(20, func(i int) job.Request { return ask("private "+strconv.Itoa(i), job.Request{MaxAttempts: 1}, nil) })
	s.awaitCalls(3)
	calls := s.llm.Calls()
	notBefore(t, calls[1], calls[0].End.Add(time.Second))
	notBefore(t, calls[2], calls[1].End.Add(2*time.Second))
	a.Interrupt()
	if log := a.Log(); strings.Contains(log, "wrong-key") || strings.Contains(log, "private") {
		t.Error("the log holds the key or a prompt")
	}
	equal(t, "counts", s.start("TEST_KEY=right-key").drained("llm"), counts{Done: 20})
}
