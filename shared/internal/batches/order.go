package batches

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// chunkBytes bounds the loader's memory, and what one script copies.
	chunkBytes   = 512 << 10
	parallelPuts = 16
)

// order is a loader's input.
type order struct {
	Request
	Caller submit.Caller `json:"caller"`
	// Checked is the number of lines, if they were checked at submit. Tokens is as an inspection has it.
	Checked int `json:"checked,omitempty"`
	Tokens  int `json:"tokens,omitempty"`
}

// jobOf makes a line's job. Its error is a *LineError if the line is at fault.
func (o order) jobOf(ctx context.Context, service *submit.Service, l line) (queue.NewJob, error) {
	e, err := parseLine(l)
	if err != nil {
		return queue.NewJob{}, &LineError{l.number, err}
	}
	e.Tenant, e.Priority = cmp.Or(e.Tenant, o.Tenant), cmp.Or(e.Priority, o.Priority)
	e.Keep, e.Deadline = cmp.Or(e.Keep, o.Keep), cmp.Or(e.Deadline, o.deadline())
	j, err := service.Prepare(ctx, o.Caller, e.Request)
	if err == nil && j.Tenant != o.Tenant {
		err = job.Invalid("tenant", "must be the batch's, which is %q: set that with the batch's own tenant parameter", o.Tenant)
	}
	if submit.IsRequestsFault(err) {
		err = &LineError{l.number, e.inOwnTerms(err)}
	}
	j.Spec.CustomID, j.Spec.Economy, j.Traced = e.CustomID, o.Economy && j.Tokens > 0, service.Traces.Records(j.Trace)
	return j, err
}

// chunk is the lines of one call to Redis.
type chunk struct {
	jobs          []queue.NewJob
	numbers       []int
	weight, bytes int
	// spent is the refusal, if check has found the budget spent. That is no fault of a line, which can wait.
	spent error
}

func (c *chunk) add(l line, j queue.NewJob) (full bool) {
	c.jobs, c.numbers = append(c.jobs, j), append(c.numbers, l.number)
	c.weight, c.bytes = c.weight+1+len(j.After)+len(j.Files), c.bytes+len(j.Input)
	return c.weight >= queue.MaxPerCall || c.bytes >= chunkBytes
}

// check gives for each job why the queue would refuse it, or nil.
func (c *chunk) check(ctx context.Context, service *submit.Service) ([]*LineError, error) {
	if len(c.jobs) == 0 {
		return nil, nil
	}
	refusals, err := service.Queue.Check(ctx, c.jobs)
	if err != nil {
		return nil, err
	}
	bad := make([]*LineError, len(refusals))
	for i, refusal := range refusals {
		if refused, ok := errors.AsType[*queue.Refusal](refusal); ok && refused.Reason == queue.BudgetSpent {
			c.spent = refusal
		} else if refusal != nil {
			bad[i] = &LineError{c.numbers[i], refusal}
		}
	}
	return bad, nil
}

// submit makes jobs of the lines after batch.Loaded. Several may do so at once:
// the queue takes each line only at its turn.
func (o order) submit(ctx context.Context, service *submit.Service, batch queue.Batch, file io.Reader, patience time.Duration) error {
	if o.Tokens > 0 && batch.Loaded == 0 {
		if err := service.Queue.WeighBatch(ctx, batch.Tenant, batch.ID, o.Tokens); err != nil {
			return err
		}
	}
	service = service.Remembering()
	var next chunk
	mayFail := sync.OnceValue(func() error { return mayFailLines(ctx, service) })
	for l, err := range linesOf(file) {
		if err != nil {
			return err
		}
		if l.position <= batch.Loaded {
			continue
		}
		j, err := o.jobOf(ctx, service, l)
		if bad, is := errors.AsType[*LineError](err); is && o.OnInvalid == failLine {
			j, err = o.failedJob(service, "", customIDOf(l), bad), mayFail()
		}
		if err != nil {
			return err
		}
		j.ID = queue.LineID(batch.ID, l.position)
		if full := next.add(l, j); full || l.position == batch.Total {
			if err := o.send(ctx, service, batch, &next, patience); err != nil || l.position == batch.Total {
				return err
			}
			batch.Loaded, next = l.position, chunk{}
		}
	}
	return job.Invalid("source", "was replaced by a shorter file while the batch was loading")
}

// send names the line of a job that is refused.
func (o order) send(ctx context.Context, service *submit.Service, batch queue.Batch, c *chunk, patience time.Duration) error {
	if err := awaitRoom(ctx, service, batch.ID, patience); err != nil {
		return err
	}
	jobs, err := o.failRefused(ctx, service, c)
	if err != nil {
		return err
	}
	if err = stash(ctx, service, jobs); err == nil {
		err = submitAsRoomComes(ctx, service, batch, jobs, patience)
	}
	service.AfterSubmit(ctx, queue.Submitted{}, err, jobs...)
	refusal, refused := errors.AsType[*queue.Refusal](err)
	switch {
	case refused && o.OnInvalid == failLine && (refusal.Reason == queue.NoParent || refusal.Reason == queue.NoFile):
		return errJustGone
	case refused:
		return &LineError{c.numbers[refusal.Index], refusal}
	}
	return err
}

func stash(ctx context.Context, service *submit.Service, some []queue.NewJob) error {
	var puts errgroup.Group
	puts.SetLimit(parallelPuts)
	for i := range some {
		if len(some[i].Input) > queue.InlineMax {
			puts.Go(func() error { return service.Stash(ctx, &some[i]) })
		}
	}
	return puts.Wait()
}
