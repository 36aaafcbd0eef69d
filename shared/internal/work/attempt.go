package work

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// hardTimeout is how long a cancelled handler has to return before it is abandoned.
	hardTimeout = 3 * time.Second
	// blobPatience is how long a result waits for the blob store before it goes into Redis after all.
	blobPatience   = 30 * time.Second
	maxResultBytes = 32 << 20
)

// attempt is one run of one job.
type attempt struct {
	inv    *invocation
	ticket queue.Ticket
	record *queue.Record
	kind   submit.Kind
	began  time.Time
	ctx    context.Context
	cancel context.CancelFunc
	// refusedInput says that the kind did not accept the input, so its handler never ran.
	refusedInput bool
	// linked gives the source behind each link to another job's file that its input or its steps have.
	linked sync.Map
	// spent is how many attempts have counted since the job's last step.
	spent atomic.Int32

	mu sync.Mutex
	// outcome gathers what the handler leaves behind on its way.
	outcome    queue.Outcome
	ended      bool
	endedAt    time.Time
	deltas     int
	deltaBytes int
	steps      *handler.Steps
	// leftAs is the outcome, once a step has ended the run.
	leftAs *queue.Failure
}

func newAttempt(inv *invocation, ticket queue.Ticket, record *queue.Record) *attempt {
	a := &attempt{inv: inv, ticket: ticket, record: record, kind: inv.Kinds[record.Kind], began: time.Now()}
	a.outcome.Ticket = ticket
	a.spent.Store(int32(record.Spent))
	a.ctx, a.cancel = context.WithTimeout(inv.Traces.Within(inv.running, record, ticket), time.Duration(record.Timeout))
	return a
}

func (a *attempt) run() {
	defer a.cancel()
	returned := make(chan struct{})
	stopWatching := context.AfterFunc(a.ctx, func() {
		select {
		case <-returned:
		case <-time.After(hardTimeout):
			a.abandon()
		}
	})
	var result json.RawMessage
	failure := &queue.Failure{Error: job.Error{Code: "panic", Message: "the handler ended its goroutine"}, Unknown: true}
	defer func() {
		if cause := recover(); cause != nil {
			failure.Message = clip(fmt.Sprint("the handler panicked: ", cause))
			slog.Error("a handler panicked", "job", a.record.ID, "kind", a.record.Kind, "stack", string(debug.Stack()))
		}
		stopWatching()
		close(returned)
		if failure == nil {
			result = a.stash(result)
		}
		a.end(result, failure)
	}()
	if result, failure = a.handle(); failure != nil && a.isForAnother(failure) {
		failure = a.handBack()
	}
}

func (a *attempt) handle() (json.RawMessage, *queue.Failure) {
	// Its dispatcher took this worker for one like itself, which in a deploy it may not be.
	if ends, _ := a.inv.running.Deadline(); a.kind.Run == nil || ends.Sub(a.began) < time.Duration(a.record.Timeout) {
		return nil, a.handBack()
	}
	input, linked, err := a.inv.reader().RunnableInput(a.ctx, *a.record, a.inv.Links)
	var result json.RawMessage
	if err == nil && a.record.StepCount > 0 {
		result, err = a.resume()
	}
	if _, judged := errors.AsType[*handler.Verdict](err); judged {
		return nil, a.failureOf(err)
	}
	if err != nil || errors.Is(a.ctx.Err(), context.Canceled) {
		return nil, NotStarted(a.ctx, a.record, a.kind.Backoff, err)
	}
	if a.reservedTooLittle(input) {
		return nil, &queue.Failure{Error: job.Error{Code: "weighed"}, Free: true}
	}
	for link, source := range linked {
		a.noteLink(link, source)
	}
	if result == nil {
		result, err = a.kind.Run(a.ctx, a, input)
	}
	// A provider's answer is paid for, and has its protocol's limit.
	if err == nil && len(result) > maxResultBytes && a.kind.Plan == nil {
		err = job.Permanent(job.Errorf("result_too_large", "the result is over %d MiB: save it as the job's file", maxResultBytes>>20))
	}
	if err == nil && a.record.SaveTo.Store != "" {
		err = a.saveToStore(result)
	}
	if err != nil {
		failure := a.failureOf(err)
		a.refusedInput = failure.Code == "invalid_input" && a.kind.Validate(input) != nil
		return nil, failure
	}
	return result, nil
}

