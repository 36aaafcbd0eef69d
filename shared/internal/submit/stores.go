package submit

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/source"
	"github.com/sluiceq/sluice/shared/internal/platform/stores"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// UnknownStore is the error's code where this process's configuration lacks a job's store.
const UnknownStore = "store_unknown"

func (s *Service) storeNamed(name string) (stores.Store, error) {
	found, known := s.Stores[name]
	if !known {
		return found, job.Permanent(job.Errorf(UnknownStore, "%q is not a name under stores in the worker's configuration", name))
	}
	return found, nil
}

// refusedBy gives nil unless err is a store's refusal. Its own words name a bucket or a path, so they go only to the log.
func refusedBy(name string, record queue.Record, err error) error {
	refusal, refused := errors.AsType[*stores.Refusal](err)
	if !refused {
		return nil
	}
	slog.Warn("a store refused a job", "store", name, "job", record.ID, "error", err)
	return job.Permanent(job.Errorf("store_refused", "the store %s refused: %s", name, refusal.Reason))
}

// OpenInStore checks a job's rights again, since a parent's result or a handler may have named the source.
func (s *Service) OpenInStore(ctx context.Context, record queue.Record, ref source.Ref) (io.ReadCloser, blob.Info, error) {
	if err := submitterOf(record).mayUse("", ref.Store, ref.Key); err != nil {
		return nil, blob.Info{}, job.Permanent(job.Errorf("source_forbidden", "%v", err))
	}
	from, err := s.storeNamed(ref.Store)
	if err != nil {
		return nil, blob.Info{}, err
	}
	content, info, err := from.Open(ctx, ref.Key)
	return content, info, cmp.Or(refusedBy(ref.Store, record, err), err)
}

// SaveToStore copies a job's file to its save_to, and gives the public URL if there is one. Its errors are fit for a handler.
func (s *Service) SaveToStore(ctx context.Context, record queue.Record, file string) (publicURL string, err error) {
	to := record.SaveTo
	into, err := s.storeNamed(to.Store)
	if err != nil {
		return "", err
	}
	content, info, err := s.Blobs.Open(ctx, file)
	if errors.Is(err, blob.ErrNotFound) {
		return "", job.Permanent(job.Errorf("corrupt_record", "the job's file is no longer in the blob store: retry it with its input to begin afresh"))
	}
	if err == nil {
		defer content.Close()
		err = into.Put(ctx, to.Key, stores.Object{Info: info, Content: content, CacheControl: to.CacheControl, Job: record.ID})
	}
	if refusal := refusedBy(to.Store, record, err); err == nil || refusal != nil {
		return into.PublicURL(to.Key), refusal
	}
	slog.Warn("a job's file could not be put into its store", "store", to.Store, "job", record.ID, "error", err)
	unavailable := job.Errorf("store_unavailable", "the file cannot be put into the store %s just now; the worker's log says why", to.Store)
	return "", &handler.Verdict{Err: unavailable, Free: true, Wait: OutageWait(record)}
}

// OutageWait grows with each run that a store's outage has ended.
func OutageWait(record queue.Record) time.Duration {
	if record.FreeRetries == nil {
		return time.Second
	}
	return min(time.Duration(record.FreeRetries.Count+1)*time.Second, time.Minute)
}
