package llm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/llm/chat"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	done         = "[DONE]"
	commonFields = `"id":"c1","object":"chat.completion.chunk","created":5,"model":"gpt-x-1"`
	opening      = `{` + commonFields + `,"choices":[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]}`
	closing      = `{` + commonFields + `,"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`
	counting     = `{` + commonFields + `,"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":2}}`
)

func saying(text string) string {
	return `{` + commonFields + `,"usage":null,"obfuscation":"` + fmt.Sprint(len(text)) + `","choices":[{"index":0,"delta":{"content":"` + text + `"},"logprobs":null,"finish_reason":null}]}`
}

func delta(index int, fields string) string {
	return fmt.Sprintf(`{"choices":[{"index":%d,"delta":{%s}}]}`, index, fields)
}

func sse(chunks ...string) string { return "data: " + strings.Join(chunks, "\n\ndata: ") + "\n\n" }

func flushed(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

type hookedRun struct {
	*providerRun
	onChunk func()
}

func (r hookedRun) Chunk(text string, chunk json.RawMessage) {
	r.providerRun.Chunk(text, chunk)
	r.onChunk()
}

func TestEachChunkIsPassedOnBeforeTheNextIsSent(t *testing.T) {
	t.Parallel()
	chunks := []string{opening, saying("안"), saying("녕"), closing, counting}
	seen := make(chan struct{}, len(chunks))
	settings := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for _, chunk := range chunks {
			flushed(w, sse(chunk))
			select {
			case <-seen:
			case <-r.Context().Done():
			}
		}
		flushed(w, sse(done))
	})
	run := hookedRun{&providerRun{Provider: "fake"}, func() { seen <- struct{}{} }}
	result, err := attemptWith(t.Context(), chat.Protocol, settings, run, helloStream)
	kit.Check(t, err)
	wantJSON(t, result.Output, `{"id":"c1","object":"chat.completion","created":5,"model":"gpt-x-1","usage":{"prompt_tokens":7,"completion_tokens":2},
		"choices":[{"index":0,"message":{"role":"assistant","content":"안녕"},"logprobs":null,"finish_reason":"stop"}]}`)
	wantJSON(t, kit.Encode(run.Chunks), "["+strings.Join([]string{opening, "null", "null", closing, counting}, ",")+"]")
	if !slices.Equal(run.Texts, []string{"", "안", "녕", "", ""}) || run.Usage != (provider.Usage{Model: "gpt-x", PromptTokens: 7, CompletionTokens: 2}) {
		t.Errorf("texts are %q and usage %+v", run.Texts, run.Usage)
	}
}

func TestEveryDialectOfStreamGivesTheSameAnswer(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("수문", 50_000)
	plain := sse(opening, saying(long), closing, done)
	for name, stream := range map[string]string{
		"plain":           plain,
		"CRLF and a BOM":  "\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"no space":        strings.ReplaceAll(plain, "data: ", "data:"),
		"comments, pings": strings.ReplaceAll(plain, "data: ", ": thinking\n\nevent: ping\ndata: 1\n\ndata:\n\nid: 4\ndata: "),
		"folded data":     strings.ReplaceAll(plain, `,"choices"`, "\ndata: ,\"choices\""),
		"no ending":       strings.TrimSpace(sse(opening, saying(long), closing)),
		"Azure": sse(`{"id":"","created":0,"model":"","choices":[],"prompt_filter_results":[{}]}`, opening, saying(long), closing,
			`{"id":"","choices":[{"index":0,"finish_reason":null,"content_filter_results":{}}]}`, done),
	} {
		result, run, err := attempt(t, chat.Protocol, serve(t, answering(200, stream)), helloStream)
		reply := loose.AsObject(loose.Decode(result.Output))
		if err != nil || firstContent(reply) != long || reply["id"] != "c1" || reply["created"] != json.Number("5") || strings.Join(run.Texts, "") != long {
			t.Errorf("%s gives %.200s, %v", name, result.Output, err)
		}
		if run.Usage.CompletionTokens != 100_000+3 || bytes.ContainsAny(slices.Concat(run.Chunks...), "\r\n") {
			t.Errorf("%s: usage is %+v, or a chunk is not on one line", name, run.Usage)
		}
	}
}

func firstContent(reply loose.Object) string {
	for _, choice := range loose.AsArray(reply["choices"]) {
		if loose.AsCount(loose.AsObject(choice)["index"]) == 0 {
			return loose.AsString(loose.AsObject(loose.AsObject(choice)["message"])["content"])
		}
	}
	return ""
}

