package traces_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	genai "go.opentelemetry.io/otel/semconv/v1.41.0"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakecollector"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/spans"
	"github.com/sluiceq/sluice/shared/job"
)

func TestAJobIsSpansOfItsCallersTraceWithTheConventionsAttributes(t *testing.T) {
	t.Parallel()
	r := start(t, "", nil)
	r.provider.Behave(func(call fakeprovider.Call) fakeprovider.Reply {
		if call.Try == 1 {
			return fakeprovider.ServerError()
		}
		return fakeprovider.Reply{Tokens: 20, CachedTokens: 4}
	})
	heard := make(chan string, 1)
	hook := kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) { heard <- r.Header.Get("Traceparent") })
	id := r.post("/v1/jobs", chat("hello", `"tenant":"한글 | co","callback_url":"`+hook+`",`))
	r.wantTree("send ai", "  process ai provider_error!", "    chat m provider_error!", "  wait ai backoff", "  process ai done", "    chat m", "  process webhook done")

	send, attempt, call := r.collector.Spans("send")[0], r.collector.Spans("process ai")[1], r.collector.Spans("chat")[1]
	for _, span := range append(r.collector.Spans("wait ai"), send, attempt) {
		wantAttributes(t, span, map[string]string{
			string(genai.MessagingSystemKey): "sluice", string(semconv.MessagingSystemNameKey): "sluice", "messaging.destination.name": "ai",
			"messaging.message.id": id, "sluice.kind": "llm.chat", "sluice.tenant": "한글 | co", "service.name": "sluice",
		})
	}
	covered := r.Job(id).CreatedAt
	for _, span := range r.collector.Spans("") {
		if span.Attributes["messaging.message.id"] == id && span.ID != send.ID && !span.Start.After(attempt.Start) {
			if strings.HasPrefix(span.Name, "process") && !span.Start.Equal(covered) {
				t.Errorf("%+v does not begin where its wait ends, at %s", span, covered)
			}
			covered = span.End
		}
	}
	wantAttributes(t, send, map[string]string{"messaging.operation.name": "send", "messaging.operation.type": "send"})
	wantAttributes(t, attempt, map[string]string{"messaging.operation.type": "process", "sluice.attempt": "2"})
	wantAttributes(t, call, map[string]string{
		string(genai.GenAIOperationNameKey): "chat", string(genai.GenAIProviderNameKey): "ai", string(genai.GenAIRequestModelKey): "m",
		string(genai.GenAIRequestStreamKey): "false", string(genai.GenAIResponseModelKey): "m", string(genai.GenAIResponseFinishReasonsKey): "stop",
		string(genai.GenAIUsageInputTokensKey): "10", string(genai.GenAIUsageOutputTokensKey): "10", string(genai.GenAIUsageCacheReadInputTokensKey): "4",
		"server.address": "127.0.0.1", "http.response.status_code": "200",
	})
	if send.Trace != traceID || send.Kind != otlp.Span_SPAN_KIND_PRODUCER || attempt.Kind != otlp.Span_SPAN_KIND_CONSUMER || call.Kind != otlp.Span_SPAN_KIND_CLIENT ||
		call.Attributes[string(genai.GenAIResponseIDKey)] == "" {
		t.Errorf("got %+v, %+v and %+v", send, attempt, call)
	}
	if got := r.provider.Calls()[1].Header.Get("Traceparent"); got != call.Traceparent() {
		t.Errorf("the provider got %s, and its call is %s", got, call.Traceparent())
	}
	if got, want := kit.Receive(t, "the callback", heard), r.collector.Spans("process webhook")[0].Traceparent(); got != want {
		t.Errorf("the callback got %s, and its attempt is %s", got, want)
	}
}

