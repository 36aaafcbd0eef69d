package openai

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/llm/chat"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// keepAlive is the longest silence. Until the first one ends, a failure can still have its own status.
const keepAlive = 15 * time.Second

// streamAnswer ends the stream with [DONE] only after the whole answer, and otherwise with an error.
func (c *completion) streamAnswer(ctx context.Context) error {
	err := c.relayDeltas(ctx)
	if err == nil || !c.W.Begun {
		return err
	}
	p := web.ProblemOf(err)
	if p.Status == http.StatusInternalServerError {
		c.Log(slog.LevelError, "a stream failed", "job", c.last.ID, "error", err)
	}
	text, err := strictjson.Encode(errorOf(p))
	if err == nil {
		_ = c.writeChunks([][]byte{text}) // Nobody is left to tell of a failure.
	}
	return err
}

func (c *completion) relayDeltas(ctx context.Context) error {
	replay, wroteAt := chat.NewReplay(c.wantsUsage), time.Now()
	for update, err := range c.Queue.Follow(ctx, c.job.Tenant, c.last.ID, "") {
		if err := c.hear(update, err); err != nil {
			return err
		}
		if update.Reset && replay.Begun() {
			return brokenOffProblem(c.last)
		}
		if update.Reset {
			replay = chat.NewReplay(c.wantsUsage)
		}
		chunks, err := replayDeltas(replay, update.Deltas)
		if err != nil {
			return err
		}
		if len(chunks) > 0 || time.Since(wroteAt) >= keepAlive {
			c.answering, wroteAt = replay.Begun(), time.Now()
			if err := c.writeChunks(chunks); err != nil {
				return nil //nolint:nilerr // The client has left.
			}
		}
	}
	output, err := c.output()
	if err != nil {
		return err
	}
	chunks, err := replay.Finish(output)
	if errors.Is(err, chat.ErrDiverged) {
		return upstreamProblem(job.Error{Code: "stream_incomplete", Message: "part of the stream was lost: job " + c.last.ID + " has the whole answer"})
	}
	if err == nil {
		_ = c.writeChunks(append(chunks, []byte("[DONE]"))) // Nobody is left to tell of a failure.
	}
	return err
}

func replayDeltas(replay *chat.Replay, deltas []queue.Delta) (chunks [][]byte, err error) {
	for _, delta := range deltas {
		more, err := replay.Add(delta.Number, delta.Text, delta.Chunk)
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, more...)
	}
	return chunks, nil
}

// writeChunks sends a keep-alive if there are none.
func (c *completion) writeChunks(chunks [][]byte) (err error) {
	if !c.W.Begun {
		c.W.Header().Set("Content-Type", "text/event-stream")
		c.W.Header().Set("X-Accel-Buffering", "no")
	}
	if len(chunks) == 0 {
		// No blank line follows: some SDKs would take that for an event, and fail to parse it.
		_, err = io.WriteString(c.W, ": keep-alive\n")
	}
	for _, chunk := range chunks {
		if _, err = fmt.Fprintf(c.W, "data: %s\n\n", chunk); err != nil {
			break
		}
	}
	c.W.Flush()
	return err
}