var tangled = []string{
	delta(0, `"role":"assistant","content":null,"reasoning_content":"Let me "`),
	delta(1, `"role":"assistant","refusal":"I can"`),
	delta(0, `"reasoning_content":"look."`),
	delta(0, `"tool_calls":[{"index":1,"id":"b","type":"function","function":{"name":"tide","arguments":""}}]`),
	delta(0, `"tool_calls":[{"index":0,"id":"a","type":"function","function":{"name":"rain","arguments":"{\"at\":"}}]`),
	delta(0, `"role":"assistant","tool_calls":[{"index":1,"id":"b","function":{"name":"tide","arguments":"{}"}},{"index":0,"id":null,"function":{"arguments":"1}"}}]`),
	delta(1, `"refusal":"not."`),
	delta(2, `"content":"x"`),
	`{"choices":[{"index":2,"delta":{"content":"y"},"logprobs":{"content":[{"token":"y"}]}}]}`,
	`{"choices":[{"index":2,"delta":{"content":"z"},"logprobs":{"content":[{"token":"z"}]},"finish_reason":"length"}]}`,
	`{"seed":12345678901234567890,"choices":[{"index":1,"finish_reason":"stop"},{"index":0,"finish_reason":"tool_calls"}]}`,
}

func TestInterleavedChoicesAndToolCallsAreAssembled(t *testing.T) {
	t.Parallel()
	result, run, err := attempt(t, chat.Protocol, serve(t, answering(200, sse(tangled...))), helloStream)
	kit.Check(t, err)
	wantJSON(t, result.Output, `{"object":"chat.completion","seed":12345678901234567890,"choices":[
		{"index":0,"finish_reason":"tool_calls","message":{"role":"assistant","content":null,"reasoning_content":"Let me look.","tool_calls":[
			{"id":"b","type":"function","function":{"name":"tide","arguments":"{}"}},
			{"id":"a","type":"function","function":{"name":"rain","arguments":"{\"at\":1}"}}]}},
		{"index":1,"finish_reason":"stop","message":{"role":"assistant","content":null,"refusal":"I cannot."}},
		{"index":2,"finish_reason":"length","logprobs":{"content":[{"token":"y"},{"token":"z"}]},"message":{"role":"assistant","content":"xyz"}}]}`)
	if len(run.Chunks) != len(tangled) || strings.Join(run.Texts, "") != "" {
		t.Errorf("chunks are %s and texts %q", run.Chunks, run.Texts)
	}
}

var brokenStreams = map[string]string{
	sse(opening, saying("Hel")):                                                                     "reply_cut down unknown",
	sse(opening, saying("Hel"), done):                                                               "reply_cut down unknown",
	sse(opening) + `data: {"choi`:                                                                   "reply_cut down unknown",
	sse(opening, delta(1, `"content":"x"`), closing, done):                                          "reply_cut down unknown",
	sse(opening, `{"choices":[{"finish_reason":"abort"}]}`, done):                                   "reply_cut down unknown",
	sse(opening, `{"choices":[{"finish_reason":""}]}`, done):                                        "reply_cut down unknown",
	sse(`{"choices":[]}`, done):                                                                     "bad_reply unknown",
	sse(opening, `{"choices":[{"finish_reason":"stop"}],"x_groq":{"error":"over capacity"}}`, done): "provider_error down unknown",
	sse(opening, `{"error":{"code":500,"message":"Context size has been exceeded."}}`):              "overloaded crowded unknown",
	sse(opening, `oops`, closing):                                                                   "bad_reply down unknown",
	sse(opening, errorBody("server_error", "", "Sorry"), closing):                                   "provider_error down unknown",
	sse(opening, `{"choices":[{"error":{"code":502}}]}`):                                            "provider_error down unknown",
	sse(opening) + "event: error\ndata: overloaded\n\n":                                             "provider_error down unknown",
	sse(opening, errorBody("", "rate_limit_exceeded", "Slow")):                                      "rate_limited down unknown",
	sse(errorBody("", "rate_limit_exceeded", "Slow")):                                               "rate_limited throttled 2s",
	sse(opening, errorBody("invalid_request_error", "", "Bad grammar")):                             "bad_request permanent",
	"error: {\"code\":400,\"message\":\"exceeds the context size\"}\n\n" + sse(done):                "context_too_long permanent",
}

func TestBrokenStreamIsNotASuccess(t *testing.T) {
	t.Parallel()
	for stream, want := range brokenStreams {
		if _, _, err := attempt(t, chat.Protocol, serve(t, answering(200, stream)), helloStream); outcome(err) != want {
			t.Errorf("%s gives %q, want %q", stream, outcome(err), want)
		}
	}
}

