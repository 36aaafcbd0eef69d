package job

import (
	"fmt"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
)

// Error is why an attempt or a job failed. A handler returns one, wrapped or
// not, to choose the code that callers see and operators group by.
type Error struct {
	Code    string `json:"code" doc:"Lower-case letters, digits and underscores"`
	Message string `json:"message"`
	// Param and ProviderCode are what an LLM provider said with its refusal.
	Param        string `json:"param,omitempty" doc:"The part of the request that an LLM provider blamed"`
	ProviderCode string `json:"provider_code,omitempty" doc:"That provider's own code for the error"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error with the given code.
func Errorf(code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// FieldError refuses a request because of one of its fields.
type FieldError struct {
	// Field is a path such as "layers[2].size". It is empty for the whole value.
	Field   string
	Message string
}

func (e *FieldError) Error() string {
	if e.Field == "" {
		return e.Message
	}
	return e.Field + ": " + e.Message
}

// Invalid returns a *FieldError. In a kind's Validate, field is relative to the input.
func Invalid(field, format string, args ...any) error {
	return &FieldError{Field: field, Message: fmt.Sprintf(format, args...)}
}

// mark leaves nil as it is, so that a handler can mark whatever a call returned.
func mark(verdict handler.Verdict) error {
	if verdict.Err == nil {
		return nil
	}
	return &verdict
}

// Permanent marks an error that no retry can mend.
func Permanent(err error) error { return mark(handler.Verdict{Err: err, Permanent: true}) }

// RetryAfter marks a passing error whose source said how long to wait.
func RetryAfter(err error, wait time.Duration) error {
	return mark(handler.Verdict{Err: err, Wait: wait})
}

// OutcomeUnknown marks an error after which the side effect may or may not
// have happened, such as a reply that was cut off.
func OutcomeUnknown(err error) error { return mark(handler.Verdict{Err: err, Unknown: true}) }

// Snooze runs the job again after wait and spends no attempt. The job's
// deadline still holds.
func Snooze(wait time.Duration) error {
	return &handler.Verdict{Err: Errorf("snoozed", "the handler asked to run again in %s", wait), Free: true, Wait: wait}
}
