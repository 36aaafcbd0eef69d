package submit

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/echo"
	"github.com/sluiceq/sluice/shared/internal/kinds/llm"
	"github.com/sluiceq/sluice/shared/internal/platform/memredis"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

type printInput struct {
	Copies int    `json:"copies"`
	Page   string `json:"page"`
}

var printKind = job.Kind[printInput, bool]{
	Name: "print.page", CPUBound: true,
	Sources: func(in printInput) []job.Source { return []job.Source{{Field: "page", URL: in.Page}} },
	Run:     func(context.Context, job.Run, printInput) (bool, error) { return true, nil },
}

var testFile = config.File{
	Queues: map[string]config.Limits{"slow": {Concurrency: 2}},
	Providers: map[string]config.Provider{
		"near": {URL: "http://127.0.0.1:1/v1", Timeout: job.Duration(time.Minute)},
		"far":  {URL: "http://127.0.0.1:1/v1", MaxAttempts: 2},
	},
	Models: map[string][]config.ModelStep{"smart": {{Provider: "near", Model: "a", MaxWait: job.Duration(time.Second)}, {Provider: "far", Model: "b"}}},
}

// newService gives a Service that can prepare. Nothing here connects to its Redis.
func newService(t *testing.T) *Service {
	t.Helper()
	own := printKind
	own.Name = "own.work"
	catalog, err := NewCatalog(append(llm.Kinds(testFile, nil), echo.Kind, printKind), []job.Definition{own})
	kit.Check(t, err)
	queues, err := catalog.Queues(testFile)
	kit.Check(t, err)
	server := kit.Must(memredis.Start())
	t.Cleanup(server.Close)
	redis := kit.Must(store.Open(store.Options{URL: server.URL(), Namespace: "test"}))
	t.Cleanup(func() { redis.Close() })
	return New(queue.New(redis, queue.Options{Queues: queues}), nil, catalog, testFile, time.Minute)
}

func prepare(t *testing.T, caller Caller, text string) (queue.NewJob, error) {
	t.Helper()
	var request job.Request
	kit.Check(t, json.Unmarshal([]byte(text), &request))
	return newService(t).Prepare(t.Context(), caller, request)
}

func mustPrepare(t *testing.T, text string) queue.NewJob {
	t.Helper()
	j, err := prepare(t, Caller{}, text)
	kit.Check(t, err)
	return j
}

const chat = `"kind":"llm.chat","input":{"model":"smart","messages":[{"role":"user","content":"hi"}]}`

func TestBadRequestNamesItsField(t *testing.T) {
	const echoWith = `{"kind":"echo","input":1,`
	for text, field := range map[string]string{
		`{"input":1}`:                   "kind",
		`{"kind":"nope","input":1}`:     "kind",
		`{"kind":"own.work","input":1}`: "kind",
		`{"kind":"echo"}`:               "input",
		`{"kind":"echo","input":` + strings.Repeat("[", 65) + strings.Repeat("]", 65) + `}`: "input",
		`{"kind":"echo","input":"` + strings.Repeat("x", MaxInputBytes) + `"}`:              "input",
		echoWith + `"queue":"nope"}`:                                                          "queue",
		echoWith + `"queue":"near"}`:                                                          "queue",
		echoWith + `"queue":"own"}`:                                                           "queue",
		`{` + chat + `,"queue":"slow"}`:                                                       "queue",
		echoWith + `"priority":"urgent"}`:                                                     "priority",
		echoWith + `"if_lost":"pray"}`:                                                        "if_lost",
		echoWith + `"max_attempts":-1}`:                                                       "max_attempts",
		echoWith + `"timeout":"25h"}`:                                                         "timeout",
		echoWith + `"delay":"-1s"}`:                                                           "delay",
		echoWith + `"keep":"9000h"}`:                                                          "keep",
		echoWith + `"deadline":"-1h"}`:                                                        "deadline",
		echoWith + `"delay":"1s","run_at":"2020-01-01T00:00:00Z"}`:                            "run_at",
		echoWith + `"run_at":"9999-01-01T00:00:00Z"}`:                                         "run_at",
		echoWith + `"tenant":"` + strings.Repeat("t", 257) + `"}`:                             "tenant",
		echoWith + `"callback_url":"ftp://example.com"}`:                                      "callback_url",
		echoWith + `"after":[""]}`:                                                            "after",
		`{"kind":"print.page","input":{"copies":"two"}}`:                                      "input.copies",
		`{"kind":"print.page","input":{"page":"file:///x"}}`:                                  "input.page",
		`{"kind":"print.page","input":{"page":"sluice://jobs/A"}}`:                            "input.page",
		`{"kind":"echo","after":["A"],"input":{"x":[{"$result":"B"}]}}`:                       "input.x[0]",
		`{"kind":"print.page","after":["A"],"input":{"page":{"$result":"A"},"copies":"two"}}`: "input.copies",
	} {
		_, err := prepare(t, Caller{}, text)
		if fault, ok := errors.AsType[*job.FieldError](err); !ok || fault.Field != field {
			t.Errorf("%.100s gives %v, want a fault in %s", text, err, field)
		}
	}
}

