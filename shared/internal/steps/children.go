package steps

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// maxLinks limits a call's parents and files together, since one script stores it whole.
const maxLinks = 2000

func callField(many bool, index int) string {
	if many {
		return fmt.Sprintf("call[%d]", index)
	}
	return "call"
}

func (r Run) setChildren(ctx context.Context, asked *queue.NewStep, call json.RawMessage) error {
	requests := []json.RawMessage{call}
	if asked.Many = bytes.HasPrefix(bytes.TrimSpace(call), []byte("[")); asked.Many {
		requests = nil
		_ = json.Unmarshal(call, &requests) // It is valid JSON.
	}
	if len(requests) > handler.MaxChildrenInCall {
		return &handler.StepRefusal{
			Code: string(queue.TooManyChildren), Message: fmt.Sprintf("a step may call at most %d children: make several calls", handler.MaxChildrenInCall),
		}
	}
	service, links := r.Submit.Remembering(), 0
	for i, text := range requests {
		child, digest, err := r.prepare(ctx, service, text)
		if err != nil {
			return submit.Under(callField(asked.Many, i), err)
		}
		if links += len(child.After) + len(child.Files); links > maxLinks {
			return job.Invalid("call", "names more than %d parents and files in all", maxLinks)
		}
		asked.Children, asked.Asked = append(asked.Children, child), append(asked.Asked, digest)
	}
	if len(requests) > 0 && service.Queue.Brimming(ctx) {
		asked.Children, asked.PutOff = nil, roomComesIn
	}
	return r.stash(ctx, asked.Children)
}

func (r Run) prepare(ctx context.Context, service *submit.Service, text json.RawMessage) (child queue.NewJob, digest string, err error) {
	var request job.Request
	if fault, _ := strictjson.DecodeBody(text, &request); fault != nil {
		return child, "", job.Invalid(fault.Field, "%s", fault.Message)
	}
	parent, caller := r.Record, r.Caller.ForChildOf(r.Record)
	switch {
	case request.Tenant != "" && request.Tenant != parent.Tenant:
		return child, "", job.Invalid("tenant", "must be left out: a child has its parent's")
	case request.IdempotencyKey != "":
		return child, "", job.Invalid("idempotency_key", "must be left out: a step makes its child once")
	}
	request.Tenant, request.Priority, caller.Trace = parent.Tenant, cmp.Or(request.Priority, parent.Priority), parent.Trace
	if child, err = service.Prepare(ctx, caller, request); err != nil {
		return child, "", err
	}
	child.Spec.OwnScope = parent.Spec.OwnScope
	canonical, err := strictjson.Canonical(request)
	return child, queue.Digest(canonical), err
}

// stash moves large inputs to the blob store, even past the mark at which a submit is refused.
func (r Run) stash(ctx context.Context, children []queue.NewJob) error {
	var puts errgroup.Group
	puts.SetLimit(parallelBlobs)
	for i := range children {
		if child := &children[i]; len(child.Input) > queue.InlineMax {
			puts.Go(func() error {
				if err := r.Submit.Queue.ReserveFolder(ctx, submit.NameFolder(child)); err != nil {
					return err
				}
				return r.Submit.Stash(ctx, child)
			})
		}
	}
	return puts.Wait()
}
