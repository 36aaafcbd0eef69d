package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

const (
	longestWait = 25 * time.Second
	// leastPoll spaces the reads when the API has no room for a wait, and answers at once.
	leastPoll = time.Second
)

func jobPath(id string) string { return Path("v1", "jobs", id) }

// Submit queues a job. A request without an idempotency key gets a random one, so that it is safe to send again.
func (c *Client) Submit(ctx context.Context, request job.Request) (accepted job.Job, err error) {
	request.IdempotencyKey = cmp.Or(request.IdempotencyKey, rand.Text())
	err = c.insist(ctx, http.MethodPost, "/v1/jobs", request, &accepted)
	return accepted, err
}

// Job reads a job as it is now.
func (c *Client) Job(ctx context.Context, id string) (found job.Job, err error) {
	err = c.insist(ctx, http.MethodGet, jobPath(id), nil, &found)
	return found, err
}

// Wait gives a job once it is final, however long that takes.
func (c *Client) Wait(ctx context.Context, id string) (ended job.Job, err error) {
	err = c.Await(ctx, jobPath(id), &ended)
	return ended, err
}

// Await decodes the job or the batch at path into out, once it has ended.
func (c *Client) Await(ctx context.Context, path string, out any) error {
	for {
		var reply json.RawMessage
		var found struct {
			State      job.State
			Counts     map[string]int
			FinishedAt time.Time `json:"finished_at"`
		}
		asked := time.Now()
		if err := c.insist(ctx, http.MethodGet, path+"?wait="+longestWait.String(), nil, &reply); err != nil {
			return err
		}
		if err := json.Unmarshal(reply, &found); err != nil {
			return err
		}
		// A cancelled batch has not ended until its lines have.
		if isBatch := found.Counts != nil; isBatch && !found.FinishedAt.IsZero() || !isBatch && found.State.Final() {
			return json.Unmarshal(reply, out)
		}
		if err := sleep(ctx, leastPoll-time.Since(asked)); err != nil {
			return err
		}
	}
}

// Result waits for a job, and decodes its result into out unless that is nil. A job that is not done gives a *JobError.
func (c *Client) Result(ctx context.Context, id string, out any) error {
	ended, err := c.Wait(ctx, id)
	switch {
	case err != nil:
		return err
	case ended.State != job.Done:
		return &JobError{ended}
	case out == nil:
		return nil
	}
	return json.Unmarshal(ended.Result, out)
}

// Cancel stops a job. One that is done or failed gives ErrConflict.
func (c *Client) Cancel(ctx context.Context, id string) (cancelled job.Job, err error) {
	err = c.insist(ctx, http.MethodPost, jobPath(id)+"/cancel", nil, &cancelled)
	return cancelled, err
}

// Retry runs a failed or cancelled job again. It is sent once: a second send could run the job a third time.
func (c *Client) Retry(ctx context.Context, id string) (retried job.Job, err error) {
	err = c.Do(ctx, http.MethodPost, jobPath(id)+"/retry", nil, &retried)
	return retried, err
}

// Signal gives a job a payload, for its next wait of that name. A job that is final gives ErrConflict.
func (c *Client) Signal(ctx context.Context, id, name string, payload any) error {
	path, once := jobPath(id)+Path("signals", name), rand.Text()
	return c.retry(ctx, func() error { return c.DoWithKey(ctx, http.MethodPost, path, once, payload, nil) })
}
