// Package batches turns a file of JSON Lines into jobs. Each batch has a loader,
// a job that checks every line and only then submits them, so it outlives a crash.
package batches

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/money"
	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// loadedAtOnce is the most inline lines that Submit loads itself, ahead of the loader.
const loadedAtOnce = 1000

// economyDeadline leaves a day for live calls after the provider's own.
const economyDeadline = job.Duration(48 * time.Hour)

// Options hold for a whole batch.
type Options struct {
	Tenant      string       `json:"tenant,omitempty" doc:"The tenant of the batch and of every line"`
	CallbackURL string       `json:"callback_url,omitempty" doc:"Gets one signed webhook when the batch ends"`
	Keep        job.Duration `json:"keep,omitempty" doc:"How long the results are kept, from the batch's end: 7 days by default, or 14 if a line failed, or RESULT_TTL_SEC if that is longer"`
	Priority    job.Priority `json:"priority,omitempty" enum:"high,normal,low" doc:"For the lines that give none"`
	Deadline    job.Duration `json:"deadline,omitempty" doc:"For the lines that give none"`
	OnInvalid   string       `json:"on_invalid,omitempty" enum:"reject,fail_line" doc:"With fail_line, each bad line is a failed job and the others run"`
	MaxCostUSD  *float64     `json:"max_cost_usd,omitempty" doc:"The most that all lines may cost. One that could pass it fails with over_budget"`
	Economy     bool         `json:"economy,omitempty" doc:"LLM lines go through their provider's Batch API, if it has one. deadline then defaults to 48h"`
	LiveAfter   job.Duration `json:"live_after,omitempty" doc:"When an economy batch's unanswered lines run live; by default, in time for their deadline"`
}

// deadline is for the lines that give none, and zero leaves them a job's.
func (o Options) deadline() job.Duration {
	if o.Economy {
		return cmp.Or(o.Deadline, economyDeadline)
	}
	return o.Deadline
}

// Request describes a batch, by either Source or Text.
type Request struct {
	Options
	// Source is an uploaded file of JSON Lines. Text is the lines themselves.
	Source         string `json:"source,omitempty"`
	Text           string `json:"text,omitempty"`
	IdempotencyKey string `json:"-"`
}

// Prepared is a batch that is ready to be submitted.
type Prepared struct {
	// Loader creates the batch when it is submitted.
	Loader queue.NewJob
	order  order
	// spent is the refusal that its inline lines would meet as jobs, for a budget that is spent.
	spent error
}

// Prepare checks a request and, if its lines are inline, each of them. It stores nothing.
// Its errors are a Rejection, a *job.FieldError, a *submit.Forbidden or the queue's.
func Prepare(ctx context.Context, service *submit.Service, caller submit.Caller, request Request) (Prepared, error) {
	return prepare(ctx, service, caller, request, nil)
}

func prepare(ctx context.Context, service *submit.Service, caller submit.Caller, request Request, onGoodLine func(queue.NewJob)) (Prepared, error) {
	tenant, err := caller.TenantFor(request.Tenant)
	if err != nil {
		return Prepared{}, err
	}
	request.Tenant = tenant
	files, err := request.check()
	if err != nil {
		return Prepared{}, err
	}
	maxCost, err := money.Limit("max_cost_usd", request.MaxCostUSD)
	if err != nil {
		return Prepared{}, err
	}
	o := order{Request: request, Caller: caller}
	var queues []string
	var spent error
	if request.Source == "" {
		found, err := o.inspect(ctx, service, strings.NewReader(request.Text), onGoodLine)
		if err != nil {
			return Prepared{}, err
		}
		o.Checked, o.Tokens, files, queues, spent = found.lines, found.tokens, found.files, found.queues, found.spent
	}
	kind := service.Kinds[loaderKind]
	loader := queue.NewJob{
		ID: queue.NewID(), Kind: kind.Name, Queue: kind.HomeQueue(), Tenant: tenant, LoadsBatch: true, LineQueues: queues,
		Timeout: kind.Timeout, MaxAttempts: kind.MaxAttempts, Deadline: loaderDeadline,
		Keep: cmp.Or(time.Duration(request.Keep), service.DefaultKeep), OwnKeep: request.Keep != 0, Files: files,
		CallbackURL: request.CallbackURL, Trace: caller.Trace, MaxCost: maxCost, LiveAfter: time.Duration(request.LiveAfter),
		Spec: queue.Spec{IdempotencyKey: request.IdempotencyKey, OwnScope: caller.Tenant != store.AnyTenant, Economy: request.Economy},
	}
	if loader.Input, err = strictjson.Encode(o); err == nil && request.IdempotencyKey != "" {
		loader.Dedupe, err = submit.Idempotent(tenant, request.IdempotencyKey, request)
	}
	return Prepared{Loader: loader, order: o, spent: spent}, err
}

