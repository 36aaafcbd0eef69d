package steps

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

const parallelBlobs = 16

// Running the steps again would pay for them twice, so that is for a person to choose.
var errLost = job.Permanent(job.Errorf("corrupt_record", "some of the job's steps were missing or could not be read: retry it with its input to begin afresh"))

// Finished gives the values of the job's finished steps, by name. Its errors are permanent, unless Redis or the blob store failed.
func (r Run) Finished(ctx context.Context) (map[string]json.RawMessage, error) {
	all, err := r.Submit.Queue.Steps(ctx, r.Record, true)
	if err != nil {
		return nil, err
	}
	if len(all) < r.Record.StepCount {
		return nil, errLost
	}
	return r.valuesOf(ctx, slices.DeleteFunc(all, func(step queue.Step) bool { return step.FinishedAt.IsZero() }))
}

// valuesOf leaves out the calls that a retry makes again.
func (r Run) valuesOf(ctx context.Context, steps []queue.Step) (map[string]json.RawMessage, error) {
	values := make(map[string]json.RawMessage, len(steps))
	var ids []string
	for _, step := range steps {
		ids = append(ids, step.Children...)
	}
	children, err := r.children(ctx, ids)
	if err == nil {
		err = r.readBlobs(ctx, steps)
	}
	if errors.Is(err, blob.ErrNotFound) {
		return nil, errLost
	} else if err != nil {
		return nil, err
	}
	for _, step := range steps {
		own := children[:len(step.Children):len(step.Children)]
		children = children[len(own):]
		switch {
		case step.BeforeRetry && slices.ContainsFunc(own, func(child job.Child) bool { return child.State != job.Done }):
		case step.Many:
			values[step.Name], err = strictjson.Encode(own)
		case step.Type == handler.CallStep:
			values[step.Name], err = strictjson.Encode(own[0])
		case step.Type == handler.SleepStep:
			values[step.Name] = json.RawMessage("null")
		case json.Valid(step.Value):
			values[step.Name] = step.Value
		default:
			return nil, errLost
		}
		if err != nil {
			return nil, errLost
		}
	}
	return values, nil
}

func (r Run) readBlobs(ctx context.Context, steps []queue.Step) error {
	var reads errgroup.Group
	reads.SetLimit(parallelBlobs)
	for i := range steps {
		if step := &steps[i]; step.Blob != "" {
			reads.Go(func() (err error) {
				step.Value, err = r.reader().Blob(ctx, step.Blob)
				return err
			})
		}
	}
	return reads.Wait()
}

// children gives one that has been deleted as cancelled.
func (r Run) children(ctx context.Context, ids []string) ([]job.Child, error) {
	children := make([]job.Child, len(ids))
	for first := 0; first < len(ids); first += queue.MaxPerCall {
		records, err := r.Submit.Queue.GetMany(ctx, r.Record.Tenant, ids[first:min(first+queue.MaxPerCall, len(ids))])
		if err != nil {
			return nil, err
		}
		var reads errgroup.Group
		reads.SetLimit(parallelBlobs)
		for i, record := range records {
			child := &children[first+i]
			if record == nil {
				record = queue.Deleted(ids[first+i])
			}
			if *child = (job.Child{ID: record.ID, State: record.State, Result: record.Result, Error: record.Error}); record.Output != (queue.Output{}) {
				reads.Go(func() error {
					result, link, err := r.reader().LinkedResult(ctx, *record, r.Links, r.Caller.BaseURL)
					if child.Result = result; link != "" && r.Linked != nil {
						r.Linked(link, "sluice://jobs/"+record.ID)
					}
					return err
				})
			}
		}
		if err := reads.Wait(); err != nil {
			return nil, err
		}
	}
	return children, nil
}
