package steps

import (
	"context"
	"encoding/json"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/job"
)

// ResultStep holds the result of a job whose file is yet to reach its store. A handler's own # is doubled, so it has no such step.
const ResultStep = "#result"

// SaveToStore puts a finished job's file where its save_to says, and gives the public URL if there is one.
// Failing that, it has keep take ResultStep, so that no later attempt does the work again. Its errors are fit for a handler.
func (r Run) SaveToStore(ctx context.Context, result json.RawMessage, file string, keep func(handler.Step) (json.RawMessage, error)) (publicURL string, err error) {
	if file == "" {
		return "", job.Permanent(job.Errorf("no_file", "the job has save_to, but made no file"))
	}
	if publicURL, err = r.Submit.SaveToStore(ctx, r.Record, file); err == nil {
		return publicURL, nil
	}
	if _, unkept := keep(handler.Step{Name: ResultStep, Type: handler.ValueStep, Value: result}); unkept != nil {
		return "", job.OutcomeUnknown(job.Errorf("store_unavailable", "%v, and the result could not be kept: %v", err, unkept))
	}
	return "", handler.Certain{Err: err}
}
