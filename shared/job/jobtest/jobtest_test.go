package jobtest_test

import (
	"context"
	"errors"
	"fmt"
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

func TestKindWithStepsRunsAgainFromItsTopAfterEachWait(t *testing.T) {
	runs, drafts := 0, 0
	agent := job.Kind[string, []any]{Name: "agent", Run: func(ctx context.Context, run job.Run, topic string) ([]any, error) {
		runs++
		run.Delta("Thinking")
		draft, _ := job.Step(ctx, run, "draft", func(context.Context) (int, error) { drafts++; return drafts, nil })
		_ = job.Sleep(ctx, run, "rest", time.Hour)
		first, _ := job.WaitFor[string](ctx, run, "note", 0)
		_, late := job.WaitFor[string](ctx, run, "note", time.Hour)
		one, _ := job.Call[string](ctx, run, "one", "echo", topic)
		many, err := job.CallMany(ctx, run, "many", job.Request{Kind: "broken", Input: []byte("1")})
		if err != nil || run.Attempt() == 1 {
			return nil, errors.New("not yet")
		}
		return []any{draft, first, errors.Is(late, job.ErrSignalTimeout), one, jobtest.Outcome(many[0].Decode(nil)), many[0].Error.Code}, nil
	}}
	run := &jobtest.Run{Signals: map[string][]any{"note": {"hello"}}, Children: func(request job.Request) (any, error) {
		if request.Kind == "broken" {
			return nil, job.Errorf("no_gpu", "none is free")
		}
		return request.Input, nil
	}}
	if _, err := jobtest.Call(t.Context(), agent, run, "tea"); jobtest.Outcome(err) != "error retry" || runs != 6 {
		t.Fatalf("got %v after %d runs", err, runs)
	}
	run.AttemptNumber, run.Texts = 2, nil
	out, err := jobtest.Call(t.Context(), agent, run, "tea")
	if got := fmt.Sprint(out, err, run.Slept, len(run.Called), run.Texts); got != "[1 hello true tea child_failed permanent no_gpu] <nil> [1h0m0s] 2 [Thinking]" {
		t.Error(got)
	}
}

func TestWaitThatNothingWouldEndFails(t *testing.T) {
	waiter := job.Kind[int, int]{Name: "waiter", Run: func(ctx context.Context, run job.Run, _ int) (int, error) { return job.WaitFor[int](ctx, run, "go", 0) }}
	if _, err := jobtest.Call(t.Context(), waiter, nil, 0); jobtest.Outcome(err) != "deadline_exceeded permanent" {
		t.Error(err)
	}
}