func TestCallerStaysWithinItsTenantAndKinds(t *testing.T) {
	caller := Caller{Tenant: "a", Kinds: []string{"echo"}}
	for _, text := range []string{`{"kind":"echo","input":1,"tenant":"b"}`, `{` + chat + `}`} {
		if _, err := prepare(t, caller, text); !errors.As(err, new(*Forbidden)) {
			t.Errorf("%s gives %v", text, err)
		}
	}
	if j, err := prepare(t, caller, `{"kind":"echo","input":1}`); err != nil || j.Tenant != "a" || !j.Spec.OwnScope {
		t.Errorf("got %+v, %v", j, err)
	}
}

func TestDefaultsComeFromTheKindAndTheSettings(t *testing.T) {
	j := mustPrepare(t, `{"kind":"print.page","input":{ "page": "sluice://files/file_1" }}`)
	if j.Queue != "print" || j.Tenant != "default" || !j.CPUBound || j.Timeout != time.Minute || j.MaxAttempts != 3 ||
		j.Deadline != 24*time.Hour || j.Keep != time.Minute || j.OwnKeep ||
		!slices.Equal(j.Files, []string{"file_1"}) || string(j.Input) != `{"page":"sluice://files/file_1"}` {
		t.Errorf("got %+v", j)
	}
}

func TestRouteTakesEachProvidersDefaultsUnlessTheRequestHasItsOwn(t *testing.T) {
	j := mustPrepare(t, `{`+chat+`}`)
	want := []queue.RouteStep{
		{Queue: "near", Model: "a", Timeout: time.Minute, MaxAttempts: 6, MaxWait: time.Second},
		{Queue: "far", Model: "b", Timeout: 10 * time.Minute, MaxAttempts: 2},
	}
	if j.Queue != "near" || !slices.Equal(j.Route, want) || j.Tokens <= j.PromptTokens || j.PromptTokens == 0 {
		t.Errorf("got %+v", j)
	}
	j = mustPrepare(t, `{`+chat+`,"timeout":"5s","max_attempts":1}`)
	if last := j.Route[1]; last.Timeout != 5*time.Second || last.MaxAttempts != 1 {
		t.Errorf("got %+v", j)
	}
}

func TestFingerprintFollowsTheRequestNotItsSpelling(t *testing.T) {
	first := mustPrepare(t, `{"kind":"echo","idempotency_key":"k","input":{"a":1,"b":2}}`).Dedupe
	if same := mustPrepare(t, `{"input":{"b":2, "a":1},"tenant":"default","idempotency_key":"k","kind":"echo"}`).Dedupe; same != first {
		t.Errorf("%+v differs from %+v", same, first)
	}
	if other := mustPrepare(t, `{"kind":"echo","idempotency_key":"k","input":{"a":1,"b":3}}`).Dedupe; other.Key != first.Key || other.Fingerprint == first.Fingerprint {
		t.Errorf("another input gives %+v", other)
	}
	if other := mustPrepare(t, `{"kind":"echo","idempotency_key":"k","tenant":"b","input":{"a":1,"b":2}}`).Dedupe; other.Key == first.Key {
		t.Error("two tenants share a key")
	}
}

func TestReferenceMayStandForAnyType(t *testing.T) {
	j := mustPrepare(t, `{"kind":"print.page","after":["A","A"],"input":{"copies":{"$result":"A"},"page":"sluice://jobs/A"}}`)
	if !slices.Equal(j.After, []string{"A"}) || !strings.Contains(string(j.Input), "$result") {
		t.Errorf("got %+v", j)
	}
}

func TestFileBesideAReferenceOfAnotherTypeIsStillPinned(t *testing.T) {
	j := mustPrepare(t, `{"kind":"print.page","after":["A"],"input":{"copies":{"$result":"A"},"page":"sluice://files/file_1"}}`)
	if !slices.Equal(j.Files, []string{"file_1"}) {
		t.Errorf("files are %v", j.Files)
	}
}

func TestEveryQueueHasAFiniteConcurrency(t *testing.T) {
	queues, err := newService(t).Kinds.Queues(testFile)
	kit.Check(t, err)
	want := map[string]int{"echo": 100, "print": 8, "own": 8, "slow": 2, "near": 32, "far": 32}
	for _, config := range queues {
		if config.Concurrency != want[config.Name] {
			t.Errorf("%s has concurrency %d", config.Name, config.Concurrency)
		}
	}
	if len(queues) != len(want) {
		t.Errorf("queues are %+v", queues)
	}
}

func TestCatalogRefusesAKindThatCannotWork(t *testing.T) {
	badName, tooLong, noHandler := printKind, printKind, printKind
	badName.Name, tooLong.Timeout, noHandler.Run = "Print|page", 25*time.Hour, nil
	for _, kinds := range [][]job.Definition{{badName}, {tooLong}, {noHandler}, {printKind, printKind}} {
		if _, err := NewCatalog(kinds, nil); err == nil {
			t.Errorf("%+v was accepted", kinds)
		}
	}
}
