package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/internal/work"
	"github.com/sluiceq/sluice/shared/job"
)

var backoff = job.Exponential(time.Second, time.Minute)

// Finish ends one attempt, or else those in Jobs.
type Finish struct {
	Outcome
	Jobs []Outcome `json:"jobs,omitzero" doc:"Up to 1,000, in place of one"`
}

// Outcome is how an attempt ended.
type Outcome struct {
	Lease  string          `json:"lease,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *Failure        `json:"error,omitempty"`
}

// Failure is a failed attempt.
type Failure struct {
	Code       string       `json:"code,omitempty" doc:"Lower-case letters, digits and underscores. These spend no attempt: snoozed, to run again after retry_after; not_started, for a job given back unrun; interrupted, for a shutdown in its middle. After that one, timeout and outcome_unknown, if_lost decides. worker_lost counts as an expired lease"`
	Message    string       `json:"message,omitempty" doc:"Callers see its first 1,000 bytes"`
	Permanent  bool         `json:"permanent,omitempty" doc:"Fails the job now"`
	RetryAfter job.Duration `json:"retry_after,omitempty" doc:"The wait, in place of the backoff"`
}

// steering has the codes that say more than that an attempt failed. They mean what they do for a compiled-in kind.
var steering = map[string]handler.Verdict{
	"snoozed": {Free: true}, "not_started": {Free: true, Wait: time.Millisecond}, "interrupted": {Free: true, Unknown: true, Wait: time.Millisecond},
	"timeout": {Unknown: true}, queue.OutcomeUnknown: {Unknown: true},
}

func (f Failure) judge(attempt int) *queue.Failure {
	verdict := steering[f.Code]
	verdict.Err = &job.Error{Code: f.Code, Message: cmp.Or(f.Message, "the worker gave no message")}
	verdict.Permanent, verdict.Wait = f.Permanent, cmp.Or(time.Duration(f.RetryAfter), verdict.Wait)
	failure := work.Judge(&verdict, backoff(attempt))
	failure.Lost = f.Code == "worker_lost" && !f.Permanent
	return failure
}

func (o Outcome) check() error {
	switch {
	case o.Lease == "":
		return job.Invalid("lease", "is required")
	case (o.Result == nil) == (o.Error == nil):
		return job.Invalid("result", "or else error must be given, and not both")
	case o.Error != nil:
		return submit.CheckSpan("error.retry_after", o.Error.RetryAfter, submit.MaxSpan)
	}
	return nil
}

// Finish gives the leases whose outcomes did not count. For a lone one, that is ErrStale.
func (c Call) Finish(ctx context.Context, finish Finish) (stale []string, err error) {
	if finish.Jobs == nil {
		if err := finish.check(); err != nil {
			return nil, err
		}
		if _, err := c.unseal(finish.Lease); err != nil {
			return nil, err
		}
		if stale, err = c.finishAll(ctx, []Outcome{finish.Outcome}); len(stale) > 0 {
			return nil, ErrStale
		}
		return stale, err
	}
	if finish.Lease != "" || finish.Result != nil || finish.Error != nil {
		return nil, job.Invalid("jobs", "cannot be given together with lease, result or error")
	}
	for i, outcome := range finish.Jobs {
		if err := outcome.check(); err != nil {
			return nil, submit.Under(itemField(i), err)
		}
	}
	return c.finishAll(ctx, finish.Jobs)
}

func (c Call) finishAll(ctx context.Context, sent []Outcome) (stale []string, err error) {
	tokens := make([]string, len(sent))
	for i, outcome := range sent {
		tokens[i] = outcome.Lease
	}
	return c.inGroups(tokens, func(worker *queue.Worker, group []lease) (over []lease, err error) {
		tickets, outcomes := make([]queue.Ticket, len(group)), make([]queue.Outcome, len(group))
		for i, l := range group {
			tickets[i] = l.ticket
		}
		records, err := c.Queue.Holders(ctx, tickets)
		for i := 0; i < len(group) && err == nil; i++ {
			outcomes[i], err = c.outcomeOf(ctx, group[i], records[i], sent[group[i].at])
		}
		if err != nil {
			return nil, err
		}
		counted, _, err := worker.Finish(ctx, queue.Closed, outcomes)
		for i := 0; i < len(group) && err == nil; i++ {
			if !counted[i] {
				over = append(over, group[i])
			} else if records[i] != nil {
				work.LogEnd(ctx, records[i], outcomes[i].Failure, time.Since(cmp.Or(records[i].StartedAt, time.Now())))
				c.Submit.Traces.Ended(records[i], tickets[i], outcomes[i].Failure, time.Now())
			}
		}
		return over, err
	})
}

// outcomeOf takes no record for a lease that is over. Only the queue can tell whether that outcome has counted before.
func (c Call) outcomeOf(ctx context.Context, l lease, record *queue.Record, sent Outcome) (queue.Outcome, error) {
	outcome := queue.Outcome{Ticket: l.ticket, Streamed: true}
	if sent.Error != nil {
		outcome.Failure = sent.Error.judge(cmp.Or(record, &queue.Record{}).Spent + 1)
	} else {
		outcome.Result, _ = strictjson.Compact(sent.Result) // The body has been checked.
	}
	if record == nil {
		return outcome, nil
	}
	jobFolder, folder := foldersOf(record, l.ticket)
	if record.SavedFile == folder+fileName {
		outcome.Folder, outcome.Reserved = jobFolder, folder
	}
	outcome.Output.FileBlob = cmp.Or(c.unkeptFile(ctx, record, l.ticket), record.KeptFile)
	if outcome.Failure == nil && record.SaveTo.Store != "" {
		c.saveToStore(ctx, l, record, &outcome)
	}
	if outcome.Failure != nil || c.Queue.TakesResult(ctx, len(outcome.Result)) {
		return outcome, nil
	}
	if err := c.reserve(ctx, record, folder, ""); errors.Is(err, ErrStale) {
		return outcome, nil
	} else if err != nil {
		return outcome, err
	}
	// Named by its content, so that a second finish cannot change what the first has stored.
	key := folder + "result-" + queue.Digest(string(outcome.Result))
	if err := c.Blobs.Put(ctx, key, "application/json", bytes.NewReader(outcome.Result)); err != nil {
		slog.Error("the blob store refused a result, which goes into Redis", "job", record.ID, "error", err)
		return outcome, nil
	}
	outcome.Folder, outcome.Reserved = jobFolder, folder
	outcome.Output.ResultBlob, outcome.BlobBytes, outcome.Result = key, len(outcome.Result), nil
	return outcome, nil
}
