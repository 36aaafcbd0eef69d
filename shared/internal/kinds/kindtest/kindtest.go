// Package kindtest runs a kind's handler in a test, without a queue.
package kindtest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/job"
)

// JobID is the id of every Run.
const JobID = "01KD3V7Q8R5T2W9X4Y6Z0A1B2C"

// Run records what a handler does. Read its results once the handler has returned.
type Run struct {
	// Files are the sources that Open finds.
	Files map[string][]byte
	// Provider and Model are what Step gives.
	Provider, Model string

	mu        sync.Mutex
	Shares    []float64
	Texts     []string
	Chunks    []json.RawMessage
	Usage     provider.Usage
	Saved     []byte
	SavedType string
}

var _ provider.Run = (*Run)(nil)

func (r *Run) ID() string             { return JobID }
func (r *Run) Tenant() string         { return "default" }
func (r *Run) Attempt() int           { return 1 }
func (r *Run) Step() (string, string) { return r.Provider, r.Model }
func (r *Run) Used(u provider.Usage)  { r.Usage = u }
func (r *Run) Delta(text string)      { r.Chunk(text, nil) }

func (r *Run) Progress(share float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Shares = append(r.Shares, share)
}

func (r *Run) Chunk(text string, chunk json.RawMessage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Texts, r.Chunks = append(r.Texts, text), append(r.Chunks, chunk)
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

// Blocks returns the code blocks of one language on a page of the docs.
func Blocks(t testing.TB, page, language string) (blocks []string) {
	t.Helper()
	_, here, _, _ := runtime.Caller(0)
	text, err := os.ReadFile(filepath.Join(filepath.Dir(here), "../../../../docs", page))
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range regexp.MustCompile("(?s)```"+language+"\r?\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, block[1])
	}
	return blocks
}

// Request returns the first request for kind on a page of the docs.
func Request(t testing.TB, page, kind string) string {
	t.Helper()
	for _, block := range Blocks(t, page, "json") {
		var request job.Request
		if json.Unmarshal([]byte(block), &request) == nil && request.Kind == kind {
			return block
		}
	}
	t.Fatalf("docs/%s has no example of %s", page, kind)
	return ""
}

// Example returns the input of that request.
func Example(t testing.TB, page, kind string) json.RawMessage {
	t.Helper()
	var request job.Request
	_ = json.Unmarshal([]byte(Request(t, page, kind)), &request) // Request has parsed it.
	return request.Input
}
