package jobtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

// once runs the handler until it returns. It gives ErrSuspended if a step has ended the run, whatever the handler made of that.
func (r *Run) once(ctx context.Context, kind job.Kind[json.RawMessage, json.RawMessage], input json.RawMessage) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, kind.Timeout)
	defer cancel()
	ctx, r.suspend = context.WithCancelCause(ctx)
	defer func() { r.steps, r.suspend = nil, nil }()
	result, err := kind.Run(ctx, r, input)
	if errors.Is(context.Cause(ctx), handler.ErrSuspended) {
		return nil, handler.ErrSuspended
	}
	return result, err
}

// Steps implements job.Run.
func (r *Run) Steps() *handler.Steps {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.steps == nil {
		r.steps = handler.NewSteps(journal{r}, maps.Clone(r.Finished))
	}
	return r.steps
}

type journal struct{ *Run }

func (journal) Lasts(time.Duration) bool { return true }
func (journal) Leave()                   {}

func (j journal) Take(step handler.Step) (json.RawMessage, error) {
	if err := step.CheckSize(); err != nil {
		return nil, err
	}
	value, err := j.valueOf(step)
	if err != nil {
		return nil, err
	}
	text, err := strictjson.Encode(value)
	if err != nil {
		return nil, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.Finished == nil {
		j.Finished = map[string]json.RawMessage{}
	}
	// A handler that was called without Call has nobody to run it again.
	if j.Finished[step.Name] = text; step.Type == handler.ValueStep || j.suspend == nil {
		return text, nil
	}
	j.suspend(handler.ErrSuspended)
	return nil, handler.ErrSuspended
}

// valueOf needs no lock: a step that waits is taken alone.
func (j journal) valueOf(step handler.Step) (any, error) {
	switch step.Type {
	case handler.SleepStep:
		j.Slept = append(j.Slept, step.Wait)
	case handler.SignalStep:
		return j.nextSignal(step)
	case handler.CallStep:
		return j.call(step.Call)
	}
	return step.Value, nil
}

func (j journal) nextSignal(step handler.Step) (any, error) {
	if payloads := j.Signals[step.Signal]; len(payloads) > 0 {
		j.Signals[step.Signal] = payloads[1:]
		return map[string]any{"payload": payloads[0]}, nil
	}
	if step.Wait == 0 {
		return nil, &handler.StepRefusal{Code: "deadline_exceeded", Message: "it has no timeout, and Run.Signals has nothing for it"}
	}
	return map[string]bool{"timed_out": true}, nil
}

func (j journal) call(call json.RawMessage) (any, error) {
	if j.Children == nil {
		return nil, &handler.StepRefusal{Code: "invalid_step", Message: "it calls a child, and Run.Children is nil"}
	}
	var one job.Request
	if json.Unmarshal(call, &one) == nil {
		return j.child(one), nil
	}
	var requests []job.Request
	err := json.Unmarshal(call, &requests)
	children := make([]job.Child, len(requests))
	for i, request := range requests {
		children[i] = j.child(request)
	}
	return children, err
}

func (j journal) child(request job.Request) job.Child {
	j.Called = append(j.Called, request)
	child := job.Child{ID: fmt.Sprint("child-", len(j.Called)), State: job.Done}
	result, err := j.Children(request)
	if err == nil {
		child.Result, err = strictjson.Encode(result)
	}
	if err != nil {
		code, _, _ := strings.Cut(Outcome(err), " ")
		child.State, child.Error = job.Failed, &job.Error{Code: code, Message: err.Error()}
	}
	return child
}
