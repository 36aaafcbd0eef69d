package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

type jobPage struct {
	Jobs       []jobView `json:"jobs" doc:"Without their steps, and any input or result over 16 KiB"`
	NextCursor string    `json:"next_cursor,omitempty" doc:"Absent on the last page. A page before that is short if its jobs are large, or its search has taken 5s"`
}

func (s *server) listJobs(c *web.Call) error {
	filter, err := s.jobFilter(c)
	if err != nil {
		return err
	}
	size, err := c.IntQuery("limit", 50, 1, queue.MaxPerCall)
	if err != nil {
		return err
	}
	cursor, err := c.IntQuery("cursor", 0, 1, math.MaxInt)
	if err != nil {
		return job.Invalid("cursor", "is not the next_cursor of a page")
	}
	for ; ; size /= 2 {
		page, err := s.pageOfJobs(c, filter, queue.Cursor(cursor), size)
		if err != nil {
			return err
		}
		text, err := strictjson.Encode(page)
		if err != nil {
			return err
		}
		if len(text) <= web.MaxReplyBytes || size == 1 {
			return c.Reply(http.StatusOK, json.RawMessage(text))
		}
	}
}

func (s *server) jobFilter(c *web.Call) (filter queue.Filter, err error) {
	filter = queue.Filter{Queue: c.Query.Get("queue"), Code: c.Query.Get("code"), Kind: c.Query.Get("kind")}
	if filter.Tenant, err = c.TenantFilter(c.Query.Get("tenant")); err != nil {
		return filter, err
	}
	if filter.State, err = stateQuery(c); err != nil {
		return filter, err
	}
	if filter.Batch = c.Query.Get("batch"); c.Query.Has("batch") {
		batch, err := s.Queue.Batch(c.Ctx, filter.Tenant, filter.Batch)
		if err != nil {
			return filter, web.Missing("batch", err)
		}
		filter.Tenant = batch.Tenant
	}
	if filter.Among, err = s.relatives(c, filter.Tenant); err != nil {
		return filter, err
	}
	if c.Query.Has("idempotency_key") {
		tenant, key, err := keyQuery(c, filter.Tenant)
		if err != nil {
			return filter, err
		}
		filter.Tenant, filter.Key = tenant, submit.DedupeKey(tenant, key)
	}
	if filter.Queue != "" && !s.Queue.HasQueue(filter.Queue) {
		// A queue that is no longer configured may still have jobs.
		if _, err = s.Queue.Queue(c.Ctx, c.Caller.Tenant, filter.Queue); errors.Is(err, store.ErrNotFound) {
			return filter, job.Invalid("queue", "there is no queue %.80q", filter.Queue)
		}
	}
	return filter, err
}

// relatives gives the ids that a graph or a parent narrows a list to, or nil if the query names neither.
func (s *server) relatives(c *web.Call, tenant string) ([]string, error) {
	named := slices.DeleteFunc([]string{"graph", "parent", "batch", "idempotency_key"}, func(name string) bool { return !c.Query.Has(name) })
	switch {
	case !c.Query.Has("graph") && !c.Query.Has("parent"):
		return nil, nil
	case len(named) > 1:
		return nil, job.Invalid(named[0], "cannot be given with %s", named[1])
	case c.Query.Has("graph"):
		stem := c.Query.Get("graph")
		return submit.PossibleIDs(stem), submit.CheckText("graph", stem, submit.MaxKeyBytes)
	}
	parent, err := s.Queue.Get(c.Ctx, tenant, c.Query.Get("parent"))
	if err != nil {
		return nil, web.Missing("job", err)
	}
	steps, err := s.Queue.Steps(c.Ctx, parent, false)
	children := []string{}
	for _, step := range steps {
		children = append(children, step.Children...)
	}
	return children, err
}

func stateQuery(c *web.Call) (job.State, error) {
	state := job.State(c.Query.Get("state"))
	if !slices.Contains([]job.State{"", job.Queued, job.Running, job.Done, job.Failed, job.Cancelled}, state) {
		return "", job.Invalid("state", "must be queued, running, done, failed or cancelled")
	}
	return state, nil
}

// keyQuery gives the idempotency key that a list is narrowed to, and the tenant whose key a submit would take it for.
func keyQuery(c *web.Call, named string) (tenant, key string, err error) {
	if key = c.Query.Get("idempotency_key"); key == "" {
		return "", "", job.Invalid("idempotency_key", "is empty")
	}
	return cmp.Or(named, submit.DefaultTenant), key, submit.CheckText("idempotency_key", key, submit.MaxKeyBytes)
}

// pageOfJobs reads nothing from the blob store.
func (s *server) pageOfJobs(c *web.Call, filter queue.Filter, cursor queue.Cursor, size int) (jobPage, error) {
	records, next, err := s.Queue.List(c.Ctx, filter, cursor, size)
	if err != nil {
		return jobPage{}, err
	}
	page := jobPage{Jobs: make([]jobView, len(records))}
	if next != 0 {
		page.NextCursor = strconv.FormatInt(int64(next), 10)
	}
	for i, record := range records {
		var omitted []string
		if record.Spec.InputBlob != "" {
			record.Spec.InputBlob, omitted = "", append(omitted, "input")
		}
		if record.Output.ResultBlob != "" {
			record.Output, omitted = queue.Output{}, append(omitted, "result")
		}
		if page.Jobs[i], err = s.viewJob(c, record); err != nil {
			return jobPage{}, err
		}
		page.Jobs[i].Omitted = append(omitted, page.Jobs[i].Omitted...)
	}
	return page, nil
}
