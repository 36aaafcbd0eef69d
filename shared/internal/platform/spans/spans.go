// Package spans records OpenTelemetry spans and sends them to a collector. It knows nothing of jobs.
package spans

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// FlushLimit is the longest that Flush or Close takes.
	FlushLimit = 2 * time.Second
	// mostQueued spans wait for their turn to be sent, which is a second's worth of a busy process. More are dropped.
	mostQueued = 32768
)

// Recorder is one process's.
type Recorder struct {
	provider  *sdk.TracerProvider
	tracer    trace.Tracer
	collector *collector
}

// New makes no connection yet. about says more of the process.
func New(settings config.Traces, secrets *secret.Resolver, about ...attribute.KeyValue) (*Recorder, error) {
	collector, err := newCollector(settings, secrets)
	if err != nil {
		return nil, err
	}
	process, err := resource.New(context.Background(),
		resource.WithAttributes(append(about, semconv.ServiceName("sluice"))...), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, errors.New("OTEL_RESOURCE_ATTRIBUTES: must be pairs such as name=value, separated by commas")
	}
	var batching []sdk.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdk.WithMaxQueueSize(mostQueued))
	}
	sampler := sdk.TraceIDRatioBased(1 - settings.Dropped)
	if !settings.IgnoreCaller {
		sampler = sdk.ParentBased(sampler)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(otlptrace.NewUnstarted(collector), batching...),
		sdk.WithResource(process), sdk.WithSampler(atSubmit{sampler}), sdk.WithIDGenerator(ids{}))
	return &Recorder{provider: provider, tracer: provider.Tracer("github.com/sluiceq/sluice"), collector: collector}, nil
}

// Flush sends the spans that have ended. After a failure it returns at once for a while, and keeps them.
func (r *Recorder) Flush() {
	ctx, cancel := context.WithTimeout(context.Background(), FlushLimit)
	defer cancel()
	_ = r.provider.ForceFlush(ctx) // The collector logs its failures.
	r.collector.send(ctx, nil)
}

// Close tries once more to send what is left.
func (r *Recorder) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), FlushLimit)
	defer cancel()
	_ = r.provider.Shutdown(ctx)
	r.collector.close(ctx)
}

// atSubmit leaves the choice to the span that sends a job. Processes whose samplers differ would otherwise leave holes in its trace.
type atSubmit struct{ sdk.Sampler }

func (s atSubmit) ShouldSample(span sdk.SamplingParameters) sdk.SamplingResult {
	if span.Kind == trace.SpanKindProducer {
		return s.Sampler.ShouldSample(span)
	}
	return sdk.AlwaysSample().ShouldSample(span)
}

type (
	recorderKey struct{}
	idKey       struct{}
)

// ids are random, but for one that the context asks for.
type ids struct{}

func (g ids) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	for i := range id {
		id[i] = byte(rand.Uint32())
	}
	return id, g.NewSpanID(ctx, id)
}

func (ids) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	id, _ := ctx.Value(idKey{}).(trace.SpanID)
	for !id.IsValid() {
		for i := range id {
			id[i] = byte(rand.Uint32())
		}
	}
	return id
}

// Parse reads a traceparent. One that is malformed gives a value that is not valid.
func Parse(traceparent string) trace.SpanContext {
	carrier := propagation.MapCarrier{"traceparent": traceparent}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// Traceparent names a span.
func Traceparent(span trace.SpanContext) string {
	return "00-" + span.TraceID().String() + "-" + span.SpanID().String() + "-" + span.TraceFlags().String()
}

// Under makes a span the parent of those that are started in ctx, and of its HTTP calls.
func (r *Recorder) Under(ctx context.Context, parent trace.SpanContext) context.Context {
	ctx = context.WithValue(trace.ContextWithSpanContext(ctx, parent), recorderKey{}, r)
	return outbound.WithTrace(ctx, Traceparent(parent))
}

// Begin starts a span under a parent, or else a trace. Its id is random unless one is given.
func (r *Recorder) Begin(parent trace.SpanContext, id trace.SpanID, name string, options ...trace.SpanStartOption) trace.Span {
	ctx := context.WithValue(trace.ContextWithSpanContext(context.Background(), parent), idKey{}, id)
	_, span := r.tracer.Start(ctx, name, options...)
	return span
}

// Records says whether ctx comes from Under. Ask before working out a span's name or attributes.
func Records(ctx context.Context) bool { return ctx.Value(recorderKey{}) != nil }

// Start begins a span in a context that Records, and gives the context under it.
func Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	ctx, span := ctx.Value(recorderKey{}).(*Recorder).tracer.Start(ctx, name, options...)
	return outbound.WithTrace(ctx, Traceparent(span.SpanContext())), span
}

// Fail marks a span with an error's code. Its message may quote a prompt, and so is never recorded.
func Fail(span trace.Span, code string) {
	span.SetStatus(codes.Error, code)
	span.SetAttributes(semconv.ErrorTypeKey.String(code))
}

// End ends a span of work that returned err.
func End(span trace.Span, err error) {
	if err != nil && !errors.Is(err, handler.ErrSuspended) {
		Fail(span, codeOf(err))
	}
	span.End()
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*handler.StepRefusal](err); ok {
		return refusal.Code
	}
	if coded, ok := errors.AsType[*job.Error](err); ok && handler.IsCode(coded.Code) {
		return coded.Code
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(err, context.Canceled):
		return "interrupted"
	}
	return "error"
}

// Short cuts a name that a caller or a provider has chosen.
func Short(name string) string { return strings.ToValidUTF8(name[:min(len(name), 200)], "") }
