// Package testkind runs a kind's handler in a test, without a queue.
package testkind

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/sluiceq/sluice/shared/job"
)

// JobID is the id of every Run.
const JobID = "01KD3V7Q8R5T2W9X4Y6Z0A1B2C"

// Run records what a handler does. Read its results once the handler has returned.
type Run struct {
	// Files are the sources that Open finds.
	Files map[string][]byte

	mu        sync.Mutex
	Shares    []float64
	Texts     []string
	Saved     []byte
	SavedType string
}

var _ job.Run = (*Run)(nil)

func (r *Run) ID() string     { return JobID }
func (r *Run) Tenant() string { return "default" }
func (r *Run) Attempt() int   { return 1 }

func (r *Run) Progress(share float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Shares = append(r.Shares, share)
}

func (r *Run) Delta(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Texts = append(r.Texts, text)
}

func (r *Run) Open(_ context.Context, source string, maxBytes int64) (io.ReadCloser, error) {
	content, found := r.Files[source]
	if !found {
		return nil, job.Permanent(job.Errorf("source_not_found", "the source does not exist"))
	}
	if int64(len(content)) > maxBytes {
		return nil, job.Permanent(job.Errorf("source_too_large", "the source is over %d bytes", maxBytes))
	}
	return io.NopCloser(bytes.NewReader(content)), nil
}

func (r *Run) Save(_ context.Context, contentType string, content io.ReadSeeker) (job.File, error) {
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return job.File{}, err
	}
	saved, err := io.ReadAll(content)
	r.Saved, r.SavedType = saved, contentType
	return job.File{URL: "sluice://jobs/" + JobID, ContentType: contentType, Bytes: int64(len(saved))}, err
}
