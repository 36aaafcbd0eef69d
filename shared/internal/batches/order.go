package batches

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// chunkBytes bounds the loader's memory, and what one script copies.
	chunkBytes   = 512 << 10
	parallelPuts = 16
	// maxHeldFiles is how many of the lines' files a loader keeps from expiring.
	maxHeldFiles = 200
)

// order is a loader's input.
type order struct {
	Request
	Caller submit.Caller `json:"caller"`
	// Checked is the number of lines, if they were checked at submit.
	Checked int `json:"checked,omitempty"`
}

// jobOf makes a line's job. Its errors are a *LineError or store.ErrUnavailable.
func (o order) jobOf(ctx context.Context, service *submit.Service, l line) (queue.NewJob, error) {
	e, err := parseLine(l.text)
	if err != nil {
		return queue.NewJob{}, &LineError{l.number, err}
	}
	e.Tenant, e.Priority = cmp.Or(e.Tenant, o.Tenant), cmp.Or(e.Priority, o.Priority)
	e.Keep, e.Deadline = cmp.Or(e.Keep, o.Keep), cmp.Or(e.Deadline, o.Deadline)
	j, err := service.Prepare(ctx, o.Caller, e.Request)
	if errors.Is(err, store.ErrUnavailable) {
		return queue.NewJob{}, err
	}
	if err == nil && j.Tenant != o.Tenant {
		err = job.Invalid("tenant", "must be the batch's, which is %q: set that with the batch's own tenant parameter", o.Tenant)
	}
	if err != nil {
		return queue.NewJob{}, &LineError{l.number, e.inOwnTerms(err)}
	}
	j.Spec.CustomID = e.CustomID
	return j, nil
}

// chunk is the lines of one call to Redis.
type chunk struct {
	jobs          []queue.NewJob
	numbers       []int
	weight, bytes int
}

func (c *chunk) add(l line, j queue.NewJob) (full bool) {
	c.jobs, c.numbers = append(c.jobs, j), append(c.numbers, l.number)
	c.weight, c.bytes = c.weight+1+len(j.After)+len(j.Files), c.bytes+len(j.Input)
	return c.weight >= queue.MaxPerCall || c.bytes >= chunkBytes
}

// flush sends the jobs, if there are any, and names the line of one that is refused.
func (c *chunk) flush(send func([]queue.NewJob) error) error {
	if len(c.jobs) == 0 {
		return nil
	}
	err := send(c.jobs)
	if refusal, ok := errors.AsType[*queue.Refusal](err); ok {
		err = &LineError{c.numbers[refusal.Index], refusal}
	}
	*c = chunk{jobs: c.jobs[:0], numbers: c.numbers[:0]}
	return err
}

type findings struct {
	lines         int
	files, queues []string
}

// inspect checks every line, and stores nothing.
func (o order) inspect(ctx context.Context, service *submit.Service, file io.Reader) (found findings, err error) {
	service = service.Remembering()
	var doubtful chunk
	check := func(some []queue.NewJob) error { return service.Queue.Check(ctx, some) }
	// Of the requests that take one route, only the largest yet can be too large for it.
	mostTokens := map[string]int{}
	for l, err := range linesOf(file) {
		var j queue.NewJob
		if err = cmp.Or(err, ctx.Err()); err == nil {
			j, err = o.jobOf(ctx, service, l)
		}
		if err != nil {
			return findings{}, cmp.Or(doubtful.flush(check), err)
		}
		found.lines = l.position
		for _, id := range j.Files {
			if len(found.files) < maxHeldFiles && !slices.Contains(found.files, id) {
				found.files = append(found.files, id)
			}
		}
		if !slices.Contains(found.queues, j.Queue) {
			found.queues = append(found.queues, j.Queue)
		}
		route := routeOf(j)
		if len(j.After)+len(j.Files) == 0 && j.Tokens <= mostTokens[route] {
			continue
		}
		mostTokens[route] = max(mostTokens[route], j.Tokens)
		if j.Input = nil; doubtful.add(l, j) {
			if err := doubtful.flush(check); err != nil {
				return findings{}, err
			}
		}
	}
	if found.lines == 0 {
		return findings{}, job.Invalid("", "the batch has no lines")
	}
	return found, doubtful.flush(check)
}

func routeOf(j queue.NewJob) string {
	route := j.Queue
	for _, step := range j.Route {
		route += " " + step.Queue
	}
	return route
}

// submit makes jobs of the lines after batch.Loaded. Several may do so at once:
// the queue takes each line only at its turn.
func (o order) submit(ctx context.Context, service *submit.Service, batch queue.Batch, file io.Reader, patience time.Duration) error {
	service = service.Remembering()
	var next chunk
	send := func(some []queue.NewJob) error {
		if err := awaitRoom(ctx, service, batch.ID, patience); err != nil {
			return err
		}
		err := stash(ctx, service, some)
		if err == nil {
			err = submitAsRoomComes(ctx, service, batch, some, patience)
		}
		service.AfterSubmit(ctx, queue.Submitted{}, err, some...)
		batch.Loaded += len(some)
		return err
	}
	for l, err := range linesOf(file) {
		if err != nil {
			return err
		}
		if l.position <= batch.Loaded {
			continue
		}
		j, err := o.jobOf(ctx, service, l)
		if err != nil {
			return err
		}
		j.ID = queue.LineID(batch.ID, l.position)
		if full := next.add(l, j); full || l.position == batch.Total {
			if err := next.flush(send); err != nil || l.position == batch.Total {
				return err
			}
		}
	}
	return job.Invalid("source", "was replaced by a shorter file while the batch was loading")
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
