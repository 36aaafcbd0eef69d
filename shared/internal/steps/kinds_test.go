package steps_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

type handle = func(ctx context.Context, run job.Run) (any, error)

func kindOf(run handle) job.Definition {
	return job.Kind[any, any]{
		Name: "agent", Backoff: func(int) time.Duration { return time.Millisecond },
		Run: func(ctx context.Context, r job.Run, _ any) (any, error) { return run(ctx, r) },
	}
}

// agent is one job of a kind that a test has written.
type agent struct {
	*testapp.Server
	id string
}

func start(t *testing.T, request job.Request, run handle) agent {
	t.Parallel()
	return startWith(t, testapp.Settings(t), request, run)
}

func startWith(t *testing.T, settings config.Settings, request job.Request, run handle) agent {
	server := testapp.Start(t, settings, kindOf(run))
	request.Kind, request.Input = "agent", kit.Encode(nil)
	return agent{server, server.Submit(request).ID}
}

func (a agent) gives(result string) job.Job {
	a.T.Helper()
	done := a.Await(a.id, job.Done)
	if string(done.Result) != result {
		a.T.Fatalf("got %.500s, want %s", done.Result, result)
	}
	return done
}

func (a agent) failsOnceWith(code, words string) {
	a.T.Helper()
	if failed := a.Await(a.id, job.Failed); failed.Error.Code != code || !strings.Contains(failed.Error.Message, words) || len(failed.Attempts) != 1 {
		a.T.Fatalf("got %+v after %d attempts, want %s about %q", failed.Error, len(failed.Attempts), code, words)
	}
}

func (a agent) waitsFor(reason job.Reason) (waiting job.Job) {
	a.T.Helper()
	kit.Eventually(a.T, string(reason), func() bool {
		waiting = a.Job(a.id)
		return waiting.Waiting != nil && waiting.Waiting.Reason == reason
	})
	return waiting
}

func (a agent) signal(name string, payload any) {
	a.T.Helper()
	kit.Check(a.T, (&client.Client{URL: a.URL}).Signal(a.T.Context(), a.id, name, payload))
}

// counter makes steps whose values tell how many have been worked out.
type counter struct{ atomic.Int32 }

func (c *counter) step(ctx context.Context, run job.Run, name string) (int32, error) {
	return job.Step(ctx, run, name, func(context.Context) (int32, error) { return c.Add(1), nil })
}

func TestRepeatedNameNeverMeetsAnotherAndAPanicRepeatsNoStep(t *testing.T) {
	var worked, runs counter
	start(t, job.Request{}, func(ctx context.Context, run job.Run) (any, error) {
		var values []int32
		for _, name := range []string{"a", "a:1", "a#2", "a", "a#", "a#", "a##2", "a"} {
			value, err := worked.step(ctx, run, name)
			if values = append(values, value); err != nil {
				return nil, err
			}
		}
		if runs.Add(1) == 1 {
			panic("a crash")
		}
		return values, nil
	}).gives("[1,2,3,4,5,6,7,8]")
}

func TestFiveStepsThatEachFailTwiceNeedOnlyThreeAttempts(t *testing.T) {
	var tries counter
	done := start(t, job.Request{MaxAttempts: 3}, func(ctx context.Context, run job.Run) (attempt any, err error) {
		for i := 0; i < 5 && err == nil; i++ {
			attempt, err = job.Step(ctx, run, "flaky", func(context.Context) (int, error) {
				if tries.Add(1)%3 != 0 {
					return 0, errors.New("not yet")
				}
				return run.Attempt(), nil
			})
		}
		return []any{attempt, run.Attempt()}, err
	}).gives("[3,1]")
	if len(done.Attempts) != 11 {
		t.Errorf("it had %d attempts", len(done.Attempts))
	}
}

func TestCodeThatChangesDuringASleepGetsNoOtherStepsValue(t *testing.T) {
	var worked counter
	var changed atomic.Bool
	a := start(t, job.Request{}, func(ctx context.Context, run job.Run) (any, error) {
		values, names := map[string]int32{}, []string{"kept", "old"}
		if changed.Swap(true) {
			names = []string{"inserted", "kept", "renamed"}
		}
		for _, name := range names {
			values[name], _ = worked.step(ctx, run, name)
		}
		return values, job.Sleep(ctx, run, "rest", 300*time.Millisecond)
	})
	done := a.gives(`{"inserted":3,"kept":1,"renamed":4}`)
	if rest := done.Steps[2]; len(done.Steps) != 5 || rest.Until.Sub(rest.StartedAt) != 300*time.Millisecond || done.StartedAt.Before(rest.Until) {
		t.Errorf("the steps are %+v", done.Steps)
	}
}

