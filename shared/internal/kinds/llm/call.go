package llm

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxReplyBytes   = 16 << 20
	maxRefusalBytes = 64 << 10
)

// call is one attempt at one provider.
type call struct {
	server  *server
	run     provider.Run
	request request
	model   string
	key     string
	// mayBeBilled says that it was sent, and has not been refused.
	mayBeBilled bool
	reported    bool
}

func (c *call) do(ctx context.Context) (json.RawMessage, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	defer c.reportEstimate(nil)
	resp, err := c.send(ctx)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()

	refused := resp.StatusCode/100 != 2
	c.mayBeBilled = !refused
	if !refused && !c.request.stream {
		return c.readWhole(resp, resp.Body)
	}
	body := &watchedBody{body: resp.Body, patience: c.server.chunkTimeout, hangUp: hangUp}
	if refused {
		// The status says enough if the body is cut or overlong.
		text, _ := outbound.ReadAll(body, maxRefusalBytes)
		return nil, c.refused(resp, text)
	}
	// Some servers ignore "stream", and Content-Type is wrong too often to go by.
	buffered := bufio.NewReader(body)
	if opensObject(buffered) {
		return c.readWhole(resp, buffered)
	}
	output, err := c.readStream(resp, buffered)
	if err == nil {
		body.drain()
	}
	return output, err
}

func (c *call) send(ctx context.Context) (*http.Response, error) {
	var err error
	if c.key, err = c.server.key(ctx); err != nil {
		return nil, failure(provider.Misconfigured, c.errorf("provider_auth", "has no key: %s", c.server.quote(err.Error(), "")))
	}
	body, err := c.request.body(c.model, c.server.settings.OmitStreamOptions)
	if err != nil {
		return nil, job.Permanent(job.Errorf("invalid_input", "the request cannot be written as JSON"))
	}
	req, err := c.server.newRequest(ctx, c.request.op, c.key, body)
	if err != nil {
		return nil, failure(provider.Misconfigured, c.errorf("provider_url", "has a URL that is not valid"))
	}
	// The client never resends a request that may have left, with this header or without.
	req.Header.Set("Idempotency-Key", c.run.ID())
	resp, err := outbound.Do(c.server.client, req)
	if err != nil {
		verdict, judged := errors.AsType[*handler.Verdict](err)
		c.mayBeBilled = judged && verdict.Unknown
		return nil, failure(provider.Down, err)
	}
	return resp, nil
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

func (c *call) readWhole(resp *http.Response, body io.Reader) (json.RawMessage, error) {
	text, err := outbound.ReadAll(body, maxReplyBytes)
	if err != nil {
		return nil, c.unread(err)
	}
	text = validUTF8(text)
	var members map[string]json.RawMessage
	if json.Unmarshal(text, &members) != nil || members == nil {
		return nil, c.lost("bad_reply", "answered %d with something other than a JSON object: check its URL", resp.StatusCode)
	}
	// Embeddings run to megabytes, and only the caller has a use for them.
	reply := object{}
	for name, value := range members {
		if name != "data" {
			reply[name] = decode(value)
		}
	}
	c.reportCounted(reply["usage"])
	defer c.reportEstimate(reply)
	if errorIn(reply) != nil {
		c.mayBeBilled = len(asArray(reply["choices"])) > 0
		return nil, c.refused(resp, text)
	}
	if answer := c.request.op.answerField(); absent(members[answer]) {
		// Not Down: some providers answer so to a prompt that they block.
		return nil, job.OutcomeUnknown(c.errorf("bad_reply", "answered with no %q", answer))
	}
	for _, choice := range asArray(reply["choices"]) {
		if brokeOff(asObject(choice)["finish_reason"]) {
			return nil, c.lost("reply_cut", "gave up in mid-answer")
		}
	}
	if c.request.stream {
		content, chunk, err := asChunk(reply)
		if err != nil {
			return nil, err
		}
		c.run.Chunk(content, chunk)
	}
	return text, nil
}

func (op operation) answerField() string {
	if op == embed {
		return "data"
	}
	return "choices"
}

// validUTF8 is for local servers, which can cut an answer within a character.
func validUTF8(text []byte) []byte { return bytes.ToValidUTF8(text, []byte("\uFFFD")) }

func (c *call) reportCounted(value any) {
	if usage, counted := countedUsage(value); counted {
		c.report(usage)
	}
}

// reportEstimate is for a call that the provider has not counted. reply is as much of it as came.
func (c *call) reportEstimate(reply object) {
	if c.mayBeBilled && !c.reported {
		c.report(c.request.estimatedUsage(reply))
	}
}

func (c *call) report(usage provider.Usage) {
	usage.Model, c.reported = c.model, true
	c.run.Used(usage)
}

func (c *call) refused(resp *http.Response, body []byte) error {
	said := parseRefusal(resp.StatusCode, resp.Header, body)
	message := fmt.Sprintf("provider %s answered %d", c.server.name, resp.StatusCode)
	if said.midReply {
		message = fmt.Sprintf("provider %s reported an error", c.server.name)
	}
	if quote := c.server.quote(said.message, c.key); quote != "" {
		message += ": " + quote
	}
	// The caller may never have written that field, and cannot keep it from being sent.
	if c.request.stream && !c.server.settings.OmitStreamOptions && strings.Contains(said.param+" "+said.message, "stream_options") {
		message += " (if it takes no stream_options, set omit_stream_options in its configuration)"
	}
	return said.classify(c.request.op, c.model, message)
}

// unread explains why a reply could not be read to its end.
func (c *call) unread(err error) error {
	switch {
	case errors.Is(err, outbound.ErrTooLarge):
		// The request asked for this much, and would again.
		return job.Permanent(c.errorf("reply_too_large", "sent a reply of over %d MiB: ask for less in one job", maxReplyBytes>>20))
	case errors.Is(err, errStalled):
		return c.lost("reply_stalled", "sent nothing for %s", job.Duration(c.server.chunkTimeout))
	}
	return c.lost("reply_cut", "broke off its reply: %s", outbound.Cause(err))
}

// lost is a failure after which the provider may have done, and billed, the work.
func (c *call) lost(code, format string, args ...any) error {
	return failure(provider.Down, job.OutcomeUnknown(c.errorf(code, format, args...)))
}

func (c *call) errorf(code, format string, args ...any) error {
	return job.Errorf(code, "provider %s %s", c.server.name, fmt.Sprintf(format, args...))
}

var errStalled = errors.New("the reply stalled")

// watchedBody hangs up on a provider that stays silent for too long. Any bytes
// count, so a keep-alive comment from a model that is thinking does.
type watchedBody struct {
	body     io.Reader
	patience time.Duration
	hangUp   context.CancelFunc
	err      error
}

func (w *watchedBody) Read(into []byte) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	alarm := time.AfterFunc(w.patience, w.hangUp)
	n, err := w.body.Read(into)
	if !alarm.Stop() {
		err = errStalled
	}
	w.err = err
	return n, err
}

// drain gives the body a moment to end, which keeps its connection for the next call.
func (w *watchedBody) drain() {
	alarm := time.AfterFunc(100*time.Millisecond, w.hangUp)
	defer alarm.Stop()
	_, _ = io.Copy(io.Discard, w.body)
}
