package batches

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// parallelGets is how many large results are read at once, and so held in memory.
const parallelGets = 8

// Result is what became of one line.
type Result struct {
	CustomID string            `json:"custom_id" doc:"The line's own, of up to 512 bytes. It need not be unique"`
	ID       string            `json:"id"`
	State    job.State         `json:"state" enum:"queued,running,done,failed,cancelled"`
	Result   json.RawMessage   `json:"result,omitempty"`
	Error    *job.Error        `json:"error,omitempty" doc:"Of a line that failed or was cancelled. One whose job was deleted has the code deleted"`
	Via      string            `json:"via,omitempty" enum:"batch,live" doc:"How an LLM line of an economy batch was answered or refused"`
	Metadata map[string]string `json:"metadata,omitempty"`
	job.Cost
}

// Results yields those of the lines with these numbers.
// baseURL is the API's address, for links to files.
func Results(ctx context.Context, reader submit.Reader, batch queue.Batch, numbers []int, baseURL string) iter.Seq2[Result, error] {
	return func(yield func(Result, error) bool) {
		var held []queue.Record
		read, inBlobs := 0, 0
		for record, err := range reader.Lines(ctx, batch, numbers) {
			if held, read = append(held, record), read+1; record.Output.ResultBlob != "" {
				inBlobs++
			}
			if err == nil && inBlobs < parallelGets && len(held) < queue.MaxPerCall && read < len(numbers) {
				continue
			}
			var results []Result
			if err == nil {
				results, err = resultsOf(ctx, reader, held, baseURL)
			}
			if err != nil {
				yield(Result{}, err)
				return
			}
			for _, result := range results {
				if !yield(result, nil) {
					return
				}
			}
			held, inBlobs = held[:0], 0
		}
	}
}

func resultsOf(ctx context.Context, reader submit.Reader, records []queue.Record, baseURL string) ([]Result, error) {
	results := make([]Result, len(records))
	var gets errgroup.Group
	for i, record := range records {
		results[i] = Result{CustomID: record.CustomID, ID: record.ID, State: record.State, Result: record.Result, Error: record.Error, Metadata: record.Metadata, Cost: record.Cost}
		if record.ViaBatch {
			results[i].Via = protocol.ViaBatch
		} else if record.Spec.Economy && (record.State == job.Done || record.State == job.Failed && len(record.Attempts) > 0) {
			results[i].Via = protocol.ViaLive
		}
		if record.Output == (queue.Output{}) {
			continue
		}
		gets.Go(func() (err error) {
			if results[i].Result, err = reader.SignedResult(ctx, record, baseURL); errors.Is(err, blob.ErrNotFound) {
				// One lost blob must not make the lines after it unreadable.
				results[i].Error, err = &job.Error{Code: "result_missing", Message: "the result is no longer in the blob store"}, nil
			}
			return err
		})
	}
	return results, gets.Wait()
}
