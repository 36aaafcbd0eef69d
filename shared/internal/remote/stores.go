package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/internal/work"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// maxStoreBytes is the largest file for a store. The API copies it within one request.
	maxStoreBytes = 512 << 20
	// longestCopy and timeToRecord leave that request the time to say that it failed.
	longestCopy, timeToRecord = 20 * time.Second, 3 * time.Second
)

// saveToStore turns the outcome into a failure if its file does not get there.
func (c Call) saveToStore(ctx context.Context, l lease, record *queue.Record, outcome *queue.Outcome) {
	limit := longestCopy
	if ends, limited := ctx.Deadline(); limited {
		limit = min(limit, time.Until(ends)-timeToRecord)
	}
	copying, stop := context.WithTimeout(ctx, limit)
	defer stop()
	run, file := c.runOf(l, *record), outcome.Output.FileBlob
	var err error
	outcome.Output.PublicURL, err = run.SaveToStore(copying, outcome.Result, file, func(step handler.Step) (json.RawMessage, error) { return run.Take(ctx, step, file) })
	if err != nil {
		outcome.Result, outcome.Failure = nil, work.Judge(err, backoff(record.Spent+1))
	}
}

// finishKept ends a job that lacks only its file's copy, which needs no worker. Failing that, its lease lapses.
func (c Call) finishKept(ctx context.Context, token string, result json.RawMessage) {
	if _, err := c.finishAll(ctx, []Outcome{{Lease: token, Result: result}}); err != nil {
		slog.WarnContext(ctx, "a job whose result was kept could not be finished", "error", err)
	}
}

// openInStore gives a worker only what the job's input names.
func (c Call) openInStore(ctx context.Context, record *queue.Record, url string, ref source.Ref) (job.File, error) {
	input, _, err := c.reader().RunnableInput(ctx, *record, c.Links)
	if err != nil || !submit.NamesSource(input, url) {
		return job.File{}, cmp.Or(err, blob.ErrNotFound)
	}
	content, info, err := c.Submit.OpenInStore(ctx, *record, ref)
	if lasting, ok := errors.AsType[*job.Error](err); ok {
		return job.File{}, job.Invalid("source", "%v", lasting)
	} else if errors.Is(err, blob.ErrNotFound) {
		return job.File{}, err
	} else if err != nil {
		return job.File{}, store.BlobFailure(err)
	}
	defer content.Close()
	link, err := c.Submit.Stores[ref.Store].Link(ctx, ref.Key, submit.LinkLasts)
	if file, inFolder := content.(io.ReadSeeker); inFolder && link == "" && err == nil {
		link, err = c.linkToCopy(ctx, record, info.ContentType, file)
	}
	return job.File{URL: link, ContentType: info.ContentType, Bytes: info.Bytes}, err
}