func TestUsageIsReportedThoughTheStreamFails(t *testing.T) {
	t.Parallel()
	_, run, err := attempt(t, chat.Protocol, serve(t, answering(200, sse(opening, counting))), helloStream)
	if err == nil || run.Usage.PromptTokens != 7 {
		t.Errorf("got %+v, %v", run.Usage, err)
	}
}

func TestCutConnectionFailsOnlyAnUnfinishedAnswer(t *testing.T) {
	t.Parallel()
	for _, test := range [][3]string{
		{helloStream, sse(opening), "reply_cut down unknown"},
		{helloStream, sse(opening, closing), "<nil>"},
		{`{"n":2,` + helloStream[1:], sse(opening, closing), "reply_cut down unknown"},
		{hello, goodReply[:20], "reply_cut down unknown"},
	} {
		_, _, err := attempt(t, chat.Protocol, serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			flushed(w, test[1])
			panic(http.ErrAbortHandler)
		}), test[0])
		wantOutcome(t, err, test[2])
	}
}

func TestSilentStreamIsGivenUp(t *testing.T) {
	t.Parallel()
	for _, sent := range []string{"", sse(opening)} {
		settings := serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			flushed(w, sent)
			<-r.Context().Done()
		})
		settings.ChunkTimeout = job.Duration(50 * time.Millisecond)
		_, _, err := attempt(t, chat.Protocol, settings, helloStream)
		wantOutcome(t, err, "reply_stalled down unknown")
	}
}

func TestPlainAnswerToAStreamRequestIsOneChunk(t *testing.T) {
	t.Parallel()
	const reply = `{"id":"c1","object":"chat.completion","choices":[{"message":{"content":"Hi","tool_calls":[{"id":"a","type":"function"}]},"finish_reason":"stop"}]}`
	result, run, err := attempt(t, chat.Protocol, serve(t, answering(200, "\n \n"+reply)), helloStream)
	if err != nil || string(result.Output) != reply || !slices.Equal(run.Texts, []string{"Hi"}) {
		t.Fatalf("got %s, %q, %v", result.Output, run.Texts, err)
	}
	wantJSON(t, run.Chunks[0], `{"id":"c1","object":"chat.completion.chunk",
		"choices":[{"index":0,"delta":{"role":"assistant","content":"Hi","tool_calls":[{"index":0,"id":"a","type":"function"}]},"finish_reason":"stop"}]}`)
}

// A server that hangs up after each stream, though it said that it would not, must not cost the next call its outcome.
func TestConnectionIsNotUsedAgainAfterAStream(t *testing.T) {
	t.Parallel()
	var seen sync.Map
	kind := kindOf(chat.Protocol, only(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, used := seen.LoadOrStore(r.RemoteAddr, true); used {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, sse(opening, closing, done))
	}))).Untyped()
	for range 5 {
		_, err := kind.Run(t.Context(), &providerRun{Provider: "fake"}, []byte(helloStream))
		wantOutcome(t, err, "<nil>")
	}
}

// FuzzReplayedStreamGivesTheSameAnswer holds Chunk to its promise: what it is
// given is enough to send the stream again.
func FuzzReplayedStreamGivesTheSameAnswer(f *testing.F) {
	f.Add(sse(opening, saying("a"), saying("b"), closing, counting, done))
	f.Add(sse(tangled...))
	for stream := range brokenStreams {
		f.Add(stream)
	}
	for _, shape := range streamShapes {
		f.Add(shape.stream())
	}
	f.Fuzz(func(t *testing.T, stream string) {
		first, run, err := attempt(t, chat.Protocol, serve(t, answering(200, stream)), helloStream)
		if err != nil {
			if _, coded := errors.AsType[*job.Error](err); !coded {
				t.Fatalf("%v has no code", err)
			}
			return
		}
		var replay []string
		for i, chunk := range run.Chunks {
			if chunk == nil {
				text, _ := json.Marshal(run.Texts[i])
				chunk = []byte(delta(0, `"content":`+string(text)))
			}
			replay = append(replay, string(chunk))
		}
		again, _, err := attempt(t, chat.Protocol, serve(t, answering(200, sse(replay...))), helloStream)
		if err != nil || !utf8.Valid(first.Output) {
			t.Fatalf("output is %q, and its replay gives %v", first.Output, err)
		}
		if !strings.HasPrefix(strings.TrimSpace(stream), "{") &&
			!reflect.DeepEqual(kit.WithoutBlanks(loose.Decode(first.Output)), kit.WithoutBlanks(loose.Decode(again.Output))) {
			t.Fatalf("output is %s\nreplayed  %s", first.Output, again.Output)
		}
	})
}
