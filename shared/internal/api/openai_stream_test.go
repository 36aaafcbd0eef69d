package api_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func openAIToolCall(index, members string) string {
	return openAIDelta(`"tool_calls":[{"index":` + index + `,` + members + `}]`)
}

func TestOpenAISDKStreamsTextAndToolCallsAsTheyArrive(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, nil)
	for _, wantsUsage := range []bool{true, false} {
		params := openAIParams()
		if wantsUsage {
			params.StreamOptions.IncludeUsage = openai.Bool(true)
		}
		stream := rig.stream(t.Context(), params)
		call := rig.next().chunks(openAIRole, openAIText("Let me "))
		stream.readUntil("Let me ")
		call.chunks(openAIText("look."),
			openAIToolCall("0", `"id":"call_1","type":"function","function":{"name":"weather","arguments":""}`),
			openAIToolCall("0", `"function":{"arguments":"{\"city\":"}`), openAIToolCall("0", `"function":{"arguments":"\"서울\"}"}`),
			openAIToolCall("1", `"id":"call_2","type":"function","function":{"name":"time","arguments":"{}"}`),
		).finishStream("tool_calls")
		kit.Check(t, stream.readAll())
		choice := stream.Choices[0]
		calls := choice.Message.ToolCalls
		if stream.text() != "Let me look." || choice.FinishReason != "tool_calls" || stream.ID != "c1" || stream.Model != "m-1" ||
			len(calls) != 2 || calls[0].ID != "call_1" || calls[0].Function.Arguments != `{"city":"서울"}` || calls[1].Function.Name != "time" {
			t.Errorf("the SDK put together %+v from %s", stream.ChatCompletion, stream.raw)
		}
		// Code that reads choices[0] of each chunk breaks on a usage chunk that it did not ask for.
		hasEmptyChunk := slices.ContainsFunc(stream.raw, func(chunk string) bool { return strings.Contains(chunk, `"choices":[]`) })
		if hasEmptyChunk != wantsUsage || stream.Usage.TotalTokens == 5 != wantsUsage {
			t.Errorf("with include_usage %t, the chunks are %s", wantsUsage, stream.raw)
		}
	}
}

func TestOpenAIStreamEndsWithAnErrorWhenItsAnswerBreaksOff(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		attempts int
		breakOff func(*openAIRig, *openAICall)
		code     string
		state    job.State
	}{
		"with attempts left":  {6, func(_ *openAIRig, call *openAICall) { call.end() }, "reply_cut", job.Cancelled},
		"in the last attempt": {1, func(_ *openAIRig, call *openAICall) { call.end() }, "reply_cut", job.Failed},
		"by the provider's error": {1, func(_ *openAIRig, call *openAICall) {
			call.chunks(`"error":{"message":"overloaded"}`).end()
		}, "provider_error", job.Failed},
		"by a cancel": {6, func(rig *openAIRig, call *openAICall) {
			rig.Do(http.MethodPost, "/v1/jobs/"+call.JobID+"/cancel", nil).Want(http.StatusOK)
		}, "cancelled", job.Cancelled},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig := newOpenAIRig(t, changeOpenAIProvider(func(p *config.Provider) { p.MaxAttempts = c.attempts }))
			stream := rig.stream(t.Context(), openAIParams())
			call := rig.next().chunks(openAIRole, openAIText("Half an"))
			stream.readUntil("Half an")
			c.breakOff(rig, call)
			if err := stream.readAll(); err == nil || !strings.Contains(err.Error(), c.code) || stream.text() != "Half an" {
				t.Errorf("the stream ended at %q with the error %v, want %s", stream.text(), err, c.code)
			}
			rig.Await(call.JobID, c.state)
		})
	}
}

func TestOpenAIStreamSurvivesAFailureBeforeItsFirstWord(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, nil)
	stream := rig.stream(t.Context(), openAIParams())
	rig.next().chunks(openAIRole).end()
	rig.next().chunks(openAIRole, openAIText("Whole")).finishStream("stop")
	if err := stream.readAll(); err != nil || stream.text() != "Whole" || len(stream.raw) != 3 {
		t.Errorf("the stream gave %s and the error %v", stream.raw, err)
	}
}

func TestOpenAIStreamIsWholeThoughRedisKeepsOnlyPartOfIt(t *testing.T) {
	t.Parallel()
	rig, params := newOpenAIRig(t, nil), openAIParams()
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := rig.stream(t.Context(), params)
	call := rig.next().chunks(openAIRole, openAIText("Begun"))
	stream.readUntil("Begun")
	// Nine MiB of chunks are past what a worker stores of one attempt.
	padded := openAIDelta(`"content":".","reasoning_content":"r"`) + `,"obfuscation":"` + strings.Repeat("x", 256<<10) + `"`
	call.chunks(slices.Repeat([]string{padded}, 36)...).chunks(openAIText(" and ended")).finishStream("length")
	err := stream.readAll()
	if err != nil || stream.text() != "Begun"+strings.Repeat(".", 36)+" and ended" || stream.Choices[0].FinishReason != "length" ||
		stream.Usage.TotalTokens != 5 || len(stream.raw) >= 40 {
		t.Errorf("%d chunks gave %q, %d tokens and the error %v", len(stream.raw), stream.text(), stream.Usage.TotalTokens, err)
	}
}

func TestOpenAIStreamThatIsStoppedStopsTheProvider(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, nil)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stream := rig.stream(ctx, openAIParams())
	call := rig.next().chunks(openAIRole, openAIText("Once upon"))
	stream.readUntil("Once upon")
	stop()
	kit.Receive(t, "the provider's call to be hung up", call.hungUp)
	rig.Await(call.JobID, job.Cancelled)
}

func TestOpenAIStreamWithAKeyIsReplayedFromItsStart(t *testing.T) {
	t.Parallel()
	rig, key := newOpenAIRig(t, nil), option.WithHeader("Idempotency-Key", "story")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	first := rig.stream(ctx, openAIParams(), key)
	call := rig.next().chunks(openAIRole, openAIText("Once upon"))
	first.readUntil("Once upon")
	stop()

	second := rig.stream(t.Context(), openAIParams(), key)
	second.readUntil("Once upon")
	call.chunks(openAIText(" a time")).finishStream("stop")
	if err := second.readAll(); err != nil || second.text() != "Once upon a time" {
		t.Errorf("the second stream gave %q and the error %v", second.text(), err)
	}
	rig.wantCalls(1)
}

func TestOpenAIStreamIsKeptAliveWhileItsJobWaits(t *testing.T) {
	t.Parallel()
	rig := newOpenAIRig(t, nil)
	stream := rig.stream(t.Context(), openAIParams())
	call := rig.next()
	kit.Eventually(t, "the headers have come", func() bool { return len(stream.opened) > 0 })
	call.answer("Late, and not streamed")
	if err := stream.readAll(); err != nil || stream.text() != "Late, and not streamed" {
		t.Errorf("the stream gave %s and the error %v", stream.raw, err)
	}
}
