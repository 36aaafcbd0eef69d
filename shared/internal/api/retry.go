package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

type jobRetry struct {
	Input      json.RawMessage `json:"input,omitempty" doc:"Replaces the job's input, and is validated and routed as at a submit. A tenant's key may replace only what a tenant's key gave"`
	MaxCostUSD *float64        `json:"max_cost_usd,omitempty" doc:"Replaces the job's. What it has cost so far still counts"`
}

func (s *server) retryJob(c *web.Call) error {
	var asked jobRetry
	if err := c.DecodeOptional(&asked); err != nil {
		return err
	}
	record, err := s.Queue.Get(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"))
	if err == nil && (record.State == job.Failed || record.State == job.Cancelled) && record.Parent == "" {
		err = s.Submit.SetMaxCost(c.Ctx, c.Caller, record.ID, record.Spec.OwnScope, asked.MaxCostUSD)
		record.MaxCostUSD = cmp.Or(asked.MaxCostUSD, record.MaxCostUSD)
	}
	if err == nil && asked.Input != nil {
		record, err = s.Submit.RetryWith(c.Ctx, c.Caller, record, asked.Input)
	} else if err == nil {
		if err = s.jobs.MayRetry(c.Ctx, c.Caller, record); err == nil {
			record, err = s.Queue.Retry(c.Ctx, c.Caller.Tenant, record.ID)
		}
	}
	if err != nil {
		return web.Missing("job", err)
	}
	c.Log(slog.LevelInfo, "job retried", "job", record.ID)
	return s.replyJob(c, http.StatusOK, record)
}

// staysFailed keeps work that may have been done from being repeated with the rest. A bad line has none to repeat.
func staysFailed(failed queue.Record, code string) bool {
	return failed.Kind == queue.BadLineKind || code == "" && failed.Error != nil && failed.Error.Code == queue.OutcomeUnknown
}

type redriveFilter struct {
	Code         string    `json:"code,omitempty" doc:"Only jobs that failed with this error code. By default any but outcome_unknown"`
	Tenant       string    `json:"tenant,omitempty"`
	Kind         string    `json:"kind,omitempty"`
	Pattern      string    `json:"pattern,omitempty" doc:"Only jobs whose message has this pattern of GET /v1/failures"`
	FailedBefore time.Time `json:"failed_before,omitzero" doc:"Only jobs that failed before then. Sending it again then retries no job twice"`
}

func (f redriveFilter) passesOver(failed queue.Record) bool {
	return !f.FailedBefore.IsZero() && !failed.FinishedAt.Before(f.FailedBefore) ||
		f.Pattern != "" && (failed.Error == nil || queue.PatternOf(failed.Error.Message) != f.Pattern)
}

type redriven struct {
	Retried int `json:"retried"`
	Left    int `json:"left" doc:"Jobs that stay failed because their outcome is unknown, they are children or bad lines, or this key may not run them"`
}

func (s *server) redrive(c *web.Call) error {
	var asked redriveFilter
	if err := c.DecodeOptional(&asked); err != nil {
		return err
	}
	tenant, err := c.TenantFilter(asked.Tenant)
	if err = cmp.Or(err, c.Caller.MayRun(asked.Kind)); err != nil {
		return err
	}
	name := c.R.PathValue("name")
	if _, err := s.Queue.Queue(c.Ctx, c.Caller.Tenant, name); err != nil {
		return web.Missing("queue", err)
	}
	var done redriven
	err = s.redriveAll(c, queue.Filter{Queue: name, Tenant: tenant, Code: asked.Code, Kind: asked.Kind}, asked.passesOver, &done)
	c.Log(slog.LevelInfo, "queue redriven", "queue", name, "code", asked.Code, "tenant", tenant, "kind", asked.Kind, "retried", done.Retried, "left", done.Left)
	if err != nil {
		return unfinished(c, err)
	}
	return c.Reply(http.StatusOK, done)
}

func (s *server) redriveAll(c *web.Call, filter queue.Filter, passesOver func(queue.Record) bool, done *redriven) error {
	for page, err := range s.Queue.Failed(c.Ctx, filter) {
		if err != nil {
			return err
		}
		var ids []string
		for _, failed := range slices.DeleteFunc(page, passesOver) {
			err := s.jobs.MayRetry(c.Ctx, c.Caller, failed)
			if _, forbidden := errors.AsType[*submit.Forbidden](err); forbidden || failed.Parent != "" || staysFailed(failed, filter.Code) {
				done.Left++
			} else if err != nil {
				return err
			} else {
				ids = append(ids, failed.ID)
			}
		}
		retried, err := s.Queue.RetryMany(c.Ctx, filter.Tenant, ids)
		if done.Retried += retried; err != nil {
			return err
		}
	}
	return nil
}

type batchRetry struct {
	Code       string   `json:"code,omitempty" doc:"Only lines that failed with this error code. By default any but outcome_unknown"`
	MaxCostUSD *float64 `json:"max_cost_usd,omitempty" doc:"Replaces the batch's. What it has cost so far still counts"`
	AtMost     *int     `json:"at_most,omitempty" doc:"No more lines than this: those that failed first. Lines that failed in the same instant go together or not at all"`
}

type retriedBatch struct {
	batchView
	Left int `json:"left" doc:"Lines that stay failed because their outcome is unknown, or they are not valid"`
}

func (s *server) retryBatch(c *web.Call) error {
	var asked batchRetry
	if err := c.DecodeOptional(&asked); err != nil {
		return err
	}
	filter := queue.Filter{Batch: c.R.PathValue("id"), Tenant: c.Caller.Tenant, Code: asked.Code}
	atMost := *cmp.Or(asked.AtMost, new(math.MaxInt32))
	if err := checkCount("at_most", atMost); err != nil {
		return err
	}
	failedBy, left, err := s.checkFailedLines(c, filter, atMost)
	if err != nil {
		return err
	}
	if asked.MaxCostUSD != nil {
		if err := s.setBatchsMaxCost(c, filter.Batch, asked.MaxCostUSD); err != nil {
			return web.Missing("batch", err)
		}
	}
	batch, err := s.Queue.RetryBatch(c.Ctx, c.Caller.Tenant, filter.Batch, asked.Code, failedBy)
	if err != nil {
		return web.Missing("batch", err)
	}
	return c.Reply(http.StatusOK, retriedBatch{viewOfBatch(c, batch), left})
}

func (s *server) setBatchsMaxCost(c *web.Call, id string, usd *float64) error {
	batch, err := s.Queue.Batch(c.Ctx, c.Caller.Tenant, id)
	if err != nil {
		return err
	}
	return s.Submit.SetMaxCost(c.Ctx, c.Caller, id, batch.OwnScope, usd)
}

// checkFailedLines gives a time by which all that are to be retried had failed, or
// none if there are none. A line that fails later has not been checked, and must stay.
func (s *server) checkFailedLines(c *web.Call, filter queue.Filter, atMost int) (failedBy time.Time, left int, err error) {
	began, err := s.Queue.Now(c.Ctx)
	if err != nil {
		return time.Time{}, 0, err
	}
	var failedAt []time.Time
	for page, err := range s.Queue.Failed(c.Ctx, filter) {
		for i := 0; i < len(page) && err == nil; i++ {
			if staysFailed(page[i], filter.Code) {
				left++
			} else {
				failedBy, err = began, s.jobs.MayRetry(c.Ctx, c.Caller, page[i])
				failedAt = append(failedAt, page[i].FinishedAt)
			}
		}
		if err != nil {
			return time.Time{}, 0, err
		}
	}
	if len(failedAt) > atMost {
		slices.SortFunc(failedAt, time.Time.Compare)
		failedBy = slices.MinFunc([]time.Time{began, failedAt[atMost].Add(-time.Millisecond)}, time.Time.Compare)
	}
	return failedBy, left, nil
}
