package transport

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/spans"
)

// operations has the GenAI conventions' names by a protocol's path. Any other goes by its path.
var operations = map[string]string{"chat/completions": "chat", "responses": "chat"}

// startSpan begins the call's span in a context that records them. No text of the request or of the answer goes into it.
func (c *Call) startSpan(ctx context.Context, began time.Time) (context.Context, trace.Span) {
	operation, model := cmp.Or(operations[c.Protocol.Path], c.Protocol.Path), spans.Short(c.Model)
	ctx, span := spans.Start(ctx, operation+" "+model, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(began), trace.WithAttributes(
		attribute.String("gen_ai.operation.name", operation), attribute.String("gen_ai.provider.name", c.Server.name),
		attribute.String("gen_ai.request.model", model), attribute.Bool("gen_ai.request.stream", c.Request.Streams())))
	if address, err := url.Parse(c.Server.settings.URL); err == nil {
		port, _ := strconv.Atoi(cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme]))
		span.SetAttributes(semconv.ServerAddress(address.Hostname()), semconv.ServerPort(port))
	}
	return ctx, span
}

// endSpan records only the tokens that the provider has counted.
func (c *Call) endSpan(span trace.Span, err error) {
	if c.status != 0 {
		span.SetAttributes(semconv.HTTPResponseStatusCode(c.status))
	}
	if used := c.answer.Counted; used != (provider.Usage{}) {
		span.SetAttributes(attribute.Int("gen_ai.usage.input_tokens", used.PromptTokens), attribute.Int("gen_ai.usage.output_tokens", used.CompletionTokens))
		for name, count := range map[string]int{"gen_ai.usage.cache_read.input_tokens": used.CachedTokens, "gen_ai.usage.reasoning.output_tokens": used.ReasoningTokens} {
			if count > 0 {
				span.SetAttributes(attribute.Int(name, count))
			}
		}
	}
	var answer struct {
		ID, Model string
		Choices   []struct {
			FinishReason string `json:"finish_reason"`
		}
	}
	_ = json.Unmarshal(c.answer.Output, &answer) // What is missing or of another type is left out.
	for name, text := range map[string]string{"gen_ai.response.id": answer.ID, "gen_ai.response.model": answer.Model} {
		if text != "" {
			span.SetAttributes(attribute.String(name, spans.Short(text)))
		}
	}
	var reasons []string
	for _, choice := range answer.Choices {
		reasons = append(reasons, spans.Short(choice.FinishReason))
	}
	if len(reasons) > 0 && !slices.Contains(reasons, "") {
		span.SetAttributes(attribute.StringSlice("gen_ai.response.finish_reasons", reasons))
	}
	spans.End(span, err)
}
