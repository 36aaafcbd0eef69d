package work

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const maxMessageBytes = 1000

// failureOf reads a handler's error.
func (a *attempt) failureOf(err error) *queue.Failure {
	if errors.Is(err, handler.ErrNotHere) {
		return a.handBack()
	}
	if a.ctx.Err() != nil {
		failure := a.interruption()
		_, certain := errors.AsType[handler.Certain](err)
		failure.Unknown = !certain
		return failure
	}
	return Judge(err, a.kind.Backoff(a.Attempt()))
}

// Judge reads what an error is marked with. backoff is the wait unless it names its own.
func Judge(err error, backoff time.Duration) *queue.Failure {
	failure := &queue.Failure{Error: job.Error{Code: "error", Message: clip(err.Error())}}
	if coded, ok := errors.AsType[*job.Error](err); ok && handler.IsCode(coded.Code) {
		failure.Code, failure.Param, failure.ProviderCode = coded.Code, clip(coded.Param), clip(coded.ProviderCode)
	}
	for rest := err; ; {
		verdict, ok := errors.AsType[*handler.Verdict](rest)
		if !ok {
			break
		}
		failure.Permanent, failure.Unknown = failure.Permanent || verdict.Permanent, failure.Unknown || verdict.Unknown
		failure.Free, failure.Wait = failure.Free || verdict.Free, max(failure.Wait, verdict.Wait)
		rest = verdict.Err
	}
	if trouble, ok := errors.AsType[*provider.Failure](err); ok {
		failure.Trouble, failure.Wait, failure.LeastWait = string(trouble.Trouble), max(failure.Wait, trouble.Wait), trouble.LeastWait.Milliseconds()
	}
	if failure.Wait <= 0 {
		failure.Wait = backoff
	}
	return failure
}

// NotStarted describes an attempt that could not get its input within ctx. The handler has not run, so there is
// nothing to fear. A store's outage costs nothing, but an input that takes too long would do so each time.
func NotStarted(ctx context.Context, record *queue.Record, backoff job.Backoff, err error) *queue.Failure {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return &queue.Failure{Error: job.Error{Code: "timeout", Message: "reading the input and its references took too long"}, Wait: backoff(record.Spent + 1)}
	}
	failure := &queue.Failure{Error: job.Error{Code: "not_started", Message: "the worker was shut down"}, Free: true, Wait: time.Second}
	if ctx.Err() == nil {
		// The cause names a bucket or an address, which is not the caller's business.
		slog.Error("could not read a job's input", "job", record.ID, "error", err)
		failure.Message = "the input could not be read: the server's log has the cause"
		failure.Free = errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrBlobStore)
		failure.Wait = submit.OutageWait(*record)
	}
	return failure
}

// isForAnother reports whether a failure may come only of this process's configuration,
// as when it was started without the file, or a deploy has replaced it.
func (a *attempt) isForAnother(failure *queue.Failure) bool {
	switch failure.Code {
	case "provider_unknown", "bad_alert_url", queue.InvalidLine, submit.UnknownStore:
	case "invalid_input":
		// The handler may give that code too, after work that must not be repeated for free.
		if !a.refusedInput {
			return false
		}
	default:
		return false
	}
	other, err := a.inv.Queue.OtherConfigInForce(a.inv.storing)
	return other || err != nil
}

// handBack closes the worker to new jobs: live workers are preferred, so it would get this one again
// and again. The job waits longer as it ages, in case no process can run it before its deadline.
func (a *attempt) handBack() *queue.Failure {
	a.inv.mu.Lock()
	a.inv.unfit = true
	a.inv.mu.Unlock()
	wait := min(max(time.Since(a.record.CreatedAt)/20, 100*time.Millisecond), 30*time.Second)
	return &queue.Failure{Error: job.Error{Code: "not_configured", Message: handler.ErrNotHere.Error()}, Free: true, Wait: wait}
}

// interruption describes an attempt whose context ended first. Whatever the
// handler was doing may or may not have taken effect.
func (a *attempt) interruption() *queue.Failure {
	if errors.Is(a.ctx.Err(), context.Canceled) {
		return &queue.Failure{Error: job.Error{Code: "interrupted", Message: "the worker was shut down"}, Unknown: true, Free: true}
	}
	failure := &queue.Failure{
		Error:   job.Error{Code: "timeout", Message: "the attempt took longer than " + a.record.Timeout.String()},
		Unknown: true, Wait: a.kind.Backoff(a.Attempt()),
	}
	if a.kind.Plan != nil && !a.record.Spec.OwnTimeout {
		// With a timeout of its own choosing, a caller could open the circuit at will.
		failure.Trouble = string(provider.Down)
	}
	return failure
}

func clip(message string) string {
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes] + "…"
	}
	return strings.ToValidUTF8(message, "")
}
