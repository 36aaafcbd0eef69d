package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	jsonLines = "application/x-ndjson"
	// briefResults is the most lines that are read without counting as a stream.
	briefResults = 1000
)

type batchView struct {
	ID          string           `json:"id"`
	Tenant      string           `json:"tenant"`
	State       queue.BatchState `json:"state" enum:"loading,rejected,running,done,cancelled"`
	Counts      queue.Counts     `json:"counts" doc:"The loaded lines by their jobs' state"`
	Loaded      int              `json:"loaded" doc:"How many lines have become jobs"`
	Total       int              `json:"total" doc:"How many lines it has; 0 until the first are loaded"`
	CreatedAt   time.Time        `json:"created_at"`
	FinishedAt  time.Time        `json:"finished_at,omitzero" doc:"When the last line became final"`
	CallbackURL string           `json:"callback_url,omitempty"`
	Error       *job.Error       `json:"error,omitempty" doc:"Why it was rejected or cancelled"`
}

type batchPage struct {
	Batches    []batchView `json:"batches"`
	NextCursor string      `json:"next_cursor,omitempty"`
}

// batchFromFile is the body that names an uploaded file.
type batchFromFile struct {
	Source string `json:"source" doc:"An uploaded file of JSON Lines, as sluice://files/ID"`
	batches.Options
}

func init() {
	register(
		route{
			pattern: "POST /v1/batches", summary: "Submit a batch, as JSON Lines or as an uploaded file", allow: submitters, handle: (*call).submitBatch,
			query: []parameter{
				{"callback_url", "Gets one signed webhook when the batch ends"}, {"tenant", "The tenant of the batch and of every line"},
				{"keep", "How long the results are kept, from the batch's end"},
				{"priority", "For the lines that give none"}, {"deadline", "For the lines that give none"},
			},
			headers: []parameter{{"Idempotency-Key", "A repeated key returns the tenant's earlier batch"}},
			body:    batchFromFile{}, bodyMedia: jsonLines, reply: batchView{}, status: http.StatusAccepted,
		},
		route{
			pattern: "GET /v1/batches", summary: "List batches, newest first", allow: readers, handle: (*call).listBatches, reply: batchPage{},
			query: []parameter{{"tenant", "Only this tenant's"}, {"cursor", "The last page's next_cursor"}, {"limit", "At most 100; 50 by default"}},
		},
		route{pattern: "GET /v1/batches/{id}", summary: "Read a batch", allow: readers, handle: onBatch((*queue.Store).Batch), reply: batchView{}},
		route{
			pattern: "GET /v1/batches/{id}/results", summary: "Read a batch's results in input order", allow: readers, handle: (*call).streamResults,
			query: []parameter{{"offset", "How many lines to pass over"}, {"limit", "The most lines to give; all by default"}},
			reply: batches.Result{}, replyMedia: jsonLines,
		},
		route{
			pattern: "POST /v1/batches/{id}/cancel", summary: "Cancel a batch's unfinished jobs", allow: submitters,
			handle: onBatch((*queue.Store).CancelBatch), reply: batchView{},
		},
		route{
			pattern: "POST /v1/batches/{id}/retry", summary: "Retry a batch's failed jobs", allow: submitters,
			handle: onBatch((*queue.Store).RetryBatch), reply: batchView{},
		},
	)
}

func viewOfBatch(b queue.Batch) batchView {
	return batchView{
		ID: b.ID, Tenant: b.Tenant, State: b.State, Counts: b.Counts, Loaded: b.Loaded, Total: b.Total,
		CreatedAt: b.CreatedAt, FinishedAt: b.FinishedAt, CallbackURL: b.CallbackURL, Error: b.Error,
	}
}

func (c *call) submitBatch() error {
	request, err := c.batchRequest()
	if err != nil {
		return err
	}
	batch, repeated, err := batches.Submit(c.ctx, c.jobs, c.caller, request)
	if bad, ok := errors.AsType[*batches.LineError](err); ok {
		p := problemOf(bad.Cause)
		p.Line, p.Detail = bad.Line, fmt.Sprintf("line %d: %s", bad.Line, p.Detail)
		return p
	}
	if err != nil {
		return err
	}
	c.log(slog.LevelInfo, "batch submitted", "batch", batch.ID, "tenant", batch.Tenant, "repeated", repeated)
	c.w.Header().Set("Location", c.baseURL()+"/v1/batches/"+batch.ID)
	if repeated {
		return c.reply(http.StatusOK, viewOfBatch(batch))
	}
	return c.reply(http.StatusAccepted, viewOfBatch(batch))
}

