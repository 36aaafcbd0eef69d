// Package jobtest runs a kind in a unit test, with no queue and no server.
package jobtest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/job"
)

// JobID is the id of every Run.
const JobID = "01KD3V7Q8R5T2W9X4Y6Z0A1B2C"

// Run is a job.Run that records what a handler does. Its zero value is a first attempt
// of the tenant "default". Read its results once the handler has returned.
type Run struct {
	// Files are the sources that Open finds.
	Files map[string][]byte
	// TenantName and AttemptNumber are what Tenant and Attempt give, unless they are zero.
	TenantName    string
	AttemptNumber int
	// Signals are the payloads that waits get, by name and in turn. A wait that finds none runs out at once.
	Signals map[string][]any
	// Children answers each job that a step calls. An error is that child's failure.
	Children func(request job.Request) (result any, err error)

	mu sync.Mutex
	// Shares are the values given to Progress, and Texts those given to Delta.
	Shares []float64
	Texts  []string
	// Saved and SavedType are the job's file.
	Saved     []byte
	SavedType string
	// Finished has the steps' values. A second Call with this Run is the job's next attempt, and takes none of them again.
	Finished map[string]json.RawMessage
	// Slept are the lengths of the sleeps, which take no time. Called are the children's requests.
	Slept  []time.Duration
	Called []job.Request

	steps *handler.Steps
	// suspend ends the handler's present run.
	suspend context.CancelCauseFunc
}

var _ job.Run = (*Run)(nil)

// Call runs one attempt as a worker would: the input and the result go through JSON,
// Validate comes first, and the kind's Timeout holds. After each step that waits, the handler
// runs again from its top. run may be nil.
func Call[In, Out any](ctx context.Context, kind job.Kind[In, Out], run *Run, in In) (out Out, err error) {
	untyped := kind.Untyped()
	input, err := json.Marshal(in)
	if err == nil {
		err = untyped.Validate(input)
	}
	if err != nil {
		return out, err
	}
	run = cmp.Or(run, &Run{})
	result, err := run.once(ctx, untyped, input)
	for errors.Is(err, handler.ErrSuspended) {
		run.Texts = nil
		result, err = run.once(ctx, untyped, input)
	}
	if err != nil {
		return out, err
	}
	err = json.Unmarshal(result, &out)
	return out, err
}

// Outcome says what the queue makes of a handler's error. It is "done" for none, and else the
// error's code and one of "retry", "permanent", "unknown" (if_lost decides) and "free" (no attempt
// is spent), as in "bad_csv permanent". An input that a submit refuses is "refused" and its field.
func Outcome(err error) string {
	if err == nil {
		return "done"
	}
	code, next := "error", "retry"
	if coded, ok := errors.AsType[*job.Error](err); ok {
		code = coded.Code
	}
	if verdict, ok := errors.AsType[*handler.Verdict](err); ok {
		next = verdict.Next()
	} else if fault, ok := errors.AsType[*job.FieldError](err); ok {
		return "refused " + fault.Field
	}
	return code + " " + next
}

// ID implements job.Run.
func (r *Run) ID() string { return JobID }

// Tenant implements job.Run.
func (r *Run) Tenant() string { return cmp.Or(r.TenantName, "default") }

// Attempt implements job.Run.
func (r *Run) Attempt() int { return cmp.Or(r.AttemptNumber, 1) }

// Progress implements job.Run.
func (r *Run) Progress(share float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Shares = append(r.Shares, share)
}

// Delta implements job.Run.
func (r *Run) Delta(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Texts = append(r.Texts, text)
}

// Open implements job.Run.
func (r *Run) Open(_ context.Context, source string, maxBytes int64) (io.ReadCloser, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	content, found := r.Files[source]
	if source == "sluice://jobs/"+JobID && r.Saved != nil {
		content, found = r.Saved, true
	}
	if !found {
		return nil, job.Permanent(job.Errorf("source_not_found", "the source does not exist"))
	}
	if int64(len(content)) > maxBytes {
		return nil, job.Permanent(job.Errorf("source_too_large", "the source is over %d bytes", maxBytes))
	}
	return io.NopCloser(bytes.NewReader(content)), nil
}

// Save implements job.Run.
func (r *Run) Save(_ context.Context, contentType string, content io.ReadSeeker) (job.File, error) {
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return job.File{}, err
	}
	saved, err := io.ReadAll(content)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Saved, r.SavedType = saved, contentType
	return job.File{URL: "sluice://jobs/" + JobID, ContentType: contentType, Bytes: int64(len(saved))}, err
}
