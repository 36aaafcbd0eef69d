package move_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/internal/move"
	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func newNamespace(t testing.TB, args ...string) (move.Namespace, string) {
	url := kit.StartRedis(t, args...).URL()
	return move.Namespace{Client: kit.Connect(t, url), Name: "sluice"}, url
}

// twoSides are a deployment's settings before and after a move. The blob store stays.
func twoSides(t *testing.T) (from, to move.Namespace, before, after config.Settings) {
	from, fromURL := newNamespace(t)
	to, toURL := newNamespace(t)
	before = testapp.SettingsOn(t, fromURL)
	// The first jobs after a move go to a worker that stayed behind, and wait out their leases.
	before.AdminKey, before.Lease = "the-admin-key-of-this-test", 5*time.Second
	after = before
	after.RedisURL = toURL
	return from, to, before, after
}

func TestJobsKeysAndSchedulesGoOnAfterAMoveAndAfterItIsUndone(t *testing.T) {
	t.Parallel()
	from, to, before, after := twoSides(t)
	old := testapp.Start(t, before)
	var key struct{ ID, Key string }
	old.Do(http.MethodPost, "/v1/keys", `{"role":"service"}`).Want(http.StatusCreated).Into(&key)
	old.Do(http.MethodPut, "/v1/schedules/yearly", `{"cron":"0 0 1 1 *","job":{"kind":"echo","input":1}}`).Into(&struct{}{})
	large := `"` + strings.Repeat("x", 100_000) + `"`
	done := old.Await(old.Submit(`{"kind":"echo","idempotency_key":"once","input":`+large+`}`).ID, job.Done)
	old.Pause("echo", true)
	waiting := old.Submit(`{"kind":"echo","input":"waits"}`)

	kit.Check(t, move.Do(t.Context(), from, to, kit.Patience))
	// Functions that have not been updated yet must acknowledge nothing.
	for _, write := range [][3]string{
		{http.MethodPost, "/v1/jobs", `{"kind":"echo","input":1}`}, {http.MethodPost, "/v1/keys", `{"role":"service"}`},
		{http.MethodDelete, "/v1/keys/" + key.ID, ""}, {http.MethodDelete, "/v1/schedules/yearly", ""},
	} {
		if reply := old.Do(write[0], write[1], write[2]); reply.Status != http.StatusServiceUnavailable {
			t.Errorf("after the move, the old Redis answers %s %s with %d %s", write[0], write[1], reply.Status, reply.Body)
		}
	}

	moved := testapp.Start(t, after)
	shop := moved.As(key.Key)
	var repeated job.Job
	shop.Do(http.MethodPost, "/v1/jobs", `{"kind":"echo","idempotency_key":"once","input":`+large+`}`).Into(&repeated)
	if repeated.ID != done.ID || string(shop.Job(done.ID).Result) != large {
		t.Errorf("the done job is %.200s", kit.Encode(repeated))
	}
	moved.Get("/v1/schedules/yearly", &struct{}{})
	late := shop.Submit(`{"kind":"echo","input":"late","delay":"1h"}`)
	moved.Pause("echo", false)
	shop.Await(waiting.ID, job.Done)
	// Lambda can deliver the event twice.
	kit.Check(t, move.Do(t.Context(), from, to, 0))
	shop.Job(late.ID)

	kit.Check(t, move.Undo(t.Context(), from, to, kit.Patience))
	moved.Do(http.MethodPost, "/v1/jobs", `{"kind":"echo","input":1}`).Want(http.StatusServiceUnavailable)
	if back := old.As(key.Key); back.Job(waiting.ID).State != job.Done || back.Job(late.ID).State != job.Queued {
		t.Error("what happened after the move did not come back")
	}
	old.Await(old.Submit(`{"kind":"echo","input":1}`).ID, job.Done)
}

