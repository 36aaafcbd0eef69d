// Package schedules makes a job, a batch or a graph at each tick of a cron expression.
package schedules

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"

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
	Cron     string         `json:"cron" doc:"Five fields, or six with the seconds first, or a name such as @daily. A step longer than its field, a space beside a comma and EventBridge's form are refused"`
	Timezone string         `json:"timezone,omitempty" doc:"An IANA name; UTC by default"`
	Job      *job.Request   `json:"job,omitempty" doc:"The job that each tick submits, without idempotency_key, run_at or after"`
	Batch    *BatchTemplate `json:"batch,omitempty" doc:"The batch that each tick submits, in place of a job"`
	Graph    *submit.Graph  `json:"graph,omitempty" doc:"The graph that each tick submits, in place of a job. It has no idempotency_key or run_at, and comes after none but its own jobs"`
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
	jobs, err := stored.prepare(ctx, service)
	if err != nil {
		return queue.Schedule{}, err
	}
	if err := checkPlan(ctx, service, jobs); err != nil {
		return queue.Schedule{}, err
	}
	now, err := service.Queue.Now(ctx)
	if err != nil {
		return queue.Schedule{}, err
	}
	schedule := queue.Schedule{Key: Key(caller.Tenant, name), Name: name, Tenant: jobs[0].Tenant, Definition: text, NextAt: times.next(now)}
	if schedule.NextAt.IsZero() {
		return queue.Schedule{}, job.Invalid("cron", "names no time that will come")
	}
	var files []string
	for _, j := range jobs {
		files = append(files, j.Files...)
	}
	err = service.Queue.PutSchedule(ctx, schedule, files)
	if refusal, ok := errors.AsType[*queue.Refusal](err); ok && refusal.Reason == queue.NoFile {
		err = job.Invalid(definition.fileField(), "%v", refusal)
	}
	if err != nil {
		return queue.Schedule{}, err
	}
	return service.Queue.Schedule(ctx, schedule.Key)
}

// checkPlan refuses a schedule of which every tick would be.
func checkPlan(ctx context.Context, service *submit.Service, jobs []queue.NewJob) error {
	refusals, err := service.Queue.Check(ctx, jobs)
	for _, own := range refusals {
		if refusal, ok := errors.AsType[*queue.Refusal](own); ok && refusal.IsOfPlan() {
			return refusal
		}
	}
	return err
}

// mayRefer reports whether its jobs could have parents, whose files then need links.
func (d Definition) mayRefer() bool {
	hasAfter := func(line json.RawMessage) bool { return bytes.Contains(line, []byte(`"after"`)) }
	return d.Graph != nil || d.Job != nil && len(d.Job.After) > 0 || d.Batch != nil && (d.Batch.Source != "" || slices.ContainsFunc(d.Batch.Lines, hasAfter))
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
	if d.Graph != nil {
		graph := submit.Graph{Tenant: d.Graph.Tenant, CallbackURL: conceal.Address(d.Graph.CallbackURL)}
		for _, node := range d.Graph.Jobs {
			graph.Jobs = append(graph.Jobs, submit.Node{Name: node.Name, Request: conceal.Request(node.Request)})
		}
		d.Graph = &graph
	}
	return d
}

// fileField is where a definition names its uploaded files.
func (d Definition) fileField() string {
	switch {
	case d.Job != nil:
		return "job.input"
	case d.Graph != nil:
		return "graph.jobs"
	}
	return "batch.source"
}
