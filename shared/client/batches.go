package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

// inlineBytes is how much of a batch goes in one request's body, unless one line is longer.
const inlineBytes = 1 << 20

// BatchState is where a batch stands.
type BatchState string

// The states of a batch. One that is done may have lines that failed.
const (
	BatchLoading   BatchState = "loading"
	BatchRejected  BatchState = "rejected"
	BatchRunning   BatchState = "running"
	BatchDone      BatchState = "done"
	BatchCancelled BatchState = "cancelled"
)

// Batch is many jobs that are counted, cancelled and read back together.
type Batch struct {
	ID     string      `json:"id"`
	Tenant string      `json:"tenant"`
	State  BatchState  `json:"state"`
	Counts BatchCounts `json:"counts"`
	// Loaded of its Total lines have become jobs. Total is 0 until the first have.
	Loaded    int       `json:"loaded"`
	Total     int       `json:"total"`
	CreatedAt time.Time `json:"created_at"`
	// FinishedAt is zero while a line is unfinished.
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Error says why it was rejected or cancelled, and Errors lists a rejected batch's bad lines.
	Error      *job.Error  `json:"error,omitempty"`
	Errors     []LineFault `json:"errors,omitempty"`
	MaxCostUSD *float64    `json:"max_cost_usd,omitempty"`
	job.Cost
}

