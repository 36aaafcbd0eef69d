package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/steps"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/internal/work"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxWorkerNameBytes = 100
	// maxInputBytes of inputs and steps leave the rest of a claim's jobs room in a reply of 4 MiB.
	maxInputBytes = 4<<20 - queue.MaxPerCall*bytesBesideInput
	// bytesBesideInput is more than a job's other fields come to, with the longest tenant and names.
	bytesBesideInput = 5 << 10
	// fairReadingTime is what an input must have had, before taking too long counts against its job.
	fairReadingTime = 20 * time.Second
)

// Claim asks for jobs.
type Claim struct {
	Kinds  []string     `json:"kinds" doc:"The remote kinds that the worker runs"`
	Max    int          `json:"max,omitempty" doc:"The most jobs: 1 by default, and cut to 100"`
	Wait   job.Duration `json:"wait,omitempty" doc:"How long to wait for a first job: not at all by default, and cut to 25s. Past max_waits, of which claims have a tenant's share, it answers at once with Retry-After"`
	Worker string       `json:"worker,omitempty" doc:"A name for its process, which each job's attempts show"`
}

// Job is one that a claim has got.
type Job struct {
	ID             string                     `json:"id"`
	Kind           string                     `json:"kind"`
	Tenant         string                     `json:"tenant"`
	Attempt        int                        `json:"attempt" doc:"Counts from 1"`
	Input          json.RawMessage            `json:"input,omitempty" doc:"With its parents' results in place"`
	InputURL       string                     `json:"input_url,omitempty" doc:"A signed link in place of an input that is too large for the reply"`
	Steps          map[string]json.RawMessage `json:"steps,omitzero" doc:"The values of its finished steps, by name"`
	StepsURL       string                     `json:"steps_url,omitempty" doc:"A signed link in place of steps that are too large for the reply"`
	Timeout        job.Duration               `json:"timeout"`
	HeartbeatEvery job.Duration               `json:"heartbeat_every" doc:"The lease outlasts a missed one by four times SLUICE_LEASE"`
	Lease          string                     `json:"lease" doc:"Stands for this attempt in the other calls"`
	Traceparent    string                     `json:"traceparent,omitempty" doc:"The W3C trace context for the job's own spans and calls: this attempt's span, or with tracing off the submitter's"`
}

// Check refuses a claim that is malformed, or is for kinds that are not the caller's to run.
func (c Call) Check(claim Claim) error {
	switch {
	case len(claim.Kinds) == 0 || len(claim.Kinds) > queue.MaxRemoteKinds:
		return job.Invalid("kinds", "must name from 1 to %d kinds", queue.MaxRemoteKinds)
	case claim.Max < 0:
		return job.Invalid("max", "must be at least 1")
	case claim.Wait < 0:
		return job.Invalid("wait", "must not be negative")
	case strings.ContainsFunc(claim.Worker, func(r rune) bool { return r == '|' || unicode.IsControl(r) }):
		return job.Invalid("worker", "must have no control character, and no |")
	}
	for i, kind := range claim.Kinds {
		field := fmt.Sprintf("kinds[%d]", i)
		if err := cmp.Or(c.Caller.MayWork(field, kind), c.Submit.CheckRemoteName(field, kind)); err != nil {
			return err
		}
	}
	return submit.CheckText("worker", claim.Worker, maxWorkerNameBytes)
}

// Claim leases jobs for a claim that has passed Check. With the same id, it gives those of the earlier call that have not started.
// stillWanted is asked once there are some: the caller may have lost its right to them while it waited.
func (c Call) Claim(ctx context.Context, id string, claim Claim, stillWanted func() error) ([]Job, error) {
	asked := queue.Claim{
		ID: queue.Digest(slices.Concat([]string{id, claim.Worker}, claim.Kinds)...), Worker: claim.Worker, Kinds: claim.Kinds,
		Room: queue.Credit{Jobs: min(max(claim.Max, 1), queue.MaxPerCall), Bytes: maxInputBytes},
	}
	tickets, err := c.Queue.Take(ctx, asked, time.Duration(claim.Wait))
	if len(tickets) == 0 {
		return nil, err
	}
	var jobs []Job
	unsent := tickets
	if err = cmp.Or(ctx.Err(), stillWanted()); err == nil {
		jobs, unsent, err = c.prepare(ctx, asked, tickets)
	}
	if len(unsent) > 0 {
		_ = c.Queue.GiveBack(context.WithoutCancel(ctx), unsent) // Failing that, their leases lapse.
	}
	return jobs, err
}

