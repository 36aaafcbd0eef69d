package work

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/steps"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/internal/traces"
	"github.com/sluiceq/sluice/shared/job"
)

// journal keeps an attempt's steps.
type journal struct{ *attempt }

func (a *attempt) Steps() *handler.Steps {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.steps == nil {
		a.steps = handler.NewSteps(journal{a}, nil)
	}
	return a.steps
}

func (a *attempt) asRun() steps.Run {
	return steps.Run{
		Submit: a.inv.Submit, Links: a.inv.Links, Record: *a.record, Worker: a.inv.worker, Ticket: a.ticket, Linked: a.noteLink,
		Caller: submit.Caller{BaseURL: a.record.Spec.BaseURL, StandIn: a.record.Spec.ForStandIn},
	}
}

func (a *attempt) noteLink(link, source string) { a.linked.Store(link, source) }

// resume reads what earlier runs have left. That may be the result itself.
func (a *attempt) resume() (result json.RawMessage, err error) {
	finished, err := a.asRun().Finished(a.ctx)
	a.update(func() { a.steps, a.outcome.Output.FileBlob = handler.NewSteps(journal{a}, finished), a.record.KeptFile })
	return finished[steps.ResultStep], err
}

// saveToStore does nothing for a handler that went on after a step had ended its run.
func (a *attempt) saveToStore(result json.RawMessage) error {
	var file string
	var left bool
	if ran := a.update(func() { file, left = a.outcome.Output.FileBlob, a.leftAs != nil }); !ran || left {
		return nil
	}
	publicURL, err := a.asRun().SaveToStore(a.ctx, result, file, journal{a}.Take)
	a.update(func() { a.outcome.Output.PublicURL = publicURL })
	return err
}

func (j journal) Lasts(need time.Duration) bool {
	ends, _ := j.ctx.Deadline()
	return time.Until(ends) > need && j.inv.taking.Err() == nil
}

func (j journal) Leave() {
	j.leaveAs(&queue.Failure{Error: job.Error{Code: "snoozed", Message: "the run had too little time left for its next step"}, Free: true})
}

// leaveAs stops the handler, and settles the attempt's outcome whatever that returns.
func (a *attempt) leaveAs(failure *queue.Failure) {
	a.update(func() { a.leftAs = failure })
	a.cancel()
}

// Suspended is how an attempt ends whose step waits.
var Suspended = &queue.Failure{Error: job.Error{Code: "suspended"}, Free: true}

func (journal) Watch(ctx context.Context, name string) (context.Context, func(error)) {
	return traces.Step(ctx, name, handler.ValueStep, 0)
}

// Take outlasts the handler's own time, since a value has been paid for.
func (j journal) Take(step handler.Step) (value json.RawMessage, err error) {
	var file string
	if !j.update(func() {
		if file = j.outcome.Output.FileBlob; file != "" {
			j.outcome.Reserved = "" // The file is to be kept, so no later one may take its place there.
		}
	}) {
		return nil, errEnded
	}
	run := j.asRun()
	if step.Type != handler.ValueStep {
		under, end := traces.Step(j.ctx, step.Name, step.Type, 0)
		defer func() { end(err) }()
		run.Record.Trace = outbound.TraceOf(under) // For its children.
		j.inv.outbox.awaitReports(j.ctx)
	}
	err = insist(j.inv.storing, func() (err error) {
		value, err = j.take(run, step, file)
		return err
	})
	switch {
	case err == nil:
		j.spent.Store(0)
	case errors.Is(err, handler.ErrSuspended):
		j.leaveAs(Suspended)
	case errors.Is(err, handler.ErrNotHere):
		j.leaveAs(j.handBack())
		err = handler.ErrSuspended
	case errors.Is(err, store.ErrNotFound):
		j.cancel()
		err = context.Canceled
	default:
		err = j.refusalOf(err)
	}
	return value, err
}

// take hands the job on if a call fails here that the configuration in force may allow.
func (j journal) take(run steps.Run, step handler.Step, file string) (json.RawMessage, error) {
	value, err := run.Take(j.inv.storing, step, file)
	if _, invalid := errors.AsType[*job.FieldError](err); invalid && step.Type == handler.CallStep {
		if other, err := j.inv.Queue.OtherConfigInForce(j.inv.storing); other || err != nil {
			return nil, cmp.Or(err, handler.ErrNotHere)
		}
	}
	return value, err
}

func (j journal) refusalOf(err error) error {
	if _, refused := errors.AsType[*handler.StepRefusal](err); refused {
		return err
	}
	if submit.IsRequestsFault(err) {
		return &handler.StepRefusal{Code: "invalid_step", Message: err.Error()}
	}
	if _, judged := errors.AsType[*handler.Verdict](err); judged {
		return err
	}
	// The cause names a bucket or an address, which is not the caller's business.
	slog.Error("could not store a job's step", "job", j.record.ID, "error", err)
	return job.Errorf("storage_unavailable", "the job's step could not be stored")
}
