package jobtest_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

type input struct{ Source string }

var shout = job.Kind[input, job.File]{
	Name: "text.shout", Timeout: 10 * time.Millisecond,
	Validate: func(in input) error {
		if in.Source == "" {
			return job.Invalid("source", "is required")
		}
		return nil
	},
	Run: func(ctx context.Context, run job.Run, in input) (job.File, error) {
		if run.Attempt() > 1 {
			<-ctx.Done()
			return job.File{}, job.OutcomeUnknown(ctx.Err())
		}
		file, err := run.Open(ctx, in.Source, 3)
		if err != nil {
			return job.File{}, err
		}
		text, _ := io.ReadAll(file)
		run.Progress(0.5)
		run.Delta(run.Tenant())
		return run.Save(ctx, "text/plain", strings.NewReader(strings.ToUpper(string(text))))
	},
}

func TestCallRecordsWhatTheHandlerDoes(t *testing.T) {
	run := &jobtest.Run{Files: map[string][]byte{"a": []byte("tea")}, TenantName: "acme"}
	file, err := jobtest.Call(t.Context(), shout, run, input{"a"})
	if err != nil || file.Bytes != 3 || string(run.Saved) != "TEA" || !slices.Equal(run.Shares, []float64{0.5}) || !slices.Equal(run.Texts, []string{"acme"}) {
		t.Errorf("got %+v and %v, with %+v", file, err, run)
	}
}

func TestOutcomeSaysWhatTheQueueWouldDo(t *testing.T) {
	for want, c := range map[string]struct {
		run *jobtest.Run
		in  input
	}{
		"refused source":             {},
		"source_not_found permanent": {nil, input{"a"}},
		"source_too_large permanent": {&jobtest.Run{Files: map[string][]byte{"a": []byte("rice")}}, input{"a"}},
		"error unknown":              {&jobtest.Run{AttemptNumber: 2}, input{"a"}},
	} {
		if _, err := jobtest.Call(t.Context(), shout, c.run, c.in); jobtest.Outcome(err) != want {
			t.Errorf("got %s, want %s", jobtest.Outcome(err), want)
		}
	}
}
