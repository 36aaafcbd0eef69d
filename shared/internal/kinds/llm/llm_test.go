package llm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/chat"
	"github.com/sluiceq/sluice/shared/internal/llm/embed"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/llm/transport"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

const (
	keyVariable = "SLUICE_TEST_PROVIDER_KEY"
	testKey     = "sk-test-0123456789abcdef"
	hello       = `{"model":"gpt-x","messages":[{"role":"user","content":"Hi"}]}`
	helloStream = `{"model":"gpt-x","stream":true,"messages":[{"role":"user","content":"Hi"}]}`
	helloEmbed  = `{"model":"gpt-x","input":"Hi"}`
	oneVector   = `{"data":[{"index":0,"embedding":[1]}]}`
	goodReply   = `{"choices":[{"index":0,"message":{"role":"assistant","content":"Hello"},"finish_reason":"stop"}],"usage":{"prompt_tokens":7,"completion_tokens":2,"total_tokens":9}}`
)

func TestMain(m *testing.M) {
	os.Setenv(keyVariable, testKey)
	m.Run()
}

func kindOf(op protocol.Protocol, file config.File) provider.Kind {
	kinds := Kinds(file, transport.NewServers(file.Providers, &secret.Resolver{}))
	return kinds[slices.IndexFunc(kinds, func(kind job.Definition) bool { return kind.Untyped().Name == op.Kind })].(provider.Kind)
}

func only(settings config.Provider) config.File {
	return config.File{Providers: map[string]config.Provider{"fake": settings}}
}

func serve(t *testing.T, handler http.HandlerFunc) config.Provider {
	return config.Provider{URL: kit.Serve(t, handler) + "/v1", APIKeyEnv: keyVariable}
}

func answering(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func attemptWith(ctx context.Context, op protocol.Protocol, settings config.Provider, run job.Run, input string) (result Result, err error) {
	text, err := kindOf(op, only(settings)).Untyped().Run(ctx, run, json.RawMessage(input))
	if err == nil {
		err = json.Unmarshal(text, &result)
	}
	return result, err
}

func attempt(t *testing.T, op protocol.Protocol, settings config.Provider, input string) (Result, *providerRun, error) {
	run := &providerRun{Provider: "fake"}
	result, err := attemptWith(t.Context(), op, settings, run, input)
	return result, run, err
}

// outcome puts what the queue would make of err into words.
func outcome(err error) string {
	coded, ok := errors.AsType[*job.Error](err)
	if !ok {
		return fmt.Sprint(err)
	}
	words := coded.Code
	if failed, ok := errors.AsType[*provider.Failure](err); ok {
		words += " " + string(failed.Trouble)
		if failed.Wait > 0 && failed.Trouble != provider.Crowded {
			words += " " + failed.Wait.String()
		}
	}
	if verdict, ok := errors.AsType[*handler.Verdict](err); ok {
		if verdict.Permanent {
			words += " permanent"
		}
		if verdict.Unknown {
			words += " unknown"
		}
		if verdict.Wait > 0 {
			words += " " + verdict.Wait.String()
		}
	}
	return words
}

func wantOutcome(t *testing.T, err error, want string) {
	t.Helper()
	if got := outcome(err); got != want {
		t.Errorf("outcome is %q (%v), want %q", got, err, want)
	}
}

func wantJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	if value := loose.Decode(got); value == nil || !reflect.DeepEqual(value, loose.Decode([]byte(want))) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

type received struct {
	*http.Request
	body string
}

func recording(t *testing.T, reply string) (config.Provider, <-chan received) {
	requests := make(chan received, 1)
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- received{r, string(body)}
		_, _ = io.WriteString(w, reply)
	}), requests
}

