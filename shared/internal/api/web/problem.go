package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// Problem is an RFC 9457 error.
type Problem struct {
	Title  string            `json:"title"`
	Status int               `json:"status"`
	Detail string            `json:"detail"`
	Field  string            `json:"field,omitempty" doc:"The path of the field or parameter at fault"`
	Code   string            `json:"code,omitempty" doc:"Tells apart causes that share a status. 403: model_not_allowed, priority_not_allowed. 409: key_conflict, wrong_state, not_retryable, stale_lease. 422: no_parent, no_file, never_fits, no_price, no_output_limit, over_budget. 429: backlog, tenant_backlog, quota, budget, max_streams. 503: redis_unavailable, redis_full, blob_store_unavailable, admin_key_unavailable, unfit_store, no_dispatcher, migrating, newer_format, out_of_time, unfinished"`
	Line   int               `json:"line,omitempty" doc:"The line of a batch that is at fault, from 1"`
	Errors []queue.LineFault `json:"errors,omitempty" doc:"A batch's bad lines, up to 100"`

	RetryAfter time.Duration `json:"-"`
	// ProviderParam is the field that a provider blamed, where it refused the request.
	ProviderParam string `json:"-"`
}

func (p *Problem) Error() string { return p.Detail }

// Refuse makes an error that is sent as it is.
func Refuse(status int, format string, args ...any) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// RefuseField is Refuse for a fault of one field.
func RefuseField(status int, field, message string) *Problem {
	p := Refuse(status, "%.1000s", &job.FieldError{Field: fmt.Sprintf("%.200s", field), Message: message})
	p.Field = fmt.Sprintf("%.200s", field)
	return p
}

// Unavailable is a 503.
func Unavailable(code string, retryAfter time.Duration, detail string) *Problem {
	p := Refuse(http.StatusServiceUnavailable, "%s", detail)
	p.Code, p.RetryAfter = code, retryAfter
	return p
}

func internalProblem() *Problem {
	return Refuse(http.StatusInternalServerError, "the request could not be completed: the server's log has the cause")
}

// Missing names the thing that was not found, and passes any other error on.
func Missing(what string, err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return Refuse(http.StatusNotFound, "there is no such %s", what)
	}
	return err
}

// UnlessGone is for deleting what has just been read. Not finding it then is
// success: the call may have been sent again after its reply was lost.
func UnlessGone(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// ProblemOf says what a caller is told of an error. Unknown errors tell nothing.
func ProblemOf(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	if forbidden, ok := errors.AsType[*submit.Forbidden](err); ok {
		return RefuseField(http.StatusForbidden, forbidden.Field, forbidden.Message)
	}
	if taken, ok := errors.AsType[*submit.NameTaken](err); ok {
		return RefuseField(http.StatusConflict, taken.Field, taken.Message)
	}
	if fault, ok := errors.AsType[*job.FieldError](err); ok {
		return RefuseField(http.StatusUnprocessableEntity, fault.Field, fault.Message)
	}
	if refusal, ok := errors.AsType[*queue.Refusal](err); ok {
		return refusalProblem(refusal)
	}
	switch {
	case errors.Is(err, store.ErrNotFound), errors.Is(err, blob.ErrNotFound):
		return Refuse(http.StatusNotFound, "it does not exist, or has expired")
	case errors.Is(err, store.ErrFull):
		return Unavailable("redis_full", 10*time.Second, store.ErrFull.Error())
	case errors.Is(err, store.ErrUnavailable):
		return Unavailable("redis_unavailable", 2*time.Second, store.ErrUnavailable.Error())
	case errors.Is(err, store.ErrUnfit):
		return Unavailable("unfit_store", time.Minute, "Redis or the blob store is set up in a way that could lose jobs: the log says what to change")
	case errors.Is(err, store.ErrMigrating):
		return Unavailable("migrating", 5*time.Second, store.ErrMigrating.Error())
	case errors.Is(err, store.ErrNewerFormat):
		return Unavailable("newer_format", 10*time.Second, store.ErrNewerFormat.Error())
	case errors.Is(err, store.ErrBlobStore):
		return Unavailable("blob_store_unavailable", 2*time.Second, store.ErrBlobStore.Error())
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return Unavailable("out_of_time", time.Second, "the request ran out of time")
	}
	return internalProblem()
}

func refusalProblem(refusal *queue.Refusal) *Problem {
	status, field := http.StatusConflict, ""
	switch refusal.Reason {
	case queue.KeyConflict, queue.SignalConflict:
		field = "idempotency_key"
	case queue.NoParent:
		status, field = http.StatusUnprocessableEntity, "after"
	case queue.NoFile, queue.NeverFits, queue.NoOutputLimit, queue.OverBudget:
		status, field = http.StatusUnprocessableEntity, "input"
	case queue.NoPrice:
		status, field = http.StatusUnprocessableEntity, "input.model"
	case queue.ModelNotAllowed:
		status, field = http.StatusForbidden, "input.model"
	case queue.PriorityNotAllowed:
		status, field = http.StatusForbidden, "priority"
	case queue.Quota, queue.BudgetSpent, queue.Backlog, queue.TenantBacklog:
		status = http.StatusTooManyRequests
	}
	p := RefuseField(status, field, refusal.Error())
	if p.Code = string(refusal.Reason); status == http.StatusTooManyRequests {
		p.RetryAfter = cmp.Or(refusal.RetryAfter(), time.Second)
	}
	return p
}

func (c *Call) fail(err error) {
	p := ProblemOf(err)
	if p.Status >= http.StatusInternalServerError && !errors.Is(c.Ctx.Err(), context.Canceled) {
		c.Log(slog.LevelError, "a request failed", "id", c.R.PathValue("id"), "status", p.Status, "error", err)
	}
	if c.W.Begun {
		// A cut connection is the only way left to say that the reply is not whole.
		panic(http.ErrAbortHandler)
	}
	c.WriteProblem(p)
}

// WriteProblem sends p in the route's own form.
func (c *Call) WriteProblem(p *Problem) {
	if p.RetryAfter > 0 {
		c.W.Header().Set("Retry-After", strconv.Itoa(int((p.RetryAfter+time.Second-1)/time.Second)))
	}
	if p.Status == http.StatusUnauthorized {
		c.W.Header().Set("WWW-Authenticate", "Bearer")
	}
	if c.route.WriteProblem != nil {
		c.route.WriteProblem(c, p)
		return
	}
	_ = c.send(p.Status, "application/problem+json", p) // A problem can always be encoded.
}
