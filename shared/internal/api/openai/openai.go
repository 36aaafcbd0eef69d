// Package openai serves OpenAI's protocol: each request is a job that its client waits for.
package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/kinds/llm"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// longestLifetime is how long OpenAI's Python and Node SDKs wait by default.
	longestLifetime = 10 * time.Minute
	// silentLifetime is under the five minutes for which API Gateway waits for a first byte.
	silentLifetime = 290 * time.Second
	// retryGrace outlasts the 8 s that those SDKs wait at most before a retry.
	retryGrace = 10 * time.Second
)

// Handlers serve the routes under /openai.
type Handlers struct {
	Queue     *queue.Store
	Submitter *submit.Service
	Jobs      submit.Reader
	Models    []string
}

// completion is one request of an OpenAI client, which waits for its job.
type completion struct {
	*web.Call
	Handlers
	body               json.RawMessage
	stream, wantsUsage bool
	user               string
	lifetime           time.Duration
	job                queue.NewJob
	// last is the job as it was last seen.
	last queue.Record
	// answering says that part of the answer has been sent.
	answering bool
	replay    replay
}

// Chat answers a request for a chat completion.
func (h Handlers) Chat(c *web.Call) error { return h.complete(c, "llm.chat") }

// Embed answers a request for embeddings.
func (h Handlers) Embed(c *web.Call) error { return h.complete(c, "llm.embed") }

// Respond answers a request of the Responses API.
func (h Handlers) Respond(c *web.Call) error { return h.complete(c, "llm.respond") }

// Rerank answers a request to rank documents.
func (h Handlers) Rerank(c *web.Call) error { return h.complete(c, "llm.rerank") }

func (h Handlers) complete(c *web.Call, kind string) error {
	request := &completion{Call: c, Handlers: h}
	if err := request.read(kind); err != nil {
		return err
	}
	if err := request.prepare(kind); err != nil {
		return err
	}
	// Streaming or not, the request holds a Lambda for as long as it waits.
	release, err := c.HoldStream(c.Caller.Tenant)
	if err != nil {
		return request.refused(err)
	}
	defer release()
	if err := request.submit(); err != nil {
		return request.refused(err)
	}
	c.W.Header().Set("X-Request-Id", request.last.ID)
	err = request.attend()
	if p, known := errors.AsType[*web.Problem](err); known {
		c.WriteProblem(p) // Returning it would log it, and a provider's message may quote the prompt.
		return nil
	}
	return err
}

func (c *completion) read(kind string) error {
	if err := c.Decode(&c.body); err != nil {
		return err
	}
	var fields, options map[string]json.RawMessage
	// A value of the wrong type is the kind's or the provider's to refuse.
	_ = json.Unmarshal(c.body, &fields)
	_ = json.Unmarshal(fields["stream_options"], &options)
	_ = json.Unmarshal(fields["user"], &c.user)
	c.stream = (kind == "llm.chat" || kind == "llm.respond") && string(fields["stream"]) == "true"
	c.wantsUsage = string(options["include_usage"]) == "true"

	c.lifetime = longestLifetime
	if c.Deployed && !c.stream {
		c.lifetime = silentLifetime
	}
	if deadline, has := c.Ctx.Deadline(); has {
		c.lifetime = max(min(c.lifetime, time.Until(deadline).Truncate(time.Millisecond)), time.Millisecond)
	}
	return nil
}

func (c *completion) prepare(kind string) (err error) {
	header := c.R.Header
	c.job, err = c.Submitter.Prepare(c.Ctx, c.Caller, job.Request{
		Kind: kind, Input: c.body, Deadline: job.Duration(c.lifetime),
		Tenant: cmp.Or(header.Get("Sluice-Tenant"), c.Caller.Tenant, c.user),
		Queue:  header.Get("Sluice-Queue"), Priority: job.Priority(header.Get("Sluice-Priority")),
	})
	if err != nil {
		return err
	}
	return c.setDedupe()
}

// attend waits for the job and sends its answer. A job that is left unfinished is given up.
func (c *completion) attend() error {
	ctx, cancel := context.WithTimeout(c.Ctx, min(c.lifetime, c.clientPatience()))
	defer cancel()
	defer c.leave()
	// The request's own job id tells it from the others that wait for the same job.
	if c.job.Dedupe.Key != "" && !c.last.State.Final() {
		if err := c.Queue.AddWaiter(ctx, c.last.ID, c.job.ID, c.lifetime); err != nil {
			return err
		}
	}
	if c.stream {
		return c.streamAnswer(ctx)
	}
	for update, err := range c.Queue.Follow(ctx, c.job.Tenant, c.last.ID, "") {
		if err := c.hear(update, err); err != nil {
			return err
		}
	}
	output, err := c.output()
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, output)
}

// hear takes what Follow yields, and gives the reason if the request must end there.
func (c *completion) hear(update queue.Update, err error) error {
	if err != nil {
		return deletedProblem(err)
	}
	c.last = update.Record
	return cmp.Or(c.StillAdmitted(), unfundedProblem(c.last))
}

// clientPatience is when the client gives up, by its own account. Lambda is not told of a closed connection.
func (c *completion) clientPatience() time.Duration {
	seconds, _ := strconv.ParseFloat(cmp.Or(c.R.Header.Get("X-Stainless-Timeout"), c.R.Header.Get("X-Stainless-Read-Timeout")), 64)
	// To a stream, most SDKs apply it only between chunks.
	if c.stream || !(seconds > 0 && seconds < c.lifetime.Seconds()) {
		return c.lifetime
	}
	return time.Duration((seconds + 1) * float64(time.Second))
}

func (c *completion) leave() {
	if c.last.State.Final() || errors.Is(c.Ctx.Err(), context.DeadlineExceeded) {
		return
	}
	grace := retryGrace
	switch {
	case c.job.Spec.IdempotencyKey != "":
	case c.job.Dedupe.Key == "" || c.answering:
		grace = 0 // No retry can join it, or none will come: SDKs do not retry a stream that has begun.
	}
	if err := c.Queue.RemoveWaiter(context.WithoutCancel(c.Ctx), c.last.ID, c.job.ID, grace); err != nil {
		c.Log(slog.LevelWarn, "a job whose client left goes on until its deadline", "job", c.last.ID, "error", err)
	}
}

// output gives the provider's reply, or why the job as last seen has none.
func (c *completion) output() (json.RawMessage, error) {
	if c.last.State != job.Done {
		return nil, unansweredProblem(c.last)
	}
	stored, err := c.Jobs.Result(c.Ctx, c.last)
	if err != nil {
		return nil, err
	}
	var result llm.Result
	err = json.Unmarshal(stored, &result)
	return result.Output, err
}
