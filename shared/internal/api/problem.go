package api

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
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// problem is an RFC 9457 error.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Field  string `json:"field,omitempty" doc:"The path of the field or parameter at fault"`
	Code   string `json:"code,omitempty" doc:"Tells apart causes that share a status"`
	Line   int    `json:"line,omitempty" doc:"The line of a batch that is at fault, from 1"`

	retryAfter time.Duration
}

func (p *problem) Error() string { return p.Detail }

// refuse makes an error that is sent as it is.
func refuse(status int, format string, args ...any) *problem {
	return &problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

func refuseField(status int, field, message string) *problem {
	p := refuse(status, "%.1000s", &job.FieldError{Field: fmt.Sprintf("%.200s", field), Message: message})
	p.Field = fmt.Sprintf("%.200s", field)
	return p
}

func unavailable(code string, retryAfter time.Duration, detail string) *problem {
	p := refuse(http.StatusServiceUnavailable, "%s", detail)
	p.Code, p.retryAfter = code, retryAfter
	return p
}

func internalProblem() *problem {
	return refuse(http.StatusInternalServerError, "the request could not be completed: the server's log has the cause")
}

// missing names the thing that was not found, and passes any other error on.
func missing(what string, err error) error {
	if errors.Is(err, queue.ErrNotFound) {
		return refuse(http.StatusNotFound, "there is no such %s", what)
	}
	return err
}

// unlessGone is for deleting what has just been read. Not finding it then is
// success: the call may have been sent again after its reply was lost.
func unlessGone(err error) error {
	if errors.Is(err, queue.ErrNotFound) {
		return nil
	}
	return err
}

// problemOf says what a caller is told of an error. Unknown errors tell nothing.
func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if forbidden, ok := errors.AsType[*submit.Forbidden](err); ok {
		return refuseField(http.StatusForbidden, forbidden.Field, forbidden.Message)
	}
	if fault, ok := errors.AsType[*job.FieldError](err); ok {
		return refuseField(http.StatusUnprocessableEntity, fault.Field, fault.Message)
	}
	if refusal, ok := errors.AsType[*queue.Refusal](err); ok {
		return refusalProblem(refusal)
	}
	switch {
	case errors.Is(err, queue.ErrNotFound), errors.Is(err, blob.ErrNotFound):
		return refuse(http.StatusNotFound, "it does not exist, or has expired")
	case errors.Is(err, queue.ErrFull):
		return unavailable("redis_full", 10*time.Second, queue.ErrFull.Error())
	case errors.Is(err, queue.ErrUnavailable):
		return unavailable("redis_unavailable", 2*time.Second, queue.ErrUnavailable.Error())
	case errors.Is(err, queue.ErrNewerFormat):
		return unavailable("newer_format", 10*time.Second, queue.ErrNewerFormat.Error())
	case errors.Is(err, submit.ErrBlobStore):
		return unavailable("blob_store_unavailable", 2*time.Second, submit.ErrBlobStore.Error())
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return unavailable("out_of_time", time.Second, "the request ran out of time")
	}
	return internalProblem()
}

func refusalProblem(refusal *queue.Refusal) *problem {
	status, field := http.StatusConflict, ""
	switch refusal.Reason {
	case queue.KeyConflict:
		field = "idempotency_key"
	case queue.NoParent:
		status, field = http.StatusUnprocessableEntity, "after"
	case queue.NoFile, queue.NeverFits:
		status, field = http.StatusUnprocessableEntity, "input"
	case queue.Quota, queue.Backlog, queue.TenantBacklog:
		status = http.StatusTooManyRequests
	}
	p := refuseField(status, field, refusal.Error())
	if p.Code = string(refusal.Reason); status == http.StatusTooManyRequests {
		p.retryAfter = cmp.Or(refusal.RetryAfter(), time.Second)
	}
	return p
}

func (c *call) fail(err error) {
	p := problemOf(err)
	if p.Status >= http.StatusInternalServerError && !errors.Is(c.ctx.Err(), context.Canceled) {
		c.log(slog.LevelError, "a request failed", "id", c.r.PathValue("id"), "status", p.Status, "error", err)
	}
	if c.w.begun {
		// A cut connection is the only way left to say that the reply is not whole.
		panic(http.ErrAbortHandler)
	}
	c.writeProblem(p)
}

func (c *call) writeProblem(p *problem) {
	if p.retryAfter > 0 {
		c.w.Header().Set("Retry-After", strconv.Itoa(int((p.retryAfter+time.Second-1)/time.Second)))
	}
	if p.Status == http.StatusUnauthorized {
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if c.route.writeProblem != nil {
		c.route.writeProblem(c, p)
		return
	}
	_ = c.send(p.Status, "application/problem+json", p) // A problem can always be encoded.
}