func TestJobSuspendsThoughItsHandlerIgnoresThatAndKeepsItsFileTextAndProgress(t *testing.T) {
	var after counter
	a := start(t, job.Request{}, func(ctx context.Context, run job.Run) (any, error) {
		file, _ := job.Step(ctx, run, "save", func(ctx context.Context) (job.File, error) {
			run.Progress(0.5)
			return run.Save(ctx, "text/plain", strings.NewReader("draft"))
		})
		run.Delta("May I?")
		_, _ = job.WaitFor[bool](ctx, run, "approval", 0)
		_, _ = after.step(context.WithoutCancel(ctx), run, "after")
		if saved, err := run.Open(ctx, file.URL, 10); err != nil || string(kit.Must(io.ReadAll(saved))) != "draft" {
			return nil, job.Permanent(fmt.Errorf("the file is gone: %w", err))
		}
		return file, nil
	})
	waiting := a.waitsFor(job.ReasonSignal)
	for event, err := range (&client.Client{URL: a.URL}).Follow(t.Context(), a.id) {
		if kit.Check(t, err); event.Text == "May I?" {
			break
		}
	}
	if waiting.Progress != 0.5 || after.Load() != 0 {
		t.Errorf("its progress is %v, and %d later steps ran", waiting.Progress, after.Load())
	}
	a.signal("approval", true)
	done := a.Await(a.id, job.Done)
	if file := a.Do(http.MethodGet, kit.Decode[job.File](t, done.Result).URL, nil).Body; string(file) != "draft" || len(done.Attempts) != 1 || done.FreeRetries != nil {
		t.Errorf("its file is %q, and it is %s", file, kit.Encode(done))
	}
}

func TestWaitLetsTheStepsBesideItBeStoredFirst(t *testing.T) {
	var worked counter
	start(t, job.Request{}, func(ctx context.Context, run job.Run) (any, error) {
		var steps sync.WaitGroup
		defer steps.Wait()
		begun := make(chan struct{})
		steps.Go(func() {
			signal := sync.OnceFunc(func() { close(begun) })
			defer signal()
			_, _ = job.Step(ctx, run, "slow", func(ctx context.Context) (int32, error) {
				signal()
				time.Sleep(100 * time.Millisecond) // The work's own length.
				return worked.Add(1), ctx.Err()
			})
		})
		<-begun
		err := job.Sleep(ctx, run, "rest", time.Millisecond)
		steps.Wait()
		return worked.Load(), err
	}).gives("1")
}

func TestRunThatIsShortOfTimeEndsBetweenSteps(t *testing.T) {
	var begun counter
	done := start(t, job.Request{Timeout: job.Duration(3 * time.Second), MaxAttempts: 1}, func(ctx context.Context, run job.Run) (_ any, err error) {
		for i := 0; i < 5 && err == nil; i++ {
			_, err = job.Step(ctx, run, "slow", func(context.Context) (any, error) {
				begun.Add(1)
				time.Sleep(800 * time.Millisecond) // The work's own length.
				return nil, nil
			})
		}
		return begun.Load(), err
	}).gives("5")
	if done.FreeRetries == nil {
		t.Error("it took one run")
	}
}

