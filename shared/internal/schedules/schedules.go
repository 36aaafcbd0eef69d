// Package schedules makes a job or a batch at each tick of a cron expression.
package schedules

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/internal/submit/conceal"
	"github.com/sluiceq/sluice/shared/job"
)

// maxBytes limits a definition, which stays in Redis for good.
const maxBytes = 64 << 10

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// Definition is a schedule as its owner gives it.
type Definition struct {
	Cron     string         `json:"cron" doc:"Five fields, or six with the seconds first, or a name such as @daily"`
	Timezone string         `json:"timezone,omitempty" doc:"An IANA name; UTC by default"`
	Job      *job.Request   `json:"job,omitempty" doc:"The job that each tick submits"`
	Batch    *BatchTemplate `json:"batch,omitempty" doc:"The batch that each tick submits, in place of a job"`
}

// BatchTemplate is the batch of a schedule.
type BatchTemplate struct {
	batches.Options
	Source string            `json:"source,omitempty" doc:"An uploaded file of JSON Lines, which is kept as long as the schedule"`
	Lines  []json.RawMessage `json:"lines,omitempty" doc:"The lines themselves, in place of source"`
}

// Stored is what the queue keeps as a schedule's definition.
type Stored struct {
	Name string `json:"name"`
	Definition
	// Caller's rights are those of each tick. Its Tenant is the schedule's scope.
	Caller submit.Caller `json:"caller"`
	// KeyID is that of the key which put it, or FirstAdmin. Early releases noted none.
	KeyID string `json:"key_id,omitempty"`
}

// Key is the queue's key for a name in a scope: a tenant, or store.AnyTenant for the shared one.
func Key(scope, name string) string { return queue.Digest(scope, name) }

// Read gives what Put stored.
func Read(schedule queue.Schedule) (stored Stored, err error) {
	err = json.Unmarshal(schedule.Definition, &stored)
	return stored, err
}

// Put creates or replaces a schedule in the caller's scope. keyID is empty unless the caller has a stored key.
func Put(ctx context.Context, service *submit.Service, caller submit.Caller, keyID, name string, definition Definition) (queue.Schedule, error) {
	if len(name) > 128 || !validName.MatchString(name) {
		return queue.Schedule{}, job.Invalid("name", "must be up to 128 letters, digits, dots, dashes and underscores, and begin with a letter or digit")
	}
	caller.Trace, definition.Timezone = "", cmp.Or(definition.Timezone, "UTC")
	if !definition.mayRefer() {
		caller.BaseURL = "" // Putting it again through another address must change nothing.
	}
	stored := Stored{Name: name, Definition: definition, Caller: caller, KeyID: cmp.Or(keyID, FirstAdmin)}
	text, err := strictjson.Encode(stored)
	if err != nil {
		return queue.Schedule{}, err
	}
	if len(text) > maxBytes {
		return queue.Schedule{}, job.Invalid("", "a schedule is at most %d KiB: upload the data as a file", maxBytes>>10)
	}
	times, err := parseTimetable(definition.Cron, definition.Timezone)
	if err != nil {
		return queue.Schedule{}, err
	}
	first, err := stored.prepare(ctx, service)
	if err != nil {
		return queue.Schedule{}, err
	}
	if err := checkPlan(ctx, service, first); err != nil {
		return queue.Schedule{}, err
	}
	now, err := service.Queue.Now(ctx)
	if err != nil {
		return queue.Schedule{}, err
	}
	schedule := queue.Schedule{Key: Key(caller.Tenant, name), Tenant: first.Tenant, Definition: text, NextAt: times.next(now)}
	if schedule.NextAt.IsZero() {
		return queue.Schedule{}, job.Invalid("cron", "names no time that will come")
	}
	err = service.Queue.PutSchedule(ctx, schedule, first.Files)
	if refusal, ok := errors.AsType[*queue.Refusal](err); ok && refusal.Reason == queue.NoFile {
		err = job.Invalid(definition.fileField(), "%v", refusal)
	}
	if err != nil {
		return queue.Schedule{}, err
	}
	return service.Queue.Schedule(ctx, schedule.Key)
}