// check gives the id of the file that the request names, if it names one.
func (r Request) check() (files []string, err error) {
	if !slices.Contains([]string{"", "reject", failLine}, r.OnInvalid) {
		return nil, job.Invalid("on_invalid", "must be reject or fail_line")
	}
	if r.LiveAfter != 0 && !r.Economy {
		return nil, job.Invalid("live_after", "needs economy=true")
	}
	if r.Economy && r.LiveAfter >= r.deadline() && r.Deadline >= 0 {
		return nil, job.Invalid("live_after", "must be less than the deadline, which is %s", r.deadline())
	}
	if r.Source != "" {
		ref, err := source.Parse(r.Source)
		if err != nil || ref.File == "" {
			return nil, job.Invalid("source", "must be an uploaded file, as sluice://files/ID")
		}
		files = []string{ref.File}
	}
	return files, cmp.Or(
		submit.CheckPriority("priority", r.Priority),
		submit.CheckCallbackURL(r.CallbackURL),
		submit.CheckSpan("keep", r.Keep, submit.MaxSpan),
		submit.CheckSpan("deadline", r.Deadline, submit.MaxSpan),
		submit.CheckSpan("live_after", r.LiveAfter, submit.MaxSpan),
		submit.CheckText("idempotency_key", r.IdempotencyKey, submit.MaxKeyBytes),
	)
}

// WithKey gives the tenant's batch that has an idempotency key, or store.ErrNotFound.
func WithKey(ctx context.Context, jobs *queue.Store, tenant, key string) (queue.Batch, error) {
	loader, err := jobs.Lookup(ctx, tenant, submit.DedupeKey(tenant, key))
	if err != nil {
		return queue.Batch{}, err
	}
	return jobs.Batch(ctx, tenant, queue.BatchID(loader.ID))
}

// Submit creates a batch, or gives the earlier one that has its idempotency key.
// Its errors are those of Prepare and of submit.Service.Submit.
func Submit(ctx context.Context, service *submit.Service, caller submit.Caller, request Request) (batch queue.Batch, repeated bool, err error) {
	prepared, err := Prepare(ctx, service, caller, request)
	if loader := prepared.Loader; err == nil && prepared.spent != nil {
		// A request that is sent again gets its batch, which may be what has spent the budget.
		if _, err = service.Queue.Lookup(ctx, loader.Tenant, loader.Dedupe.Key); errors.Is(err, store.ErrNotFound) {
			err = prepared.spent
		}
	}
	if err != nil {
		return queue.Batch{}, false, err
	}
	submitted, err := service.Submit(ctx, prepared.Loader, false)
	if refusal, ok := errors.AsType[*queue.Refusal](err); ok && refusal.Reason == queue.NoFile && request.Source != "" {
		err = job.Invalid("source", "%v", refusal)
	}
	if err != nil {
		return queue.Batch{}, false, err
	}
	batch = queue.Batch{ID: queue.BatchID(submitted.ID), Tenant: prepared.Loader.Tenant}
	if o := prepared.order; !submitted.Repeated && o.Checked > 0 && o.Checked <= loadedAtOnce {
		batch.Total, o.Caller.Trace = o.Checked, submitted.Trace
		if err := o.submit(ctx, service, batch, strings.NewReader(o.Text), 0); err != nil {
			slog.InfoContext(ctx, "the rest of a batch is left to its loader", "batch", batch.ID)
		}
	}
	batch, err = service.Queue.Batch(ctx, batch.Tenant, batch.ID)
	return batch, submitted.Repeated, err
}
