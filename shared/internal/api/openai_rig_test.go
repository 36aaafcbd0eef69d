package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
)

const (
	openAIPath    = "/openai/v1/chat/completions"
	openAIRequest = `{"model":"m","messages":[{"role":"user","content":"Hi"}]}`
	openAIUsage   = `"usage":{"prompt_tokens":3,"completion_tokens":2,"total_tokens":5}`
)

// openAIRig is Sluice in front of a provider whose every call the test answers by hand.
type openAIRig struct {
	*testapp.Server
	calls    chan *openAICall
	provider *fakeprovider.Server
}

type openAICall struct {
	fakeprovider.Call
	w      http.ResponseWriter
	hungUp <-chan struct{}
	steps  chan func()
}

func newOpenAIRig(t *testing.T, change func(*config.Settings)) *openAIRig {
	rig := &openAIRig{calls: make(chan *openAICall, 100)}
	rig.provider = fakeprovider.ForTest(t, func(seen fakeprovider.Call) fakeprovider.Reply {
		return fakeprovider.Reply{ByHand: func(w http.ResponseWriter, r *http.Request) {
			call := &openAICall{Call: seen, w: w, hungUp: r.Context().Done(), steps: make(chan func(), 10)}
			rig.calls <- call
			for {
				select {
				case step, more := <-call.steps:
					if !more {
						return
					}
					step()
				case <-call.hungUp:
					return
				}
			}
		}}
	})
	rig.Server = startKeyed(t, func(settings *config.Settings) {
		settings.File.Providers = map[string]config.Provider{"llm": {URL: rig.provider.URL()}}
		if change != nil {
			change(settings)
		}
	})
	return rig
}

func changeOpenAIProvider(change func(*config.Provider)) func(*config.Settings) {
	return func(settings *config.Settings) {
		provider := settings.File.Providers["llm"]
		change(&provider)
		settings.File.Providers["llm"] = provider
	}
}

func (r *openAIRig) next() *openAICall {
	r.T.Helper()
	return kit.Receive(r.T, "a call to the provider", r.calls)
}

func (r *openAIRig) wantCalls(want int) {
	r.T.Helper()
	if got := r.provider.Count(); got != want {
		r.T.Errorf("the provider got %d calls, want %d", got, want)
	}
}

// chunks streams the members of one chunk each.
func (c *openAICall) chunks(members ...string) *openAICall {
	c.steps <- func() {
		for _, member := range members {
			fmt.Fprintf(c.w, `data: {"id":"c1","object":"chat.completion.chunk","created":7,"model":"m-1",%s}`+"\n\n", member)
		}
		_ = http.NewResponseController(c.w).Flush()
	}
	return c
}

func (c *openAICall) end() { close(c.steps) }

func (c *openAICall) finishStream(reason string) {
	c.chunks(`"choices":[{"index":0,"delta":{},"finish_reason":"`+reason+`"}]`, `"choices":[],`+openAIUsage)
	c.steps <- func() { fmt.Fprint(c.w, "data: [DONE]\n\n") }
	c.end()
}

func (c *openAICall) reply(status int, body string) {
	c.steps <- func() {
		c.w.WriteHeader(status)
		fmt.Fprint(c.w, body)
	}
	c.end()
}

func (c *openAICall) answer(text string) {
	c.reply(http.StatusOK, `{"id":"c1","object":"chat.completion","model":"m-1","choices":[{"index":0,"message":{"role":"assistant","content":"`+
		text+`"},"finish_reason":"stop"}],`+openAIUsage+`}`)
}

func openAIDelta(members string) string { return `"choices":[{"index":0,"delta":{` + members + `}}]` }
func openAIText(text string) string     { return openAIDelta(`"content":"` + text + `"`) }

var openAIRole = openAIDelta(`"role":"assistant","content":""`)

func openAIClient(client kit.Client, options ...option.RequestOption) *openai.Client {
	return new(openai.NewClient(append(options, option.WithBaseURL(client.URL+"/openai/v1"), option.WithAPIKey(client.Key))...))
}

func openAIParams() openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hi")}}
}

type openAIOutcome struct {
	text string
	err  error
}

// ask makes a plain request with the SDK, in the background.
func (r *openAIRig) ask(ctx context.Context, options ...option.RequestOption) <-chan openAIOutcome {
	outcome := make(chan openAIOutcome, 1)
	go func() {
		reply, err := openAIClient(r.Client).Chat.Completions.New(ctx, openAIParams(), options...)
		if err != nil {
			outcome <- openAIOutcome{err: err}
		} else {
			outcome <- openAIOutcome{text: reply.Choices[0].Message.Content}
		}
	}()
	return outcome
}

func wantOpenAIAnswer(t testing.TB, outcome <-chan openAIOutcome, text string) {
	t.Helper()
	if got := kit.Receive(t, "the answer", outcome); got.err != nil || got.text != text {
		t.Fatalf("got %q and the error %v, want %q", got.text, got.err, text)
	}
}

func wantOpenAIError(t testing.TB, err error, status int, code, param string) (sent, answered http.Header) {
	t.Helper()
	got, ok := errors.AsType[*openai.Error](err)
	if !ok || got.StatusCode != status || got.Code != code || got.Param != param || got.Message == "" || got.Type == "" {
		t.Fatalf("got %v (%+v), want %d with code %q and param %q", err, got, status, code, param)
	}
	return got.Request.Header, got.Response.Header
}

// openAIStream reads a stream with the SDK, and puts its chunks together as the SDK's users do.
type openAIStream struct {
	t      testing.TB
	opened chan *ssestream.Stream[openai.ChatCompletionChunk]
	stream *ssestream.Stream[openai.ChatCompletionChunk]
	openai.ChatCompletionAccumulator
	raw []string
}

func (r *openAIRig) stream(ctx context.Context, params openai.ChatCompletionNewParams, options ...option.RequestOption) *openAIStream {
	s := &openAIStream{t: r.T, opened: make(chan *ssestream.Stream[openai.ChatCompletionChunk], 1)}
	go func() { s.opened <- openAIClient(r.Client).Chat.Completions.NewStreaming(ctx, params, options...) }()
	return s
}

func (s *openAIStream) step() bool {
	if s.stream == nil {
		s.stream = kit.Receive(s.t, "the stream's headers", s.opened)
		s.t.Cleanup(func() { _ = s.stream.Close() })
	}
	if !s.stream.Next() {
		return false
	}
	s.raw = append(s.raw, s.stream.Current().RawJSON())
	if !s.AddChunk(s.stream.Current()) {
		s.t.Fatalf("the SDK cannot add the chunk %.300s", s.stream.Current().RawJSON())
	}
	return true
}

func (s *openAIStream) text() string {
	if len(s.Choices) == 0 {
		return ""
	}
	return s.Choices[0].Message.Content
}

func (s *openAIStream) readUntil(text string) {
	s.t.Helper()
	for s.text() != text {
		if !s.step() {
			s.t.Fatalf("the stream ended at %q with the error %v, want %q", s.text(), s.stream.Err(), text)
		}
	}
}

func (s *openAIStream) readAll() error {
	for s.step() {
	}
	return s.stream.Err()
}