// prepare gives as many of the tickets' jobs as fit a reply, and fails those whose input cannot be had.
func (c Call) prepare(ctx context.Context, claim queue.Claim, tickets []queue.Ticket) (jobs []Job, unsent []queue.Ticket, err error) {
	records, err := c.Queue.Holders(ctx, tickets)
	if err != nil {
		return nil, tickets, err
	}
	room := maxInputBytes
	for i, record := range records {
		if record == nil {
			continue
		}
		ends, limited := ctx.Deadline()
		hurried := limited && time.Until(ends) < fairReadingTime
		given := Job{
			ID: record.ID, Kind: record.Kind, Tenant: record.Tenant, Attempt: record.Spent + 1,
			Timeout: record.Timeout, HeartbeatEvery: job.Duration((c.Queue.Lease() / 3).Round(time.Millisecond)),
			Traceparent: outbound.TraceOf(c.Submit.Traces.Within(ctx, record, tickets[i])),
			Lease:       c.seal(lease{ticket: tickets[i], claim: claim.ID, worker: claim.Worker}),
		}
		size, err := c.fill(ctx, &given, record)
		if result, kept := given.Steps[steps.ResultStep]; kept {
			c.finishKept(ctx, given.Lease, result)
			continue
		}
		if room -= size; room < 0 || err != nil && hurried && ctx.Err() != nil {
			return jobs, tickets[i:], nil
		}
		if err == nil {
			jobs = append(jobs, given)
		} else {
			c.failUnstarted(ctx, claim.Worker, tickets[i], record, err)
		}
	}
	return jobs, nil, nil
}

// fill gives a job its input and its steps, and says how much of the reply they take.
func (c Call) fill(ctx context.Context, given *Job, record *queue.Record) (size int, err error) {
	if given.Input, err = c.inputOf(ctx, record); len(given.Input) > maxInputBytes {
		given.InputURL, err = c.linkToInput(ctx, record, given.Input)
		given.Input = nil
	}
	if err == nil {
		given.Steps, err = c.runOf(lease{}, *record).Finished(ctx)
	}
	if len(given.Steps) == 0 || given.Steps[steps.ResultStep] != nil {
		return len(given.Input), err
	}
	text, err := strictjson.Encode(given.Steps)
	if err != nil || len(given.Input)+len(text) <= maxInputBytes {
		return len(given.Input) + len(text), err
	}
	given.Steps = nil
	given.StepsURL, err = c.linkTo(ctx, record, text)
	return len(given.Input), err
}

// inputOf checks the input again if parents' results have been put into it.
func (c Call) inputOf(ctx context.Context, record *queue.Record) (json.RawMessage, error) {
	input, _, err := c.reader().RunnableInput(ctx, *record, c.Links)
	if err != nil || len(record.After) == 0 {
		return input, err
	}
	kind, err := c.Submit.Remote(ctx, record.Kind)
	if errors.Is(err, store.ErrNotFound) {
		return input, nil // The jobs of a withdrawn kind go on.
	}
	if err != nil {
		return nil, err
	}
	if err := kind.Validate(input); err != nil {
		return nil, job.Permanent(job.Errorf("invalid_input", "%v", err))
	}
	return input, nil
}

func (c Call) linkToInput(ctx context.Context, record *queue.Record, input json.RawMessage) (string, error) {
	if record.Spec.InputBlob == "" || len(record.After) > 0 {
		return c.linkTo(ctx, record, input)
	}
	return c.reader().Link(ctx, record.Spec.InputBlob, c.Caller.BaseURL)
}

func (c Call) failUnstarted(ctx context.Context, worker string, ticket queue.Ticket, record *queue.Record, cause error) {
	var failure *queue.Failure
	if _, judged := errors.AsType[*handler.Verdict](cause); judged {
		failure = work.Judge(cause, backoff(record.Spent+1))
	} else {
		failure = work.NotStarted(ctx, record, backoff, cause)
	}
	work.LogEnd(ctx, record, failure, 0)
	// Failing that, its lease lapses.
	counted, _, err := c.Queue.Remote(worker).Finish(context.WithoutCancel(ctx), queue.Closed, []queue.Outcome{{Ticket: ticket, Failure: failure}})
	if err == nil && counted[0] {
		c.Submit.Traces.Ended(record, ticket, failure, time.Now())
	}
}
