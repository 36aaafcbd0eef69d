package api

import (
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

func init() {
	register(route{
		pattern: "GET /v1/jobs", summary: "List jobs, newest first", allow: readers, handle: (*call).listJobs, reply: jobPage{},
		query: []parameter{
			{"queue", "Only this queue's"},
			{"state", "queued, running, done, failed or cancelled"},
			{"tenant", "Only this tenant's"},
			{"kind", "Only this kind's"},
			{"code", "Only failed jobs with this error code"},
			{"limit", "The most jobs in a page: 1 to 100, and 50 by default"},
			{"cursor", "The next_cursor of the page before"},
		},
	})
}

type jobPage struct {
	Jobs       []jobView `json:"jobs"`
	NextCursor string    `json:"next_cursor,omitempty" doc:"Absent on the last page. A page before that may be short, or empty"`
}

func (c *call) listJobs() error {
	filter, err := c.jobFilter()
	if err != nil {
		return err
	}
	size, err := c.intQuery("limit", 50, 1, queue.MaxPerCall)
	if err != nil {
		return err
	}
	cursor, err := c.intQuery("cursor", 0, 1, math.MaxInt)
	if err != nil {
		return job.Invalid("cursor", "is not the next_cursor of a page")
	}
	for ; ; size /= 2 {
		page, err := c.pageOfJobs(filter, queue.Cursor(cursor), size)
		if err != nil {
			return err
		}
		text, err := strictjson.Encode(page)
		if err != nil {
			return err
		}
		if len(text) <= maxReplyBytes || size == 1 {
			return c.reply(http.StatusOK, json.RawMessage(text))
		}
	}
}

func (c *call) jobFilter() (filter queue.Filter, err error) {
	filter = queue.Filter{Queue: c.query.Get("queue"), State: job.State(c.query.Get("state")), Code: c.query.Get("code"), Kind: c.query.Get("kind")}
	if filter.Tenant, err = c.tenantFilter(c.query.Get("tenant")); err != nil {
		return filter, err
	}
	if !slices.Contains([]job.State{"", job.Queued, job.Running, job.Done, job.Failed, job.Cancelled}, filter.State) {
		return filter, job.Invalid("state", "must be queued, running, done, failed or cancelled")
	}
	if filter.Queue != "" && !c.jobs.Queue.HasQueue(filter.Queue) {
		// A queue that is no longer configured may still have jobs.
		if _, err = c.jobs.Queue.Queue(c.ctx, c.caller.Tenant, filter.Queue); errors.Is(err, queue.ErrNotFound) {
			return filter, job.Invalid("queue", "there is no queue %.80q", filter.Queue)
		}
	}
	return filter, err
}

// pageOfJobs reads nothing from the blob store.
func (c *call) pageOfJobs(filter queue.Filter, cursor queue.Cursor, size int) (jobPage, error) {
	records, next, err := c.jobs.Queue.List(c.ctx, filter, cursor, size)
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
		if page.Jobs[i], err = c.viewJob(record); err != nil {
			return jobPage{}, err
		}
		page.Jobs[i].Omitted = omitted
	}
	return page, nil
}
