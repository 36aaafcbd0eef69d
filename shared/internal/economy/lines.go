package economy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

// parallelBlobs is how many are read or written at once. Lines with inputs of 4 MiB are so held in a few times that.
const parallelBlobs = 4

// line is one of a part's.
type line struct {
	position int
	// wanted says that it would still take an answer.
	wanted bool
	// request is nil if its job or its input is gone. model is the provider's name for that of a live call.
	request protocol.Request
	model   string
	record  *queue.Record
}

// readLines yields up to queue.MaxPerCall lines in turn.
func (c *carrier) readLines(ctx context.Context, positions []int) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		ids := make([]string, len(positions))
		for i, position := range positions {
			ids[i] = queue.LineID(c.part.Batch, position)
		}
		records, err := c.service.Queue.GetMany(ctx, c.part.Tenant, ids)
		for first := 0; first < len(records) && err == nil; first += parallelBlobs {
			lines := make([]line, min(parallelBlobs, len(records)-first))
			var reads errgroup.Group
			for i := range lines {
				reads.Go(func() (err error) {
					lines[i], err = c.lineOf(ctx, positions[first+i], records[first+i])
					return err
				})
			}
			err = reads.Wait()
			for _, l := range lines {
				if err == nil && !yield(l, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(line{}, err)
		}
	}
}

func (c *carrier) lineOf(ctx context.Context, position int, record *queue.Record) (line, error) {
	l := line{position: position, model: c.part.Model, record: record}
	if record == nil {
		return l, nil
	}
	input, _, err := submit.Reader{Queue: c.service.Queue, Blobs: c.service.Blobs}.RunnableInput(ctx, *record, submit.Links{})
	if _, corrupt := errors.AsType[*handler.Verdict](err); corrupt {
		return l, nil
	} else if err != nil {
		return l, err
	}
	if l.request, l.wanted = c.requestOf(input), record.Part == c.part.ID; l.wanted && l.request != nil {
		l.model = l.request.Model()
		if len(record.Route) > 0 {
			l.model = cmp.Or(record.Route[0].Model, l.model)
		}
	}
	return l, nil
}

// requestOf gives nil for an input that is no request. A batch takes none that streams.
func (c *carrier) requestOf(input json.RawMessage) protocol.Request {
	request, err := c.spoken.Parse(input)
	if err != nil {
		return nil
	}
	if !request.Streams() {
		return request
	}
	fields, _ := protocol.ParseInput(c.spoken.Path, input) // It has just been read.
	whole, _ := fields.With(fields.Model(), map[string]any{"stream": nil, "stream_options": nil})
	return c.requestOf(whole)
}