func TestDocumentedExamplesRun(t *testing.T) {
	t.Parallel()
	for _, example := range []struct {
		op                 protocol.Protocol
		name, model, reply string
		prompt, completion int
	}{
		{chat.Protocol, "llm.chat", "gpt-4.1-mini", goodReply, 7, 2},
		{embed.Protocol, "llm.embed", "text-embedding-3-small", `{"data":[{"index":0,"embedding":[0.10,1e-9]},{"embedding":[1],"index":1},{"index":2,"embedding":[2]}],"usage":{"total_tokens":4}}`, 4, 0},
	} {
		settings, requests := recording(t, example.reply)
		input := string(kit.ExampleInput(t, "guides/llm.md", example.name))
		result, run, err := attempt(t, example.op, settings, input)
		kit.Check(t, err)
		if got := <-requests; got.body != input || got.URL.Path != "/v1/"+example.op.Path ||
			got.Header.Get("Authorization") != "Bearer "+testKey || got.Header.Get("Idempotency-Key") != jobtest.JobID {
			t.Errorf("the provider got %s %v %s", got.URL, got.Header, got.body)
		}
		if result.Model != example.model || result.Provider != "fake" || string(result.Output) != example.reply {
			t.Errorf("result is %+v", result)
		}
		if want := (provider.Usage{Model: example.model, PromptTokens: example.prompt, CompletionTokens: example.completion}); run.Usage != want || run.Texts != nil {
			t.Errorf("usage is %+v, want %+v; deltas %q", run.Usage, want, run.Texts)
		}
		if kind := kindOf(example.op, config.File{}).Untyped(); kind.Name != example.name || kind.MaxAttempts != 6 || kind.Timeout != 10*time.Minute {
			t.Errorf("defaults are %+v", kind)
		}
	}
}

func TestOnlyTheModelAndUsageOptionAreChanged(t *testing.T) {
	t.Parallel()
	const rest = `"messages":[{"role":"user","content":"<b>안녕</b>"}],"model":%q,"seed":12345678901234567890123,"stream":true,%s"x":{"z":1.0,"a":null}`
	for given, want := range map[string]string{
		``:                          `"stream_options":{"include_usage":true},`,
		`"stream_options":null,`:    `"stream_options":{"include_usage":true},`,
		`"stream_options":{"o":1},`: `"stream_options":{"include_usage":true,"o":1},`,
		`"stream_options":"odd",`:   `"stream_options":"odd",`,
		`"stream_options":{"include_usage":false},`: `"stream_options":{"include_usage":false},`,
	} {
		settings, requests := recording(t, goodReply)
		run := &providerRun{Provider: "fake", Model: "qwen"}
		result, err := attemptWith(t.Context(), chat.Protocol, settings, run, fmt.Sprintf("{"+rest+"}", "smart", given))
		if err != nil || result.Model != "qwen" || run.Usage.Model != "qwen" {
			t.Fatalf("got %+v, %+v, %v", result, run.Usage, err)
		}
		if got, want := (<-requests).body, fmt.Sprintf("{"+rest+"}", "qwen", want); got != want {
			t.Errorf("sent %s\nwant %s", got, want)
		}
	}
}

func TestServerThatRefusesStreamOptionsStreamsOnceTheyAreOmitted(t *testing.T) {
	t.Parallel()
	settings := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "stream_options") {
			answering(422, `{"message":{"detail":[{"loc":["body","stream_options"],"msg":"not allowed"}]}}`)(w, r)
			return
		}
		flushed(w, sse(opening, saying("Hello"), closing, done))
	})
	_, _, err := attempt(t, chat.Protocol, settings, helloStream)
	if wantOutcome(t, err, "bad_request permanent"); !strings.Contains(fmt.Sprint(err), "set omit_stream_options") {
		t.Errorf("the error does not name the setting: %v", err)
	}
	settings.OmitStreamOptions = true
	for _, input := range []string{helloStream, `{"stream_options":{"include_usage":true},` + helloStream[1:]} {
		_, run, err := attempt(t, chat.Protocol, settings, input)
		if err != nil || strings.Join(run.Texts, "") != "Hello" || run.Usage != (provider.Usage{Model: "gpt-x", PromptTokens: 5, CompletionTokens: 5, Estimated: true}) {
			t.Errorf("%s gave %q and the usage %+v, %v", input, run.Texts, run.Usage, err)
		}
	}
}

func TestAzureGetsItsHeadersAndQuery(t *testing.T) {
	t.Parallel()
	settings, requests := recording(t, oneVector)
	settings.URL += "/deployments/d/chat/completions?api-version=2024-10-21"
	settings.APIKeyHeader, settings.Headers = "api-key", map[string]string{"x-team": "search"}
	if _, _, err := attempt(t, embed.Protocol, settings, helloEmbed); err != nil {
		t.Fatal(err)
	}
	got := <-requests
	if got.RequestURI != "/v1/deployments/d/embeddings?api-version=2024-10-21" || got.Header.Get("Api-Key") != testKey ||
		got.Header.Get("X-Team") != "search" || got.Header.Get("Authorization") != "" {
		t.Errorf("the provider got %s %v", got.RequestURI, got.Header)
	}
}