func TestEveryWayInIsTraced(t *testing.T) {
	t.Parallel()
	lines := strings.Repeat(echo+"\n", 2)
	ofBatch := []string{"send batch", "  process echo done", "  process echo done"}
	for name, c := range map[string]struct {
		submit func(r *rig, hook string)
		want   []string
	}{
		"a graph": {func(r *rig, hook string) {
			r.Pause("echo", true)
			r.post("/v1/graphs", `{"callback_url": "`+hook+`", "jobs": [{"name": "a", "kind": "echo", "input": 1}, {"name": "b", "kind": "echo", "input": 2, "after": ["a"]}]}`)
			r.tick()
			r.Pause("echo", false)
		}, []string{"send", "  wait echo paused", "  process echo done", "  wait echo dependencies", "  process echo done", "  process webhook done"}},
		"inline lines": {func(r *rig, hook string) {
			r.post("/v1/batches?callback_url="+hook, lines, "Content-Type", "application/jsonl")
		}, append(ofBatch[:3:3], "  process webhook done")},
		"a file of lines": {func(r *rig, _ string) { r.post("/v1/batches", `{"source": "`+r.Upload(lines)+`"}`) }, ofBatch},
		"an economy batch": {func(r *rig, _ string) {
			r.post("/v1/batches?economy=true", chat("cheap", ""), "Content-Type", "application/jsonl")
		}, []string{"send batch", "  wait ai provider_batch", "  chat m"}},
		"a streamed chat completion": {func(r *rig, _ string) {
			r.Do(http.MethodPost, "/openai/v1/chat/completions", `{"model":"m","stream":true,"messages":[{"role":"user","content":"a b"}]}`, "traceparent", sampled).Want(http.StatusOK)
		}, []string{"send ai", "  process ai done", "    chat m"}},
		"an embedding": {func(r *rig, _ string) { r.post("/openai/v1/embeddings", `{"model":"m","input":"a"}`) }, []string{"send ai", "  process ai done", "    embeddings m"}},
		"a program's own submit": {func(r *rig, _ string) {
			kit.Must(r.App.Submit(trace.ContextWithSpanContext(context.Background(), spans.Parse(sampled)), job.Request{Kind: "echo", Input: []byte("1")}))
		}, []string{"send echo", "  process echo done"}},
		"a refused submit": {func(r *rig, _ string) {
			r.Do(http.MethodPost, "/v1/jobs", `{"kind": "echo", "input": 1, "after": ["nobody"]}`, "traceparent", sampled)
		}, []string{"send echo no_parent!"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, "    batch: {poll: 20ms}\nmodels: {m: [{provider: ai}]}\n", nil)
			c.submit(r, kit.Serve(t, func(http.ResponseWriter, *http.Request) {}))
			r.wantTree(c.want...)
			r.Stop()
			r.wantTree(c.want...)
			for _, span := range r.collector.Spans("") {
				if span.Trace != traceID {
					t.Errorf("%s is of another trace", span.Name)
				}
			}
		})
	}
}

func TestATickAndASubmitWithoutATraceparentEachStartATrace(t *testing.T) {
	t.Parallel()
	r := start(t, "", nil)
	r.Submit(echo)
	r.Do(http.MethodPut, "/v1/schedules/often", `{"cron": "* * * * * *", "job": `+echo+`}`).Into(&struct{}{})
	r.collector.Await(t, 3, "process")
	seen := map[string]bool{}
	for _, send := range r.collector.Await(t, 3, "send")[:3] {
		kit.Eventually(t, "its attempt", func() bool { return r.collector.Tree(send.ID) == "process echo done" })
		if seen[send.Trace] || send.Parent != "" {
			t.Errorf("%+v starts no trace of its own", send)
		}
		seen[send.Trace] = true
	}
}

func TestARepeatedSubmitNamesTheEarlierJob(t *testing.T) {
	t.Parallel()
	r := start(t, "", nil)
	id := r.post("/v1/jobs", echo, "Idempotency-Key", "once")
	r.post("/v1/jobs", echo, "Idempotency-Key", "once")
	r.wantTree("send echo", "  process echo done", "send echo")
	wantAttributes(t, r.collector.Spans("send")[1], map[string]string{"messaging.message.id": id, "sluice.repeated": "true"})
}