func TestMoveUnderLoadLosesNoAcceptedJobAndRunsNoneTwice(t *testing.T) {
	t.Parallel()
	from, to, before, after := twoSides(t)
	var runs atomic.Int64
	count := job.Kind[int, int]{Name: "count", Run: func(context.Context, job.Run, int) (int, error) { return int(runs.Add(1)), nil }}
	old := testapp.Start(t, before, count)
	var accepted []string
	var submitting sync.WaitGroup
	submitting.Go(func() {
		for j := (job.Job{}); old.Call(http.MethodPost, "/v1/jobs", `{"kind":"count","input":1}`, &j) == nil; time.Sleep(5 * time.Millisecond) {
			accepted = append(accepted, j.ID)
		}
	})
	kit.Eventually(t, "jobs run", func() bool { return runs.Load() > 20 })
	old.Pause("count", true)
	kit.Check(t, move.Do(t.Context(), from, to, kit.Patience))
	submitting.Wait()
	moved := testapp.Start(t, after, count)
	moved.Pause("count", false)
	for _, id := range accepted {
		moved.Await(id, job.Done)
	}
	if int(runs.Load()) != len(accepted) {
		t.Errorf("%d jobs ran %d times", len(accepted), runs.Load())
	}
}

func TestMoveGivesUpWhileAJobRuns(t *testing.T) {
	t.Parallel()
	from, to, before, _ := twoSides(t)
	release := make(chan struct{})
	old := testapp.Start(t, before, job.Kind[int, int]{Name: "hold", Run: func(context.Context, job.Run, int) (int, error) { <-release; return 0, nil }})
	held := old.Await(old.Submit(`{"kind":"hold","input":1}`).ID, job.Running)
	if err := move.Do(t.Context(), from, to, 0); err == nil || !strings.Contains(err.Error(), "pause every queue") {
		t.Errorf("got %v", err)
	}
	close(release)
	old.Await(held.ID, job.Done)
}

// fill stores every type of value, with collections of more than one page, and gives contents' result.
func fill(t *testing.T, n move.Namespace, members int) map[string]string {
	ctx, pipe := t.Context(), n.Client.Pipeline()
	pipe.HSet(ctx, "{sluice}:meta", "format", "1", "seq", "7")
	pipe.HSet(ctx, "{sluice}:keys", "id", "key")
	pipe.Set(ctx, "{sluice}:text", "\x00\xff 한", time.Hour)
	for i := range members {
		pipe.HSet(ctx, "{sluice}:hash", i, i)
		pipe.SAdd(ctx, "{sluice}:set", i)
		pipe.ZAdd(ctx, "{sluice}:zset", redis.Z{Score: 8e13 + float64(i) + 0.125, Member: i})
		pipe.RPush(ctx, "{sluice}:list", i%7)
		pipe.XAdd(ctx, &redis.XAddArgs{Stream: "{sluice}:stream", ID: fmt.Sprint("3-", i), Values: []any{"text", i, "chunk", ""}})
	}
	pipe.Expire(ctx, "{sluice}:stream", time.Hour)
	kit.Must(pipe.Exec(ctx))
	return contents(t, n)
}

// contents gives the server's own digest of each value, with its expiry.
func contents(t *testing.T, n move.Namespace) map[string]string {
	all := map[string]string{}
	for _, key := range kit.Must(n.Client.Keys(t.Context(), "*").Result()) {
		all[key] = fmt.Sprint(kit.Must(n.Client.Do(t.Context(), "DEBUG", "DIGEST-VALUE", key).Result()), n.Client.PExpireTime(t.Context(), key).Val())
	}
	return all
}

var withDebug = []string{"--enable-debug-command", "local"}

