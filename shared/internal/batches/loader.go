package batches

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	loaderKind = queue.LoaderKind
	// loaderDeadline is long because a loader waits for room: for its earlier lines to run, whenever they are due.
	loaderDeadline = submit.MaxSpan + 7*24*time.Hour
	// outagePause is how long a loader waits for Redis or the blob store.
	outagePause = 2 * time.Second
)

type loaded struct {
	Batch string `json:"batch"`
}

// Loader is the kind of the job that loads a batch. Each attempt goes on from
// the last line that is in.
func Loader(service *submit.Service) job.Definition {
	return job.Kind[order, loaded]{
		Name: loaderKind, Timeout: 10 * time.Minute, MaxAttempts: 10,
		Run: func(ctx context.Context, run job.Run, o order) (loaded, error) {
			o.Caller.Trace = outbound.TraceOf(ctx)
			return loaded{Batch: queue.BatchID(run.ID())}, verdictOn(o.load(ctx, service, run))
		},
	}
}

func (o order) load(ctx context.Context, service *submit.Service, run job.Run) error {
	batch, err := service.Queue.Batch(ctx, run.Tenant(), queue.BatchID(run.ID()))
	if err != nil || batch.State != queue.BatchLoading {
		return err
	}
	// Before the file is opened, which each attempt reads from its start.
	if err := checkRoom(ctx, service, batch.ID, true); err != nil {
		return err
	}
	read := func(pass func(file io.Reader) error) error {
		if o.Source == "" {
			return pass(strings.NewReader(o.Text))
		}
		file, err := run.Open(ctx, o.Source, MaxFileBytes)
		if err != nil {
			return err
		}
		defer file.Close()
		return pass(file)
	}
	if batch.Total = max(batch.Total, o.Checked); batch.Total == 0 {
		err := read(func(file io.Reader) error {
			found, err := o.inspect(ctx, service, file, nil)
			batch.Total, o.Tokens = found.lines, found.tokens
			return err
		})
		if rejection, rejected := errors.AsType[Rejection](err); rejected {
			err = cmp.Or(service.Queue.NoteFaults(ctx, batch.Tenant, batch.ID, rejection.Faults()), err)
		}
		if err != nil {
			return err
		}
	}
	return read(func(file io.Reader) error { return o.submit(ctx, service, batch, file, roomPatience) })
}

// verdictOn says what becomes of a loader that stopped with err.
func verdictOn(err error) error {
	refusal, refused := errors.AsType[*queue.Refusal](err)
	_, badLine := errors.AsType[*LineError](err)
	_, badFile := errors.AsType[*job.FieldError](err)
	switch {
	case errors.Is(err, store.ErrNotFound), refused && refusal.Reason == queue.BatchClosed:
		return nil // The batch was cancelled or erased meanwhile.
	case errors.Is(err, errNoRoom), errors.Is(err, errJustGone):
		return job.Snooze(roomPause)
	case refused && refusal.RetryAfter() > 0:
		return job.Snooze(refusal.RetryAfter())
	case errors.Is(err, store.ErrUnavailable), errors.Is(err, store.ErrFull), errors.Is(err, store.ErrBlobStore):
		return job.Snooze(outagePause)
	case errors.Is(err, handler.ErrNotHere):
		return err
	case badLine:
		return job.Permanent(job.Errorf(queue.InvalidLine, "%v", err))
	case badFile:
		return job.Permanent(job.Errorf("invalid_input", "%v", err))
	}
	return err
}
