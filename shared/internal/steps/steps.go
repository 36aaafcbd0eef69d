// Package steps takes a running job's durable steps, for a worker of any sort, and reads their values back.
package steps

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// roomComesIn is how long a job stays away whose children Redis has no room for.
const roomComesIn = 5 * time.Second

// Run is one attempt of a job.
type Run struct {
	Submit *submit.Service
	Links  submit.Links
	Record queue.Record
	// Linked, unless it is nil, hears of the source behind each link to a child's file that a value has.
	Linked func(link, source string)
	// The rest is for Take. Caller has the rights of the worker, whose code chooses the children.
	Caller submit.Caller
	Worker *queue.Worker
	Ticket queue.Ticket
}

func (r Run) reader() submit.Reader {
	return submit.Reader{Queue: r.Submit.Queue, Blobs: r.Submit.Blobs}
}

// CheckSignalName refuses what could not be one part of a URL's path.
func CheckSignalName(field, name string) error {
	if err := handler.CheckStepName(name); err != nil {
		return job.Invalid(field, "%v", err)
	}
	if strings.Contains(name, "/") || name == "." || name == ".." {
		return job.Invalid(field, "must have no slash, and be more than dots")
	}
	return nil
}

func check(step handler.Step) error {
	if err := handler.CheckStepName(step.Name); err != nil {
		return job.Invalid("name", "%v", err)
	}
	if step.Type == handler.SignalStep {
		return cmp.Or(CheckSignalName("signal", step.Signal), submit.CheckSpan("timeout", job.Duration(step.Wait), submit.MaxSpan))
	}
	return cmp.Or(step.CheckSize(), submit.CheckSpan("sleep", job.Duration(step.Wait), submit.MaxSpan))
}

// Take gives a step's value. file, unless empty, is the key of one that the attempt has saved, and is kept from now on.
// Beside the errors of a submit, it gives handler.ErrSuspended, a *handler.StepRefusal, and store.ErrNotFound for a stale ticket.
func (r Run) Take(ctx context.Context, step handler.Step, file string) (json.RawMessage, error) {
	if err := check(step); err != nil {
		return nil, err
	}
	asked := queue.NewStep{Name: step.Name, Type: step.Type, Signal: step.Signal, File: file}
	if file != "" {
		asked.Folder = blob.Folder(r.Record.Tenant, r.Record.ID)
	}
	var err error
	switch {
	case step.Type == handler.ValueStep:
		err = r.setValue(ctx, &asked, step.Value)
	case step.Type == handler.CallStep:
		err = r.setChildren(ctx, &asked, step.Call)
	case step.Type == handler.SleepStep || step.Wait > 0:
		asked.Wait = &step.Wait
	}
	var taken *queue.Step
	if err == nil {
		sending := r.Submit.Traces.SendAll(ctx, asked.Children)
		taken, err = r.Worker.TakeStep(ctx, r.Ticket, asked)
		sending.End(queue.Submitted{}, err)
	}
	r.Submit.AfterSubmit(ctx, queue.Submitted{}, err, append(asked.Children, queue.NewJob{ID: r.Record.ID, Reserved: asked.Reserved})...)
	if err == nil && taken != nil && taken.Blob != "" && taken.Blob == asked.Blob {
		return step.Value, nil
	}
	return r.answer(ctx, asked, taken, err)
}

// Repeat is Take for a ticket that is over: it can only get the answer that it has had.
func (r Run) Repeat(ctx context.Context, step handler.Step) (json.RawMessage, error) {
	asked := queue.NewStep{Name: step.Name}
	taken, err := r.Worker.TakeStep(ctx, r.Ticket, asked)
	return r.answer(ctx, asked, taken, err)
}

func (r Run) answer(ctx context.Context, asked queue.NewStep, taken *queue.Step, err error) (json.RawMessage, error) {
	if refusal, ok := errors.AsType[*queue.Refusal](err); ok {
		return nil, explain(asked, refusal)
	}
	if err != nil || taken == nil {
		return nil, cmp.Or(err, handler.ErrSuspended)
	}
	values, err := r.valuesOf(ctx, []queue.Step{*taken})
	return values[taken.Name], err
}

func explain(asked queue.NewStep, refusal *queue.Refusal) error {
	field := map[queue.RefusalReason]string{
		queue.NoParent: "after", queue.AfterCycle: "after", queue.OrderCycle: "order_key", queue.NoFile: "input", queue.NeverFits: "input",
	}[refusal.Reason]
	switch {
	case field != "":
		return submit.Under(callField(asked.Many, refusal.Index), job.Invalid(field, "%v", refusal))
	case refusal.Reason == queue.NameTaken:
		return job.Invalid("name", "%v", refusal)
	}
	return &handler.StepRefusal{Code: string(refusal.Reason), Message: refusal.Error()}
}

// setValue moves a value to the blob store if it is large or Redis runs short. It is paid for, so it is never dropped.
func (r Run) setValue(ctx context.Context, asked *queue.NewStep, value json.RawMessage) error {
	value, fault := strictjson.Compact(value)
	if fault != nil {
		return job.Invalid("value", "%s", fault.Message)
	}
	if asked.Value, asked.Bytes = value, len(value); r.Submit.Queue.TakesResult(ctx, len(value)) {
		return nil
	}
	place := queue.NewJob{ID: r.Record.ID, Tenant: r.Record.Tenant}
	if err := r.Submit.Queue.ReserveFolder(ctx, submit.NameFolder(&place)); err != nil {
		return err
	}
	key := place.Reserved + "step"
	if err := r.Submit.Blobs.Put(ctx, key, "application/json", bytes.NewReader(value)); err != nil {
		slog.Error("the blob store refused a step's value, which goes into Redis", "job", r.Record.ID, "error", err)
		return nil
	}
	asked.Value, asked.Blob, asked.Folder, asked.Reserved = nil, key, place.Folder, place.Reserved
	return nil
}
