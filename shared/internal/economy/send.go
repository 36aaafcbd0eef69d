package economy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/batchapi"
	"github.com/sluiceq/sluice/shared/internal/llm/transport"
	"github.com/sluiceq/sluice/shared/internal/platform/scratch"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// batchRefused is the code of a part that the provider would not take.
	batchRefused = "batch_refused"
	// soon is the wait for what takes moments: a batch to load, or a file to be checked.
	soon = time.Second
	// deployLeases is two minutes by default.
	deployLeases = 8
)

func (c *carrier) gather(ctx context.Context, so *journey) error {
	if c.settings.Batch == nil || !c.spoken.InBatch {
		if other, err := c.service.Queue.OtherConfigInForce(ctx); other || err != nil {
			return cmp.Or(err, handler.ErrNotHere)
		}
		// In a deploy, the API can have the new configuration a little before it is in force.
		if lease := c.service.Queue.Lease(); time.Since(c.part.CreatedAt) < deployLeases*lease {
			return later(lease / 10)
		}
		so.Ending = queue.Ending{Rest: queue.RestLive, Refused: true, Code: batchRefused, Message: "provider " + c.part.Queue + " has no batch in the configuration"}
		return nil
	}
	for {
		part, gathered, err := c.service.Queue.Gather(ctx, c.part.ID, c.batchAPI().Share())
		if err != nil {
			return err
		}
		switch c.part = part; gathered {
		case queue.GatheredFilling:
			return later(min(c.poll, soon))
		case queue.GatheredWaiting:
			return later(c.poll)
		case queue.GatheredSealed:
			if part.Lines == 0 {
				so.Ending.Rest = queue.RestLive
			}
			return nil
		case queue.GatheredMore:
		}
	}
}

// isTooLate ends a part that is not worth sending any more.
func (c *carrier) isTooLate(so *journey) bool {
	if c.part.Wanted == 0 {
		so.Ending.Rest = queue.RestLive
	} else if c.part.CancelIn <= 0 {
		so.Ending = queue.Ending{Rest: queue.RestLive, Code: cmp.Or(c.part.Code, queue.Unanswered), Message: cmp.Or(c.part.Message, "the provider's batch could not be made in time")}
	}
	return so.Ending.Rest != ""
}

// upload goes by way of a file, since the request must state its length and the lines may not fit in memory.
func (c *carrier) upload(ctx context.Context, so *journey) error {
	if c.isTooLate(so) {
		return nil
	}
	spool, err := scratch.New()
	if err != nil {
		return err
	}
	defer spool.Close()
	size, err := c.writeLines(ctx, spool)
	if err != nil {
		return err
	}
	if size == 0 {
		so.Ending.Rest = queue.RestLive
		return nil
	}
	if so.File, err = c.provider.Upload(ctx, c.fileName(), io.NewSectionReader(spool, 0, size), size); isForGood(err) {
		so.Ending, err = c.refused(err), nil
	}
	return err
}

// writeLines leaves out, and settles, the lines that have ended or cannot be read.
func (c *carrier) writeLines(ctx context.Context, to io.Writer) (size int64, _ error) {
	open, err := c.service.Queue.OpenLines(ctx, c.part.ID)
	if err != nil {
		return 0, err
	}
	file := bufio.NewWriter(to)
	for positions := range slices.Chunk(open, queue.MaxPerCall) {
		var leftOut []queue.LineOutcome
		for l, err := range c.readLines(ctx, positions) {
			if err != nil {
				return 0, err
			}
			text := c.requestLine(l)
			if text == nil {
				failure := &queue.Failure{Error: job.Error{Code: queue.Unanswered, Message: "the line could not be put into the provider's batch"}}
				leftOut = append(leftOut, queue.LineOutcome{Line: l.position, Outcome: queue.Outcome{Failure: failure}})
			}
			written, _ := file.Write(text) // Flush tells of an error.
			size += int64(written)
		}
		if len(leftOut) > 0 {
			if err := c.service.Queue.SettleLines(ctx, c.part.ID, leftOut); err != nil {
				return 0, err
			}
		}
	}
	return size, file.Flush()
}