func TestModelCallsOfAKindGetTheQueuesFallbackAndARetryPaysOnlyForWhatFailed(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	down := fakeprovider.ForTest(t, func(fakeprovider.Call) fakeprovider.Reply { return fakeprovider.BadKey() })
	backup := fakeprovider.ForTest(t, func(call fakeprovider.Call) (reply fakeprovider.Reply) {
		if call.Prompt == "bad" && !mended.Load() {
			reply = fakeprovider.BadRequest()
		}
		return reply
	})
	settings := testapp.Settings(t)
	settings.File = kit.Must(config.ReadFile(kit.TempFile(t, "sluice.yaml", fmt.Sprintf(`
providers: {first: {url: %q}, second: {url: %q, concurrency: 1}}
models: {smart: [{provider: first}, {provider: second}]}
`, down.URL(), backup.URL()))))
	ask := func(prompt string) json.RawMessage {
		return fmt.Appendf(nil, `{"model": "smart", "messages": [{"role": "user", "content": %q}]}`, prompt)
	}
	a := startWith(t, settings, job.Request{}, func(ctx context.Context, run job.Run) (any, error) {
		if _, err := job.Call[any](ctx, run, "plan", "llm.chat", ask("plan")); err != nil {
			return nil, err
		}
		children, err := job.CallMany(ctx, run, "read", job.Request{Kind: "llm.chat", Input: ask("good")}, job.Request{Kind: "llm.chat", Input: ask("bad")})
		providers := make([]struct{ Provider string }, len(children))
		for i := 0; i < len(children) && err == nil; i++ {
			err = children[i].Decode(&providers[i])
		}
		return providers, err
	})
	a.failsOnceWith("child_failed", "is failed with bad_request")
	mended.Store(true)
	a.Do(http.MethodPost, "/v1/jobs/"+a.id+"/retry", nil).Want(http.StatusOK)
	a.gives(`[{"Provider":"second"},{"Provider":"second"}]`)
	if calls := []int{len(backup.CallsFor("plan")), len(backup.CallsFor("good")), len(backup.CallsFor("bad"))}; !slices.Equal(calls, []int{1, 1, 2}) || backup.Peak() != 1 {
		t.Errorf("the calls were %v, and %d at once", calls, backup.Peak())
	}
}

func TestStepThatCannotBeTakenFailsTheJobOnceAndSaysWhy(t *testing.T) {
	t.Parallel()
	value := func(name string, value any) handle {
		return func(ctx context.Context, run job.Run) (any, error) {
			return job.Step(ctx, run, name, func(context.Context) (any, error) { return value, nil })
		}
	}
	for _, test := range []struct {
		code, words string
		run         handle
	}{
		{"invalid_step", "is not JSON", value("a", make(chan int))},
		{"invalid_step", "256 bytes", value("", 1)},
		{"steps_too_large", "4 MiB", value("a", strings.Repeat("x", 4<<20))},
		{"steps_too_large", "32 MiB", func(ctx context.Context, run job.Run) (_ any, err error) {
			for err == nil {
				if _, err = value("a", strings.Repeat("x", 3<<20))(ctx, run); err == nil {
					err = job.Sleep(ctx, run, "rest", time.Millisecond)
				}
			}
			return nil, err
		}},
		{"invalid_step", "inside the step", func(ctx context.Context, run job.Run) (any, error) {
			return job.Step(ctx, run, "outer", func(ctx context.Context) (any, error) { return nil, job.Sleep(ctx, run, "inner", time.Hour) })
		}},
		{"invalid_step", "call.kind", func(ctx context.Context, run job.Run) (any, error) { return job.Call[any](ctx, run, "a", "ehco", 1) }},
		{"invalid_step", "does not fit", func(ctx context.Context, run job.Run) (any, error) {
			return job.Call[int](ctx, run, "a", "echo", "one")
		}},
		{"signal_timeout", "did not come in time", func(ctx context.Context, run job.Run) (any, error) {
			return job.WaitFor[any](ctx, run, "go", time.Millisecond)
		}},
	} {
		t.Run(test.words, func(t *testing.T) { start(t, job.Request{}, test.run).failsOnceWith(test.code, test.words) })
	}
}

func TestJobWhoseStepsAreLostFailsAndPaysForNoneAgain(t *testing.T) {
	t.Parallel()
	var worked counter
	settings := testapp.Settings(t)
	a := startWith(t, settings, job.Request{}, func(ctx context.Context, run job.Run) (any, error) {
		if _, err := worked.step(ctx, run, "paid"); err != nil {
			return nil, err
		}
		return job.WaitFor[any](ctx, run, "go", 0)
	})
	a.waitsFor(job.ReasonSignal)
	kit.Check(t, kit.Connect(t, settings.RedisURL).Del(t.Context(), "{sluice}:steps:"+a.id).Err())
	a.signal("go", 1)
	if failed := a.Await(a.id, job.Failed); failed.Error.Code != "corrupt_record" || worked.Load() != 1 {
		t.Errorf("got %+v, and %d runs of its step", failed.Error, worked.Load())
	}
	a.Do(http.MethodPost, "/v1/jobs/"+a.id+"/retry", `{"input": 1}`).Want(http.StatusOK)
	a.signal("go", 2)
	a.gives("2")
}

