package e2e

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

const sentence = "물이 수문을 지나 flows <on> & on"

func TestDeltasReachReadersOfAnotherProcessAsTheyArrive(t *testing.T) {
	pace := make(chan struct{})
	s := newSystem(t, setup{behave: fakeprovider.Always(fakeprovider.Reply{Pace: pace, Tokens: 42})})
	a := s.start()
	id := a.submit(streamedChat(sentence))
	s.awaitActive(1)
	b := s.start() // It came too late to run the job.

	near, far := a.events(id), stream{b.Follow(b.Job(id).EventsURL, "")}
	var last kit.Event
	for i, word := range []string{"물이 ", "수문을 ", "지나 "} {
		if i > 0 {
			pace <- struct{}{}
		}
		last = far.until("delta")
		equal(t, "the delta in the other process", far.text(last), word)
		equal(t, "the delta in the worker's process", near.text(near.until("delta")), word)
	}
	kit.Check(t, far.Close())
	pace <- struct{}{}
	resumed := stream{b.Follow(eventsPath(id), last.ID)}
	close(pace)

	whole := shown{text: sentence, state: "done"}
	equal(t, "what the resumed reader saw", resumed.rest("물이 수문을 지나 "), whole)
	equal(t, "what the steady reader saw", near.rest("물이 수문을 지나 "), whole)
	equal(t, "what a late reader sees", b.events(id).rest(""), whole)
	stored := b.done(id)
	equal(t, "the stored answer", answerOf(t, stored), sentence)
	equal(t, "the stored usage", kit.Decode[llmResult](t, stored.Result).Output.Usage.TotalTokens, 42)
}

func TestStreamClosedCleanlyInMidAnswerIsNoSuccess(t *testing.T) {
	pace := make(chan struct{})
	s := newSystem(t, setup{behave: firstTry(fakeprovider.Reply{CutAfter: 2, Pace: pace})})
	a, b := s.startTwo()
	id := a.submit(streamedChat(sentence))
	reader := b.events(id)
	text := reader.text(reader.until("delta"))
	close(pace)
	equal(t, "what the reader saw", reader.rest(text), shown{text: sentence, state: "done", resets: 1})
	retried := b.done(id)
	equal(t, "the first attempt's error", retried.Attempts[0].Error.Code, "reply_cut")
	equal(t, "the stored answer", answerOf(t, retried), sentence)

	stream := object{"stream": true}
	b.fails(a.submit(ask("its only attempt is cut", job.Request{MaxAttempts: 1}, stream)), "reply_cut")
	b.fails(a.submit(ask("it must not run twice", job.Request{IfLost: job.FailIfLost}, stream)), "outcome_unknown")
	equal(t, "calls", s.llm.Count(), 4)
}

func TestStreamsAreCappedAcrossProcesses(t *testing.T) {
	s := newSystem(t, setup{config: "max_streams: 2", behave: fakeprovider.Always(fakeprovider.Hang())})
	a, b := s.startTwo()
	id := a.submit(streamedChat(sentence))
	first := a.events(id)
	b.events(id)
	status := func() int {
		answer, err := http.Get(b.URL + eventsPath(id))
		kit.Check(t, err)
		defer answer.Body.Close()
		return answer.StatusCode
	}
	if got := status(); got != http.StatusTooManyRequests && got != http.StatusServiceUnavailable {
		t.Errorf("a third stream got %d", got)
	}
	kit.Check(t, first.Close())
	kit.Eventually(t, "the closed stream's slot", func() bool { return status() == http.StatusOK })
}

func TestOfficialOpenAIClientGetsFallbackStreamsAndErrors(t *testing.T) {
	s := newSystem(t, setup{behave: fakeprovider.Always(fakeprovider.NoCredit())})
	a, _ := s.startTwo()
	client := openai.NewClient(option.WithBaseURL(a.URL+"/openai/v1"), option.WithAPIKey("unused"), option.WithRequestTimeout(kit.Patience))
	params := openai.ChatCompletionNewParams{Model: "routed", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(sentence)}}
	streamed := func() (string, error) {
		stream, text := client.Chat.Completions.NewStreaming(t.Context(), params), ""
		defer stream.Close()
		for stream.Next() {
			for _, choice := range stream.Current().Choices {
				text += choice.Delta.Content
			}
		}
		return text, stream.Err()
	}

	completion, err := client.Chat.Completions.New(t.Context(), params)
	kit.Check(t, err)
	equal(t, "the answer", completion.Choices[0].Message.Content, sentence)
	text, err := streamed()
	kit.Check(t, err)
	equal(t, "the streamed answer", text, sentence)
	equal(t, "calls of the fallback", s.backup.Count(), 2)

	params.Model = "plain"
	s.llm.Behave(fakeprovider.Always(fakeprovider.BadRequest()))
	_, err = client.Chat.Completions.New(t.Context(), params)
	if refusal, ok := errors.AsType[*openai.Error](err); !ok || refusal.StatusCode != http.StatusBadRequest || refusal.Message == "" {
		t.Errorf("a bad request gave %v", err)
	}
	s.llm.Behave(fakeprovider.Always(fakeprovider.Reply{CutAfter: 2, Gap: time.Second}))
	if text, err = streamed(); err == nil {
		t.Errorf("a cut stream ended well, with %q", text)
	}
}
