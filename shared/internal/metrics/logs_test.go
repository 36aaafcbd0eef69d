package metrics_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// private is in every prompt, answer and key of these tests.
	private = "zebra7"
	trace   = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
)

type logLine struct{ Msg, Job, Batch, Outcome, Traceparent string }

// logs holds all that the process logs. A test that has one cannot be parallel.
type logs struct {
	mu   sync.Mutex
	text []byte
}

func captureLogs(t *testing.T) *logs {
	l, before := &logs{}, slog.Default()
	slog.SetDefault(slog.New(slog.NewJSONHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug})))
	t.Cleanup(func() {
		slog.SetDefault(before)
		log.SetOutput(os.Stderr)
	})
	return l
}

func (l *logs) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, line...)
	return len(line), nil
}

func (l *logs) lines() [][]byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(bytes.Lines(l.text))
}

func (l *logs) await(t *testing.T, want logLine) {
	t.Helper()
	kit.Eventually(t, fmt.Sprintf("the log has %+v", want), func() bool {
		return slices.ContainsFunc(l.lines(), func(text []byte) bool {
			var line logLine
			return json.Unmarshal(text, &line) == nil && line == want
		})
	})
}

// startWithParrot has a provider that quotes each request: in its answer, or in its error for the model "refused".
// Its address also takes callbacks. traces gets each path's traceparent.
func startWithParrot(t *testing.T, kinds ...job.Definition) (server *testapp.Server, parrotURL string, traces *sync.Map) {
	traces = &sync.Map{}
	parrot := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		traces.Store(r.URL.Path, r.Header.Get("Traceparent"))
		request, _ := io.ReadAll(r.Body)
		quoted, _ := json.Marshal(string(request))
		w.Header().Set("Content-Type", "application/json")
		if bytes.Contains(request, []byte(`"refused"`)) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error":{"message":%s}}`, quoted)
			return
		}
		fmt.Fprintf(w, `{"choices":[{"index":0,"message":{"role":"assistant","content":%s},"finish_reason":"stop"}]}`, quoted)
	})
	t.Setenv("PARROT_KEY", "provider-key-"+private)
	settings := testapp.Settings(t)
	settings.AdminKey = "the-admin-key-" + private
	settings.File.Providers = map[string]config.Provider{"llm": {URL: parrot + "/v1", APIKeyEnv: "PARROT_KEY"}}
	return testapp.Start(t, settings, kinds...), parrot, traces
}

func chat(model string) map[string]any {
	return map[string]any{"model": model, "messages": []any{map[string]string{"role": "user", "content": "my prompt " + private}}}
}

func TestLogsCarryTheJobsIDAndNoPromptOrKey(t *testing.T) {
	logged := captureLogs(t)
	panicky := job.Kind[string, int]{Name: "panicky", Run: func(_ context.Context, _ job.Run, text string) (int, error) { panic(text) }}
	server, parrotURL, _ := startWithParrot(t, panicky)

	for outcome, request := range map[string]map[string]any{
		"done":        {"kind": "llm.chat", "input": chat("m"), "callback_url": parrotURL + "/hook?token=" + private},
		"bad_request": {"kind": "llm.chat", "input": chat("refused")},
		"panic":       {"kind": "panicky", "input": private, "max_attempts": 1},
	} {
		id := server.Submit(request).ID
		logged.await(t, logLine{Msg: "job submitted", Job: id})
		logged.await(t, logLine{Msg: "attempt ended", Job: id, Outcome: outcome})
		if outcome == "done" {
			logged.await(t, logLine{Msg: "attempt ended", Job: "msg_" + id + "_1", Outcome: outcome})
		}
		var ended struct{ Result, Error json.RawMessage }
		server.Do(http.MethodGet, "/v1/jobs/"+id+"?wait=20s", nil).Into(&ended)
		if !strings.Contains(string(ended.Result)+string(ended.Error), private) {
			t.Errorf("the outcome %s does not quote the input, so its log proves nothing: %s", outcome, ended)
		}
	}

	var recipe struct {
		ID string `json:"task_id"`
	}
	server.Do(http.MethodPost, "/llm/submit?model=m&user_id=u&prompt="+private, nil).Want(http.StatusOK).Into(&recipe)
	logged.await(t, logLine{Msg: "attempt ended", Job: recipe.ID, Outcome: "done"})
	completion := server.Do(http.MethodPost, "/openai/v1/chat/completions", chat("m")).Want(http.StatusOK)
	logged.await(t, logLine{Msg: "job submitted", Job: completion.Header.Get("X-Request-Id")})

	var graph struct{ Jobs map[string]string }
	server.Do(http.MethodPost, "/v1/graphs", `{"jobs":[{"name":"`+private+`","kind":"echo","input":"`+private+`"}]}`).Want(http.StatusAccepted).Into(&graph)
	logged.await(t, logLine{Msg: "job submitted", Job: graph.Jobs[private]})
	var batch struct{ ID string }
	server.Do(http.MethodPost, "/v1/batches", `{"kind":"echo","input":"`+private+`"}`).Want(http.StatusAccepted).Into(&batch)
	logged.await(t, logLine{Msg: "batch submitted", Batch: batch.ID})

	server.Do(http.MethodPost, "/openai/v1/chat/completions", chat("refused")).Want(http.StatusBadRequest)
	server.Do(http.MethodPost, "/v1/jobs", `{"kind":"llm.chat","input":"`+private+`"}`).Want(http.StatusUnprocessableEntity)
	server.As("a-wrong-key-"+private).Do(http.MethodGet, "/v1/jobs", nil).Want(http.StatusUnauthorized)

	server.Stop()
	for _, line := range logged.lines() {
		if bytes.Contains(line, []byte(private)) {
			t.Errorf("the log has %s", line)
		}
	}
}

func TestTraceFollowsAJobToItsProviderCallbackAndLogs(t *testing.T) {
	logged := captureLogs(t)
	server, parrotURL, traces := startWithParrot(t)
	var accepted job.Job
	request := map[string]any{"kind": "llm.chat", "input": chat("m"), "callback_url": parrotURL + "/hook"}
	server.Do(http.MethodPost, "/v1/jobs", request, "traceparent", trace).Want(http.StatusAccepted).Into(&accepted)

	logged.await(t, logLine{Msg: "job submitted", Job: accepted.ID, Traceparent: trace})
	for _, id := range []string{accepted.ID, "msg_" + accepted.ID + "_1"} {
		logged.await(t, logLine{Msg: "attempt ended", Job: id, Outcome: "done", Traceparent: trace})
	}
	for _, path := range []string{"/v1/chat/completions", "/hook"} {
		if got, _ := traces.Load(path); got != trace {
			t.Errorf("%s got the traceparent %q", path, got)
		}
	}
}