func TestStepsAreUnderTheirAttemptsAndChildrenUnderTheirSteps(t *testing.T) {
	within := make(chan string, 1)
	agent := job.Kind[int, int]{Name: "agent", Run: func(ctx context.Context, run job.Run, _ int) (int, error) {
		_, err := job.Step(ctx, run, "plan", func(ctx context.Context) (int, error) {
			within <- spans.Traceparent(trace.SpanContextFromContext(ctx))
			return 1, nil
		})
		if err == nil {
			err = job.Sleep(ctx, run, "rest", 500*time.Millisecond)
		}
		if err == nil {
			_, err = job.CallMany(ctx, run, "ask", job.Request{Kind: "echo", Input: []byte("1"), Delay: job.Duration(500 * time.Millisecond)})
		}
		if err != nil {
			return 0, err
		}
		return job.Step(ctx, run, "sum up", func(context.Context) (int, error) { return 0, job.Permanent(job.Errorf("no_good", "it is not")) })
	}}
	onBothRedises(t, "", func(t *testing.T, r *rig) {
		r.post("/v1/jobs", `{"kind": "agent", "input": 1}`)
		r.wantTree("send agent",
			"  process agent suspended", "    step plan", "    step rest", "  wait agent sleeping",
			"  process agent suspended", "    step ask", "      send echo", "        wait echo scheduled", "        process echo done", "  wait agent children",
			"  process agent no_good!", "    step sum up no_good!")
		if got, want := <-within, r.collector.Spans("step plan")[0].Traceparent(); got != want {
			t.Errorf("the step's function was under %s, want %s", got, want)
		}
	}, agent)
}

func TestARemoteWorkerGetsItsAttemptsSpanAndItsStepsAreUnderThat(t *testing.T) {
	t.Parallel()
	r := start(t, "", nil)
	r.declareRemote()
	r.post("/v1/jobs", `{"kind": "far.task", "input": 1}`)
	r.tick()
	first := r.claim()
	r.as(first, "step", `"name": "think", "value": 1, "took": "-1s"`).RefusedFor(http.StatusUnprocessableEntity, "took")
	r.as(first, "step", `"name": "think", "value": 1, "took": "3s"`).Want(http.StatusOK)
	r.as(first, "step", `"name": "ask", "call": {"kind": "echo", "input": 1, "delay": "300ms"}`).Want(http.StatusOK)
	r.collector.Await(t, 1, "process echo")
	r.tick()
	second := r.claim()
	r.as(second, "finish", `"result": 1`)
	r.as(second, "finish", `"result": 1`)
	r.wantTree("send far", "  wait far no_worker", "  process far suspended", "    step think", "    step ask", "      send echo", "        wait echo scheduled",
		"        process echo done", "  wait far children", "  wait far no_worker", "  process far done")
	attempts, step := r.collector.Spans("process far"), r.collector.Spans("step think")[0]
	if first.Traceparent != attempts[0].Traceparent() || second.Traceparent != attempts[1].Traceparent() || step.End.Sub(step.Start) < 3*time.Second {
		t.Errorf("the worker got %+v and %+v, of %+v with %+v", first, second, attempts, step)
	}
}

func TestAnAttemptWhoseWorkerDiedIsAFailedSpanAndNoWait(t *testing.T) {
	t.Parallel()
	r := start(t, "", func(s *config.Settings) { s.Lease = time.Second })
	r.declareRemote()
	id := r.post("/v1/jobs", `{"kind": "far.task", "input": 1, "if_lost": "fail"}`)
	r.tick()
	lost := r.claim()
	r.as(lost, "step", `"name": "think", "value": 1`).Want(http.StatusOK)
	r.Await(id, job.Failed)
	r.as(lost, "finish", `"result": 1`).Want(http.StatusConflict)
	r.wantTree("send far", "  wait far no_worker", "  process far worker_lost!", "    step think")
	attempt := r.collector.Spans("process")[0]
	for _, wait := range r.collector.Spans("wait") {
		if wait.End.After(attempt.Start) || attempt.Traceparent() != lost.Traceparent {
			t.Errorf("%+v is not before %+v, of %+v", wait, attempt, lost)
		}
	}
}

func TestAnAttemptThatIsCancelledHasOneSpan(t *testing.T) {
	t.Parallel()
	r := start(t, "", nil)
	r.provider.Behave(fakeprovider.Always(fakeprovider.Hang()))
	id := r.post("/v1/jobs", chat("hello", ""))
	kit.Eventually(t, "the call", func() bool { return r.provider.Active() == 1 })
	r.post("/v1/jobs/"+id+"/cancel", nil)
	want := []string{"send ai", "  process ai cancelled!", "    chat m interrupted!"}
	r.wantTree(want...)
	r.Stop()
	r.wantTree(want...)
}

