package submit

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// Limits of a request.
const (
	MaxInputBytes                                  = 4 << 20
	MaxTenantBytes                                 = 256
	MaxKeyBytes                                    = 512
	MaxAttempts                                    = 100
	MaxParents                                     = 200
	maxMetadata, maxMetadataName, maxMetadataValue = 16, 64, 512
	// MaxSpan limits a delay, a deadline and how long a job is kept.
	MaxSpan         = 366 * 24 * time.Hour
	DefaultDeadline = 24 * time.Hour
)

// Prepare checks a request and fills in its defaults. It asks Redis only for a remote kind. Its errors
// are a *job.FieldError, a *Forbidden, store.ErrUnavailable, or handler.ErrNotHere for a stored caller.
func (s *Service) Prepare(ctx context.Context, caller Caller, request job.Request) (queue.NewJob, error) {
	return s.PrepareInGraph(ctx, caller, request, nil)
}

// PrepareInGraph is Prepare for a request that may call its parents by name. ids gives each name's id.
func (s *Service) PrepareInGraph(ctx context.Context, caller Caller, request job.Request, ids map[string]string) (queue.NewJob, error) {
	kind, err := s.kindFor(ctx, caller, request.Kind)
	if err != nil {
		return queue.NewJob{}, err
	}
	tenant, err := caller.TenantFor(request.Tenant)
	if err != nil {
		return queue.NewJob{}, err
	}
	if err := checkOptions(request); err != nil {
		return queue.NewJob{}, err
	}
	j := queue.NewJob{
		ID: queue.NewID(), Kind: kind.Name, Tenant: tenant, Priority: request.Priority, CPUBound: kind.CPUBound, Remote: kind.Remote,
		Timeout:     cmp.Or(time.Duration(request.Timeout), kind.Timeout),
		MaxAttempts: cmp.Or(request.MaxAttempts, kind.MaxAttempts),
		Keep:        cmp.Or(time.Duration(request.Keep), s.DefaultKeep), OwnKeep: request.Keep != 0,
		CallbackURL: request.CallbackURL, Trace: caller.Trace,
		Spec: queue.Spec{
			IdempotencyKey: request.IdempotencyKey, OrderKey: request.OrderKey,
			RunAt: request.RunAt.UTC(), Delay: request.Delay, OwnTimeout: request.Timeout != 0,
			OwnScope: caller.Tenant != store.AnyTenant, SaveTo: request.SaveTo, Stores: caller.Stores, Metadata: request.Metadata,
		},
	}
	if j.MaxCost, err = money.Limit("max_cost_usd", request.MaxCostUSD); err != nil {
		return queue.NewJob{}, err
	}
	setParents(&j, request.After, ids)
	checked, err := s.setInput(&j, caller, kind, request.Input)
	if err == nil {
		err = s.checkSaveTo(caller, request.SaveTo, kind, checked)
	}
	if err != nil {
		return queue.NewJob{}, err
	}
	j.FailIfLost = cmp.Or(request.IfLost, kind.IfLost(checked)) == job.FailIfLost
	if kind.Plan != nil {
		err = s.setRoute(&j, caller, kind, request, checked)
	} else {
		j.Spec.ForStandIn = caller.StandIn && !kind.Remote // For its children.
		err = s.setQueue(&j, kind, request.Queue, checked)
	}
	j.Deadline = cmp.Or(time.Duration(request.Deadline), kind.Deadline, max(s.usualDeadline(j.Queue), 3*j.Timeout))
	if err == nil && request.IdempotencyKey != "" {
		request.Tenant = tenant
		j.Dedupe, err = Idempotent(tenant, request.IdempotencyKey, request)
	}
	return j, err
}

// usualDeadline gives a job that has just missed its queue's hours the whole of the next ones, even if the clocks go back.
func (s *Service) usualDeadline(queueName string) time.Duration {
	if s.Queue.HasHours(queueName) {
		return 2 * DefaultDeadline
	}
	return DefaultDeadline
}

// Idempotent ties a tenant's idempotency key to a request, however its JSON was ordered and spaced.
func Idempotent(tenant, key string, request any) (queue.Dedupe, error) {
	canonical, err := strictjson.Canonical(request)
	return queue.Dedupe{Key: DedupeKey(tenant, key), Fingerprint: queue.Digest(canonical)}, err
}

// DedupeKey is the queue's name for a tenant's idempotency key.
func DedupeKey(tenant, key string) string { return queue.Digest("idempotency", tenant, key) }

