package economy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/shared/internal/llm/batchapi"
	"github.com/sluiceq/sluice/shared/internal/llm/dialect"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/llm/transport"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/work"
	"github.com/sluiceq/sluice/shared/job"
)

// chunkBytes bounds the replies that are held at once, and what one script copies.
const chunkBytes = 1 << 20

// follow waits until the provider's batch is final. It cancels one that nobody waits for, or that has run out of time.
func (c *carrier) follow(ctx context.Context, so *journey) (err error) {
	batch, err := c.provider.Get(ctx, so.Batch.ID)
	if (c.part.Wanted == 0 || c.part.CancelIn <= 0) && !batch.Final() && batch.Status != "cancelling" {
		// A batch that is finalizing refuses, and so does one that has just ended.
		if cancelled, err := c.provider.Cancel(ctx, so.Batch.ID); err == nil {
			batch = cancelled
		}
	}
	progress := queue.Progress{ProviderID: so.Batch.ID}
	if batch.ID != "" {
		so.Batch, err = batch, nil
		progress.State, progress.Answered, progress.Accepted = c.provider.Quote(ctx, batch.Status), batch.Answered, batch.Accepted()
	}
	wanted := c.part.Wanted
	part, unnoted := c.refresh(ctx, progress)
	if c.part = part; err != nil || unnoted != nil {
		return cmp.Or(err, unnoted)
	}
	switch {
	case !batch.Final() && wanted > 0 && part.Wanted == 0:
		return later(0)
	case !batch.Final(), batch.Answered > 0 && batch.OutputFile == "": // The file can come a little after the status.
		return later(c.poll)
	case batch.Status == "failed" && batch.Code == batchapi.Crowded:
		so.Ending = c.again("the provider's batch failed: "+cmp.Or(batch.Message, batch.Code), true)
	}
	return nil
}

// collect settles each line that the files tell of. After a crash it reads them again, and passes over those that are settled.
func (c *carrier) collect(ctx context.Context, so *journey) error {
	open, err := c.service.Queue.OpenLines(ctx, c.part.ID)
	if err != nil {
		return err
	}
	heap := replies{carrier: c, open: open, taken: map[int]bool{}}
	for _, file := range []string{so.Batch.OutputFile, so.Batch.ErrorFile} {
		if file == "" {
			continue
		}
		for reply, err := range c.provider.Replies(ctx, file) {
			if err == nil {
				err = heap.add(ctx, reply)
			}
			if err != nil {
				return cmp.Or(heap.settle(ctx), err)
			}
		}
	}
	switch {
	case len(heap.taken) == len(open):
		so.Ending.Rest = queue.RestLive
	case heap.unreadable || heap.seen < so.Batch.Answered:
		so.Ending = unanswered(queue.RestLost, "the answer is not in the files of the provider's batch, or cannot be read there")
	case so.Batch.Status == "failed":
		so.Ending = c.refused(job.Errorf(batchRefused, "the provider's batch failed: %s", cmp.Or(so.Batch.Message, so.Batch.Code, "it gave no cause")))
	default:
		so.Ending = unanswered(queue.RestLive, "the provider's batch ended as "+so.Batch.Status+", and had not answered every line")
	}
	return heap.settle(ctx)
}

// replies gathers those that are yet to be settled.
type replies struct {
	*carrier
	open  []int
	taken map[int]bool
	// seen counts all that name a line, settled or not.
	seen       int
	unreadable bool

	positions []int
	held      []batchapi.Reply
	bytes     int
}

func (r *replies) add(ctx context.Context, reply batchapi.Reply) error {
	position, err := strconv.Atoi(reply.CustomID[strings.LastIndexByte(reply.CustomID, '-')+1:])
	if err != nil || reply.CustomID != queue.LineID(r.part.Batch, position) {
		r.unreadable = true
		return nil //nolint:nilerr // The other lines are good.
	}
	r.seen++
	if _, isOpen := slices.BinarySearch(r.open, position); !isOpen || r.taken[position] {
		return nil
	}
	r.taken[position] = true
	r.positions, r.held, r.bytes = append(r.positions, position), append(r.held, reply), r.bytes+len(reply.Body)
	if len(r.held) < queue.MaxPerCall && r.bytes < chunkBytes {
		return nil
	}
	return r.settle(ctx)
}

