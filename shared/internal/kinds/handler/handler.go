// Package handler is what the queue and the built-in kinds know of an attempt
// beyond what package job offers everyone.
package handler

import (
	"errors"
	"time"
)

const (
	// MaxTimeout is the longest attempt.
	MaxTimeout = 24 * time.Hour
	// LambdaTimeout is the longest that needs no standing worker, unless a deployment has raised it.
	LambdaTimeout = 14 * time.Minute
)

// ErrNotHere hands a job back for a process that has what it needs, and spends no attempt.
var ErrNotHere = errors.New("this process is not configured to run the job")

// Verdict is an error that also says what happens to the job next. Any other
// error from a handler spends an attempt and is retried after the kind's backoff.
type Verdict struct {
	Err error
	// Permanent fails the job now.
	Permanent bool
	// Unknown leaves the choice to the job's IfLost.
	Unknown bool
	// Free spends no attempt.
	Free bool
	// Wait replaces the kind's backoff, unless it is zero.
	Wait time.Duration
}

func (v *Verdict) Error() string { return v.Err.Error() }
func (v *Verdict) Unwrap() error { return v.Err }

// Next says in one word what happens to the job.
func (v *Verdict) Next() string {
	switch {
	case v.Permanent:
		return "permanent"
	case v.Unknown:
		return "unknown"
	case v.Free:
		return "free"
	}
	return "retry"
}

// IsPermanent says whether an error's verdict fails the job now.
func IsPermanent(err error) bool {
	verdict, judged := errors.AsType[*Verdict](err)
	return judged && verdict.Permanent
}

// IsUnknown says whether an error's verdict is that the work may have been done.
func IsUnknown(err error) bool {
	verdict, judged := errors.AsType[*Verdict](err)
	return judged && verdict.Unknown
}

// Certain is an error after which it is known that nothing was done, even if the
// attempt's time had run out. Without it, if_lost would decide then.
type Certain struct{ Err error }

func (c Certain) Error() string { return c.Err.Error() }
func (c Certain) Unwrap() error { return c.Err }

// CertainUnlessUnknown is for a handler that marks each failure whose outcome is unknown.
func CertainUnlessUnknown(err error) error {
	if err == nil || IsUnknown(err) {
		return err
	}
	return Certain{err}
}

// Misshapen is an input's fault that showed in decoding it, before the kind's own Validate.
type Misshapen struct {
	Err error
	// UnknownField says that the fault is a field which the kind lacks.
	UnknownField bool
}

func (m *Misshapen) Error() string { return m.Err.Error() }
func (m *Misshapen) Unwrap() error { return m.Err }

// Linear waits min(limit, step·n) after attempt n.
func Linear(step, limit time.Duration) func(attempt int) time.Duration {
	return func(attempt int) time.Duration { return min(limit, step*time.Duration(attempt)) }
}
