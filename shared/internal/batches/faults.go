package batches

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/internal/submit/refs"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// maxFaults is how many bad lines a rejection lists.
	maxFaults = 100
	// failLine is the on_invalid that runs the good lines.
	failLine = "fail_line"
)

// errJustGone has the loader come again, when its check will fail that line.
var errJustGone = errors.New("what a line names has gone since it was checked")

// LineError is what is wrong with a line.
type LineError struct {
	// Line counts from 1, blank lines included.
	Line int
	// Cause is a *job.FieldError, a *submit.Forbidden or a *queue.Refusal.
	Cause error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Cause) }
func (e *LineError) Unwrap() error { return e.Cause }

// fault cuts what may quote a line's own text.
func (e *LineError) fault() queue.LineFault {
	blamed := &job.FieldError{Message: e.Cause.Error()}
	if forbidden, ok := errors.AsType[*submit.Forbidden](e.Cause); ok {
		blamed = &forbidden.FieldError
	} else if invalid, ok := errors.AsType[*job.FieldError](e.Cause); ok {
		blamed = invalid
	}
	return queue.LineFault{Line: e.Line, Field: fmt.Sprintf("%.100s", blamed.Field), Message: fmt.Sprintf("%.400s", blamed.Message)}
}

// Rejection is a batch's first bad lines, in order. It unwraps to the first.
type Rejection []*LineError

func (r Rejection) Error() string { return r[0].Error() + r.Others() }
func (r Rejection) Unwrap() error { return r[0] }

// Others goes on from the first line's message.
func (r Rejection) Others() string {
	switch {
	case len(r) == 1:
		return ""
	case len(r) < maxFaults:
		return fmt.Sprintf(" (errors lists all %d bad lines)", len(r))
	}
	return fmt.Sprintf(" (errors lists the first %d bad lines)", len(r))
}

// Faults lists them for a caller.
func (r Rejection) Faults() (faults []queue.LineFault) {
	for _, bad := range r {
		faults = append(faults, bad.fault())
	}
	return faults
}

// failedJob stands for a bad line. It has none of the line's input, which nobody has checked or may run.
func (o order) failedJob(service *submit.Service, id, customID string, bad *LineError) queue.NewJob {
	fault := bad.fault()
	return queue.NewJob{
		ID: id, Kind: queue.BadLineKind, Queue: queue.LoadersQueue, Tenant: o.Tenant, Input: json.RawMessage("null"),
		Keep: cmp.Or(time.Duration(o.Keep), service.DefaultKeep), OwnKeep: o.Keep != 0, Spec: queue.Spec{CustomID: customID},
		Fault: (&LineError{fault.Line, &job.FieldError{Field: fault.Field, Message: fault.Message}}).Error(),
	}
}

// customIDOf reads what it can of a bad line.
func customIDOf(l line) string {
	var customID string
	if json.Unmarshal(refs.PickOne(l.text, "/custom_id"), &customID) != nil || submit.CheckText("", customID, submit.MaxKeyBytes) != nil {
		return ""
	}
	return customID
}

// mayFailLines leaves the batch to a process with the configuration in force, to which the lines may be valid.
func mayFailLines(ctx context.Context, service *submit.Service) error {
	other, err := service.Queue.OtherConfigInForce(ctx)
	if other && err == nil {
		return handler.ErrNotHere
	}
	return err
}

// failRefused gives a chunk's jobs with a failed one in place of each that the queue would refuse.
func (o order) failRefused(ctx context.Context, service *submit.Service, c *chunk) ([]queue.NewJob, error) {
	if o.OnInvalid != failLine || !slices.ContainsFunc(c.jobs, mayBeRefused) {
		return c.jobs, nil
	}
	bad, err := c.check(ctx, service)
	jobs := slices.Clone(c.jobs)
	for i, j := range jobs {
		if err == nil && bad[i] != nil {
			jobs[i] = o.failedJob(service, j.ID, j.Spec.CustomID, bad[i])
		}
	}
	return jobs, err
}
