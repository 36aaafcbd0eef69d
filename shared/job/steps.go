package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// ErrSignalTimeout is in the error of a WaitFor that has run out.
var ErrSignalTimeout = errors.New("the signal did not come in time")

// Step runs work and stores what it gives. Whenever the handler runs again, Step gives that at once.
// An error is not stored. The value goes through JSON, even the first time.
//
// Steps go by name, and a repeated name by its count. Return the error of any of them from the
// handler: it may say that the job is suspended, and will run again from its top.
func Step[T any](ctx context.Context, run Run, name string, work func(ctx context.Context) (T, error)) (T, error) {
	stored, err := run.Steps().Value(ctx, name, func(ctx context.Context) (json.RawMessage, error) {
		value, err := work(ctx)
		if err != nil {
			return nil, err
		}
		text, err := strictjson.Encode(value)
		if err != nil {
			return nil, Permanent(Errorf("invalid_step", "the value of step %q is not JSON: %v", name, err))
		}
		return text, nil
	})
	return decodeStep[T](name, stored, err)
}

// Sleep suspends the job for that long. Its deadline still holds.
func Sleep(ctx context.Context, run Run, name string, length time.Duration) error {
	_, err := run.Steps().Wait(ctx, handler.Step{Name: name, Type: handler.SleepStep, Wait: max(length, 0)})
	return err
}

// WaitFor suspends the job until it has a signal of that name, and gives its payload. A timeout of
// zero leaves only the job's deadline. After any other, the error is permanent and has ErrSignalTimeout.
func WaitFor[T any](ctx context.Context, run Run, signal string, timeout time.Duration) (payload T, err error) {
	if timeout < 0 {
		timeout = time.Nanosecond
	}
	stored, err := run.Steps().Wait(ctx, handler.Step{Name: signal, Type: handler.SignalStep, Signal: signal, Wait: timeout})
	value, err := decodeStep[struct {
		Payload  T
		TimedOut bool `json:"timed_out"`
	}](signal, stored, err)
	if value.TimedOut {
		err = Permanent(fmt.Errorf("%w: %w", Errorf("signal_timeout", "waiting for %q", signal), ErrSignalTimeout))
	}
	return value.Payload, err
}

// Child is how a job that a step called has ended.
type Child struct {
	ID     string          `json:"id"`
	State  State           `json:"state"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *Error          `json:"error,omitempty"`
}

// Decode reads the child's result into out. For one that is not done, its error is permanent and has a *ChildError.
func (c Child) Decode(out any) error {
	if c.State != Done {
		return Permanent(&ChildError{c})
	}
	if err := json.Unmarshal(c.Result, out); err != nil {
		return Permanent(Errorf("invalid_step", "the result of child %s does not fit its type: %v", c.ID, err))
	}
	return nil
}

// ChildError is a child that has failed or been cancelled.
type ChildError struct{ Child Child }

func (e *ChildError) Error() string { return e.Unwrap().Error() }

// Unwrap gives what the caller fails with, if it returns this.
func (e *ChildError) Unwrap() error {
	cause, code := cmp.Or(e.Child.Error, &Error{}), "child_failed"
	if cause.Code == "outcome_unknown" || cause.Code == "over_budget" { // The caller needs the same remedy as its child.
		code = cause.Code
	}
	return Errorf(code, "child %s is %s with %s: %s", e.Child.ID, e.Child.State, cause.Code, cause.Message)
}

// Call submits a child job of any kind, suspends the job until that is final, and gives its result as Child.Decode does.
func Call[T any](ctx context.Context, run Run, name, kind string, input any) (result T, err error) {
	text, err := strictjson.Encode(input)
	if err != nil {
		return result, Permanent(Errorf("invalid_step", "the input of step %q is not JSON: %v", name, err))
	}
	child, err := call[Child](ctx, run, name, Request{Kind: kind, Input: text})
	if err == nil {
		err = child.Decode(&result)
	}
	return result, err
}

// CallMany submits up to 1,000 children, and suspends the job until all are final. Each may have a request's options.
func CallMany(ctx context.Context, run Run, name string, requests ...Request) ([]Child, error) {
	return call[[]Child](ctx, run, name, append([]Request{}, requests...))
}

func call[T any](ctx context.Context, run Run, name string, requests any) (ended T, err error) {
	text, err := strictjson.Encode(requests)
	if err != nil {
		return ended, Permanent(Errorf("invalid_step", "an input of step %q is not JSON: %v", name, err))
	}
	stored, err := run.Steps().Wait(ctx, handler.Step{Name: name, Type: handler.CallStep, Call: text})
	return decodeStep[T](name, stored, err)
}

func decodeStep[T any](name string, stored json.RawMessage, err error) (value T, _ error) {
	if refusal, ok := errors.AsType[*handler.StepRefusal](err); ok {
		return value, Permanent(Errorf(refusal.Code, "step %.100q: %s", name, refusal.Message))
	}
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(stored, &value); err != nil {
		return value, Permanent(Errorf("invalid_step", "the value of step %q does not fit its type: %v", name, err))
	}
	return value, nil
}