func (c *carrier) requestLine(l line) []byte {
	if l.request == nil || !l.wanted {
		return nil
	}
	body, err := l.request.Body(c.nameInBatch(l.model), c.settings)
	if err != nil {
		return nil
	}
	text, err := batchapi.RequestLine(queue.LineID(c.part.Batch, l.position), c.provider.Endpoint(c.spoken), body)
	if err != nil {
		return nil
	}
	return text
}

func (c *carrier) nameInBatch(model string) string { return cmp.Or(c.batchAPI().Models[model], model) }

// intend is stored before the batch is asked for, and only the run that stores it may ask. So there is never a second.
func (c *carrier) intend(ctx context.Context, so *journey) (err error) {
	// The upload has taken time.
	if c.part, err = c.refresh(ctx, queue.Progress{}); err != nil || c.isTooLate(so) {
		return err
	}
	if so.File.Pending() {
		file, err := c.provider.File(ctx, so.File.ID)
		if err != nil || file.Pending() {
			return cmp.Or(err, error(later(min(c.poll, 5*soon))))
		}
	}
	if c.part.Held {
		return later(c.poll)
	}
	c.part, err = c.refresh(ctx, queue.Progress{Sent: true})
	c.mayCreate = err == nil
	return err
}

// refresh keeps what is known of the part if the call fails.
func (c *carrier) refresh(ctx context.Context, progress queue.Progress) (queue.Part, error) {
	part, err := c.service.Queue.NotePart(ctx, c.part.ID, progress)
	if err != nil {
		return c.part, err
	}
	return part, nil
}

// create leaves the journey without a batch or an ending where nobody knows whether the provider has made one.
func (c *carrier) create(ctx context.Context, so *journey) error {
	if !c.mayCreate {
		return nil
	}
	batch, err := c.provider.Create(ctx, so.File, c.spoken)
	refusal, refused := errors.AsType[*transport.Refused](err)
	switch {
	case err == nil:
		so.Batch = batch
	case refused && refusal.Cause.ProviderCode == batchapi.Crowded:
		so.Ending = c.again(refusal.Cause.Message, true)
	case isForGood(err):
		so.Ending = c.refused(err)
	case refused && (refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusUnauthorized), !refused && !handler.IsUnknown(err):
		so.Ending = c.again(troubleOf(err).Message, false)
	default:
		return err // The request may still be on its way, so a pause comes before the search.
	}
	return nil
}

// recover adopts the batch of a create whose reply was lost.
func (c *carrier) recover(ctx context.Context, so *journey) (err error) {
	if so.Batch.ID != "" {
		return nil
	}
	if so.Batch, err = c.provider.Find(ctx, so.File); err != nil || so.Batch.ID != "" {
		return err
	}
	// Without its file, a request that has yet to arrive can make none. One that came just before is found now.
	if err := c.provider.Delete(ctx, so.File.ID); err != nil {
		return err
	}
	if so.Batch, err = c.provider.Find(ctx, so.File); err == nil && so.Batch.ID == "" {
		so.Ending = c.again(cmp.Or(c.part.Message, "the provider has made no batch of the file"), false)
	}
	return err
}

func (c *carrier) again(message string, crowded bool) queue.Ending {
	return queue.Ending{Rest: queue.RestAgain, Code: batchRefused, Message: message, Crowded: crowded, PauseMillis: c.poll.Milliseconds()}
}

func (c *carrier) refused(err error) queue.Ending {
	return queue.Ending{Rest: queue.RestLive, Code: batchRefused, Message: troubleOf(err).Message, Refused: true}
}

// isForGood leaves out a refused key, which its operator will mend: half the price is worth the wait.
func isForGood(err error) bool {
	refusal, refused := errors.AsType[*transport.Refused](err)
	if !refused {
		return false
	}
	passing := []int{http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests}
	return refusal.Status == http.StatusNotImplemented || refusal.Status < http.StatusInternalServerError && !slices.Contains(passing, refusal.Status)
}