func TestEveryValueAndExpiryOfTheNamespaceIsCopied(t *testing.T) {
	t.Parallel()
	from, _ := newNamespace(t, withDebug...)
	to, _ := newNamespace(t, withDebug...)
	want := fill(t, from, 2500)
	kit.Check(t, from.Client.Set(t.Context(), "{other}:text", "stays", 0).Err(), move.Do(t.Context(), from, to, 0))
	if got := contents(t, to); !maps.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestMoveOverwritesNoRedisInUseAndSurvivesOneThatIsTooSmall(t *testing.T) {
	t.Parallel()
	from, _ := newNamespace(t, withDebug...)
	want := fill(t, from, 10)
	inUse, _ := newNamespace(t, withDebug...)
	theirs := fill(t, inUse, 3)
	small, _ := newNamespace(t, "--maxmemory", "1")
	for to, reason := range map[move.Namespace]string{inUse: "already in use", small: "OOM"} {
		err := move.Do(t.Context(), from, to, 0)
		kit.Check(t, move.Undo(t.Context(), from, to, 0))
		if err == nil || !strings.Contains(err.Error(), reason) || !maps.Equal(contents(t, from), want) {
			t.Errorf("got %v, want %q and the data as it was", err, reason)
		}
	}
	if !maps.Equal(contents(t, inUse), theirs) {
		t.Error("the Redis in use has changed")
	}
}

func TestRefusedWriteOfAnyTypeIsReportedWithItsCause(t *testing.T) {
	t.Parallel()
	from, _ := newNamespace(t, withDebug...)
	to, _ := newNamespace(t)
	fill(t, from, 1)
	for _, command := range []string{"set", "sadd", "zadd", "rpush", "xadd"} {
		kit.Check(t, to.Client.Do(t.Context(), "ACL", "SETUSER", "default", "+@all", "-"+command).Err())
		if err := move.Do(t.Context(), from, to, 0); err == nil || !strings.Contains(err.Error(), "NOPERM") {
			t.Errorf("without %s: got %v", command, err)
		}
	}
}

// fuse lets so many calls through and then none, as when the process is killed.
type fuse struct{ left atomic.Int64 }

var errKilled = errors.New("killed")

func (f *fuse) DialHook(next redis.DialHook) redis.DialHook { return next }

func (f *fuse) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() != "hello" && f.left.Add(-1) < 0 {
			return errKilled
		}
		return next(ctx, cmd)
	}
}

func (f *fuse) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func TestMoveOrUndoThatIsKilledAtAnyCallLosesNothing(t *testing.T) {
	t.Parallel()
	from, _ := newNamespace(t, withDebug...)
	to, _ := newNamespace(t, withDebug...)
	var f fuse
	from.Client.AddHook(&f)
	to.Client.AddHook(&f)
	ctx := t.Context()
	killedAfter := func(calls int64, step func(context.Context, move.Namespace, move.Namespace, time.Duration) error) bool {
		f.left.Store(calls)
		defer f.left.Store(1 << 60)
		return step(ctx, from, to, 0) != nil
	}
	f.left.Store(1 << 60)
	fill(t, from, 2)
	for calls, killed := int64(0), true; killed; calls++ {
		// From the second round on, the target holds what the round before left: an older copy.
		kit.Check(t, from.Client.Set(ctx, "{sluice}:text", calls, 0).Err())
		want := contents(t, from)
		killed = killedAfter(calls, move.Do)
		if kit.Check(t, move.Undo(ctx, from, to, 0)); !maps.Equal(contents(t, from), want) {
			t.Fatalf("a move that was killed after %d calls was not undone", calls)
		}

		killedAfter(calls, move.Do)
		if kit.Check(t, move.Do(ctx, from, to, 0)); !maps.Equal(contents(t, to), want) {
			t.Fatalf("a move that was killed after %d calls could not be done again", calls)
		}

		kit.Check(t, to.Client.Set(ctx, "{sluice}:text", "newer", 0).Err())
		want = contents(t, to)
		killed = killedAfter(calls, move.Undo) || killed
		if kit.Check(t, move.Undo(ctx, from, to, 0)); !maps.Equal(contents(t, from), want) {
			t.Fatalf("an undo that was killed after %d calls lost data", calls)
		}
	}
}

func BenchmarkMove(b *testing.B) {
	const jobs = 100_000
	from, _ := newNamespace(b)
	to, _ := newNamespace(b)
	pipe := from.Client.Pipeline()
	for i := range jobs {
		pipe.Set(b.Context(), fmt.Sprint("{sluice}:job:", i), strings.Repeat("x", 1024), 0)
	}
	kit.Must(pipe.Exec(b.Context()))
	for b.Loop() {
		kit.Check(b, move.Do(b.Context(), from, to, 0))
		from, to = to, from
	}
	b.ReportMetric(float64(b.N*jobs)/b.Elapsed().Seconds(), "keys/s")
}
