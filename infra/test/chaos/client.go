package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	requestsAtOnce = 8
	// longestLine is how many requests may be under way or waiting when a new job is added.
	longestLine = 4 * requestsAtOnce
	// rereadAfter gives a stale worker time to change an outcome, if it can.
	rereadAfter = 2 * lease
)

// request insists, as a careful client does, until the API gives an answer other
// than 503 or a spent budget. It gives that answer's status, or zero if the run was given up first.
func (r *run) request(ctx context.Context, method, path string, in, out any, headers ...string) (status int) {
	r.line.Add(1)
	defer r.line.Add(-1)
	for ; ctx.Err() == nil; sleep(ctx, 200*time.Millisecond) {
		r.requests <- struct{}{}
		err := r.stack.Client.Call(method, path, in, out, headers...)
		<-r.requests
		if err == nil {
			return http.StatusOK
		}
		refusal, answered := errors.AsType[*kit.Refusal](err)
		failure, ran := errors.AsType[*lambdahost.FunctionError](err)
		switch {
		case answered && refusal.Status == http.StatusTooManyRequests && bytes.Contains(refusal.Body, []byte(`"code":"budget"`)):
		case answered && refusal.Status < http.StatusInternalServerError:
			return refusal.Status
		case answered && refusal.Status == http.StatusServiceUnavailable, ran && failure.Outcome == lambdahost.Killed:
		default:
			r.mishap("%s %s: %v", method, path, err)
		}
	}
	return 0
}

// yieldToReads holds new jobs back while the API is slow or away. On a busy
// machine, reads would otherwise wait behind submits until their jobs expire.
func (r *run) yieldToReads(ctx context.Context) {
	for r.line.Load() >= longestLine && ctx.Err() == nil {
		sleep(ctx, 2*time.Millisecond)
	}
}

// follow submits a job, and reads it until it is final, gone or given up.
func (r *run) follow(ctx context.Context, e *entry) {
	if !r.submit(ctx, e) {
		return
	}
	if e.hangsUp {
		await(ctx, lease, func() bool { return len(r.provider.CallsFor(e.request.IdempotencyKey)) > 0 })
	}
	if e.cancelAfter > 0 || e.hangsUp {
		sleep(ctx, cmp.Or(e.cancelAfter, 2*slowWord))
		r.cancel(ctx, e)
	}
	r.awaitEnd(ctx, e)
}

func (r *run) cancel(ctx context.Context, e *entry) {
	e.withdrawn = true
	if r.request(ctx, http.MethodPost, "/v1/jobs/"+e.id+"/cancel", nil, nil) == http.StatusOK {
		r.sight(e, job.Cancelled, nil)
	}
}

func (r *run) awaitEnd(ctx context.Context, e *entry) {
	for wait, unfinishedAt := time.Second, e.sent; !e.last.State.Final(); wait = min(2*wait, lease) {
		sleep(ctx, wait)
		asked := time.Now()
		read, found := r.read(ctx, e, unfinishedAt.Add(keep))
		if !found {
			e.late = !e.vanished && ctx.Err() == nil
			return
		}
		e.last, unfinishedAt = read, asked
	}
	r.progressed()
}

func (r *run) submit(ctx context.Context, e *entry) (accepted bool) {
	defer close(e.submitted)
	if e.follows != nil {
		<-e.follows.submitted
		if e.request.OrderKey == "" {
			e.request.After = []string{e.follows.id}
		}
	}
	e.sent = time.Now()
	var created job.Job
	request := e.request
	if e.afterBatch != "" {
		request.After = []string{e.afterBatch}
	}
	status := r.request(ctx, http.MethodPost, "/v1/jobs", request, &created)
	// A failover that loses writes may have taken its parent.
	if orphan := r.lossy && e.request.After != nil; status != http.StatusOK && status != 0 && !orphan {
		r.mishap("the submit of job %d got a %d", e.number, status)
	}
	e.id = created.ID
	r.progressed()
	return e.id != ""
}

// reread looks at a final job once more.
func (r *run) reread(ctx context.Context, e *entry) {
	if e.last.State.Final() {
		sleep(ctx, rereadAfter)
		r.read(ctx, e, e.last.FinishedAt.Add(keep))
	}
}

// read notes what it sees of a job that cannot expire before keptUntil.
func (r *run) read(ctx context.Context, e *entry, keptUntil time.Time) (read job.Job, found bool) {
	switch status := r.request(ctx, http.MethodGet, "/v1/jobs/"+e.id, nil, &read); status {
	case http.StatusOK:
		if read.State.Final() || e.last.State.Final() {
			r.sight(e, read.State, read.Result)
		}
		// A long run cannot keep these for every job.
		read.Request, read.Result, read.EventsURL, read.SocketURL = job.Request{}, nil, "", ""
		return read, true
	case http.StatusNotFound:
		e.vanished = time.Now().Before(keptUntil)
	case 0:
	default:
		r.mishap("a read of job %d got a %d", e.number, status)
	}
	return read, false
}

func (r *run) sight(e *entry, state job.State, result json.RawMessage) {
	seen := outcome{state: state, answer: answerIn(result)}
	r.mu.Lock()
	defer r.mu.Unlock()
	e.outcomes = append(e.outcomes, seen)
}

// receiveCallback is the handler of every job's callback_url.
func (r *run) receiveCallback(_ http.ResponseWriter, request *http.Request) {
	var message struct{ Data job.Job }
	if json.NewDecoder(request.Body).Decode(&message) != nil {
		return // Its sender was killed.
	}
	e := r.entry(message.Data.IdempotencyKey)
	if e == nil {
		r.mishap("a callback for %s, which was never submitted", message.Data.ID)
		return
	}
	r.sight(e, message.Data.State, message.Data.Result)
	r.mu.Lock()
	defer r.mu.Unlock()
	e.callbacks = append(e.callbacks, request.Header.Get("Webhook-Id"))
}

func (r *run) mishap(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mishaps = append(r.mishaps, fmt.Sprintf(format, args...))
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}

// await reports whether the condition came to hold in time.
func await(ctx context.Context, patience time.Duration, holds func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; ctx.Err() == nil; sleep(ctx, 20*time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}