// checkPlan refuses a schedule of which every tick would be.
func checkPlan(ctx context.Context, service *submit.Service, first queue.NewJob) error {
	refusals, err := service.Queue.Check(ctx, []queue.NewJob{first})
	if refusal, ok := errors.AsType[*queue.Refusal](errors.Join(refusals...)); ok && refusal.IsOfPlan() {
		return refusal
	}
	return err
}

// mayRefer reports whether its jobs could have parents, whose files then need links.
func (d Definition) mayRefer() bool {
	hasAfter := func(line json.RawMessage) bool { return bytes.Contains(line, []byte(`"after"`)) }
	return d.Job != nil && len(d.Job.After) > 0 || d.Batch != nil && (d.Batch.Source != "" || slices.ContainsFunc(d.Batch.Lines, hasAfter))
}

// Concealed is the definition as it is shown outside its scope.
func (d Definition) Concealed() Definition {
	if d.Job != nil {
		d.Job = new(conceal.Request(*d.Job))
	}
	if d.Batch != nil {
		batch := BatchTemplate{Options: d.Batch.Options, Source: d.Batch.Source}
		batch.CallbackURL = conceal.Address(batch.CallbackURL)
		for _, line := range d.Batch.Lines {
			batch.Lines = append(batch.Lines, conceal.Line(line))
		}
		d.Batch = &batch
	}
	return d
}

// fileField is where a definition names its uploaded files.
func (d Definition) fileField() string {
	if d.Job != nil {
		return "job.input"
	}
	return "batch.source"
}

// prepare makes the job of one tick, which for a batch is its loader.
func (s Stored) prepare(ctx context.Context, service *submit.Service) (queue.NewJob, error) {
	switch {
	case (s.Job == nil) == (s.Batch == nil):
		return queue.NewJob{}, job.Invalid("job", "or else batch must be given, and not both")
	case s.Batch != nil:
		loader, err := s.prepareBatch(ctx, service)
		return loader, under("batch", err)
	case s.Job.IdempotencyKey != "":
		return queue.NewJob{}, job.Invalid("job.idempotency_key", "would make every tick the same job: leave it out")
	case !s.Job.RunAt.IsZero():
		return queue.NewJob{}, job.Invalid("job.run_at", "cannot be given: cron says when the job runs")
	case len(s.Job.After) > 0:
		return queue.NewJob{}, job.Invalid("job.after", "cannot be given: a schedule outlives the jobs that it would name")
	}
	j, err := service.Prepare(ctx, s.Caller, *s.Job)
	return j, under("job", err)
}

func (s Stored) prepareBatch(ctx context.Context, service *submit.Service) (queue.NewJob, error) {
	if (s.Batch.Source == "") == (len(s.Batch.Lines) == 0) {
		return queue.NewJob{}, job.Invalid("source", "or else lines must be given, and not both")
	}
	var text strings.Builder
	for _, line := range s.Batch.Lines {
		compact, _ := strictjson.Encode(line) // It was decoded from JSON.
		text.Write(append(compact, '\n'))
	}
	prepared, err := batches.Prepare(ctx, service, s.Caller, batches.Request{Options: s.Batch.Options, Source: s.Batch.Source, Text: text.String()})
	return prepared.Loader, err
}

// under makes a complaint about a job or a batch one about that part of the schedule.
func under(part string, err error) error {
	if bad, ok := errors.AsType[*batches.LineError](err); ok {
		part, err = fmt.Sprintf("%s.lines[%d]", part, bad.Line-1), bad.Cause
		if refusal, ok := errors.AsType[*queue.Refusal](err); ok {
			return job.Invalid(part, "%v", refusal)
		}
	}
	return submit.Under(part, err)
}
