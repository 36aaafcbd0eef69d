package job_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/job"
)

func TestDurationIsWrittenAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]string{"90s": "1m30s", "2h": "2h", "10m": "10m", "1h10m": "1h10m", "1h0m5s": "1h0m5s", "1.5s": "1.5s", "10s": "10s", "0": "0s"} {
		var d job.Duration
		if err := d.UnmarshalText([]byte(text)); err != nil || d.String() != want {
			t.Errorf("%s gives %s, %v; want %s", text, d, err, want)
		}
	}
	for _, text := range []string{"", "90", "soon", "2d"} {
		if new(job.Duration).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestExponentialBackoffDoublesUpToItsLimitWithJitter(t *testing.T) {
	backoff := job.Exponential(time.Second, time.Minute)
	for attempt, full := range map[int]time.Duration{1: 2 * time.Second, 2: 4 * time.Second, 5: 32 * time.Second, 6: time.Minute, 100: time.Minute} {
		waits := map[time.Duration]bool{}
		for range 50 {
			wait := backoff(attempt)
			if waits[wait] = true; wait > full || wait < full*3/4 {
				t.Fatalf("attempt %d waits %s, want within a quarter of %s", attempt, wait, full)
			}
		}
		if len(waits) == 1 {
			t.Errorf("attempt %d has no jitter", attempt)
		}
	}
}

func TestLinearBackoffGrowsByItsStepUpToItsLimit(t *testing.T) {
	backoff := handler.Linear(300*time.Millisecond, 5*time.Second)
	if backoff(2) != 600*time.Millisecond || backoff(17) != 5*time.Second {
		t.Errorf("waits are %s and %s", backoff(2), backoff(17))
	}
}

type greeting struct {
	Name  string `json:"name"`
	Times int    `json:"times"`
}

var greet = job.Kind[greeting, string]{
	Name: "greet",
	Validate: func(in greeting) error {
		if in.Name == "" {
			return job.Invalid("name", "is required")
		}
		return nil
	},
	Run: func(_ context.Context, _ job.Run, in greeting) (string, error) { return "<" + in.Name + ">", nil },
}

func TestKindNamesTheFieldAtFault(t *testing.T) {
	for input, want := range map[string]string{
		`{}`:                       "name: is required",
		`{"name":7}`:               "name: must be a string, not number",
		`{"name":"a","times":1.5}`: "times: must be a whole number, not number 1.5",
		`{"name":"a","nick":"b"}`:  "nick: is not a known field",
		`[]`:                       "must be an object, not array",
	} {
		fault, ok := errors.AsType[*job.FieldError](greet.Untyped().Validate(json.RawMessage(input)))
		if !ok || fault.Error() != want {
			t.Errorf("%s gives %v, want %s", input, fault, want)
		}
	}
}

func TestKindValidatesAgainBeforeItRuns(t *testing.T) {
	run := greet.Untyped().Run
	_, err := run(t.Context(), nil, json.RawMessage(`{}`))
	testkind.Want(t, err, "invalid_input permanent")
	if result, err := run(t.Context(), nil, json.RawMessage(`{"name":"a"}`)); err != nil || string(result) != `"<a>"` {
		t.Errorf("got %s, %v", result, err)
	}
}

func TestMarkingNoErrorGivesNoError(t *testing.T) {
	if err := errors.Join(job.Permanent(nil), job.RetryAfter(nil, time.Second), job.OutcomeUnknown(nil)); err != nil {
		t.Errorf("got %#v", err)
	}
}
