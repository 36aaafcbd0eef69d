package openai

import (
	"errors"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

// retryCount is how many tries of this request came before it. counted is false for a client that does not say.
func (c *completion) retryCount() (count int, counted bool) {
	count, err := strconv.Atoi(c.R.Header.Get("X-Stainless-Retry-Count"))
	return count, err == nil
}

// setDedupe gives the job the key by which its client's retries will find it.
func (c *completion) setDedupe() error {
	key, err := c.IdempotencyKey("")
	if err != nil {
		return err
	}
	if key != "" {
		c.job.Spec.IdempotencyKey = key
		c.job.Dedupe, err = submit.Idempotent(c.job.Tenant, key, []any{c.job.Kind, c.body})
		c.job.Dedupe.Mode = queue.JoinUnlessFailed
	} else if _, counted := c.retryCount(); counted {
		c.job.Dedupe = queue.Dedupe{Key: queue.Digest("openai", c.job.Tenant, c.KeyID, c.job.Kind, c.job.Queue, string(c.body)), Mode: queue.Replace}
	}
	return err
}

func (c *completion) keyedByBody() bool {
	return c.job.Dedupe.Key != "" && c.job.Spec.IdempotencyKey == ""
}

func (c *completion) submit() error {
	if count, _ := c.retryCount(); count > 0 && c.keyedByBody() {
		joins, err := c.firstTryMadeJob()
		if err != nil {
			return err
		}
		if joins {
			c.job.Dedupe.Mode = queue.JoinUnlessFailed
		}
	}
	submitted, err := c.Submitter.Submit(c.Ctx, c.job, true)
	if err == nil {
		c.last = *submitted.Record
		c.LogSubmit(submitted, c.job)
	}
	return err
}

// firstTryMadeJob keeps a retry from taking the answer to another, identical
// request, where its own first try was refused or that job is too old to be its own.
func (c *completion) firstTryMadeJob() (bool, error) {
	if refused, err := c.Queue.TakeRefusal(c.Ctx, c.job.Dedupe.Key); refused || err != nil {
		return false, err
	}
	earlier, err := c.Queue.Lookup(c.Ctx, c.job.Tenant, c.job.Dedupe.Key)
	if errors.Is(err, store.ErrNotFound) {
		return true, nil // The first try may be on its way yet.
	}
	return !earlier.State.Final() || time.Since(earlier.FinishedAt) < longestLifetime, err
}

// refused notes that this try made no job, and passes err on.
func (c *completion) refused(err error) error {
	if c.keyedByBody() && !errors.Is(err, store.ErrUnavailable) && c.R.Context().Err() == nil {
		_ = c.Queue.NoteRefusal(c.Ctx, c.job.Dedupe.Key) // Without the note, a retry may share an identical request's answer.
	}
	return err
}
