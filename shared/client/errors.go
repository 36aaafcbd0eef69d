package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

// These match a call's error with errors.Is.
var (
	ErrInvalid      = errors.New("the request is malformed, too large or not valid")
	ErrUnauthorized = errors.New("the key is missing or wrong")
	ErrForbidden    = errors.New("the key may not do that")
	ErrNotFound     = errors.New("it does not exist, or has expired")
	ErrConflict     = errors.New("it conflicts with a job's state or an earlier request")
	ErrBusy         = errors.New("a backlog, a quota or a throttle is at its limit")
	ErrAddress      = errors.New("the API's address is wrong")
	// ErrUnavailable is a 5xx, or no answer at all. The request may have taken effect.
	ErrUnavailable = errors.New("the API is unavailable")
)

// Error is an answer other than a success.
type Error struct {
	Status int `json:"-"`
	Detail string
	// Field is the path of the field at fault, and Code tells apart causes that share a status. Either may be empty.
	Field, Code string
	// Lines are the first 100 of a batch's that are refused.
	Lines []LineFault `json:"errors"`
	// RetryAfter is how long the API asks its caller to wait, or zero.
	RetryAfter time.Duration `json:"-"`
}

func (e *Error) Error() string { return fmt.Sprintf("%d %s", e.Status, e.Detail) }

// Unwrap gives the one of this package's errors that Status comes to.
func (e *Error) Unwrap() error {
	if e.Status >= http.StatusInternalServerError {
		return ErrUnavailable
	}
	return cmp.Or(map[int]error{
		http.StatusUnauthorized: ErrUnauthorized, http.StatusForbidden: ErrForbidden, http.StatusNotFound: ErrNotFound,
		http.StatusConflict: ErrConflict, http.StatusTooManyRequests: ErrBusy,
	}[e.Status], ErrInvalid)
}

func refusalOf(response *http.Response) *Error {
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	refusal := &Error{Status: response.StatusCode, Detail: http.StatusText(response.StatusCode), RetryAfter: time.Duration(seconds) * time.Second}
	_ = json.NewDecoder(io.LimitReader(response.Body, inlineBytes)).Decode(refusal) // A gateway's or a bucket's is no problem+json.
	return refusal
}

type unreachable struct{ cause error }

func (u unreachable) Error() string   { return "no answer from " + u.cause.Error() }
func (u unreachable) Unwrap() []error { return []error{ErrUnavailable, u.cause} }

// JobError is Result's error for a job that has failed or been cancelled. It wraps the job's *job.Error.
type JobError struct{ Job job.Job }

func (e *JobError) Error() string {
	return fmt.Sprintf("job %s is %s: %v", e.Job.ID, e.Job.State, e.Unwrap())
}

func (e *JobError) Unwrap() error {
	return cmp.Or(e.Job.Error, &job.Error{Code: string(e.Job.State), Message: "no cause is on record"})
}
