package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

func answering(status int, body string) fakeprovider.Reply {
	return fakeprovider.Reply{ByHand: func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}}
}

func providerOf(t *testing.T, j job.Job) string {
	t.Helper()
	return kit.Decode[llmResult](t, j.Result).Provider
}

func TestWaitOfADayMovesOneJobAndHoldsNoOther(t *testing.T) {
	s := newSystem(t, setup{llm: "concurrency: 1", behave: func(call fakeprovider.Call) fakeprovider.Reply {
		if strings.HasPrefix(call.Prompt, "huge") {
			return fakeprovider.RateLimited(24 * time.Hour)
		}
		return fakeprovider.Reply{}
	}})
	p := s.start()
	equal(t, "who answers a job with a fallback", providerOf(t, p.done(p.submit(routedChat("huge, routed")))), "backup")
	alone := p.submit(chat("huge, alone"))
	p.waitsFor(alone, job.ReasonBackoff)
	equal(t, "who answers the next job", providerOf(t, p.done(p.submit(routedChat("small")))), "llm")
	equal(t, "attempts spent in waiting", len(p.Job(alone).Attempts), 0)
	// Its ten minutes would be over before the wait.
	p.Do("POST", "/openai/v1/chat/completions", chatInput("huge, awaited", nil)).Want(http.StatusTooManyRequests)
	equal(t, "calls", s.llm.Count(), 4)
}

func TestRepeatedRefusalsWithoutATrueWaitBackOffUntilASuccess(t *testing.T) {
	const refusals = 6
	s := newSystem(t, setup{load: mostlyWaiting, behave: func(call fakeprovider.Call) fakeprovider.Reply {
		if call.Try <= refusals && call.Prompt == "first" || call.Try == 1 {
			return answering(429, `{"error":{"details":[{"retryDelay":"0s"}]}}`)
		}
		return fakeprovider.Reply{}
	}})
	p := s.start()
	equal(t, "attempts", len(p.done(p.submit(chat("first"))).Attempts), 1)
	calls := s.llm.Calls()
	for i, least := 1, 100*time.Millisecond; i <= refusals; i, least = i+1, 2*least {
		// Redis's clock counts whole milliseconds.
		if gap := calls[i].Start.Sub(calls[i-1].Start); gap < least-time.Millisecond {
			t.Errorf("call %d came %s after the one before, want %s or more", i+1, gap, least)
		}
	}
	p.done(p.submit(chat("second")))
	if stored := s.redis.Get(t.Context(), "{sluice}:queue:llm").Val(); stored == "" || strings.Contains(stored, "cool_downs") {
		t.Errorf("after a success the queue is %q", stored)
	}
}

func TestOperatorsWordingsComeBeforeTheBuiltInOnes(t *testing.T) {
	replies := map[string]fakeprovider.Reply{
		"spent":   answering(400, `{"error":{"message":"이번 달 한도를 다 썼습니다"}}`),
		"busy":    answering(400, `{"error":{"code":7001,"message":"The context window is busy"}}`),
		"dropped": answering(200, `{"choices":[{"message":{"content":"Hel"},"finish_reason":"Evicted"}]}`),
		"bad":     answering(500, `{"error":{"message":"Tensor MISMATCH","param":"tools","code":"e12"}}`),
		"other":   answering(400, `{"error":{"message":"Tensor mismatch"}}`),
	}
	s := newSystem(t, setup{
		llm: `wordings: [
    {says: 한도를 다, means: no_credit}, {status: 400, code: "7001", means: rate_limited, wait: 1s},
    {finish_reason: evicted, means: reply_cut}, {status: 500, says: tensor mismatch, means: context_too_long}]`,
		behave: func(call fakeprovider.Call) fakeprovider.Reply {
			if call.Try > 1 {
				return fakeprovider.Reply{}
			}
			return replies[call.Prompt]
		},
	})
	p := s.start()
	spent := p.done(p.submit(routedChat("spent")))
	equal(t, "after spent credit", spent.Attempts[0].Error.Code+" "+providerOf(t, spent), "no_credit backup")
	equal(t, "after a limit", p.done(p.submit(chat("busy"))).FreeRetries.Code, "rate_limited")
	if calls := s.llm.CallsFor("busy"); calls[1].Start.Sub(calls[0].Start) < 999*time.Millisecond {
		t.Errorf("the wait was %s", calls[1].Start.Sub(calls[0].Start))
	}
	equal(t, "after a cut", p.done(p.submit(chat("dropped"))).Attempts[0].Error.Code, "reply_cut")
	p.fails(p.submit(chat("other")), "bad_request")

	bad := p.fails(p.submit(chat("bad")), "context_too_long")
	equal(t, "what the provider blamed", bad.Error.Param+" "+bad.Error.ProviderCode, "tools e12")
	p.ok("POST", "/v1/jobs/"+bad.ID+"/retry", nil)
	equal(t, "the error after a retry", p.done(bad.ID).Error, nil)
}
