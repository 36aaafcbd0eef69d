package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/remote"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// workersShare is the name under which claims have a tenant's share of the waits.
const workersShare = "sluice:workers"

type claimedJobs struct {
	Jobs []remote.Job `json:"jobs"`
}

type heartbeatReply struct {
	Stop []string `json:"stop" doc:"The leases that are no longer the caller's"`
}

type finishReply struct {
	Stale []string `json:"stale" doc:"The leases of jobs whose outcomes came too late. A lone one gets 409"`
}

// forWorker makes a handler of a function from a worker's request to its reply.
func forWorker[Request, Reply any](s *server, handle func(*web.Call, remote.Call, Request) (Reply, error)) func(*web.Call) error {
	return func(c *web.Call) error {
		var request Request
		if err := c.Decode(&request); err != nil {
			return err
		}
		secret, err := s.signingKey(c)
		if err != nil {
			return err
		}
		call := remote.Call{Queue: s.Queue, Blobs: s.Blobs, Submit: s.Submit, Links: s.Links, Caller: c.Caller, Secret: secret}
		call.Links.LocalURL = c.BaseURL()
		reply, err := handle(c, call, request)
		if errors.Is(err, remote.ErrStale) {
			p := web.RefuseField(http.StatusConflict, "", err.Error())
			p.Code = "stale_lease"
			return p
		}
		if err != nil {
			return err
		}
		return c.Reply(http.StatusOK, reply)
	}
}

func claimJobs(c *web.Call, call remote.Call, claim remote.Claim) (claimedJobs, error) {
	key, err := c.IdempotencyKey("")
	if err = cmp.Or(err, call.Check(claim)); err != nil {
		return claimedJobs{}, err
	}
	id, wait := c.KeyID+" "+cmp.Or(key, queue.NewID()), min(claim.Wait, job.Duration(maxWait))
	claim.Worker, claim.Wait = cmp.Or(strings.TrimSpace(claim.Worker), c.KeyID, "admin"), 0
	// Only a claim that finds nothing needs one of the waits.
	jobs, err := call.Claim(c.Ctx, id, claim, func() error { return nil })
	if err == nil && len(jobs) == 0 && wait > 0 {
		var release func()
		if release, err = c.HoldWait(workersShare); release == nil {
			c.W.Header().Set("Retry-After", "1")
		} else {
			defer release()
			claim.Wait = wait
			jobs, err = call.Claim(c.Ctx, id, claim, c.StillAdmitted)
		}
	}
	return claimedJobs{Jobs: append([]remote.Job{}, jobs...)}, err
}

func heartbeat(c *web.Call, call remote.Call, request remote.Heartbeat) (heartbeatReply, error) {
	stop, err := call.Heartbeat(c.Ctx, request)
	return heartbeatReply{stop}, err
}

// finishJobs stores the outcomes even if their worker hangs up: the work is done.
func finishJobs(c *web.Call, call remote.Call, request remote.Finish) (finishReply, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Ctx), maxWait)
	defer cancel()
	stale, err := call.Finish(ctx, request)
	return finishReply{stale}, err
}

// takeStep stores a value even if its worker hangs up, as finishJobs does.
func takeStep(c *web.Call, call remote.Call, request remote.Step) (remote.Stepped, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Ctx), maxWait)
	defer cancel()
	stepped, err := call.Step(ctx, request)
	if refusal, ok := errors.AsType[*handler.StepRefusal](err); ok {
		p := web.RefuseField(http.StatusUnprocessableEntity, "", refusal.Message)
		p.Code, err = refusal.Code, p
	}
	return stepped, err
}

func openFile(c *web.Call, call remote.Call, request remote.Open) (job.File, error) {
	file, err := call.Open(c.Ctx, request)
	if errors.Is(err, blob.ErrNotFound) {
		err = web.RefuseField(http.StatusNotFound, "source", "does not exist, or is not among the files that the job may read")
	}
	return file, err
}

func saveFile(c *web.Call, call remote.Call, request remote.Save) (remote.Upload, error) {
	return call.Save(c.Ctx, request)
}