func TestEachWaitHasTheReasonThatHeldIt(t *testing.T) {
	onBothRedises(t, "    concurrency: 1\nqueues: {slow: {requests_per_minute: 1}}\n", func(t *testing.T, r *rig) {
		hold := make(chan struct{})
		r.provider.Behave(fakeprovider.Always(fakeprovider.Reply{Hold: hold}))
		r.Submit(chat("first", `"order_key":"k",`))
		kit.Eventually(t, "the call", func() bool { return r.provider.Active() == 1 })
		r.post("/v1/jobs", chat("second", ""))
		r.post("/v1/jobs", `{"kind": "echo", "input": 1, "order_key": "k"}`)
		for range 2 {
			r.Submit(`{"kind": "echo", "input": 1, "queue": "slow"}`)
		}
		r.post("/v1/jobs", `{"kind": "echo", "input": 1, "queue": "slow", "delay": "300ms", "deadline": "3s"}`)
		r.tick()
		close(hold)
		kit.Eventually(t, "the deadline", func() bool { return strings.Contains(r.collector.Tree(callersSpan), "deadline_exceeded") })
		r.wantTree("send ai", "  wait ai concurrency", "  process ai done", "    chat m", "send echo", "  wait echo order", "  process echo done",
			"send slow", "  wait slow scheduled", "  wait slow rate_limit deadline_exceeded!")
		if waits := r.collector.Spans("wait slow"); !waits[len(waits)-1].Start.Equal(waits[len(waits)-2].End) {
			t.Errorf("one wait does not begin where the last ended: %+v", waits)
		}
	})
}

func TestAWaitIsCutWhereItsQueueShutsAndOpens(t *testing.T) {
	onBothRedises(t, "    concurrency: 1\n", func(t *testing.T, r *rig) {
		hold := make(chan struct{})
		r.provider.Behave(fakeprovider.Always(fakeprovider.Reply{Hold: hold}))
		r.Submit(chat("first", ""))
		kit.Eventually(t, "the call", func() bool { return r.provider.Active() == 1 })
		r.post("/v1/jobs", chat("second", ""))
		for _, paused := range []bool{true, false} {
			r.tick()
			r.Pause("ai", paused)
		}
		r.tick()
		close(hold)
		r.wantTree("send ai", "  wait ai concurrency", "  wait ai paused", "  wait ai concurrency", "  process ai done", "    chat m")
	})
}

func TestNoSpanHoldsAPromptAResultAnErrorsTextOrASecret(t *testing.T) {
	const marker = "zq7marker"
	t.Setenv("MARKED_KEY", "key-"+marker)
	chatty := job.Kind[string, string]{Name: "chatty", MaxAttempts: 1, Run: func(ctx context.Context, run job.Run, input string) (string, error) {
		_, _ = job.Step(ctx, run, "good", func(context.Context) (string, error) { return input, nil })
		_, _ = job.Step(ctx, run, "bad", func(context.Context) (string, error) { return "", errors.New(input) })
		_, _ = job.Step(ctx, run, "coded", func(context.Context) (string, error) { return "", job.Errorf("Quoting "+input, "%s", input) })
		return job.Step(ctx, run, "worse", func(context.Context) (string, error) { panic(input) })
	}}
	r := start(t, "    api_key_env: MARKED_KEY\n    headers: {X-Team: "+marker+"}\n", func(s *config.Settings) {
		ai := s.File.Providers["ai"]
		ai.URL = strings.Replace(ai.URL, "//", "//me:"+marker+"@", 1) + "?key=" + marker
		s.File.Providers["ai"], s.Traces.Headers = ai, "Authorization="+marker
	}, chatty)
	r.provider.Behave(func(call fakeprovider.Call) fakeprovider.Reply {
		if strings.HasPrefix(call.Prompt, "refuse") {
			return fakeprovider.Reply{Status: http.StatusBadRequest, Code: marker, Message: call.Prompt}
		}
		return fakeprovider.Reply{}
	})
	url := kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, marker) }) + "/" + marker + "?token=" + marker
	r.declareRemote()
	for _, request := range []string{
		chat(marker, fmt.Sprintf(`"callback_url":%q,"metadata":{"m":%[2]q},"idempotency_key":%[2]q,"order_key":%[2]q,`, url, marker)), chat("refuse "+marker, ""),
		`{"kind": "http.request", "input": {"url": "` + url + `"}}`, `{"kind": "chatty", "input": "` + marker + `"}`, `{"kind": "far.task", "input": "` + marker + `"}`,
	} {
		r.post("/v1/jobs", request)
	}
	r.as(r.claim(), "finish", `"error": {"code": "Quoting `+marker+`", "message": "`+marker+`", "permanent": true}`)
	r.collector.Await(t, 6, "process")
	r.Stop()
	if tree := r.collector.Tree(callersSpan); strings.Count(tree, "step ") != 4 || strings.Count(tree, "chat m") != 2 || !strings.Contains(tree, "step worse error!") {
		t.Errorf("the trace is\n%s", tree)
	}
	if strings.Contains(r.collector.Raw(), marker) {
		t.Errorf("the marker is in %+v", r.collector.Spans(""))
	}
	if got := r.collector.Requests()[0].Get("Authorization"); got != marker {
		t.Errorf("the collector got the header %q", got)
	}
}