// BatchCounts are a batch's loaded lines by their jobs' state.
type BatchCounts struct {
	Queued    int `json:"queued"`
	Running   int `json:"running"`
	Done      int `json:"done"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
}

// LineFault is what is wrong with a line. Line counts from 1.
type LineFault struct {
	Line    int    `json:"line"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// BatchOptions hold for all of a batch's lines. Each may be left out.
type BatchOptions struct {
	// IdempotencyKey is random if it is empty, so that a submit is safe to send again.
	IdempotencyKey      string
	Tenant, CallbackURL string
	Priority            job.Priority
	Keep, Deadline      time.Duration
	MaxCostUSD          *float64
	// FailBadLines runs the good lines, and makes each bad one a failed job.
	FailBadLines bool
	// Economy sends LLM lines through their provider's Batch API.
	Economy bool
	// LiveAfter is when an economy batch's unanswered lines run live.
	LiveAfter time.Duration
}

func (o BatchOptions) query() string {
	query := url.Values{}
	set := func(given bool, name, value string) {
		if given {
			query.Set(name, value)
		}
	}
	set(o.Tenant != "", "tenant", o.Tenant)
	set(o.CallbackURL != "", "callback_url", o.CallbackURL)
	set(o.Priority != "", "priority", string(o.Priority))
	set(o.Keep != 0, "keep", o.Keep.String())
	set(o.Deadline != 0, "deadline", o.Deadline.String())
	set(o.FailBadLines, "on_invalid", "fail_line")
	set(o.Economy, "economy", "true")
	set(o.LiveAfter != 0, "live_after", o.LiveAfter.String())
	if o.MaxCostUSD != nil {
		query.Set("max_cost_usd", strconv.FormatFloat(*o.MaxCostUSD, 'f', -1, 64))
	}
	return "?" + query.Encode()
}

func batchPath(id string) string { return Path("v1", "batches", id) }

// SubmitBatch queues the jobs in lines, which is JSON Lines and is read from its start. Up to 1 MiB is
// checked at once, and an *Error then lists the bad lines. More is uploaded, and a bad line then has the batch rejected.
func (c *Client) SubmitBatch(ctx context.Context, lines io.ReadSeeker, options BatchOptions) (batch Batch, err error) {
	if _, err := lines.Seek(0, io.SeekStart); err != nil {
		return batch, err
	}
	body, err := io.ReadAll(io.LimitReader(lines, inlineBytes+1))
	if err != nil {
		return batch, err
	}
	if len(body) > inlineBytes {
		source, err := c.Upload(ctx, Upload{Content: lines, ContentType: "application/x-ndjson", Tenant: options.Tenant})
		if err != nil {
			return batch, err
		}
		body = fmt.Appendf(nil, `{"source": %q}`, source)
	}
	once := http.Header{"Idempotency-Key": {cmp.Or(options.IdempotencyKey, rand.Text())}}
	err = c.postLines(ctx, "/v1/batches"+options.query(), once, body, &batch)
	return batch, err
}

// postLines sends a body as it stands, and must be safe to repeat.
func (c *Client) postLines(ctx context.Context, path string, header http.Header, body []byte, out any) error {
	return c.retry(ctx, func() error { return c.exchange(ctx, http.MethodPost, path, header, body, out) })
}

// Batch reads a batch as it is now.
func (c *Client) Batch(ctx context.Context, id string) (found Batch, err error) {
	err = c.insist(ctx, http.MethodGet, batchPath(id), nil, &found)
	return found, err
}

// FindBatch gives the batch that has an idempotency key, or ErrNotFound. An empty tenant is the key's own, or else "default".
func (c *Client) FindBatch(ctx context.Context, tenant, idempotencyKey string) (Batch, error) {
	var page struct{ Batches []Batch }
	query := url.Values{"idempotency_key": {idempotencyKey}, "tenant": {tenant}}
	if err := c.insist(ctx, http.MethodGet, "/v1/batches?"+query.Encode(), nil, &page); err != nil || len(page.Batches) == 0 {
		return Batch{}, cmp.Or(err, ErrNotFound)
	}
	return page.Batches[0], nil
}

// WaitBatch gives a batch once none of its lines is unfinished, however long that takes.
// Meanwhile watch, unless it is nil, sees it each second, or as seldom as twice a minute while nothing moves.
func (c *Client) WaitBatch(ctx context.Context, id string, watch func(Batch)) (found Batch, err error) {
	if watch == nil {
		err = c.Await(ctx, batchPath(id), &found)
		return found, err
	}
	for moved := time.Now(); ; {
		asked, before := time.Now(), found.Counts
		found = Batch{}
		if err := c.insist(ctx, http.MethodGet, batchPath(id)+"?wait="+leastPoll.String(), nil, &found); err != nil || !found.FinishedAt.IsZero() {
			return found, err
		}
		if watch(found); found.Counts != before {
			moved = time.Now()
		}
		if err := sleep(ctx, min(max(time.Since(moved)/10, leastPoll), longestWait)-time.Since(asked)); err != nil {
			return found, err
		}
	}
}

// CancelBatch stops a batch's unfinished lines. One that is done or rejected gives ErrConflict.
func (c *Client) CancelBatch(ctx context.Context, id string) (cancelled Batch, err error) {
	err = c.insist(ctx, http.MethodPost, batchPath(id)+"/cancel", nil, &cancelled)
	return cancelled, err
}

// DeleteBatch deletes a batch with its lines and their results.
func (c *Client) DeleteBatch(ctx context.Context, id string) error {
	return c.insist(ctx, http.MethodDelete, batchPath(id), nil, nil)
}

// BatchRetry says which of a batch's failed lines run again. The zero value means all but those whose outcome is unknown.
type BatchRetry struct {
	Code string `json:"code,omitempty"`
	// MaxCostUSD replaces the batch's cap.
	MaxCostUSD *float64 `json:"max_cost_usd,omitempty"`
}

// RetryBatch also gives how many lines stay failed. As Retry, it is sent once. A batch that is neither running nor done gives ErrConflict.
func (c *Client) RetryBatch(ctx context.Context, id string, which BatchRetry) (retried Batch, left int, err error) {
	var reply struct {
		Batch
		Left int `json:"left"`
	}
	err = c.Do(ctx, http.MethodPost, batchPath(id)+"/retry", which, &reply)
	return reply.Batch, reply.Left, err
}
