package api

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/events"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/internal/submit/conceal"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// maxWait leaves API Gateway's 29 s room for the last read and the reply.
	maxWait = 25 * time.Second
	// maxPayloadBytes of input and result leave a buffered reply room for the rest of the job.
	maxPayloadBytes = web.MaxBodyBytes
)

type jobView struct {
	job.Job
	Graph   string   `json:"graph,omitempty" doc:"The graph that it is in. GET /v1/jobs?graph= lists its jobs"`
	Name    string   `json:"name,omitempty" doc:"Its name in that graph"`
	Omitted []string `json:"omitted,omitempty" doc:"input or result, where too large for this reply, and steps. GET /v1/jobs/{id} gives them all"`
}

func (s *server) submitJob(c *web.Call) error {
	var request job.Request
	err := c.Decode(&request)
	if err != nil {
		return err
	}
	if request.IdempotencyKey, err = c.IdempotencyKey(request.IdempotencyKey); err != nil {
		return err
	}
	prepared, err := s.Submit.Prepare(c.Ctx, c.Caller, request)
	if err != nil {
		return err
	}
	submitted, err := s.Submit.Submit(c.Ctx, prepared, true)
	if err != nil {
		return err
	}
	c.LogSubmit(submitted, prepared)
	c.W.Header().Set("Location", c.BaseURL()+"/v1/jobs/"+submitted.ID)
	if submitted.Repeated {
		return s.replyJob(c, http.StatusOK, *submitted.Record)
	}
	submitted.Record.Input, submitted.Record.Spec.InputBlob = prepared.Input, ""
	return s.replyJob(c, http.StatusAccepted, *submitted.Record)
}

// getJob is never cut short: on AWS its reply is streamed.
func (s *server) getJob(c *web.Call) error {
	wait, err := c.DurationQuery("wait")
	if err != nil {
		return err
	}
	record, err := s.Queue.Get(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"))
	if err == nil && wait > 0 && !record.State.Final() {
		record, err = await(c, record, sharerOf(c, record.Tenant, record.Spec.OwnScope), wait, s.Queue.Wait)
	}
	if err != nil {
		return web.Missing("job", err)
	}
	view, err := s.viewJob(c, record)
	if err != nil {
		return err
	}
	steps, err := s.Queue.Steps(c.Ctx, record, false)
	if view.Omitted = nil; err != nil {
		return err
	}
	for _, step := range steps {
		view.Steps = append(view.Steps, step.StepRecord)
	}
	return c.Reply(http.StatusOK, view)
}

// await calls wait within the limits of waiting. If too many are waiting, it gives what was read before.
func await[T any](c *web.Call, before T, sharer string, patience time.Duration, wait func(context.Context, string, string, time.Duration) (T, error)) (T, error) {
	release, err := c.HoldWait(sharer)
	if release == nil {
		c.W.Header().Set("Retry-After", "1")
		return before, err
	}
	defer release()
	after, err := wait(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"), min(patience, maxWait))
	return after, cmp.Or(err, c.StillAdmitted())
}

// sharerOf gives the tenant whose share of the slots a reader of a job or batch draws on. Those who name no tenants need no shares.
func sharerOf(c *web.Call, tenant string, ownScope bool) string {
	if tenant == submit.DefaultTenant && !ownScope {
		return c.Caller.Tenant
	}
	return tenant
}

func (s *server) viewJob(c *web.Call, record queue.Record) (jobView, error) {
	whole, err := s.jobs.Whole(c.Ctx, record, c.BaseURL())
	if err != nil {
		return jobView{}, err
	}
	// The credentials in the child of a tenant's job may be that tenant's, or the worker's.
	mixed := record.Parent != "" && record.Spec.OwnScope
	if mixed || !c.InScope(record.Spec.OwnScope) {
		whole.CallbackURL = conceal.Address(whole.CallbackURL)
	}
	if mixed || !c.InScope(record.Spec.OwnScope && !record.Spec.BackendInput) {
		whole.Input = conceal.Input(whole.Kind, whole.Input)
	}
	// The job may have just been accepted, and that must be said even without a link.
	if key, err := s.signingKey(c); err == nil {
		whole.EventsURL = events.Link{Opens: events.OpensEvents, Job: record.ID, KeyID: c.KeyID}.URL(key, c.BaseURL())
		whole.SocketURL = s.socketURL(c, key, record.ID)
	}
	view := jobView{Job: whole, Graph: submit.GraphOf(record), Name: record.Spec.Name}
	if record.StepCount > 0 {
		view.Omitted = []string{"steps"}
	}
	return view, nil
}

// replyJob leaves out a result that would not fit a buffered reply. An input always fits.
func (s *server) replyJob(c *web.Call, status int, record queue.Record) error {
	view, err := s.viewJob(c, record)
	if err != nil {
		return err
	}
	if view.Result != nil && len(view.Input)+len(view.Result) > maxPayloadBytes {
		view.Result, view.Omitted = nil, append(view.Omitted, "result")
	}
	return c.Reply(status, view)
}

func (s *server) cancelJob(c *web.Call) error {
	record, err := s.Queue.Cancel(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"))
	if err != nil {
		return web.Missing("job", err)
	}
	c.Log(slog.LevelInfo, "job cancelled", "job", record.ID)
	return s.replyJob(c, http.StatusOK, record)
}

func (s *server) deleteJob(c *web.Call) error {
	record, err := s.Queue.Get(c.Ctx, c.Caller.Tenant, c.R.PathValue("id"))
	if err == nil {
		err = batches.ForgetLine(c.Ctx, s.Submit, record)
	}
	if err == nil {
		err = web.UnlessGone(s.Queue.Delete(c.Ctx, c.Caller.Tenant, record.ID))
	}
	if err != nil {
		return web.Missing("job", err)
	}
	c.Log(slog.LevelInfo, "job deleted", "job", record.ID)
	if record.Spec.InputBlob != "" || record.StepCount > 0 || record.Output != (queue.Output{}) {
		s.deleteBlobsNow(c, blob.Folder(record.Tenant, record.ID))
	}
	return c.NoContent()
}

// deleteBlobsNow ends the links into a folder that is already in the trash.
func (s *server) deleteBlobsNow(c *web.Call, folder string) {
	if err := s.Blobs.DeleteFolder(c.Ctx, folder); err != nil {
		c.Log(slog.LevelWarn, "blobs stay until the reaper deletes them", "folder", folder, "error", err)
	}
}