func (s *Service) kindFor(ctx context.Context, caller Caller, name string) (kind Kind, err error) {
	kind, compiledIn := s.Kinds[name]
	if !compiledIn {
		kind, err = s.Remote(ctx, name)
	}
	switch {
	case name == "":
		return kind, job.Invalid("kind", "is required: a remote kind, or one of %s", strings.Join(s.Kinds.Public(), ", "))
	case errors.Is(err, store.ErrNotFound) || kind.Internal:
		return kind, job.Invalid("kind", "%.80q is not one of %s, and no worker has declared it", name, strings.Join(s.Kinds.Public(), ", "))
	}
	return kind, cmp.Or(caller.MayRun(name), err)
}

// CheckText refuses a name or key that is too long or is not UTF-8.
func CheckText(field, text string, maxBytes int) error {
	if len(text) > maxBytes {
		return job.Invalid(field, "is longer than %d bytes", maxBytes)
	}
	if !utf8.ValidString(text) {
		return job.Invalid(field, "is not valid UTF-8")
	}
	return nil
}

// CheckSpan refuses a duration that is negative or above limit.
func CheckSpan(field string, span job.Duration, limit time.Duration) error {
	if span < 0 || time.Duration(span) > limit {
		return job.Invalid(field, "must be from 0s to %s", job.Duration(limit))
	}
	return nil
}

// CheckCallbackURL refuses a callback_url that is set and is no HTTP URL.
func CheckCallbackURL(url string) error {
	if url == "" {
		return nil
	}
	if err := outbound.CheckURL(url); err != nil {
		return job.Invalid("callback_url", "%v", err)
	}
	return nil
}

// CheckPriority refuses one that is set and unknown.
func CheckPriority(field string, priority job.Priority) error {
	if !slices.Contains([]job.Priority{"", job.High, job.Normal, job.Low}, priority) {
		return job.Invalid(field, "must be high, normal or low")
	}
	return nil
}

func checkMaxAttempts(attempts int) error {
	if attempts < 0 || attempts > MaxAttempts {
		return job.Invalid("max_attempts", "must be from 1 to %d", MaxAttempts)
	}
	return nil
}

func checkOptions(r job.Request) error {
	switch {
	case !slices.Contains([]job.IfLost{"", job.RetryIfLost, job.FailIfLost}, r.IfLost):
		return job.Invalid("if_lost", "must be retry or fail")
	case !r.RunAt.IsZero() && r.Delay != 0:
		return job.Invalid("run_at", "cannot be given together with delay")
	case !r.RunAt.IsZero() && time.Until(r.RunAt) > MaxSpan:
		return job.Invalid("run_at", "is more than 366 days away")
	case len(r.After) > MaxParents:
		return job.Invalid("after", "names more than %d jobs: put them in a batch, and name that", MaxParents)
	case slices.ContainsFunc(r.After, func(id string) bool { return id == "" || CheckText("", id, MaxKeyBytes) != nil }):
		return job.Invalid("after", "must hold the ids of jobs or batches")
	}
	return cmp.Or(
		CheckPriority("priority", r.Priority),
		checkMaxAttempts(r.MaxAttempts),
		CheckText("idempotency_key", r.IdempotencyKey, MaxKeyBytes),
		CheckText("order_key", r.OrderKey, MaxKeyBytes),
		CheckSpan("delay", r.Delay, MaxSpan),
		CheckSpan("deadline", r.Deadline, MaxSpan),
		CheckSpan("keep", r.Keep, MaxSpan),
		CheckSpan("timeout", r.Timeout, handler.MaxTimeout),
		CheckCallbackURL(r.CallbackURL),
		checkMetadata(r.Metadata),
	)
}

func checkMetadata(metadata map[string]string) error {
	if len(metadata) > maxMetadata {
		return job.Invalid("metadata", "has more than %d entries", maxMetadata)
	}
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		if name == "" || CheckText("", name, maxMetadataName) != nil {
			return job.Invalid("metadata", "must have names of 1 to %d bytes", maxMetadataName)
		}
		if err := CheckText("metadata."+name, metadata[name], maxMetadataValue); err != nil {
			return err
		}
	}
	return nil
}

func setParents(j *queue.NewJob, after []string, ids map[string]string) {
	for _, parent := range after {
		if id, named := ids[parent]; named {
			if j.Spec.Names == nil {
				j.Spec.Names = map[string]string{}
			}
			j.Spec.Names[parent], parent = id, id
		}
		if !slices.Contains(j.After, parent) {
			j.After = append(j.After, parent)
		}
	}
}
