package api_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/openai/openai-go/v3/option"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

// openAIRetry marks a request as the SDK marks its first retry.
var openAIRetry = option.WithMiddleware(func(r *http.Request, next option.MiddlewareNext) (*http.Response, error) {
	r.Header.Set("X-Stainless-Retry-Count", "1")
	return next(r)
})

func TestOpenAIIdenticalRequestsStayTwo(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, nil)
	first := rig.ask(t.Context())
	firstCall := rig.next()
	second := rig.ask(t.Context())
	rig.next().answer("two")
	firstCall.answer("one")
	wantOpenAIAnswer(t, first, "one")
	wantOpenAIAnswer(t, second, "two")

	third := rig.ask(t.Context())
	rig.next().answer("three")
	wantOpenAIAnswer(t, third, "three")
}

func TestOpenAISDKsOwnRetryJoinsTheJobOfItsLostTry(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, nil)
	firstTry, cut := context.WithCancel(t.Context())
	defer cut()
	retried := make(chan struct{})
	outcome := rig.ask(t.Context(), option.WithMiddleware(func(r *http.Request, next option.MiddlewareNext) (*http.Response, error) {
		if r.Header.Get("X-Stainless-Retry-Count") == "0" {
			return next(r.WithContext(firstTry))
		}
		close(retried)
		return next(r)
	}))
	call := rig.next()
	cut()
	kit.Receive(t, "the SDK's retry", retried)

	// A job that another client left later is cancelled, so the first one's grace has passed too.
	leaving, leave := context.WithCancel(t.Context())
	rig.ask(leaving, option.WithJSONSet("seed", 1))
	other := rig.next()
	leave()
	rig.Await(other.JobID, job.Cancelled)

	call.answer("paid once")
	wantOpenAIAnswer(t, outcome, "paid once")
	rig.wantCalls(2)
}

func TestOpenAIRetryAfterALostReplyGetsTheSameAnswer(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, nil)
	outcome := rig.ask(t.Context())
	rig.next().answer("once")
	wantOpenAIAnswer(t, outcome, "once")
	wantOpenAIAnswer(t, rig.ask(t.Context(), openAIRetry), "once")

	byAnotherKey := rig.ask(t.Context(), openAIRetry, option.WithAPIKey(keyFor(rig.Client, "service", "").Key))
	rig.next().answer("its own")
	wantOpenAIAnswer(t, byAnotherKey, "its own")
}

func TestOpenAIRetryOfARefusedRequestDoesNotTakeAnIdenticalOnesAnswer(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, func(settings *config.Settings) { settings.File.MaxStreams = 1 })
	first := rig.ask(t.Context())
	call := rig.next()
	wantOpenAIError(t, kit.Receive(t, "the refusal", rig.ask(t.Context(), option.WithMaxRetries(0))).err, 429, "max_streams", "")
	call.answer("one")
	wantOpenAIAnswer(t, first, "one")

	second := rig.ask(t.Context(), openAIRetry)
	rig.next().answer("two")
	wantOpenAIAnswer(t, second, "two")
}

func TestOpenAIIdempotencyKeyJoinsUnlessTheJobFailedOrTheBodyDiffers(t *testing.T) {
	t.Parallel()
	rig, key := newOpenAIRig(t, nil), option.WithHeader("Idempotency-Key", "order-7")
	failing := rig.ask(t.Context(), key)
	rig.next().reply(http.StatusBadRequest, `{"error":{"message":"no"}}`)
	wantOpenAIError(t, kit.Receive(t, "the failure", failing).err, http.StatusBadRequest, "bad_request", "")

	first := rig.ask(t.Context(), key)
	call := rig.next()
	deadline := rig.Job(call.JobID).Deadline
	second := rig.ask(t.Context(), key)
	kit.Eventually(t, "the second request has moved the deadline", func() bool { return rig.Job(call.JobID).Deadline > deadline })
	call.answer("shared")
	wantOpenAIAnswer(t, first, "shared")
	wantOpenAIAnswer(t, second, "shared")

	differing := rig.ask(t.Context(), key, option.WithJSONSet("seed", 1))
	wantOpenAIError(t, kit.Receive(t, "the conflict", differing).err, http.StatusConflict, "key_conflict", "Idempotency-Key")
	rig.wantCalls(2)
}

func TestOpenAIClientThatLeavesStopsItsJob(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		option option.RequestOption
		graced bool
	}{
		"an SDK, which may retry":  {option.WithMaxRetries(0), true},
		"with an idempotency key":  {option.WithHeader("Idempotency-Key", "k"), true},
		"whose retries are unseen": {option.WithHeaderDel("X-Stainless-Retry-Count"), false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig := newOpenAIRig(t, nil)
			ctx, leave := context.WithCancel(t.Context())
			rig.ask(ctx, c.option)
			call := rig.next()
			left := time.Now()
			leave()
			kit.Receive(t, "the provider's call to be hung up", call.hungUp)
			cancelled := rig.Await(call.JobID, job.Cancelled)
			if lasted := cancelled.FinishedAt.Sub(left); lasted > 9*time.Second != c.graced {
				t.Errorf("the job was cancelled %s after its client left", lasted)
			}
		})
	}
}

func TestOpenAIClientsStatedTimeoutCountsAsLeaving(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, nil)
	rig.Pause("llm", true)
	// The connection stays open, as it seems to in Lambda.
	reply := rig.Do(http.MethodPost, openAIPath, openAIRequest, "X-Stainless-Read-Timeout", "0.5").Want(http.StatusGatewayTimeout)
	var failure struct{ Error job.Error }
	if reply.Into(&failure); failure.Error.Code != "deadline_exceeded" || failure.Error.Message != "the request's time ran out while its job was waiting for: paused" {
		t.Errorf("the error is %s", reply.Body)
	}
	rig.Await(reply.Header.Get("X-Request-Id"), job.Cancelled)
	rig.wantCalls(0)
}
