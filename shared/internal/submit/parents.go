package submit

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

// Lines yields the jobs of a batch's lines that have these numbers. A line whose job was
// deleted comes as a cancelled one, unless its batch has gone too: that is store.ErrNotFound.
func (r Reader) Lines(ctx context.Context, batch queue.Batch, numbers []int) iter.Seq2[queue.Record, error] {
	return func(yield func(queue.Record, error) bool) {
		for some := range slices.Chunk(numbers, queue.MaxPerCall) {
			var ids []string
			for _, line := range some {
				ids = append(ids, queue.LineID(batch.ID, line))
			}
			records, err := r.Queue.GetMany(ctx, batch.Tenant, ids)
			if err == nil && slices.Contains(records, nil) {
				_, err = r.Queue.Batch(ctx, batch.Tenant, batch.ID)
			}
			if err != nil {
				yield(queue.Record{}, err)
				return
			}
			for i, record := range records {
				if record == nil {
					record = queue.Deleted(ids[i])
				}
				if !yield(*record, nil) {
					return
				}
			}
		}
	}
}

// StoredKey gives the key of an upload of the job's tenant, of its KeptFile, or of the file of a job
// that it comes after or has called. Anything else is blob.ErrNotFound.
func (r Reader) StoredKey(ctx context.Context, record queue.Record, ref source.Ref) (key string, err error) {
	switch id, isAfter := ParentID(record.After, record.Spec, ref.Job); {
	case ref.File != "":
		var file queue.File
		file, err = r.Queue.File(ctx, record.Tenant, ref.File)
		key = FileKey(file)
	case id == record.ID:
		key = record.KeptFile
	default:
		var other queue.Record
		if other, err = r.Queue.Get(ctx, record.Tenant, id); isAfter || other.Parent == record.ID {
			key = other.Output.FileBlob
		}
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && key == "" {
		err = blob.ErrNotFound
	}
	return key, err
}
