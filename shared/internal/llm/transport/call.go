package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/dialect"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/spans"
	"github.com/sluiceq/sluice/shared/job"
)

const maxRefusalBytes = 64 << 10

// Listener hears of a call as a provider.Run does.
type Listener interface {
	Chunk(text string, chunk json.RawMessage)
	Used(usage provider.Usage)
	Answered(requestID string)
}

// Call is one attempt at one provider.
type Call struct {
	Server   *Server
	Protocol protocol.Protocol
	Request  protocol.Request
	// Model is the provider's name for it.
	Model string
	Run   Listener

	key    string
	status int
	answer protocol.Answer
	// mayBeBilled says that it was sent, and has not been refused.
	mayBeBilled bool
}

// Do gives the provider's answer. It reports to Run what the call consumed, whatever its outcome.
func (c *Call) Do(ctx context.Context, jobID string) (_ json.RawMessage, err error) {
	if spans.Records(ctx) {
		var span trace.Span
		whole := ctx
		ctx, span = c.startSpan(ctx, time.Now())
		defer func() { c.endSpan(span, causeOf(whole, err)) }()
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	defer c.reportUsage()
	resp, err := c.send(ctx, jobID)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return c.read(resp, hangUp)
}

// causeOf does not blame the provider for what broke once ctx had ended.
func causeOf(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), err)
}

// FromBatch is Do for a request that has had its reply in a provider's batch, which was begun at that time.
func (c *Call) FromBatch(ctx context.Context, began time.Time, status int, requestID string, body []byte) (_ json.RawMessage, err error) {
	if spans.Records(ctx) {
		_, span := c.startSpan(ctx, began)
		defer func() { c.endSpan(span, err) }()
	}
	defer c.reportUsage()
	c.key, _ = c.Server.key(ctx) // It is only to be kept out of messages, and has just fetched the reply.
	return c.read(&http.Response{StatusCode: status, Header: http.Header{"X-Request-Id": {requestID}}, Body: io.NopCloser(bytes.NewReader(body))}, func() {})
}

func (c *Call) read(resp *http.Response, hangUp context.CancelFunc) (_ json.RawMessage, err error) {
	c.Run.Answered(c.Server.requestID(resp.Header, c.key))
	c.status, c.mayBeBilled = resp.StatusCode, resp.StatusCode/100 == 2
	body := &watchedBody{body: resp.Body, patience: c.Server.chunkTimeout, hangUp: hangUp}
	if !c.mayBeBilled {
		// The status says enough if the body is cut or overlong.
		text, _ := outbound.ReadAll(body, maxRefusalBytes)
		return nil, c.refused(resp, text)
	}
	if c.answer, err = c.Request.Read(c.replyOf(body)); err != nil {
		return nil, c.explain(resp, body, err)
	}
	if resp.Request != nil && !resp.Request.Close {
		body.drain()
	}
	return c.answer.Output, nil
}

func (c *Call) send(ctx context.Context, jobID string) (*http.Response, error) {
	var err error
	if c.key, err = c.Server.key(ctx); err != nil {
		return nil, failure(provider.Misconfigured, c.errorf("provider_auth", "has no key: %s", c.Server.quote(err.Error(), "")))
	}
	body, err := c.Request.Body(c.Model, c.Server.settings)
	if err != nil {
		return nil, job.Permanent(job.Errorf("invalid_input", "the request cannot be written as JSON"))
	}
	req, err := c.Server.newRequest(ctx, http.MethodPost, c.Server.settings.URL, c.Protocol.Path, c.key, bytes.NewReader(body))
	if err != nil {
		return nil, failure(provider.Misconfigured, c.errorf("provider_url", "has a URL that is not valid"))
	}
	// The client never resends a request that may have left, with this header or without.
	req.Header.Set("Idempotency-Key", jobID)
	// Some servers hang up after a stream without saying that they will, and the next
	// request on that connection would have an unknown outcome. HTTP/2 has a way to say.
	req.Close = c.Request.Streams() && !c.Server.speaksHTTP2.Load()
	resp, err := outbound.Do(c.Server.client, req)
	if err != nil {
		c.mayBeBilled = handler.IsUnknown(err)
		return nil, failure(provider.Down, err)
	}
	c.Server.speaksHTTP2.Store(resp.ProtoMajor == 2)
	return resp, nil
}

func (c *Call) replyOf(body *watchedBody) protocol.Reply {
	reply := protocol.Reply{Body: body, Chunk: c.Run.Chunk, BrokeOff: dialect.Dialect(c.Server.settings.Wordings).BrokeOff}
	if !c.Request.Streams() {
		body.patience = 0
		return reply
	}
	// Some servers ignore "stream", and Content-Type is wrong too often to go by.
	buffered := bufio.NewReader(body)
	if reply.Body = buffered; !opensObject(buffered) {
		reply.Body, reply.Events = nil, events(buffered)
	}
	return reply
}

