package openai

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/llm/chat"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/respond"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// keepAlive is the longest silence. Until the first one ends, a failure can still have its own status.
const keepAlive = 15 * time.Second

// replay makes a protocol's stream of a job's deltas and its result.
type replay interface {
	Add(number int, text string, stored json.RawMessage) ([]protocol.Event, error)
	Begun() bool
	Finish(output json.RawMessage) ([]protocol.Event, error)
	Fail(cause loose.Object) ([]protocol.Event, error)
}

func (c *completion) newReplay() replay {
	if c.job.Kind == respond.Protocol.Kind {
		return &respond.Replay{}
	}
	return chat.NewReplay(c.wantsUsage)
}

// streamAnswer ends the stream as its protocol does only after the whole answer, and otherwise with an error.
func (c *completion) streamAnswer(ctx context.Context) error {
	c.replay = c.newReplay()
	err := c.relayDeltas(ctx)
	if err == nil || !c.W.Begun {
		return err
	}
	p := web.ProblemOf(err)
	if p.Status == http.StatusInternalServerError {
		c.Log(slog.LevelError, "a stream failed", "job", c.last.ID, "error", err)
	}
	cause := errorOf(p).Error
	events, err := c.replay.Fail(loose.Object{"message": cause.Message, "type": cause.Type, "param": cause.Param, "code": cause.Code})
	if err == nil {
		_ = c.writeEvents(events) // Nobody is left to tell of a failure.
	}
	return err
}

func (c *completion) relayDeltas(ctx context.Context) error {
	wroteAt := time.Now()
	for update, err := range c.Queue.Follow(ctx, c.job.Tenant, c.last.ID, "") {
		if err := c.hear(update, err); err != nil {
			return err
		}
		if update.Reset && c.replay.Begun() {
			return brokenOffProblem(c.last)
		}
		if update.Reset {
			c.replay = c.newReplay()
		}
		events, err := c.replayDeltas(update.Deltas)
		if err != nil {
			return err
		}
		if len(events) > 0 || time.Since(wroteAt) >= keepAlive {
			c.answering, wroteAt = c.replay.Begun(), time.Now()
			if err := c.writeEvents(events); err != nil {
				return nil //nolint:nilerr // The client has left.
			}
		}
	}
	output, err := c.output()
	if err != nil {
		return err
	}
	events, err := c.replay.Finish(output)
	if errors.Is(err, protocol.ErrDiverged) {
		return upstreamProblem(job.Error{Code: "stream_incomplete", Message: "part of the stream was lost: job " + c.last.ID + " has the whole answer"})
	}
	if err == nil {
		_ = c.writeEvents(events) // Nobody is left to tell of a failure.
	}
	return err
}

func (c *completion) replayDeltas(deltas []queue.Delta) (events []protocol.Event, err error) {
	for _, delta := range deltas {
		more, err := c.replay.Add(delta.Number, delta.Text, delta.Chunk)
		if err != nil {
			return nil, err
		}
		events = append(events, more...)
	}
	return events, nil
}

// writeEvents sends a keep-alive if there are none.
func (c *completion) writeEvents(events []protocol.Event) (err error) {
	if !c.W.Begun {
		c.W.Header().Set("Content-Type", "text/event-stream")
		c.W.Header().Set("X-Accel-Buffering", "no")
	}
	if len(events) == 0 {
		// No blank line follows: some SDKs would take that for an event, and fail to parse it.
		_, err = io.WriteString(c.W, ": keep-alive\n")
	}
	for _, event := range events {
		name := ""
		if event.Name != "" {
			name = "event: " + event.Name + "\n"
		}
		if _, err = fmt.Fprintf(c.W, "%sdata: %s\n\n", name, event.Data); err != nil {
			break
		}
	}
	c.W.Flush()
	return err
}
