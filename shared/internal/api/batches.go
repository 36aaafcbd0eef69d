package api

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit/conceal"
	"github.com/sluiceq/sluice/shared/job"
)

const jsonLines = "application/x-ndjson"

type batchView struct {
	ID              string              `json:"id"`
	Tenant          string              `json:"tenant"`
	State           queue.BatchState    `json:"state" enum:"loading,rejected,running,done,cancelled"`
	Counts          queue.Counts        `json:"counts" doc:"The loaded lines by their jobs' state"`
	Loaded          int                 `json:"loaded" doc:"How many lines have become jobs"`
	Total           int                 `json:"total" doc:"How many lines it has; 0 until the first are loaded"`
	CreatedAt       time.Time           `json:"created_at"`
	FinishedAt      time.Time           `json:"finished_at,omitzero" doc:"When the last line became final"`
	CallbackURL     string              `json:"callback_url,omitempty"`
	Error           *job.Error          `json:"error,omitempty" doc:"Why it was rejected or cancelled. One that could not be loaded to its end is cancelled"`
	Errors          []queue.LineFault   `json:"errors,omitempty" doc:"A rejected batch's bad lines, up to 100. A list of batches leaves them out"`
	MaxCostUSD      *float64            `json:"max_cost_usd,omitempty"`
	Economy         bool                `json:"economy,omitempty"`
	LiveAfter       job.Duration        `json:"live_after,omitempty"`
	ProviderBatches []providerBatchView `json:"provider_batches,omitempty" doc:"An economy batch's, oldest first. Only GET /v1/batches/{id} gives them"`
	job.Cost
}

type providerBatchView struct {
	Provider  string     `json:"provider"`
	Model     string     `json:"model"`
	ID        string     `json:"id,omitempty" doc:"The provider's own, once it has made the batch"`
	State     string     `json:"state" doc:"The provider's last word, such as in_progress. Before it has one, preparing; or not_made"`
	Lines     int        `json:"lines"`
	Answered  int        `json:"answered" doc:"As the provider counts"`
	CreatedAt time.Time  `json:"created_at"`
	Error     *job.Error `json:"error,omitempty" doc:"What keeps it back now, or why some of its lines went live"`
}

func viewOfPart(part queue.Part) providerBatchView {
	state := "preparing"
	if part.Rest != "" {
		state = "not_made"
	}
	return providerBatchView{
		Provider: part.Queue, Model: part.Model, ID: part.ProviderID, State: cmp.Or(part.State, state),
		Lines: part.Lines, Answered: part.Answered, CreatedAt: part.CreatedAt, Error: part.Trouble(),
	}
}

type batchPage struct {
	Batches    []batchView `json:"batches"`
	NextCursor string      `json:"next_cursor,omitempty"`
}

// batchFromFile is the body that names an uploaded file.
type batchFromFile struct {
	Source string `json:"source" doc:"An uploaded file of JSON Lines, as sluice://files/ID, of up to 1 GiB"`
	batches.Options
}

func viewOfBatch(c *web.Call, b queue.Batch) batchView {
	if !c.InScope(b.OwnScope) {
		b.CallbackURL = conceal.Address(b.CallbackURL)
	}
	return batchView{
		ID: b.ID, Tenant: b.Tenant, State: b.State, Counts: b.Counts, Loaded: b.Loaded, Total: b.Total,
		CreatedAt: b.CreatedAt, FinishedAt: b.FinishedAt, CallbackURL: b.CallbackURL, Error: b.Error, Errors: b.Faults,
		MaxCostUSD: money.InUSD(b.MaxCost), Cost: b.Money.Shown(), Economy: b.Economy, LiveAfter: job.Duration(b.LiveAfter),
	}
}

func (s *server) submitBatch(c *web.Call) error {
	request, err := batchRequest(c)
	if err != nil {
		return err
	}
	batch, repeated, err := batches.Submit(c.Ctx, s.Submit, c.Caller, request)
	if err != nil {
		return withBadLines(err)
	}
	c.Log(slog.LevelInfo, "batch submitted", "batch", batch.ID, "tenant", batch.Tenant, "repeated", repeated)
	c.W.Header().Set("Location", c.BaseURL()+"/v1/batches/"+batch.ID)
	if repeated {
		return c.Reply(http.StatusOK, viewOfBatch(c, batch))
	}
	return c.Reply(http.StatusAccepted, viewOfBatch(c, batch))
}

func (s *server) estimateBatch(c *web.Call) error {
	request, err := batchRequest(c)
	if err != nil {
		return err
	}
	estimate, err := batches.EstimateCost(c.Ctx, s.Submit, c.Caller, request)
	if err != nil {
		return withBadLines(err)
	}
	return c.Reply(http.StatusOK, estimate)
}

// withBadLines makes a batch's rejection a problem that lists them, and passes any other error on.
func withBadLines(err error) error {
	bad, ok := errors.AsType[batches.Rejection](err)
	if !ok {
		return err
	}
	p := web.ProblemOf(bad[0].Cause)
	p.Line, p.Detail, p.Errors = bad[0].Line, fmt.Sprintf("line %d: %s%s", bad[0].Line, p.Detail, bad.Others()), bad.Faults()
	return p
}