func (c *call) batchRequest() (request batches.Request, err error) {
	body, err := c.readBody()
	if err != nil {
		return request, err
	}
	var file batchFromFile
	if !namesSource(body) {
		request.Text = string(body)
	} else if err := decodeJSON(body, &file); err != nil {
		return request, err
	} else if file.Source == "" {
		return request, job.Invalid("source", "must be an uploaded file, as sluice://files/ID")
	}
	keep, badKeep := c.durationQuery("keep")
	deadline, badDeadline := c.durationQuery("deadline")
	request.Source, request.Options = file.Source, batches.Options{
		Tenant: cmp.Or(file.Tenant, c.query.Get("tenant")), CallbackURL: cmp.Or(file.CallbackURL, c.query.Get("callback_url")),
		Keep: cmp.Or(file.Keep, job.Duration(keep)), Deadline: cmp.Or(file.Deadline, job.Duration(deadline)),
		Priority: cmp.Or(file.Priority, job.Priority(c.query.Get("priority"))),
	}
	request.IdempotencyKey, err = c.idempotencyKey("")
	return request, cmp.Or(badKeep, badDeadline, err)
}

// namesSource tells {"source": …} from lines by the body itself, since curl calls either a form.
func namesSource(body []byte) bool {
	members, _ := strictjson.Members(bytes.TrimPrefix(body, []byte("\uFEFF")))
	hasSource := false
	for _, member := range members {
		if member.Name == "kind" || member.Name == "url" {
			return false
		}
		hasSource = hasSource || member.Name == "source"
	}
	return hasSource
}

func onBatch(act func(store *queue.Store, ctx context.Context, tenant, id string) (queue.Batch, error)) func(*call) error {
	return func(c *call) error {
		batch, err := act(c.jobs.Queue, c.ctx, c.caller.Tenant, c.r.PathValue("id"))
		if err != nil {
			return missing("batch", err)
		}
		return c.reply(http.StatusOK, viewOfBatch(batch))
	}
}

func (c *call) listBatches() error {
	tenant, badTenant := c.tenantFilter(c.query.Get("tenant"))
	cursor, badCursor := c.intQuery("cursor", 0, 0, math.MaxInt)
	limit, badLimit := c.intQuery("limit", 50, 1, queue.MaxPerCall)
	if err := cmp.Or(badTenant, badCursor, badLimit); err != nil {
		return err
	}
	found, next, err := c.jobs.Queue.Batches(c.ctx, tenant, queue.Cursor(cursor), limit)
	if err != nil {
		return err
	}
	page := batchPage{Batches: []batchView{}}
	for _, batch := range found {
		page.Batches = append(page.Batches, viewOfBatch(batch))
	}
	if next != 0 {
		page.NextCursor = strconv.FormatInt(int64(next), 10)
	}
	return c.reply(http.StatusOK, page)
}

func (c *call) streamResults() error {
	offset, badOffset := c.intQuery("offset", 0, 0, math.MaxInt32)
	limit, badLimit := c.intQuery("limit", batches.MaxLines, 1, math.MaxInt32)
	if err := cmp.Or(badOffset, badLimit); err != nil {
		return err
	}
	batch, err := c.jobs.Queue.Batch(c.ctx, c.caller.Tenant, c.r.PathValue("id"))
	if err != nil {
		return missing("batch", err)
	}
	if min(limit, batch.Loaded-offset) > briefResults {
		release, err := c.holdStream()
		if err != nil {
			return err
		}
		defer release()
	}
	c.w.Header().Set("Content-Type", jsonLines)
	out := bufio.NewWriterSize(c.w, 64<<10)
	for result, err := range batches.Results(c.ctx, c.jobs, batch, offset, limit, c.baseURL()) {
		var text []byte
		if err == nil {
			text, err = strictjson.Encode(result)
		}
		if err != nil {
			return missing("batch", err)
		}
		if _, err := out.Write(append(text, '\n')); err != nil {
			return err
		}
	}
	return out.Flush()
}