func TestTheCallersFlagAndTheSamplerChooseWhatIsRecorded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		header               string
		dropped              float64
		ignoreCaller, traced bool
	}{
		"not sampled":                  {header: unsampled},
		"not sampled, always_on":       {header: unsampled, ignoreCaller: true, traced: true},
		"sampled, with a ratio of 0":   {header: sampled, dropped: 1, traced: true},
		"sampled, always_off":          {header: sampled, dropped: 1, ignoreCaller: true},
		"no header, with a ratio of 0": {dropped: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, "", func(s *config.Settings) { s.Traces.Dropped, s.Traces.IgnoreCaller = c.dropped, c.ignoreCaller })
			var j job.Job
			r.Do(http.MethodPost, "/v1/jobs", chat("hello", `"delay":"50ms",`), "traceparent", c.header).Want(http.StatusAccepted).Into(&j)
			r.Await(j.ID, job.Done)
			r.Stop()
			passed := spans.Parse(r.provider.Calls()[0].Header.Get("Traceparent"))
			if got := r.collector.Spans(""); (len(got) > 0) != c.traced || !passed.IsValid() || passed.IsSampled() != c.traced ||
				c.header != "" && passed.TraceID().String() != traceID {
				t.Errorf("the provider got %s, and the collector %+v", spans.Traceparent(passed), got)
			}
		})
	}
}

func TestWithTracingOffTheHeaderPassesOnAndRedisNotesNothing(t *testing.T) {
	t.Parallel()
	r := start(t, "", func(s *config.Settings) { s.Traces = config.Traces{} })
	r.declareRemote()
	id := r.post("/v1/jobs", `{"kind": "far.task", "input": 1, "delay": "50ms"}`)
	if got := r.claim().Traceparent; got != sampled {
		t.Errorf("the worker got %s", got)
	}
	redis := kit.Connect(t, r.settings.RedisURL)
	state := kit.Must(redis.Get(t.Context(), "{sluice}:job:"+id).Result())
	if strings.Contains(state, "traced") || strings.Contains(state, "wait_") || redis.Exists(t.Context(), "{sluice}:spans").Val() != 0 {
		t.Errorf("spans are noted for %s", state)
	}
}

func TestJobsRunWhileTheCollectorHangs(t *testing.T) {
	t.Parallel()
	r := start(t, "", func(s *config.Settings) { s.Traces.Timeout = time.Hour })
	r.collector.Break(fakecollector.Hang)
	r.Submit(echo)
	kit.Eventually(t, "a request hangs", func() bool { return len(r.collector.Requests()) == 1 })
	batch := r.post("/v1/batches", strings.Repeat(echo+"\n", 1000), "Content-Type", "application/jsonl")
	r.Await(r.Submit(`{"kind": "echo", "input": 1, "after": ["`+batch+`"]}`).ID, job.Done)
	if r.Stop(); len(r.collector.Requests()) != 1 {
		t.Errorf("it got %d requests", len(r.collector.Requests()))
	}
}
