package traces

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/spans"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	done = "done"
	// mostTakes of queue.MostSpansTaken each are a sweep's share.
	mostTakes = 10
)

// noErrors are the outcomes of an attempt that has not failed.
var noErrors = []string{done, "suspended", "snoozed", "weighed"}

// isQuiet is for Sluice's own jobs that stand for a batch or a graph. A loader may run thousands of times, so only their failures have spans.
func isQuiet(kind string) bool { return kind == queue.LoaderKind || kind == queue.GraphKind }

func idOf(ticket queue.Ticket) trace.SpanID {
	sum := sha256.Sum256([]byte(ticket))
	return trace.SpanID(sum[:8])
}

// Within gives the context for a job's work: under the span of the ticket's attempt, or without a ticket under its submit's.
func (t *Tracer) Within(ctx context.Context, record *queue.Record, ticket queue.Ticket) context.Context {
	switch {
	case record.Trace == "":
		return ctx
	case t == nil:
		return outbound.WithTrace(ctx, record.Trace)
	case !record.Traced || isQuiet(record.Kind):
		return outbound.WithTrace(trace.ContextWithSpanContext(ctx, spans.Parse(record.Trace)), record.Trace)
	case ticket == "":
		return t.Under(ctx, spans.Parse(record.Trace))
	}
	return t.Under(ctx, spans.Parse(record.Trace).WithSpanID(idOf(ticket)))
}

// Ended records an attempt whose outcome has counted. record is from before that. One that something else has ended is left to Collect.
func (t *Tracer) Ended(record *queue.Record, ticket queue.Ticket, failure *queue.Failure, at time.Time) {
	if t == nil || !record.Traced || isQuiet(record.Kind) && (failure == nil || failure.Free) {
		return
	}
	outcome := done
	if failure != nil {
		outcome = failure.Code
	}
	t.attempt(queue.Span{
		Trace: record.Trace, Job: record.ID, Kind: record.Kind, Queue: record.Queue, Tenant: record.Tenant,
		Since: cmp.Or(record.WaitSince, record.CreatedAt), Until: at,
		Ticket: ticket, Started: record.StartedAt, Attempt: record.Spent + 1, Outcome: outcome,
	})
}

// Collect records the spans that only Redis knows of: waits, and attempts that their workers did not end.
func (t *Tracer) Collect(ctx context.Context, from *queue.Store) error {
	for range mostTakes {
		taken, err := from.TakeSpans(context.WithoutCancel(ctx))
		for _, span := range taken {
			if span.Ticket != "" {
				t.attempt(span)
			} else {
				t.wait(span)
			}
		}
		if len(taken) < queue.MostSpansTaken || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

// attempt also records the way from admission to the worker. A remote attempt has none: it is admitted by its worker's claim.
func (t *Tracer) attempt(s queue.Span) {
	began := s.Since
	if !s.Ticket.IsRemote() {
		if began = s.Started; began.After(s.Since) && !isQuiet(s.Kind) {
			dispatch := s
			dispatch.Until, dispatch.Reason = began, job.ReasonDispatch
			t.wait(dispatch)
		}
	}
	span := t.Begin(spans.Parse(s.Trace), idOf(s.Ticket), "process "+s.Queue, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithTimestamp(began),
		about(s.Job, s.Kind, s.Queue, s.Tenant), trace.WithAttributes(semconv.MessagingOperationName("process"), semconv.MessagingOperationTypeProcess,
			attribute.Int("sluice.attempt", s.Attempt), attribute.String("sluice.outcome", s.Outcome)))
	if !slices.Contains(noErrors, s.Outcome) {
		spans.Fail(span, s.Outcome)
	}
	// The start is by Redis's clock, and the end may be by ours.
	span.End(trace.WithTimestamp(began.Add(max(s.Until.Sub(began), 0))))
}

func (t *Tracer) wait(s queue.Span) {
	span := t.Begin(spans.Parse(s.Trace), trace.SpanID{}, "wait "+s.Queue, trace.WithTimestamp(s.Since), about(s.Job, s.Kind, s.Queue, s.Tenant))
	if s.Reason != "" {
		span.SetAttributes(attribute.String("sluice.wait.reason", string(s.Reason)))
	}
	if s.Outcome != "" {
		spans.Fail(span, s.Outcome)
	}
	span.End(trace.WithTimestamp(s.Until))
}

// Step begins a step's span in a context from Within. It began so long ago. end takes the step's error.
func Step(ctx context.Context, name, stepType string, ago time.Duration) (under context.Context, end func(error)) {
	if !spans.Records(ctx) {
		return ctx, func(error) {}
	}
	name = spans.Short(name)
	under, span := spans.Start(ctx, "step "+name, trace.WithTimestamp(time.Now().Add(-ago)),
		trace.WithAttributes(attribute.String("sluice.step.name", name), attribute.String("sluice.step.type", stepType)))
	return under, func(err error) { spans.End(span, err) }
}
