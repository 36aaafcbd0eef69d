package submit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit/refs"
	"github.com/sluiceq/sluice/shared/job"
)

// RunnableInput gives a job's input with its parents' results in place, and the source behind each
// link to a parent's file among those. Its errors are permanent, unless Redis or the blob store failed.
func (r Reader) RunnableInput(ctx context.Context, record queue.Record, links Links) (input json.RawMessage, linked map[string]string, err error) {
	input, err = r.Input(ctx, record)
	if errors.Is(err, blob.ErrNotFound) || err == nil && (record.Damaged || !json.Valid(input)) {
		return nil, nil, job.Permanent(job.Errorf("corrupt_record", "the job's stored input was missing or could not be read"))
	}
	if err != nil || len(record.After) == 0 {
		return input, nil, err
	}
	links = links.withSecretReadOnce(ctx)
	g := &gathering{Reader: r, links: links, record: record, parents: map[string]*wanted{}, linked: map[string]string{}}
	if _, err = refs.Resolve(input, g.note); err == nil {
		input, err = refs.Resolve(input, func(ref refs.Reference) (json.RawMessage, error) { return g.valueOf(ctx, ref) })
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, blob.ErrNotFound) {
		return nil, nil, job.Permanent(job.Errorf("invalid_reference", "the input refers to the result of a job or batch that has been deleted"))
	}
	if _, isFault := errors.AsType[*job.FieldError](err); isFault {
		return nil, nil, job.Permanent(job.Errorf("invalid_reference", "%v", underInput(err)))
	}
	return input, g.linked, err
}

// gathering reads each parent once, however many references there are to it, and keeps only what they name.
type gathering struct {
	Reader
	links   Links
	record  queue.Record
	parents map[string]*wanted
	linked  map[string]string
	bytes   int
}

// wanted is what the references ask of one parent.
type wanted struct {
	picker refs.Picker
	// values is by path. For a batch, each is an array's items.
	values map[string]json.RawMessage
	faults map[string]error
	read   bool
	// needsAll says that a reference to a batch lacks skip_failed. gap is then its fault, if a line is not done.
	needsAll bool
	gap      error
}

func (g *gathering) note(ref refs.Reference) (json.RawMessage, error) {
	id, _ := ParentID(g.record.After, g.record.Spec, ref.Parent)
	if g.parents[id] == nil {
		g.parents[id] = &wanted{values: map[string]json.RawMessage{}, faults: map[string]error{}}
	}
	g.parents[id].needsAll = g.parents[id].needsAll || !ref.SkipFailed
	if _, noted := g.parents[id].values[ref.Path]; !noted {
		g.parents[id].values[ref.Path] = nil
		g.parents[id].picker.Add(ref.Path)
	}
	return json.RawMessage("[]"), nil
}

func (g *gathering) valueOf(ctx context.Context, ref refs.Reference) (json.RawMessage, error) {
	id, _ := ParentID(g.record.After, g.record.Spec, ref.Parent)
	parent := g.parents[id]
	if !parent.read {
		read := g.readJob
		if parent.read = true; queue.IsBatchID(id) {
			read = g.readBatch
		}
		if err := read(ctx, id, parent); err != nil {
			return nil, err
		}
	}
	if parent.gap != nil && !ref.SkipFailed {
		return nil, parent.gap
	}
	if queue.IsBatchID(id) {
		return bytes.Join([][]byte{{'['}, parent.values[ref.Path], {']'}}, nil), parent.faults[ref.Path]
	}
	return parent.values[ref.Path], parent.faults[ref.Path]
}

func (g *gathering) readJob(ctx context.Context, id string, parent *wanted) error {
	record, err := g.Queue.Get(ctx, g.record.Tenant, id)
	if err != nil {
		return err
	}
	return g.take(ctx, record, parent)
}

// readBatch takes a part of each line's result. Unless the job allows for it, a line
// without one is a fault: an answer made from some of the lines would pass for the whole.
func (g *gathering) readBatch(ctx context.Context, id string, parent *wanted) error {
	batch, err := g.Queue.Batch(ctx, g.record.Tenant, id)
	if err != nil {
		return err
	}
	for line, err := range g.Lines(ctx, batch, batch.LinesAfter(0, batch.Loaded)) {
		if err == nil && line.State == job.Done {
			err = g.take(ctx, line, parent)
		} else if err == nil && parent.needsAll {
			parent.gap = job.Invalid("", `refers to batch %s, whose job %s is %s: retry the batch, then this job, or give the reference "skip_failed": true`, id, line.ID, line.State)
		}
		if err != nil || parent.gap != nil || len(parent.faults) > 0 {
			return err // With a fault, the job fails at that reference.
		}
	}
	return nil
}

// take adds the wanted parts of one job's result to those that there are.
func (g *gathering) take(ctx context.Context, from queue.Record, parent *wanted) error {
	result, link, err := g.LinkedResult(ctx, from, g.links, g.record.Spec.BaseURL)
	if err != nil {
		return err
	}
	if link != "" {
		g.linked[link] = "sluice://jobs/" + from.ID
	}
	parts := parent.picker.Pick(result)
	for path, earlier := range parent.values {
		if len(parts[path]) == 0 {
			parent.faults[path] = job.Invalid("", "refers to %.200q, which the result of job %s does not have", path, from.ID)
			continue
		}
		if g.bytes += len(parts[path]); g.bytes > refs.MaxBytes {
			return refs.ErrTooLarge
		}
		if earlier != nil {
			earlier = append(earlier, ',')
		}
		parent.values[path] = append(earlier, parts[path]...)
	}
	return nil
}
