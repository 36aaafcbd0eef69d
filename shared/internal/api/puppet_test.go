package api_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

type puppetInput struct {
	// Fail is the code to fail with. Otherwise Save is a file's content, or Bytes the size of the result's text.
	Fail  string `json:"fail,omitempty"`
	Save  string `json:"save,omitempty"`
	Copy  string `json:"copy,omitempty"`
	Bytes int    `json:"bytes,omitempty"`
}

type puppetOutput struct {
	*job.File
	Text string `json:"text,omitempty"`
}

// puppetKind does what its input says.
func puppetKind(name string) job.Definition {
	return job.Kind[puppetInput, puppetOutput]{
		Name:    name,
		Sources: func(in puppetInput) []job.Source { return []job.Source{{Field: "copy", URL: in.Copy}} },
		Run: func(ctx context.Context, run job.Run, in puppetInput) (puppetOutput, error) {
			if in.Fail != "" {
				return puppetOutput{}, job.Permanent(job.Errorf(in.Fail, "told to fail"))
			}
			if in.Copy != "" {
				source, err := run.Open(ctx, in.Copy, 16<<20)
				if err != nil {
					return puppetOutput{}, err
				}
				defer source.Close()
				content, err := io.ReadAll(source)
				if in.Save = string(content); err != nil {
					return puppetOutput{}, err
				}
			}
			if in.Save == "" {
				return puppetOutput{Text: strings.Repeat("x", in.Bytes)}, nil
			}
			file, err := run.Save(ctx, "text/plain", strings.NewReader(in.Save))
			return puppetOutput{File: &file}, err
		},
	}
}

func puppetJob(in puppetInput) map[string]any {
	return map[string]any{"kind": "puppet.act", "input": in}
}

// puppetStrings drives the running job of the kind "puppet.live", step by step.
type puppetStrings chan func(job.Run) (end bool, err error)

func (p puppetStrings) kind() job.Definition {
	return job.Kind[struct{}, string]{
		Name: "puppet.live", Timeout: 10 * time.Minute, Backoff: job.Exponential(time.Millisecond, time.Millisecond),
		Run: func(ctx context.Context, run job.Run, _ struct{}) (string, error) {
			for {
				select {
				case step := <-p:
					if end, err := step(run); end {
						return "finished", err
					}
				case <-ctx.Done():
					return "", ctx.Err()
				}
			}
		},
	}
}

func (p puppetStrings) pull(t *testing.T, step func(job.Run) (bool, error)) {
	t.Helper()
	select {
	case p <- step:
	case <-time.After(kit.Patience):
		t.Fatal("the job is not running")
	}
}

func (p puppetStrings) say(t *testing.T, texts ...string) {
	t.Helper()
	p.pull(t, func(run job.Run) (bool, error) {
		for _, text := range texts {
			run.Delta(text)
		}
		return false, nil
	})
}

func (p puppetStrings) end(t *testing.T, err error) {
	t.Helper()
	p.pull(t, func(job.Run) (bool, error) { return true, err })
}

var puppetLiveJob = map[string]any{"kind": "puppet.live", "input": struct{}{}}