func batchRequest(c *web.Call) (request batches.Request, err error) {
	body, err := c.ReadBody()
	if err != nil {
		return request, err
	}
	var file batchFromFile
	if !namesSource(body) {
		request.Text = string(body)
	} else if err := web.DecodeJSON(body, &file); err != nil {
		return request, err
	} else if file.Source == "" {
		return request, job.Invalid("source", "must be an uploaded file, as sluice://files/ID")
	}
	keep, badKeep := c.DurationQuery("keep")
	deadline, badDeadline := c.DurationQuery("deadline")
	maxCost, badCost := c.NumberQuery("max_cost_usd")
	liveAfter, badLiveAfter := c.DurationQuery("live_after")
	economy, badEconomy := c.FlagQuery("economy")
	request.Source, request.Options = file.Source, batches.Options{
		Tenant: cmp.Or(file.Tenant, c.Query.Get("tenant")), CallbackURL: cmp.Or(file.CallbackURL, c.Query.Get("callback_url")),
		Keep: cmp.Or(file.Keep, job.Duration(keep)), Deadline: cmp.Or(file.Deadline, job.Duration(deadline)),
		Priority: cmp.Or(file.Priority, job.Priority(c.Query.Get("priority"))), OnInvalid: cmp.Or(file.OnInvalid, c.Query.Get("on_invalid")),
		MaxCostUSD: cmp.Or(file.MaxCostUSD, maxCost), Economy: file.Economy || economy, LiveAfter: cmp.Or(file.LiveAfter, job.Duration(liveAfter)),
	}
	request.IdempotencyKey, err = c.IdempotencyKey("")
	return request, cmp.Or(badKeep, badDeadline, badCost, badLiveAfter, badEconomy, err)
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

func (s *server) getBatch(c *web.Call) error {
	wait, err := c.DurationQuery("wait")
	if err != nil {
		return err
	}
	batch, err := s.Queue.Batch(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"))
	if err == nil && wait > 0 && !batch.Ended() {
		batch, err = await(c, batch, sharerOf(c, batch.Tenant, batch.OwnScope), wait, s.Queue.WaitForBatch)
	}
	var parts []queue.Part
	if err == nil && batch.Economy {
		parts, err = s.Queue.PartsOf(c.Ctx, batch.ID)
	}
	if err != nil {
		return web.Missing("batch", err)
	}
	view := viewOfBatch(c, batch)
	for _, part := range parts {
		view.ProviderBatches = append(view.ProviderBatches, viewOfPart(part))
	}
	return c.Reply(http.StatusOK, view)
}

func (s *server) cancelBatch(c *web.Call) error {
	batch, err := s.Queue.CancelBatch(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"))
	if err != nil {
		return web.Missing("batch", err)
	}
	return c.Reply(http.StatusOK, viewOfBatch(c, batch))
}

func (s *server) deleteBatch(c *web.Call) error {
	batch, err := s.Queue.Batch(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"))
	if err == nil {
		err = web.UnlessGone(s.Queue.DeleteBatch(c.Ctx, c.Caller.Tenant, batch.ID))
	}
	if err != nil {
		return web.Missing("batch", err)
	}
	c.Log(slog.LevelInfo, "batch deleted", "batch", batch.ID)
	return c.NoContent()
}

func (s *server) listBatches(c *web.Call) error {
	tenant, badTenant := c.TenantFilter(c.Query.Get("tenant"))
	cursor, badCursor := c.IntQuery("cursor", 0, 0, math.MaxInt)
	limit, badLimit := c.IntQuery("limit", 50, 1, queue.MaxPerCall)
	if err := cmp.Or(badTenant, badCursor, badLimit); err != nil {
		return err
	}
	found, next, err := s.findBatches(c, tenant, queue.Cursor(cursor), limit)
	if err != nil {
		return err
	}
	page := batchPage{Batches: []batchView{}}
	for _, batch := range found {
		batch.Faults = nil
		page.Batches = append(page.Batches, viewOfBatch(c, batch))
	}
	if next != 0 {
		page.NextCursor = strconv.FormatInt(int64(next), 10)
	}
	return c.Reply(http.StatusOK, page)
}

func (s *server) findBatches(c *web.Call, tenant string, cursor queue.Cursor, limit int) ([]queue.Batch, queue.Cursor, error) {
	if !c.Query.Has("idempotency_key") {
		return s.Queue.Batches(c.Ctx, tenant, cursor, limit)
	}
	tenant, key, err := keyQuery(c, tenant)
	if err != nil {
		return nil, 0, err
	}
	batch, err := batches.WithKey(c.Ctx, s.Queue, tenant, key)
	if err != nil || cursor > 0 && batch.Position >= cursor {
		return nil, 0, web.UnlessGone(err)
	}
	return []queue.Batch{batch}, 0, nil
}
