package submit

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit/refs"
	"github.com/sluiceq/sluice/shared/job"
)

// RunnableInput gives a job's input with its parents' results in place. Its
// errors are permanent, unless Redis or the blob store failed.
func (r Reader) RunnableInput(ctx context.Context, record queue.Record) (json.RawMessage, error) {
	input, err := r.Input(ctx, record)
	if errors.Is(err, blob.ErrNotFound) || err == nil && (record.Damaged || !json.Valid(input)) {
		return nil, job.Permanent(job.Errorf("corrupt_record", "the job's stored input was missing or could not be read"))
	}
	if err != nil || len(record.After) == 0 {
		return input, err
	}
	input, err = refs.Resolve(input, func(field string, ref refs.Reference) (json.RawMessage, error) {
		id, _ := ParentID(record.After, record.Spec, ref.Parent)
		if queue.IsBatchID(id) {
			return r.batchResults(ctx, record.Tenant, id, field, ref.Path)
		}
		parent, err := r.Queue.Get(ctx, record.Tenant, id)
		if err != nil {
			return nil, err
		}
		return r.partOfResult(ctx, parent, field, ref.Path)
	})
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, blob.ErrNotFound) {
		return nil, job.Permanent(job.Errorf("invalid_reference", "the input refers to the result of a job that has been deleted"))
	}
	if _, isFault := errors.AsType[*job.FieldError](err); isFault {
		return nil, job.Permanent(job.Errorf("invalid_reference", "%v", underInput(err)))
	}
	return input, err
}

func (r Reader) partOfResult(ctx context.Context, parent queue.Record, field, path string) (json.RawMessage, error) {
	result, err := r.Result(ctx, parent)
	if err != nil {
		return nil, err
	}
	part, found := refs.Pick(result, path)
	if !found || len(part) == 0 {
		return nil, job.Invalid(field, "refers to %.200q, which the result of job %s does not have", path, parent.ID)
	}
	return part, nil
}

// batchResults gives an array with a part of each line's result. A line without
// one is an error: an answer made from some of the lines would pass for the whole.
func (r Reader) batchResults(ctx context.Context, tenant, id, field, path string) (json.RawMessage, error) {
	batch, err := r.Queue.Batch(ctx, tenant, id)
	if err != nil {
		return nil, err
	}
	parts, bytes := []json.RawMessage{}, 0
	for line, err := range r.Lines(ctx, batch, 1, batch.Loaded) {
		if err != nil {
			return nil, err
		}
		if line.State != job.Done {
			return nil, job.Invalid(field, "refers to batch %s, whose job %s is %s: retry the batch, then this job", id, line.ID, line.State)
		}
		part, err := r.partOfResult(ctx, line, field, path)
		if err != nil {
			return nil, err
		}
		if parts, bytes = append(parts, part), bytes+len(part); bytes > refs.MaxBytes {
			break // Resolve refuses it.
		}
	}
	return strictjson.Encode(parts)
}

// Lines yields the jobs of a batch's lines from first to last, counted from 1.
// A line whose job was deleted comes as a cancelled one.
func (r Reader) Lines(ctx context.Context, batch queue.Batch, first, last int) iter.Seq2[queue.Record, error] {
	return func(yield func(queue.Record, error) bool) {
		for ; first <= last; first += queue.MaxPerCall {
			var ids []string
			for line := first; line <= min(last, first+queue.MaxPerCall-1); line++ {
				ids = append(ids, queue.LineID(batch.ID, line))
			}
			records, err := r.Queue.GetMany(ctx, batch.Tenant, ids)
			if err != nil {
				yield(queue.Record{}, err)
				return
			}
			for i, record := range records {
				if record == nil {
					record = &queue.Record{Job: job.Job{ID: ids[i], State: job.Cancelled, Error: &job.Error{Code: "deleted", Message: "the job was deleted"}}}
				}
				if !yield(*record, nil) {
					return
				}
			}
		}
	}
}

// OpenStored opens an upload of the job's tenant, or the file of one of its
// parents. Anything else is blob.ErrNotFound.
func (r Reader) OpenStored(ctx context.Context, record queue.Record, ref source.Ref) (io.ReadCloser, blob.Info, error) {
	var key string
	var err error
	if ref.File != "" {
		var file queue.File
		file, err = r.Queue.File(ctx, record.Tenant, ref.File)
		key = FileKey(file)
	} else if id, found := ParentID(record.After, record.Spec, ref.Job); found {
		var parent queue.Record
		parent, err = r.Queue.Get(ctx, record.Tenant, id)
		key = parent.Output.FileBlob
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && key == "" {
		err = blob.ErrNotFound
	}
	if err != nil {
		return nil, blob.Info{}, err
	}
	return r.Blobs.Open(ctx, key)
}
