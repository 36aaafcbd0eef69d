package lambdahost

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func outcomeOf(_ []byte, err error) Outcome {
	if failure, ok := errors.AsType[*FunctionError](err); ok {
		return failure.Outcome
	}
	return Returned
}

func buildProbe(t *testing.T) string {
	dir := t.TempDir()
	kit.Check(t, kit.Build(dir, "./infra/test/kit/lambdahost/testdata/probe"))
	return filepath.Join(dir, "probe")
}

func TestHost(t *testing.T) {
	probe := buildProbe(t)
	with := func(name string, timeout time.Duration, test func(*testing.T, *Host)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := Start(os.Stderr)
			defer h.Close()
			h.Add(Function{Name: "probe", Binary: probe, MemoryMB: 128, Timeout: timeout})
			test(t, h)
		})
	}

	with("reuses a process until it dies", time.Minute, func(t *testing.T, h *Host) {
		for _, order := range []string{`""`, `"fail"`, `"exit"`, `""`} {
			_, _ = h.Invoke("probe", []byte(order))
		}
		all := h.Invocations("probe")
		for i, want := range []struct {
			outcome Outcome
			cold    bool
		}{{Returned, true}, {Failed, false}, {Crashed, false}, {Returned, true}} {
			if got := all[i]; got.Outcome != want.outcome || (got.Init > 0) != want.cold || (got.Process == all[0].Process) != (i < 3) {
				t.Errorf("invocation %d is %+v, want %+v", i, got, want)
			}
		}
	})

	with("ends an invocation at its deadline", 300*time.Millisecond, func(t *testing.T, h *Host) {
		if got := outcomeOf(h.Invoke("probe", []byte(`"hang"`))); got != TimedOut || !h.Invocations("probe")[0].Process.gone() {
			t.Errorf("it ended as %q, or its process lives", got)
		}
	})

	with("gives a busy function another process, and kills one alone", time.Minute, func(t *testing.T, h *Host) {
		for range 2 {
			_ = h.Send(Event{Function: "probe", Payload: []byte(`"hang"`)})
		}
		kit.Eventually(t, "both run", func() bool { return len(h.Running("probe")) == 2 })
		h.Running("probe")[0].Process.Kill()
		kit.Eventually(t, "it is recorded", func() bool { return h.Invocations("probe")[0].Outcome == Killed })
		if left := h.Running("probe"); len(left) != 1 || left[0].Process.gone() {
			t.Errorf("still running: %+v", left)
		}
	})

	with("runs nothing in a frozen process", time.Minute, func(t *testing.T, h *Host) {
		_, _ = h.Invoke("probe", []byte(`""`))
		thaw := h.Invocations("probe")[0].Process.Freeze()
		_ = h.Send(Event{Function: "probe", Payload: []byte(`""`)})
		kit.Eventually(t, "the frozen process has the event", func() bool { return len(h.Running("probe")) == 1 })
		// A cold start takes far longer than the warm process would have.
		if _, err := h.Invoke("probe", []byte(`"work"`)); err != nil || len(h.Running("probe")) != 1 {
			t.Fatalf("%v, or the frozen invocation ended", err)
		}
		thaw()
		kit.Eventually(t, "it returns", func() bool { return h.Invocations("probe")[1].Outcome == Returned })
	})

	with("records memory and CPU", time.Minute, func(t *testing.T, h *Host) {
		for _, order := range []string{`""`, `"work"`} {
			_, _ = h.Invoke("probe", []byte(order))
		}
		idle, busy := h.Invocations("probe")[0].Usage, h.Invocations("probe")[1].Usage
		if measured := busy.PeakBytes-idle.PeakBytes > 60<<20 && busy.CPU > idle.CPU; measured != (runtime.GOOS == "linux") {
			t.Errorf("%+v before the work, and %+v after", idle, busy)
		}
	})

	with("serves the SDK, and gives its events their fates", time.Minute, func(t *testing.T, h *Host) {
		client := lambda.New(lambda.Options{
			Region: "us-east-1", BaseEndpoint: new(h.URL()), Credentials: aws.AnonymousCredentials{}, RetryMaxAttempts: 1,
		})
		for _, fate := range []Fate{{}, {Refused: true}, Deliver(0, 0, 200*time.Millisecond)} {
			h.Intercept(func(Event) Fate { return fate })
			_, err := client.Invoke(t.Context(), &lambda.InvokeInput{FunctionName: new("probe"), InvocationType: types.InvocationTypeEvent, Payload: []byte(`"hang"`)})
			if (err != nil) != fate.Refused {
				t.Errorf("%+v gave %v", fate, err)
			}
		}
		kit.Eventually(t, "three deliveries run", func() bool { return len(h.Running("probe")) == 3 })

		reply, err := client.Invoke(t.Context(), &lambda.InvokeInput{FunctionName: new("probe"), Payload: []byte(`"fail"`)})
		if err != nil || reply.FunctionError == nil || !strings.Contains(string(reply.Payload), "told to fail") {
			t.Errorf("a failing handler gave %+v, %v", reply, err)
		}
		if count := len(h.Invocations("probe")); count != 4 {
			t.Errorf("%d invocations, want 4", count)
		}
		_, err = client.Invoke(t.Context(), &lambda.InvokeInput{FunctionName: new("other")})
		if _, ok := errors.AsType[*types.ResourceNotFoundException](err); !ok {
			t.Errorf("an unknown function gave %v", err)
		}
	})
}
