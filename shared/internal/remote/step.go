package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/steps"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/traces"
	"github.com/sluiceq/sluice/shared/internal/work"
	"github.com/sluiceq/sluice/shared/job"
)

// maxValueBytes leaves the rest of a step's reply room in 4 MiB.
const maxValueBytes = 4<<20 - 100

// Step takes a durable step. It has one of value, sleep, signal and call.
type Step struct {
	Lease   string          `json:"lease"`
	Name    string          `json:"name" doc:"Unique within the job, and at most 256 bytes. The packages write a name's second use as name#2, and double its own #. #result is reserved"`
	Value   json.RawMessage `json:"value,omitempty" doc:"What the worker has worked out"`
	Took    job.Duration    `json:"took,omitempty" doc:"How long the value took to work out, for the step's span"`
	Sleep   *job.Duration   `json:"sleep,omitempty" doc:"Its value is null, after this long"`
	Signal  *string         `json:"signal,omitempty" doc:"The name to wait for. Its value is {payload}, or {timed_out: true}"`
	Timeout *job.Duration   `json:"timeout,omitempty" doc:"Of the wait for a signal. Without it, only the job's deadline holds"`
	Call    json.RawMessage `json:"call,omitempty" doc:"A job's request, or a list of up to 1,000. Its value is {id, state, result, error} of each, once all are final. A request has no tenant or idempotency_key, and by default its parent's priority"`
}

// Stepped is what came of a step.
type Stepped struct {
	Done     bool            `json:"done" doc:"If not, the job is suspended and the lease is over"`
	Value    json.RawMessage `json:"value,omitempty"`
	ValueURL string          `json:"value_url,omitempty" doc:"A signed link in place of a value that is too large for the reply"`
}

func (s Step) asked() (handler.Step, error) {
	step, given := handler.Step{Name: s.Name, Value: s.Value, Call: s.Call}, 0
	for name, has := range map[string]bool{
		handler.ValueStep: s.Value != nil, handler.SleepStep: s.Sleep != nil, handler.SignalStep: s.Signal != nil, handler.CallStep: s.Call != nil,
	} {
		if has {
			step.Type, given = name, given+1
		}
	}
	switch {
	case given != 1:
		return step, job.Invalid("value", "or else one of sleep, signal and call must be given, and only one")
	case s.Name == steps.ResultStep:
		return step, job.Invalid("name", "is kept for Sluice's own use")
	case s.Took < 0 || s.Took > 0 && s.Value == nil:
		return step, job.Invalid("took", "is only for a value, and must not be negative")
	case s.Timeout != nil && s.Signal == nil:
		return step, job.Invalid("timeout", "is only for a signal")
	case s.Sleep != nil:
		step.Wait = time.Duration(*s.Sleep)
	case s.Signal != nil:
		if step.Signal = *s.Signal; s.Timeout != nil {
			step.Wait = cmp.Or(time.Duration(*s.Timeout), time.Nanosecond)
		}
	}
	return step, nil
}

func (c Call) runOf(l lease, record queue.Record) steps.Run {
	return steps.Run{Submit: c.Submit, Links: c.Links, Record: record, Caller: c.Caller, Worker: c.Queue.Remote(l.worker), Ticket: l.ticket}
}

func (c Call) take(ctx context.Context, l lease, record *queue.Record, step handler.Step, took time.Duration) (json.RawMessage, error) {
	under, end := traces.Step(c.Submit.Traces.Within(ctx, record, l.ticket), step.Name, step.Type, took)
	run := c.runOf(l, *record)
	run.Record.Trace = outbound.TraceOf(under) // For its children.
	value, err := run.Take(ctx, step, c.unkeptFile(ctx, record, l.ticket))
	if end(err); errors.Is(err, handler.ErrSuspended) {
		work.LogEnd(ctx, record, work.Suspended, time.Since(record.StartedAt))
		c.Submit.Traces.Ended(record, l.ticket, work.Suspended, time.Now())
	}
	return value, err
}

// Step's errors include a *handler.StepRefusal.
func (c Call) Step(ctx context.Context, sent Step) (Stepped, error) {
	step, err := sent.asked()
	if err != nil {
		return Stepped{}, err
	}
	var value json.RawMessage
	l, record, err := c.holder(ctx, sent.Lease)
	if err == nil {
		value, err = c.take(ctx, l, record, step, time.Duration(min(sent.Took, record.Timeout)))
	} else if errors.Is(err, ErrStale) && l.ticket != "" {
		record = new(queue.Record)
		if *record, err = c.Queue.Get(ctx, store.AnyTenant, l.ticket.JobID()); err == nil {
			value, err = c.runOf(l, *record).Repeat(ctx, step)
		}
	}
	switch {
	case errors.Is(err, handler.ErrSuspended):
		return Stepped{}, nil
	case errors.Is(err, store.ErrNotFound):
		return Stepped{}, ErrStale
	case err != nil || len(value) <= maxValueBytes:
		return Stepped{Done: true, Value: value}, err
	}
	link, err := c.linkTo(ctx, record, value)
	return Stepped{Done: true, ValueURL: link}, err
}
