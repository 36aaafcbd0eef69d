package app

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/sluiceq/sluice/shared/internal/platform/spans"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/traces"
)

// startTraces leaves a.traces nil if the settings name no collector.
func (a *App) startTraces() error {
	settings := a.settings.Traces
	if settings.URL == "" {
		return nil
	}
	host, _ := os.Hostname()
	where := semconv.HostName(host)
	if name := lambdacontext.FunctionName; name != "" {
		// A request that outlasted a flush would be frozen on its way.
		where, settings.Timeout = semconv.FaaSName(name), min(cmp.Or(settings.Timeout, spans.FlushLimit), spans.FlushLimit)
	}
	recorder, err := spans.New(settings, a.secrets, where)
	if err == nil {
		a.traces = &traces.Tracer{Recorder: recorder}
		a.submit.Traces, a.worker.Traces = a.traces, a.traces
	}
	return err
}

func (a *App) closeTraces() {
	if a.traces != nil {
		a.traces.Close()
	}
}

// collectSpans gives the sweep's chore, or nil.
func (a *App) collectSpans() func(context.Context) error {
	if a.traces == nil {
		return nil
	}
	return func(ctx context.Context) error { return a.traces.Collect(ctx, a.queue) }
}

// flushing makes a Lambda's handler send its spans before the process is frozen.
func (a *App) flushing(handler any) any {
	if a.traces == nil {
		return handler
	}
	if api, awaited := handler.(func(context.Context, json.RawMessage) (any, error)); awaited {
		return a.flushingAfterReply(api)
	}
	inner := lambda.NewHandler(handler)
	return func(ctx context.Context, event json.RawMessage) (json.RawMessage, error) {
		defer a.traces.Flush()
		reply, err := inner.Invoke(ctx, event)
		return bytes.Clone(reply), err
	}
}

// flushingAfterReply keeps a caller from waiting for the collector. The runtime closes a
// reply that is a reader after it has sent it, and before it asks for the next event.
func (a *App) flushingAfterReply(handler func(context.Context, json.RawMessage) (any, error)) any {
	return func(ctx context.Context, event json.RawMessage) (any, error) {
		reply, err := handler(ctx, event)
		if err != nil {
			return nil, err
		}
		stream, streams := reply.(typedReply)
		if !streams {
			text, err := strictjson.Encode(reply)
			if err != nil {
				return nil, err
			}
			stream = jsonReply{io.NopCloser(bytes.NewReader(text))}
		}
		return flushedReply{stream, a.traces.Flush}, nil
	}
}

type typedReply interface {
	io.ReadCloser
	ContentType() string
}

type jsonReply struct{ io.ReadCloser }

func (jsonReply) ContentType() string { return "application/json" }

// flushedReply has no exported field, or the runtime would send that as JSON.
type flushedReply struct {
	typedReply
	flush func()
}

func (r flushedReply) Close() error {
	defer r.flush()
	return r.typedReply.Close()
}
