// Package traces makes the spans of a job's life: its submit, and under that each wait and each attempt with its steps.
//
// An attempt's span is recorded once, at its end, by whoever ends it. Its id follows from its ticket, so that
// its children can name it before, and so that the sweep can record it for a worker that has died.
package traces

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluiceq/sluice/shared/internal/platform/spans"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

// The conventions have renamed the first to the second, and backends know one or the other.
var system = []attribute.KeyValue{attribute.String("messaging.system", "sluice"), semconv.MessagingSystemNameKey.String("sluice")}

// Tracer records spans. A nil one records none, and passes a caller's traceparent on as it came.
type Tracer struct{ *spans.Recorder }

func about(id, kind, queueName, tenant string) trace.SpanStartEventOption {
	return trace.WithAttributes(append(slices.Clip(system), semconv.MessagingMessageID(id), semconv.MessagingDestinationName(queueName),
		attribute.String("sluice.kind", kind), attribute.String("sluice.tenant", tenant))...)
}

// Records says whether the jobs under a traceparent that Send gave have spans.
func (t *Tracer) Records(traceparent string) bool {
	return t != nil && spans.Parse(traceparent).IsSampled()
}

// Sending is a submit's span. Trace and Traced are for its jobs.
type Sending struct {
	Trace  string
	Traced bool
	span   trace.Span
	// ofOne says that the span has the id of its one job, and ofBatch that this is a batch's loader.
	ofOne, ofBatch bool
}

// Send begins the submit of one job, or of a batch's loader.
func (t *Tracer) Send(ctx context.Context, j queue.NewJob) Sending {
	if t == nil {
		return Sending{Trace: j.Trace}
	}
	return t.SendAll(ctx, []queue.NewJob{j})
}

// SendAll begins the submit of jobs that have one caller, and puts them under it. Without a traceparent, its parent is the span of ctx, if any.
func (t *Tracer) SendAll(ctx context.Context, jobs []queue.NewJob) Sending {
	if t == nil || len(jobs) == 0 {
		return Sending{}
	}
	first, parent := jobs[0], trace.SpanContextFromContext(ctx)
	if first.Trace != "" {
		parent = spans.Parse(first.Trace)
	}
	s := Sending{ofOne: len(jobs) == 1, ofBatch: first.LoadsBatch}
	name, described := "send "+first.Queue, about(s.idOf(first.ID), first.Kind, first.Queue, first.Tenant)
	if !s.ofOne {
		count := len(jobs)
		if jobs[count-1].Kind == queue.GraphKind {
			count--
		}
		name, described = "send", trace.WithAttributes(append(slices.Clip(system), semconv.MessagingBatchMessageCount(count), attribute.String("sluice.tenant", first.Tenant))...)
	}
	s.span = t.Begin(parent, trace.SpanID{}, name, trace.WithSpanKind(trace.SpanKindProducer), described,
		trace.WithAttributes(semconv.MessagingOperationName("send"), semconv.MessagingOperationTypeSend))
	s.Trace, s.Traced = spans.Traceparent(s.span.SpanContext()), s.span.SpanContext().IsSampled()
	for i := range jobs {
		jobs[i].Trace, jobs[i].Traced = s.Trace, s.Traced
	}
	return s
}

// End takes the queue's answer.
func (s Sending) End(submitted queue.Submitted, err error) {
	if !s.Traced {
		return
	}
	refusal, refused := errors.AsType[*queue.Refusal](err)
	switch {
	case refused && refusal.Reason == queue.StaleTick:
		return // Another process has fired the schedule, and has the span.
	case refused:
		spans.Fail(s.span, string(refusal.Reason))
	case errors.Is(err, store.ErrFull):
		spans.Fail(s.span, "full")
	case err != nil:
		spans.Fail(s.span, "unavailable")
	case submitted.Repeated:
		if s.span.SetAttributes(attribute.Bool("sluice.repeated", true)); s.ofOne {
			s.span.SetAttributes(semconv.MessagingMessageID(s.idOf(submitted.ID)))
		}
	}
	s.span.End()
}

// idOf gives the id that the caller knows.
func (s Sending) idOf(jobID string) string {
	if s.ofBatch {
		return queue.BatchID(jobID)
	}
	return jobID
}
