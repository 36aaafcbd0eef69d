package submit

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// MayRetry keeps a caller from running, by a retry, what it could not submit: the job, or one that would come back with it.
func (r Reader) MayRetry(ctx context.Context, caller Caller, record queue.Record) error {
	if err := r.maySubmit(ctx, caller, record); err != nil {
		return err
	}
	return r.mayRevive(ctx, caller, record)
}

func (r Reader) mayRevive(ctx context.Context, caller Caller, record queue.Record) error {
	if caller.Tenant == store.AnyTenant && len(caller.Kinds) == 0 && caller.Endpoints == nil && caller.Stores == nil {
		return nil
	}
	for dependant, err := range r.Queue.Revived(ctx, record) {
		if err == nil {
			err = r.maySubmit(ctx, caller, dependant)
		}
		if forbidden, ok := errors.AsType[*Forbidden](err); ok {
			return forbid(forbidden.Field, "%s, and job %s would come back with this one", forbidden.Message, dependant.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r Reader) maySubmit(ctx context.Context, caller Caller, record queue.Record) error {
	if record.Kind == queue.GraphKind {
		return nil // It only reports on the others.
	}
	if to := record.SaveTo; to.Store != "" {
		if err := caller.mayUse("save_to", to.Store, to.Key); err != nil {
			return err
		}
	}
	if err := caller.MayRun(record.Kind); err != nil || !caller.limitsEndpointsOf(record.Kind) {
		return err
	}
	input, err := r.checkedInput(ctx, record)
	if err != nil {
		return err
	}
	return caller.mayCall(record.Kind, input)
}

// checkedInput gives a stored input as it was validated, or nil if it is lost.
func (r Reader) checkedInput(ctx context.Context, record queue.Record) (json.RawMessage, error) {
	input, err := r.Input(ctx, record)
	if errors.Is(err, blob.ErrNotFound) {
		return nil, nil
	}
	if err == nil {
		input, _, err = withStandIns(input, record.After, record.Spec, strictjson.String(standIn))
	}
	return input, err
}

// SetMaxCost takes a new max_cost_usd, or nil, for a job or a batch. ownScope says that a tenant's key submitted it.
func (s *Service) SetMaxCost(ctx context.Context, caller Caller, id string, ownScope bool, usd *float64) error {
	most, err := money.Limit("max_cost_usd", usd)
	if most == nil {
		return err
	}
	if caller.Tenant != store.AnyTenant && !ownScope {
		return forbid("max_cost_usd", "can be changed only by a backend's key, since one submitted this")
	}
	return s.Queue.SetMaxCost(ctx, caller.Tenant, id, *most)
}

// RetryWith retries a job with a new input, which is checked as at a submit. Its errors are those of Prepare and Submit.
func (s *Service) RetryWith(ctx context.Context, caller Caller, record queue.Record, input json.RawMessage) (queue.Record, error) {
	// The backend would take the result, and its callback, for the answer to what it had asked.
	if caller.Tenant != store.AnyTenant && !record.Spec.OwnScope {
		return queue.Record{}, forbid("input", "can be replaced only by a backend's key, since one submitted this job")
	}
	reader := Reader{Queue: s.Queue, Blobs: s.Blobs}
	oldInput, err := reader.checkedInput(ctx, record)
	if err != nil {
		return queue.Record{}, err
	}
	j, err := s.prepareAgain(ctx, caller, record, oldInput, input)
	if err == nil {
		err = reader.mayRevive(ctx, caller, record)
	}
	if err == nil {
		err = s.Stash(ctx, &j)
	}
	if err != nil {
		return queue.Record{}, err
	}
	retried, err := s.Queue.RetryAs(ctx, j)
	s.AfterSubmit(ctx, queue.Submitted{}, err, j)
	return retried, err
}

// prepareAgain keeps what the job's caller chose, and works out afresh what followed from its input.
func (s *Service) prepareAgain(ctx context.Context, caller Caller, record queue.Record, oldInput, input json.RawMessage) (queue.NewJob, error) {
	kind, err := s.kindFor(ctx, caller, record.Kind)
	if err != nil {
		return queue.NewJob{}, err
	}
	request := job.Request{Kind: record.Kind, Input: input, Tenant: record.Tenant, After: slices.Clone(record.After), SaveTo: record.SaveTo, MaxCostUSD: record.MaxCostUSD}
	for name, id := range record.Spec.Names {
		if i := slices.Index(request.After, id); i >= 0 {
			request.After[i] = name
		}
	}
	if len(record.Route) == 0 {
		request.Queue = record.Queue
	}
	if record.Spec.OwnTimeout {
		request.Timeout = record.Timeout
	}
	if !slices.ContainsFunc(record.Route, func(step queue.RouteStep) bool { return step.MaxAttempts != record.MaxAttempts }) {
		request.MaxAttempts = min(record.MaxAttempts, MaxAttempts)
	}
	if record.IfLost != kind.IfLost(oldInput) {
		request.IfLost = record.IfLost
	}
	j, err := s.PrepareInGraph(ctx, caller, request, record.Spec.Names)
	if fault, ok := errors.AsType[*job.FieldError](err); ok && fault.Field == "queue" && (kind.Plan != nil || kind.Name == httpKind) {
		request.Queue = "" // The new model has a route of its own, or the new endpoint a queue.
		j, err = s.PrepareInGraph(ctx, caller, request, record.Spec.Names)
	}
	fresh := j.Spec
	j.ID, j.Spec = record.ID, record.Spec
	j.Spec.InputBlob, j.Spec.ForStandIn, j.Spec.BaseURL, j.Spec.Stores = "", fresh.ForStandIn, fresh.BaseURL, fresh.Stores
	j.Spec.BackendInput = record.Spec.OwnScope && !fresh.OwnScope
	return j, err
}
