package api

import (
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// maxWait leaves API Gateway's 29 s room for the last read and the reply.
	maxWait = 25 * time.Second
	// maxPayloadBytes of input and result leave a buffered reply room for the rest of the job.
	maxPayloadBytes = maxBodyBytes
)

func init() {
	register(
		route{
			pattern: "POST /v1/jobs", summary: "Submit a job", allow: submitters, handle: (*call).submitJob,
			headers: []parameter{{"Idempotency-Key", "The same as idempotency_key"}, {"traceparent", "W3C trace context, passed on to the job's calls"}},
			body:    job.Request{}, reply: jobView{}, status: http.StatusAccepted,
		},
		route{
			pattern: "GET /v1/jobs/{id}", summary: "Read a whole job", allow: readers, handle: (*call).getJob, reply: jobView{},
			query: []parameter{{"wait", "Answer as soon as the job is final, or after this long: 25s at most"}},
		},
		route{pattern: "POST /v1/jobs/{id}/cancel", summary: "Cancel a job", allow: submitters, handle: (*call).cancelJob, reply: jobView{}},
		route{pattern: "POST /v1/jobs/{id}/retry", summary: "Retry a failed or cancelled job", allow: submitters, handle: (*call).retryJob, reply: jobView{}},
		route{pattern: "DELETE /v1/jobs/{id}", summary: "Cancel and erase a job", allow: submitters, handle: (*call).deleteJob, status: http.StatusNoContent},
	)
}

type jobView struct {
	job.Job
	Omitted []string `json:"omitted,omitempty" doc:"input or result, where too large for this reply. GET /v1/jobs/{id} gives both"`
}

func (c *call) submitJob() error {
	var request job.Request
	err := c.decode(&request)
	if err != nil {
		return err
	}
	if request.IdempotencyKey, err = c.idempotencyKey(request.IdempotencyKey); err != nil {
		return err
	}
	prepared, err := c.jobs.Prepare(c.caller, request)
	if err != nil {
		return err
	}
	submitted, err := c.jobs.Submit(c.ctx, prepared, true)
	if err != nil {
		return err
	}
	c.logSubmit(submitted, prepared)
	c.w.Header().Set("Location", c.baseURL()+"/v1/jobs/"+submitted.ID)
	if submitted.Repeated {
		return c.replyJob(http.StatusOK, *submitted.Record)
	}
	submitted.Record.Input, submitted.Record.Spec.InputBlob = prepared.Input, ""
	return c.replyJob(http.StatusAccepted, *submitted.Record)
}

func (c *call) logSubmit(submitted queue.Submitted, sent queue.NewJob) {
	c.log(slog.LevelInfo, "job submitted", "job", submitted.ID, "kind", sent.Kind, "queue", sent.Queue, "tenant", sent.Tenant, "repeated", submitted.Repeated)
}

// getJob is never cut short: on AWS its reply is streamed.
func (c *call) getJob() error {
	wait, err := c.durationQuery("wait")
	if err != nil {
		return err
	}
	var record queue.Record
	if wait > 0 {
		record, err = c.jobs.Queue.Wait(c.ctx, c.caller.Tenant, c.r.PathValue("id"), min(wait, maxWait))
	} else {
		record, err = c.jobs.Queue.Get(c.ctx, c.caller.Tenant, c.r.PathValue("id"))
	}
	if err != nil {
		return missing("job", err)
	}
	view, err := c.viewJob(record)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, view)
}

func (c *call) viewJob(record queue.Record) (jobView, error) {
	whole, err := c.jobs.Whole(c.ctx, record, c.baseURL())
	if err != nil {
		return jobView{}, err
	}
	// The job may have just been accepted, and that must be said even without a link.
	if key, err := c.signingKey(); err == nil {
		whole.EventsURL = c.eventsURL(key, record.ID)
	}
	return jobView{Job: whole}, nil
}

// replyJob leaves out a result that would not fit a buffered reply. An input always fits.
func (c *call) replyJob(status int, record queue.Record) error {
	view, err := c.viewJob(record)
	if err != nil {
		return err
	}
	if view.Result != nil && len(view.Input)+len(view.Result) > maxPayloadBytes {
		view.Result, view.Omitted = nil, []string{"result"}
	}
	return c.reply(status, view)
}

func (c *call) cancelJob() error {
	record, err := c.jobs.Queue.Cancel(c.ctx, c.caller.Tenant, c.r.PathValue("id"))
	if err != nil {
		return missing("job", err)
	}
	c.log(slog.LevelInfo, "job cancelled", "job", record.ID)
	return c.replyJob(http.StatusOK, record)
}

func (c *call) retryJob() error {
	id := c.r.PathValue("id")
	if len(c.caller.Kinds) > 0 {
		record, err := c.jobs.Queue.Get(c.ctx, c.caller.Tenant, id)
		if err == nil {
			err = c.mayRun(record.Kind)
		}
		if err != nil {
			return missing("job", err)
		}
	}
	record, err := c.jobs.Queue.Retry(c.ctx, c.caller.Tenant, id)
	if err != nil {
		return missing("job", err)
	}
	c.log(slog.LevelInfo, "job retried", "job", id)
	return c.replyJob(http.StatusOK, record)
}

// mayRun keeps a key from running, by a retry, a kind that it may not submit.
func (c *call) mayRun(kind string) error {
	if len(c.caller.Kinds) > 0 && !slices.Contains(c.caller.Kinds, kind) {
		return refuseField(http.StatusForbidden, "kind", "this key may run only "+strings.Join(c.caller.Kinds, ", "))
	}
	return nil
}

func (c *call) deleteJob() error {
	record, err := c.jobs.Queue.Get(c.ctx, c.caller.Tenant, c.r.PathValue("id"))
	if err == nil {
		err = unlessGone(c.jobs.Queue.Delete(c.ctx, c.caller.Tenant, record.ID))
	}
	if err != nil {
		return missing("job", err)
	}
	c.log(slog.LevelInfo, "job deleted", "job", record.ID)
	if record.Spec.InputBlob != "" || record.Output != (queue.Output{}) {
		c.deleteBlobsNow(blob.Folder(record.Tenant, record.ID))
	}
	return c.noContent()
}

// deleteBlobsNow ends the links into a folder that is already in the trash.
func (c *call) deleteBlobsNow(folder string) {
	if err := c.jobs.Blobs.DeleteFolder(c.ctx, folder); err != nil {
		c.log(slog.LevelWarn, "blobs stay until the reaper deletes them", "folder", folder, "error", err)
	}
}
