// Package testkind checks what the built-in kinds' handlers return.
package testkind

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

// Want fails the test unless err has that jobtest.Outcome.
func Want(t testing.TB, err error, outcome string) {
	t.Helper()
	if got := jobtest.Outcome(err); got != outcome {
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
