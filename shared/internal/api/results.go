package api

import (
	"bufio"
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"strconv"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// briefResults is the most lines that are read without counting as a stream.
	briefResults = 1000
	// deployedResultsBytes is under the 200 MB at which Lambda ends a streamed reply.
	deployedResultsBytes = 190_000_000
	resultsBufferBytes   = 64 << 10
)

// cutShort is the last line of a reply that is not whole. Lambda passes a cut connection off as a clean end.
type cutShort struct {
	Error      job.Error `json:"error"`
	NextOffset int       `json:"next_offset"`
}

func (s *server) streamResults(c *web.Call) error {
	offset, badOffset := c.IntQuery("offset", 0, 0, math.MaxInt32)
	limit, badLimit := c.IntQuery("limit", batches.MaxLines, 1, math.MaxInt32)
	state, badState := stateQuery(c)
	if err := cmp.Or(badOffset, badLimit, badState); err != nil {
		return err
	}
	batch, err := s.Queue.Batch(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"))
	if err != nil {
		return web.Missing("batch", err)
	}
	if min(limit, batch.Loaded-offset, batch.CountIn(state)) > briefResults {
		release, err := c.HoldStream(c.Caller.Tenant)
		if err != nil {
			return err
		}
		defer release()
	}
	numbers, err := s.Queue.LinesIn(c.Ctx, batch, state, offset, limit)
	if err != nil {
		return web.Missing("batch", err)
	}
	c.W.Header().Set("Content-Type", jsonLines)
	// A process that dies can say nothing more, so the count comes first.
	c.W.Header().Set("Sluice-Lines", strconv.Itoa(len(numbers)))
	out := bufio.NewWriterSize(c.W, resultsBufferBytes)
	sent, err := s.writeResults(c, out, batch, numbers)
	if err == nil {
		return out.Flush()
	}
	if err = web.Missing("batch", err); !c.W.Begun {
		c.W.Header().Del("Sluice-Lines")
		return err
	}

	next := offset
	if sent > 0 {
		next = numbers[sent-1]
	}
	text, _ := strictjson.Encode(cutShort{NextOffset: next, Error: job.Error{
		Code: "incomplete", Message: fmt.Sprintf("%s: read on with offset=%d", web.ProblemOf(err).Detail, next),
	}})
	_, _ = out.Write(append(text, '\n')) // Flush reports a reader that has left.
	if out.Flush() == nil && c.Deployed {
		c.Log(slog.LevelWarn, "a batch's results ended early; their reader can resume", "batch", batch.ID, "error", err)
		return nil
	}
	c.W.Flush()
	return err
}

func (s *server) writeResults(c *web.Call, out *bufio.Writer, batch queue.Batch, numbers []int) (lines int, err error) {
	bytes, admittedAt := 0, 0
	for result, err := range batches.Results(c.Ctx, s.jobs, batch, numbers, c.BaseURL()) {
		var text []byte
		if err == nil {
			text, err = strictjson.Encode(result)
		}
		if bytes += len(text) + 1; err == nil && bytes-admittedAt > resultsBufferBytes {
			admittedAt, err = bytes, c.StillAdmitted()
		}
		if err == nil && c.Deployed && bytes > deployedResultsBytes {
			err = web.Refuse(http.StatusOK, "one reply holds at most %d MB", deployedResultsBytes/1_000_000)
		}
		if err == nil {
			_, err = out.Write(append(text, '\n'))
		}
		if err != nil {
			return lines, err
		}
		lines++
	}
	return lines, nil
}