// opensObject skips the blank lines with which gateways keep a call alive.
func opensObject(body *bufio.Reader) bool {
	for {
		next, err := body.Peek(1)
		if err != nil {
			return false
		}
		if !strings.ContainsRune(" \t\r\n", rune(next[0])) {
			return next[0] == '{'
		}
		_, _ = body.Discard(1)
	}
}

// reportUsage falls back on an estimate for a call that the provider has not counted.
func (c *Call) reportUsage() {
	usage := c.answer.Counted
	if usage == (provider.Usage{}) {
		if !c.mayBeBilled {
			return
		}
		usage = provider.Usage{PromptTokens: c.promptTokens(), CompletionTokens: c.answer.Tokens, Estimated: true}
	}
	usage.Model = c.Model
	c.Run.Used(usage)
}

func (c *Call) promptTokens() int { return c.Request.Estimate().PromptTokens }

// explain says why a 2xx reply gave no answer.
func (c *Call) explain(resp *http.Response, body *watchedBody, err error) error {
	if refusal, ok := errors.AsType[*protocol.Refusal](err); ok {
		c.mayBeBilled = c.answer.Begun
		return c.refused(resp, refusal.Body)
	}
	if _, ok := errors.AsType[protocol.TooLarge](err); ok {
		// The request asked for this much, and would again.
		return job.Permanent(c.errorf("reply_too_large", "%v", err))
	}
	fault, known := errors.AsType[*protocol.Fault](err)
	switch {
	case known && fault.Alone:
		return job.OutcomeUnknown(c.errorf(fault.Code, "%v", err))
	case errors.Is(body.err, errStalled):
		return c.lost("reply_stalled", "sent nothing for %s", job.Duration(c.Server.chunkTimeout))
	case known && (body.err == nil || body.err == io.EOF): //nolint:errorlint // A wrapped EOF is a cut reply.
		return c.lost(fault.Code, "%v", err)
	}
	return c.lost("reply_cut", "broke off its reply: %s", outbound.Cause(body.err))
}

func (c *Call) refused(resp *http.Response, body []byte) error {
	server, said := c.Server, dialect.ParseRefusal(resp.StatusCode, resp.Header, body)
	cause := job.Error{
		Message: fmt.Sprintf("provider %s answered %d", server.name, resp.StatusCode),
		Param:   server.quote(said.Param, c.key), ProviderCode: server.quote(said.Code, c.key),
	}
	if said.MidReply {
		cause.Message = fmt.Sprintf("provider %s reported an error", server.name)
	}
	if quote := server.quote(said.Message, c.key); quote != "" {
		cause.Message += ": " + quote
	}
	// The caller may never have written that field, and cannot keep it from being sent.
	if c.Request.Streams() && !server.settings.OmitStreamOptions && strings.Contains(said.Param+" "+said.Message, "stream_options") {
		cause.Message += " (if it takes no stream_options, set omit_stream_options in its configuration)"
	}
	err := dialect.Dialect(server.settings.Wordings).Judge(said, dialect.Call{Model: c.Model, Optional: c.Protocol.Optional, PromptTokens: c.promptTokens}, cause)
	failed, troubled := errors.AsType[*provider.Failure](err)
	// A model that answered with something unusable has done its work.
	c.mayBeBilled = c.mayBeBilled || !troubled && handler.IsUnknown(err)
	if troubled && c.answer.Begun {
		afterOutput(failed)
	}
	return err
}

// afterOutput gives a passing error an unknown outcome once the model has begun to answer, and lets it hold up no queue.
func afterOutput(failed *provider.Failure) {
	switch failed.Trouble {
	case provider.Throttled, provider.PutOff:
		*failed = provider.Failure{Trouble: provider.Down, Err: job.OutcomeUnknown(failed.Err)}
	case provider.Down, provider.Crowded:
		failed.Err = job.OutcomeUnknown(failed.Err)
	}
}

func failure(trouble provider.Trouble, err error) error {
	return &provider.Failure{Trouble: trouble, Err: err}
}

// lost is a failure after which the provider may have done, and billed, the work.
func (c *Call) lost(code, format string, args ...any) error {
	return failure(provider.Down, job.OutcomeUnknown(c.errorf(code, format, args...)))
}

func (c *Call) errorf(code, format string, args ...any) error {
	return job.Errorf(code, "provider %s %s", c.Server.name, fmt.Sprintf(format, args...))
}
