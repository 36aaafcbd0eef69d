package testkind

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/shared/job"
)

// Outcome is "done", or an error's code and what follows it: "unreachable
// retry", "source_not_found permanent", "connection_lost unknown" or
// "rate_limited free".
func Outcome(err error) string {
	if err == nil {
		return "done"
	}
	code := "(no code)"
	if coded, ok := errors.AsType[*job.Error](err); ok {
		code = coded.Code
	}
	if verdict, ok := errors.AsType[interface {
		error
		Next() string
	}](err); ok {
		return code + " " + verdict.Next()
	}
	return code + " retry"
}

// Want fails the test unless err has that Outcome.
func Want(t testing.TB, err error, outcome string) {
	t.Helper()
	if got := Outcome(err); got != outcome {
		t.Fatalf("outcome is %q (%v), want %q", got, err, outcome)
	}
}

// WantPermanent fails the test unless err ends its job with code, and names each cause.
func WantPermanent(t testing.TB, err error, code string, causes ...string) {
	t.Helper()
	Want(t, err, code+" permanent")
	coded, _ := errors.AsType[*job.Error](err)
	for _, cause := range causes {
		if !strings.Contains(coded.Message, cause) {
			t.Errorf("%q does not say %q", coded.Message, cause)
		}
	}
}

// WantInvalid fails the test unless kind refuses input at submit because of
// field. It returns the reason given.
func WantInvalid(t testing.TB, kind job.Definition, input, field string) string {
	t.Helper()
	err := kind.Untyped().Validate([]byte(input))
	refusal, ok := errors.AsType[*job.FieldError](err)
	if !ok || refusal.Field != field {
		t.Fatalf("%.200s: got %v, want a refusal of %q", input, err, field)
	}
	return refusal.Message
}