func TestFullRedisTakesOnlyASignalThatIsAwaitedAndHasACallWait(t *testing.T) {
	t.Parallel()
	server := kit.StartRedis(t)
	admin := kit.Connect(t, server.URL())
	a := startWith(t, testapp.SettingsOn(t, server.URL()), job.Request{MaxAttempts: 1}, func(ctx context.Context, run job.Run) (any, error) {
		if _, err := job.WaitFor[any](ctx, run, "go", 0); err != nil {
			return nil, err
		}
		return job.Call[any](ctx, run, "ask", "echo", 7)
	})
	a.waitsFor(job.ReasonSignal)
	kit.Check(t, admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
	kit.Eventually(t, "it is known to be full", func() bool {
		return a.Do(http.MethodPost, "/v1/jobs/"+a.id+"/signals/other", nil).Status == http.StatusServiceUnavailable
	})
	a.signal("go", nil)
	a.waitsFor(job.ReasonBackoff)
	kit.Check(t, admin.ConfigSet(t.Context(), "maxmemory", "0").Err())
	a.gives("7")
}

func TestWorkerWithAnotherConfigurationHandsOnWhatItCannotCall(t *testing.T) {
	t.Parallel()
	caller := job.Kind[job.Request, any]{Name: "caller", Run: func(ctx context.Context, run job.Run, request job.Request) (any, error) {
		return job.CallMany(ctx, run, "ask", request)
	}}
	echo, model := testapp.Settings(t), fakeprovider.ForTest(t, nil)
	deployed := echo
	echo.File.Providers = map[string]config.Provider{"llm": {URL: fakeprovider.ForTest(t, nil).URL(), StandIn: true}}
	deployed.File.Providers, deployed.File.Queues = map[string]config.Provider{"llm": {URL: model.URL()}}, map[string]config.Limits{"own": {}}
	chat := job.Request{Kind: "llm.chat", Input: []byte(`{"model": "m", "messages": [{"role": "user", "content": "hi"}]}`)}

	api := testapp.Start(t, deployed, caller)
	api.Pause("caller", true)
	var ids []string
	for _, child := range []job.Request{chat, {Kind: "echo", Input: []byte("1"), Queue: "own"}} {
		ids = append(ids, api.Submit(job.Request{Kind: "caller", Input: kit.Encode(child)}).ID)
	}
	api.Stop()
	stray := testapp.Start(t, echo, caller)
	stray.Pause("caller", false)
	for _, id := range ids {
		kit.Eventually(t, "it is handed on", func() bool { return stray.Job(id).FreeRetries != nil })
		if handed := stray.Job(id); handed.FreeRetries.Code != "not_configured" || len(handed.Steps) > 0 {
			t.Errorf("got %s", kit.Encode(handed))
		}
	}
	// The echo provider does answer the children of a job that was accepted for it.
	stray.Await(stray.Submit(job.Request{Kind: "caller", Input: kit.Encode(chat)}).ID, job.Done)
	stray.Stop()

	api = testapp.Start(t, deployed, caller)
	for _, id := range ids {
		api.Await(id, job.Done)
	}
	if model.Count() != 1 {
		t.Errorf("the real provider had %d calls", model.Count())
	}
}

func TestKindOpensItsChildsFileThoughItMayNotCallTheAPI(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	settings.AllowNets = nil
	var runs atomic.Int32
	startWith(t, settings, job.Request{}, func(ctx context.Context, run job.Run) (any, error) {
		if runs.Add(1) == 2 {
			return run.Save(ctx, "text/plain", strings.NewReader("the child's"))
		}
		made, err := job.Call[job.File](ctx, run, "make", "agent", 1)
		if err != nil {
			return nil, err
		}
		file, err := run.Open(ctx, made.URL, 100)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return string(kit.Must(io.ReadAll(file))), nil
	}).gives(`"the child's"`)
}
