package schedules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

var errKeyGiven = job.Invalid("idempotency_key", "would make every tick the same job: leave it out")

// prepare makes the jobs of one tick. For a batch that is its loader.
func (s Stored) prepare(ctx context.Context, service *submit.Service) ([]queue.NewJob, error) {
	switch {
	case s.Job != nil && s.Batch == nil && s.Graph == nil:
		if err := checkRepeatable(*s.Job, nil); err != nil {
			return nil, under("job", err)
		}
		j, err := service.Prepare(ctx, s.Caller, *s.Job)
		return []queue.NewJob{j}, under("job", err)
	case s.Job == nil && s.Batch != nil && s.Graph == nil:
		loader, err := s.prepareBatch(ctx, service)
		return []queue.NewJob{loader}, under("batch", err)
	case s.Job == nil && s.Batch == nil && s.Graph != nil:
		jobs, err := s.prepareGraph(ctx, service)
		return jobs, under("graph", err)
	}
	return nil, job.Invalid("job", "or else batch or graph must be given, and only one of them")
}

// checkRepeatable refuses what would not hold for every tick. The job may come after those of its own graph.
func checkRepeatable(request job.Request, graph []submit.Node) error {
	isOutside := func(parent string) bool {
		return !slices.ContainsFunc(graph, func(node submit.Node) bool { return node.Name == parent })
	}
	switch outside := slices.IndexFunc(request.After, isOutside); {
	case request.IdempotencyKey != "":
		return errKeyGiven
	case !request.RunAt.IsZero():
		return job.Invalid("run_at", "cannot be given: cron says when the job runs")
	case outside >= 0:
		return job.Invalid("after", "cannot name %.80q: a schedule outlives any job but those of its own graph", request.After[outside])
	}
	return nil
}

func (s Stored) prepareGraph(ctx context.Context, service *submit.Service) ([]queue.NewJob, error) {
	if s.Graph.IdempotencyKey != "" {
		return nil, errKeyGiven
	}
	for i, node := range s.Graph.Jobs {
		if err := checkRepeatable(node.Request, s.Graph.Jobs); err != nil {
			return nil, submit.Under(fmt.Sprintf("jobs[%d]", i), err)
		}
	}
	return service.PrepareGraph(ctx, s.Caller, *s.Graph)
}

func (s Stored) prepareBatch(ctx context.Context, service *submit.Service) (queue.NewJob, error) {
	if (s.Batch.Source == "") == (len(s.Batch.Lines) == 0) {
		return queue.NewJob{}, job.Invalid("source", "or else lines must be given, and not both")
	}
	prepared, err := batches.Prepare(ctx, service, s.Caller, s.Batch.request())
	return prepared.Loader, err
}

func (b BatchTemplate) request() batches.Request {
	var text strings.Builder
	for _, line := range b.Lines {
		compact, _ := strictjson.Encode(line) // It was decoded from JSON.
		text.Write(append(compact, '\n'))
	}
	return batches.Request{Options: b.Options, Source: b.Source, Text: text.String()}
}

// under makes a complaint about a job, a batch or a graph one about that part of the schedule.
func under(part string, err error) error {
	if bad, ok := errors.AsType[*batches.LineError](err); ok {
		part, err = fmt.Sprintf("%s.lines[%d]", part, bad.Line-1), bad.Cause
		if refusal, ok := errors.AsType[*queue.Refusal](err); ok {
			return job.Invalid(part, "%v", refusal)
		}
	}
	return submit.Under(part, err)
}