// reservedTooLittle keeps a parent's long result from getting round a budget. The job then goes through admission again.
func (a *attempt) reservedTooLittle(input json.RawMessage) bool {
	before := a.record.ToWeigh
	if before == nil {
		return false
	}
	provider := a.record.Queue
	if len(a.record.Route) > 0 {
		provider = ""
	}
	plan, err := a.kind.Plan(input, provider)
	if err != nil || plan.PromptTokens <= before.PromptTokens && plan.Model == before.Model {
		return false
	}
	return a.update(func() { a.outcome.Weighed = &queue.Weight{PromptTokens: plan.PromptTokens, Model: plan.Model} })
}

// abandon ends the attempt without its handler. The worker takes no more jobs, so that it can end too.
func (a *attempt) abandon() {
	a.inv.mu.Lock()
	a.inv.abandoned = true
	a.inv.mu.Unlock()
	slog.Error("a handler ignored its cancellation and was abandoned", "job", a.record.ID, "kind", a.record.Kind)
	a.end(nil, a.interruption())
}

// stash moves a result to the blob store if it is large or Redis runs short, and
// gives what is left for the record. The work is paid for, so it is never dropped.
func (a *attempt) stash(result json.RawMessage) json.RawMessage {
	if a.inv.Queue.TakesResult(a.inv.storing, len(result)) {
		return result
	}
	key, err := a.blobKey("result", func(folder string) {
		// Finishing needs Redis too, so waiting costs nothing. Unreserved, the blob would outlive a worker that dies.
		_ = insist(a.inv.storing, func() error { return a.inv.Queue.ReserveForAttempt(a.inv.storing, a.record, folder) })
	})
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(a.inv.storing, blobPatience)
	defer cancel()
	for {
		if err = a.inv.Blobs.Put(ctx, key, "application/json", bytes.NewReader(result)); err == nil {
			a.update(func() { a.outcome.Output.ResultBlob, a.outcome.BlobBytes = key, len(result) })
			return nil
		}
		if len(result) <= queue.InlineMax || !pause(ctx) {
			slog.Error("the blob store refused a result, which goes into Redis", "job", a.record.ID, "error", err)
			return result
		}
	}
}

var errEnded = errors.New("the attempt has ended")

// blobKey gives a key in a folder of this attempt's own, which is deleted unless the attempt succeeds.
func (a *attempt) blobKey(name string, reserve func(folder string)) (key string, err error) {
	var folder string
	if !a.update(func() {
		if a.outcome.Reserved == "" {
			a.outcome.Folder = blob.Folder(a.record.Tenant, a.record.ID)
			a.outcome.Reserved = a.outcome.Folder + queue.NewID() + "/"
		}
		folder = a.outcome.Reserved
	}) {
		return "", errEnded
	}
	reserve(folder)
	return folder + name, nil
}

// update runs change under the attempt's lock, unless the attempt has ended.
func (a *attempt) update(change func()) (ran bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended {
		return false
	}
	change()
	return true
}

// end sends the outcome. Only its first call counts: an abandoned handler may yet return.
func (a *attempt) end(result json.RawMessage, failure *queue.Failure) {
	if !a.update(func() {
		if a.leftAs != nil {
			result, failure, a.outcome.Suspended = nil, a.leftAs, a.leftAs == Suspended
		}
		a.ended, a.outcome.Result, a.outcome.Failure, a.outcome.Streamed = true, result, failure, a.deltas > 0
		a.endedAt = time.Now()
		a.inv.outbox.finish(a.outcome)
	}) {
		return
	}
	LogEnd(a.ctx, a.record, failure, a.endedAt.Sub(a.began))
}

// LogEnd writes an attempt's line. An error's message may quote a prompt, so only its code is logged.
func LogEnd(ctx context.Context, record *queue.Record, failure *queue.Failure, took time.Duration) {
	level, code := slog.LevelInfo, "done"
	if failure == Suspended {
		code = failure.Code
	} else if failure != nil {
		level, code = slog.LevelWarn, failure.Code
	}
	if logger := slog.Default(); logger.Enabled(ctx, level) {
		attrs := []slog.Attr{
			slog.String("job", record.ID), slog.String("kind", record.Kind), slog.String("queue", record.Queue),
			slog.String("outcome", code), slog.Int64("ms", took.Milliseconds()),
		}
		if record.Trace != "" {
			attrs = append(attrs, slog.String("traceparent", record.Trace))
		}
		logger.LogAttrs(ctx, level, "attempt ended", attrs...)
	}
}