func (r *replies) settle(ctx context.Context) error {
	positions, held := r.positions, r.held
	if r.positions, r.held, r.bytes = nil, nil, 0; len(held) == 0 {
		return nil
	}
	outcomes := make([]queue.LineOutcome, 0, len(held))
	var puts errgroup.Group
	puts.SetLimit(4 * parallelBlobs)
	for l, err := range r.readLines(ctx, positions) {
		if err != nil {
			return cmp.Or(puts.Wait(), err)
		}
		outcomes = append(outcomes, queue.LineOutcome{Line: l.position, Outcome: r.outcomeOf(ctx, l, held[len(outcomes)])})
		if outcome := &outcomes[len(outcomes)-1]; outcome.Failure == nil && !r.service.Queue.TakesResult(ctx, len(outcome.Result)) {
			puts.Go(func() error { return r.stash(ctx, outcome) })
		}
	}
	if err := puts.Wait(); err != nil {
		return err
	}
	return r.service.Queue.SettleLines(ctx, r.part.ID, outcomes)
}

// heard is told what a reply says of its call.
type heard struct{ queue.Outcome }

func (*heard) Chunk(string, json.RawMessage) {}
func (h *heard) Used(usage provider.Usage)   { h.Usage = work.UsageOf(usage) }
func (h *heard) Answered(requestID string)   { h.RequestID = requestID }

// outcomeOf judges a reply as that of a live call is judged.
func (c *carrier) outcomeOf(ctx context.Context, l line, reply batchapi.Reply) queue.Outcome {
	var h heard
	fail := func(message string) queue.Outcome {
		h.Failure = &queue.Failure{Error: job.Error{Code: queue.Unanswered, Message: message}}
		return h.Outcome
	}
	if reply.Status == 0 {
		said := dialect.ParseRefusal(0, nil, reply.Body)
		return fail("the provider's batch did not run the line: " + c.provider.Quote(ctx, cmp.Or(said.Message, said.Code)))
	}
	if l.request == nil || !l.wanted {
		if usage := protocol.CountedUsage(loose.At(loose.Decode(protocol.ValidUTF8(reply.Body)), "usage")); usage != (provider.Usage{}) {
			usage.Model = l.model
			h.Used(usage)
		}
		h.Answered(c.provider.Quote(ctx, reply.RequestID))
		outcome := fail("the line's input could not be read")
		outcome.Failure.Lost = h.Usage == nil && reply.Status/100 == 2
		return outcome
	}
	call := transport.Call{Server: c.provider.Server, Protocol: c.spoken, Request: l.request, Model: l.model, Run: &h}
	output, err := call.FromBatch(c.service.Traces.Within(ctx, l.record, ""), c.part.CreatedAt, reply.Status, reply.RequestID, reply.Body)
	if err == nil {
		h.Result, err = strictjson.Encode(protocol.Result[json.RawMessage]{
			Model: c.nameInBatch(l.model), Provider: c.part.Queue, Output: output, Via: protocol.ViaBatch, LatencySec: math.Round(time.Since(c.part.CreatedAt).Seconds()),
		})
	}
	if err != nil {
		h.Failure = work.Judge(err, 0)
	}
	return h.Outcome
}

// stash moves a result to the blob store. Until that works, the provider keeps it.
func (c *carrier) stash(ctx context.Context, outcome *queue.LineOutcome) error {
	outcome.Folder = blob.Folder(c.part.Tenant, queue.LineID(c.part.Batch, outcome.Line))
	outcome.Reserved = outcome.Folder + queue.NewID() + "/"
	if err := c.service.Queue.ReserveFolder(ctx, outcome.Reserved); err != nil {
		return err
	}
	result := outcome.Result
	outcome.Result, outcome.Output.ResultBlob, outcome.BlobBytes = nil, outcome.Reserved+"result", len(result)
	return store.BlobFailure(c.service.Blobs.Put(ctx, outcome.Output.ResultBlob, "application/json", bytes.NewReader(result)))
}