func TestReplyWithoutUsageIsEstimated(t *testing.T) {
	t.Parallel()
	const reply = `{"choices":[{"message":{"content":"안녕하세요"},"finish_reason":"stop"}],"usage":{"total_tokens":0},"error":null}`
	_, run, err := attempt(t, chat.Protocol, serve(t, answering(200, reply)), hello)
	if want := (provider.Usage{Model: "gpt-x", PromptTokens: 5, CompletionTokens: 5, Estimated: true}); err != nil || run.Usage != want {
		t.Errorf("got %+v, %v; want %+v", run.Usage, err, want)
	}
}

func TestBrokenCharacterInReplyIsReplaced(t *testing.T) {
	t.Parallel()
	result, _, err := attempt(t, chat.Protocol, serve(t, answering(200, strings.Replace(goodReply, "Hello", "a\xec\x95", 1))), hello)
	if err != nil || !strings.Contains(string(result.Output), "a\uFFFD\"") {
		t.Errorf("got %q, %v", result.Output, err)
	}
}

func TestDroppedCallIsNotSentAgain(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	kind := kindOf(chat.Protocol, only(serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if calls.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, goodReply)
	}))).Untyped()
	// net/http resends only on a connection that has been used before.
	if _, err := kind.Run(t.Context(), &providerRun{Provider: "fake"}, []byte(hello)); err != nil {
		t.Fatal(err)
	}
	_, err := kind.Run(t.Context(), &providerRun{Provider: "fake"}, []byte(hello))
	wantOutcome(t, err, "connection_lost down unknown")
	if calls.Load() != 2 {
		t.Errorf("the provider got %d calls, want 2", calls.Load())
	}
}

func TestCallThatNeverLeftHasAKnownOutcome(t *testing.T) {
	t.Parallel()
	settings := serve(t, answering(200, goodReply))
	noTLS, noKey := settings, settings
	noTLS.URL = strings.Replace(settings.URL, "http:", "https:", 1)
	noKey.APIKeyEnv = "SLUICE_TEST_UNSET_KEY"
	_, _, err := attempt(t, chat.Protocol, noTLS, hello)
	wantOutcome(t, err, "unreachable down")
	_, _, err = attempt(t, chat.Protocol, noKey, hello)
	wantOutcome(t, err, "provider_auth misconfigured")
	_, err = attemptWith(t.Context(), chat.Protocol, settings, &providerRun{Provider: "removed"}, hello)
	wantOutcome(t, err, "provider_unknown misconfigured")
}

func TestCancelledCallDoesNotBlameTheProvider(t *testing.T) {
	t.Parallel()
	for _, input := range []string{hello, helloStream} {
		ctx, cancel := context.WithCancel(t.Context())
		settings := serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if input == helloStream {
				flushed(w, sse(opening))
			} else {
				cancel()
			}
			<-r.Context().Done()
		})
		_, err := attemptWith(ctx, chat.Protocol, settings, hookedRun{&providerRun{Provider: "fake"}, cancel}, input)
		wantOutcome(t, err, context.Canceled.Error())
	}
}

func TestOversizedReplyFailsOnlyItsJob(t *testing.T) {
	t.Parallel()
	megabyte := strings.Repeat("x", 1<<20)
	for _, test := range [][2]string{
		{hello, strings.Repeat(megabyte, 17)},
		{helloStream, "data: " + strings.Repeat(megabyte, 17)},
		{helloStream, strings.Repeat(sse(saying(megabyte)), 17)},
	} {
		_, _, err := attempt(t, chat.Protocol, serve(t, answering(200, test[1])), test[0])
		wantOutcome(t, err, "reply_too_large permanent")
	}
}

// providerRun also records what only a provider's kind reports.
type providerRun struct {
	jobtest.Run
	Provider, Model, RequestID string
	Chunks                     []json.RawMessage
	Usage                      provider.Usage
}

func (r *providerRun) InEconomy() bool           { return false }
func (r *providerRun) ForStandIn() bool          { return false }
func (r *providerRun) Step() (string, string)    { return r.Provider, r.Model }
func (r *providerRun) Answered(id string)        { r.RequestID = id }
func (r *providerRun) Used(usage provider.Usage) { r.Usage = usage }
func (r *providerRun) Delta(text string)         { r.Chunk(text, nil) }

func (r *providerRun) Chunk(text string, chunk json.RawMessage) {
	r.Run.Delta(text)
	r.Chunks = append(r.Chunks, chunk)
}
