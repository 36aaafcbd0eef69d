// Package submit stands between callers and the queue. It turns a request into a
// valid job, and keeps whatever is too large for Redis in the blob store.
package submit

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/stores"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/traces"
)

// DefaultTenant is the tenant of a job that names none.
const DefaultTenant = "default"

// Service makes jobs, for the API, the batches and the schedules.
type Service struct {
	Queue  *queue.Store
	Blobs  blob.Store
	Kinds  Catalog
	Stores stores.Set
	// Providers are the names of the queues that run only LLM jobs.
	Providers []string
	// DefaultKeep is how long a done job is kept unless it says otherwise.
	DefaultKeep time.Duration
	// WakeDispatcher starts a dispatcher. It may be nil.
	WakeDispatcher func(ctx context.Context) error
	Traces         *traces.Tracer

	// endpointQueues has those of the endpoints that have their own.
	endpointQueues map[string]string
	declared       *declaredKinds
	remembered     Catalog
}

// New takes the providers, endpoints and stores from file.
func New(jobs *queue.Store, blobs blob.Store, kinds Catalog, file config.File, defaultKeep time.Duration) *Service {
	endpointQueues := map[string]string{}
	for name, endpoint := range file.Endpoints {
		if endpoint.Queue != "" {
			endpointQueues[name] = endpoint.Queue
		}
	}
	return &Service{
		Queue: jobs, Blobs: blobs, Kinds: kinds, Providers: slices.Collect(maps.Keys(file.Providers)), DefaultKeep: defaultKeep,
		Stores: stores.New(file.Stores), endpointQueues: endpointQueues, declared: &declaredKinds{},
	}
}

// Submit stores a job that Prepare gave. Its errors are a *queue.Refusal,
// store.ErrFull, store.ErrUnavailable or store.ErrBlobStore.
func (s *Service) Submit(ctx context.Context, j queue.NewJob, wantRecord bool) (submitted queue.Submitted, err error) {
	sending := s.Traces.Send(ctx, j)
	defer func() { sending.End(submitted, err) }()
	j.Trace, j.Traced = sending.Trace, sending.Traced
	if err := s.Stash(ctx, &j); err != nil {
		return queue.Submitted{}, err
	}
	submitted, err = s.Queue.Submit(ctx, j, wantRecord)
	submitted.Trace = j.Trace
	s.AfterSubmit(ctx, submitted, err, j)
	return submitted, err
}

// SubmitAll stores jobs that Prepare gave by one call to send, which tells what came of the first.
func (s *Service) SubmitAll(ctx context.Context, jobs []queue.NewJob, send func(context.Context, []queue.NewJob) (queue.Submitted, error)) (first queue.Submitted, err error) {
	sending := s.Traces.SendAll(ctx, jobs)
	defer func() { sending.End(first, err) }()
	for i := 0; i < len(jobs) && err == nil; i++ {
		err = s.Stash(ctx, &jobs[i])
	}
	if err == nil {
		first, err = send(ctx, jobs)
	}
	s.AfterSubmit(ctx, first, err, jobs...)
	return first, err
}

// Stash moves a large input to the blob store. Call AfterSubmit once the job has been sent.
func (s *Service) Stash(ctx context.Context, j *queue.NewJob) error {
	if len(j.Input) <= queue.InlineMax {
		return nil
	}
	key, err := s.PutWith(ctx, j, "input", j.Input)
	j.Input, j.BlobBytes, j.Spec.InputBlob = nil, len(j.Input), key
	return err
}

// NameFolder gives a job a folder for this try alone, since another may be storing the same job. It is yet to be reserved.
func NameFolder(j *queue.NewJob) string {
	j.Folder = blob.Folder(j.Tenant, j.ID)
	j.Reserved = j.Folder + queue.NewID() + "/"
	return j.Reserved
}

// PutWith stores a blob that is to live as long as a job not yet submitted, and gives its key.
func (s *Service) PutWith(ctx context.Context, j *queue.NewJob, name string, content []byte) (key string, err error) {
	if j.Reserved == "" {
		if err := s.Queue.ReserveFolderUnlessFull(ctx, NameFolder(j)); err != nil {
			return "", err
		}
	}
	if err := s.Blobs.Put(ctx, j.Reserved+name, "application/json", bytes.NewReader(content)); err != nil {
		return "", store.BlobFailure(err)
	}
	return j.Reserved + name, nil
}

// AfterSubmit follows up the queue's answer to a submit of some jobs: it deletes
// the blobs of those that were not created, and wakes a dispatcher if asked to.
func (s *Service) AfterSubmit(ctx context.Context, submitted queue.Submitted, err error, sent ...queue.NewJob) {
	if errors.Is(err, store.ErrUnavailable) {
		return // They may yet be created. If not, their reservations lapse.
	}
	for _, j := range sent {
		if j.Reserved == "" {
			continue
		}
		if err := s.Queue.DiscardFolder(ctx, j.Reserved); err != nil {
			slog.WarnContext(ctx, "an unused blob stays until its reservation lapses", "job", j.ID, "error", err)
		}
	}
	if submitted.WakeDispatcher && s.WakeDispatcher != nil {
		if err := s.WakeDispatcher(ctx); err != nil {
			slog.WarnContext(ctx, "could not wake a dispatcher; the schedule will", "error", err)
		}
	}
}
