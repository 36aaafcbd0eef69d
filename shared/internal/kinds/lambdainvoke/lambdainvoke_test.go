package lambdainvoke

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit/fakeaws"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

// service is Lambda's Invoke API.
var service = http.NewServeMux()

func TestMain(m *testing.M) { fakeaws.Main(m, "LAMBDA", service) }

// deploy returns the kind with handler as the function "summarise", and a count of its calls.
func deploy(handler http.HandlerFunc) (job.Definition, *atomic.Int32) {
	name, calls := rand.Text(), new(atomic.Int32)
	service.HandleFunc("POST /2015-03-31/functions/"+name+"/invocations", func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		handler(w, r)
	})
	return New(map[string]string{"summarise": name}), calls
}

func replies(status int, header, value, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(header, value)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func returns(body string) http.HandlerFunc {
	return replies(http.StatusOK, "Content-Type", "application/json", body)
}

func throws(errorType, message string) http.HandlerFunc {
	return replies(http.StatusOK, "X-Amz-Function-Error", "Unhandled",
		fmt.Sprintf(`{"errorType": %q, "errorMessage": %q, "stackTrace": ["hush"]}`, errorType, message))
}

func refuses(status int, errorType string) http.HandlerFunc {
	return replies(status, "X-Amzn-Errortype", errorType, `{"message": "no"}`)
}

func TestFunctionGetsThePayloadAndTheJobsID(t *testing.T) {
	t.Parallel()
	kind, _ := deploy(func(w http.ResponseWriter, r *http.Request) {
		clientContext, _ := base64.StdEncoding.DecodeString(r.Header.Get("X-Amz-Client-Context"))
		event, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "[%q,%s,%s]", r.Header.Get("X-Amz-Invocation-Type"), clientContext, event)
	})
	run := &jobtest.Run{Files: map[string][]byte{"x": []byte("1"), "y": []byte("2")}}
	for fields, event := range map[string]string{
		``: `{}`,
		`,"payload":[12345678901234567890,"<한>"]`:                         `[12345678901234567890,"<한>"]`,
		`,"payload":{"n":12345678901234567890},"files":{"b":"y","a":"x"}`: `{"files":{"a":{"base64":"MQ=="},"b":{"base64":"Mg=="}},"n":12345678901234567890}`,
	} {
		result, err := kind.Untyped().Run(t.Context(), run, []byte(`{"function":"summarise"`+fields+`}`))
		want := `{"output":["RequestResponse",{"custom":{"attempt":"1","job_id":"` + jobtest.JobID + `","tenant":"default"}},` + event + `]}`
		if string(result) != want {
			t.Errorf("got %s, %v\nwant %s", result, err, want)
		}
	}
}

func TestOnlyListedFunctionsAreAccepted(t *testing.T) {
	t.Parallel()
	kind := New(map[string]string{"summarise": "real-name"})
	for input, field := range map[string]string{
		`{}`: "function", `{"function": "real-name"}`: "function",
		`{"function": "summarise", "files": {"a": ""}}`:                                "files.a",
		`{"function": "summarise", "files": {"a": "data:,"}, "payload": [1]}`:          "payload",
		`{"function": "summarise", "files": {"a": "data:,"}, "payload": {"files": 1}}`: "payload",
	} {
		testkind.WantInvalid(t, kind, input, field)
	}
	if refusal := testkind.WantInvalid(t, New(nil), `{"function": "f"}`, "function"); !strings.Contains(refusal, "under functions") {
		t.Errorf("%v does not name the configuration's key", refusal)
	}
}

func TestFailureIsSortedAndNeverResent(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		handler http.HandlerFunc
		outcome string
	}{
		{returns(""), "done"},
		{returns("plain text"), "invalid_result permanent"},
		{throws("KeyError", "city"), "function_error retry"},
		{throws("com.example.PermanentError", "no such column"), "function_error permanent"},
		{throws("Function.ResponseSizeTooLarge", ""), "function_error permanent"},
		{throws("Sandbox.Timedout", ""), "function_timeout unknown"},
		{throws("", "Task timed out after 3.00 seconds"), "function_timeout unknown"},
		{throws("Runtime.ExitError", "signal: killed"), "function_crashed unknown"},
		{refuses(429, "TooManyRequestsException"), "rate_limited free"},
		{refuses(404, "ResourceNotFoundException"), "invoke_rejected permanent"},
		{refuses(403, "AccessDeniedException"), "invoke_rejected permanent"},
		{refuses(409, "ResourceConflictException"), "service_unavailable retry"},
		{refuses(502, "ResourceNotReadyException"), "service_unavailable retry"},
		{refuses(500, "ServiceException"), "service_unavailable unknown"},
		{replies(200, "Content-Length", "100", "{"), "connection_lost unknown"},
		{func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "connection_lost unknown"},
	} {
		kind, calls := deploy(c.handler)
		_, err := kind.Untyped().Run(t.Context(), &jobtest.Run{}, []byte(`{"function": "summarise"}`))
		if jobtest.Outcome(err) != c.outcome || calls.Load() != 1 || strings.Contains(fmt.Sprint(err), "hush") {
			t.Errorf("got %s (%v) after %d calls, want %s", jobtest.Outcome(err), err, calls.Load(), c.outcome)
		}
	}
}

func TestOversizedEventFailsWithoutACall(t *testing.T) {
	t.Parallel()
	kind, calls := deploy(returns("1"))
	run := &jobtest.Run{Files: map[string][]byte{"half": bytes.Repeat([]byte("x"), maxFileBytes/2), "byte": {1}}}
	for fields, outcome := range map[string]string{
		`"files": {"a": "half", "b": "half"}`:              "done",
		`"files": {"a": "half", "b": "half", "c": "byte"}`: "source_too_large permanent",
		`"files": {"a": "absent"}`:                         "source_not_found permanent",
		`"files": {"a": "half", "b": "half"}, "payload": {"p": "` + strings.Repeat("x", 1<<20) + `"}`: "payload_too_large permanent",
	} {
		_, err := kind.Untyped().Run(t.Context(), run, []byte(`{"function": "summarise", `+fields+`}`))
		testkind.Want(t, err, outcome)
	}
	if calls.Load() != 1 {
		t.Errorf("%d calls, want 1", calls.Load())
	}
}

type storeIsDown struct{ job.Run }

func (storeIsDown) Save(context.Context, string, io.ReadSeeker) (job.File, error) {
	return job.File{}, errors.New("down")
}

func TestFileThatCannotBeSavedDoesNotRerunTheFunctionUnasked(t *testing.T) {
	t.Parallel()
	for reply, outcome := range map[string]string{
		`{"file": {"base64": "MQ=="}}`: "error unknown",
		`{"file": {"base64": "?"}}`:    "invalid_result permanent",
		`{"file": {}}`:                 "invalid_result permanent",
		`null`:                         "invalid_result permanent",
	} {
		kind, _ := deploy(returns(reply))
		_, err := kind.Untyped().Run(t.Context(), storeIsDown{&jobtest.Run{}}, []byte(`{"function": "summarise", "save_file": true}`))
		testkind.Want(t, err, outcome)
	}
}

func TestCancelEndsTheWait(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	kind, _ := deploy(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		cancel()
		<-r.Context().Done()
	})
	_, err := kind.Untyped().Run(ctx, &jobtest.Run{}, []byte(`{"function": "summarise"}`))
	testkind.Want(t, err, "connection_lost unknown")
}
