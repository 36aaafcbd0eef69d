package queue

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/migrate"
)

// A dump has one line for each key: the command that makes it, as JSON. The
// first release wrote this one, with something of every sort, in every state.
const format1 = "testdata/format1.jsonl"

var formatQueues = []Config{limited(Limits{}), named("spare", Limits{})}

func (r *rig) loadDump(path string) {
	text, err := os.ReadFile(path)
	r.must(err)
	for _, name := range r.dump().keys {
		r.must(r.redis.Client.Del(background, r.key(name)).Err())
	}
	for line := range strings.Lines(string(text)) {
		var command []any
		r.must(json.Unmarshal([]byte(line), &command))
		command[1] = r.key(command[1].(string))
		cmd := redis.NewCmd(background, command...)
		cmd.SetFirstKeyPos(1)
		r.must(r.redis.Client.Process(background, cmd))
	}
	r.configured.Store(false)
}

// migrateUntil takes steps, a third of a lease apart while it drains, and gives how many.
func (r *rig) migrateUntil(last migrate.Phase) (steps int) {
	for ; ; steps++ {
		phase, err := migrate.Step(background, r.redis, lease)
		if r.must(err); phase == last {
			return steps
		}
		_, err = r.Health(background)
		if r.equal(err, store.ErrMigrating); phase == migrate.Draining {
			r.now = r.now.Add(lease / 3)
		}
	}
}

func TestMigrationWaitsForTheOldWorkersLeases(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.loadDump(format1)
		step := func() migrate.Phase { return kit.Must(migrate.Step(background, r.redis, lease)) }
		renew := func() {
			r.redis.Client.ZAdd(background, r.key("leases"), redis.Z{Score: float64(r.now.Add(lease).UnixMilli()), Member: "running|21|io|60000|0"})
		}
		for range 12 {
			renew()
			r.now = r.now.Add(lease / 3)
			r.equal(step(), migrate.Draining)
		}
		// After an outage, the worker has had no chance to renew.
		r.now = r.now.Add(time.Hour)
		r.equal(step(), migrate.Draining)
		began := r.now
		r.migrateUntil(migrate.Done)
		r.equal(r.now.Sub(began), lease)
		r.equal([]bool{r.status("q").Paused, r.status("spare").Paused}, []bool{false, true})
	}, formatQueues...)
}

func TestMigrationTakesBoundedStepsAndFailsOnlyWhatIsDamaged(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.loadDump(format1)
		const small, large = 700, 100
		r.must(r.pipeline(background, func(ctx context.Context, pipe redis.Pipeliner) {
			for i := range small + large {
				id, input := fmt.Sprint("j", i), strings.Repeat("x", i/small*50_000)
				pipe.Set(ctx, r.key("job:"+id), fmt.Sprintf("1|6|%d|1893499200000||3|w r|1893499200000|1893499200000|echo|q|t|1|io|60000|3|3600000|86400000|\n\n%q\n\n%d", 100+i, input, i), 0)
				pipe.ZAdd(ctx, r.key("expiries"), redis.Z{Score: 1893502800000, Member: id})
				for _, index := range []string{"jobs:q", "jobs:q:t"} {
					pipe.ZAdd(ctx, r.key(index), redis.Z{Score: 6*section + float64(100+i), Member: id})
				}
			}
			pipe.Set(ctx, r.key("job:delayed"), "garbage", 0)
		}))
		r.migrateUntil("jobs")
		r.resend = true
		// Each step is sent twice. Alone, the count would allow four steps, and the bytes five.
		if steps := r.migrateUntil("expiries"); 2*steps < 6 {
			t.Errorf("the jobs were rewritten in %d steps", 2*steps)
		}
		r.resend = false
		r.migrateUntil(migrate.Done)
		r.sweep()
		r.is("delayed", "failed corrupt_record")
		r.is("dependant", "failed dependency_failed")
		for i, record := range slices.Backward(r.list(Filter{Tenant: "t"}, MaxPerCall)) {
			r.equal(record.ID, "j"+string(record.Result))
			r.equal(string(record.Result), strconv.Itoa(small+large-1-i))
		}
		r.equal(r.status("q").Counts.Done, small+large+2)
	}, formatQueues...)
}

func TestFormat1sOpenCircuitAndItsWaitsCarryOver(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.loadDump(format1)
		written, edit := r.now, func(key, old, new string) {
			r.must(r.redis.Client.Set(background, r.key(key), strings.Replace(r.redis.Client.Get(background, r.key(key)).Val(), old, new, 1), 0).Err())
		}
		edit("queue:q", "{", fmt.Sprintf(`{"failures":5,"suspect":"default","cause":"boom","probe_wait":5000,"probe_at":%d,`, r.now.Add(5*time.Second).UnixMilli()))
		edit("job:delayed", `"hold":"scheduled"`, `"hold":"tenant_limit","quota":10,"tokens":1`)
		r.migrateUntil(migrate.Done)
		r.sweep()
		r.equal(r.status("q").Circuit, Circuit{Open: true, Tenants: []string{"default"}, Probing: true, ProbeAt: written.Add(5 * time.Second), Failures: 5, Cause: "boom"})
		r.drain()
		r.is("delayed", "done")
		r.equal(r.status("q").Circuit, Circuit{})
	}, formatQueues...)
}

func TestWhatFormat1StoredOpensAndRuns(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.loadDump(format1)
		written := r.now
		r.migrateUntil(migrate.Done)
		r.now = written
		r.checkInvariants()
		r.equal(r.dump().has("backoffs:q:default", "backoff"), true)
		for id, want := range map[string]string{
			"failed": "failed boom", "cancelled": "cancelled cancelled", "backoff": "queued backoff", "ordered": "queued order",
			"delayed": "queued scheduled", "dependant": "queued dependencies", "paused": "queued paused", "admitted": "queued dispatch",
		} {
			r.is(id, want)
		}
		done := r.is("done", "done")
		r.equal([]string{done.Tenant, string(done.Input), string(done.Result)}, []string{"한글 & co", `{"n":1}`, `{"text":"안녕"}`})
		r.equal(r.is("running", "running").Progress, 0.5)
		r.equal(r.submit(NewJob{Dedupe: Dedupe{Key: "once"}, Tenant: done.Tenant}), "done")
		r.equal(r.status("spare").Limits.Concurrency, 7)

		key, err := access.New(r.redis).Key(background, "key1")
		r.must(err)
		r.equal(key, access.Key{ID: "key1", Hash: "digest", Role: "client", Tenant: done.Tenant, CreatedAt: r.now})
		file, err := r.File(background, "default", "file_1")
		r.must(err)
		r.equal(file.Folder, "default/file_1/")
		schedule, err := r.Schedule(background, "nightly")
		r.must(err)
		r.equal([]any{string(schedule.Definition), schedule.NextAt}, []any{`{"cron":"0 3 * * *"}`, r.now.Add(15 * time.Hour)})
		usage, err := r.Usage(background, r.now, []string{done.Tenant})
		r.must(err)
		r.equal([]any{usage[0].Model, usage[0].PromptTokens, usage[0].CompletionTokens}, []any{"m", int64(3), int64(4)})

		r.must(r.Override(background, "spare", new(false), nil))
		_, err = r.Retry(background, store.AnyTenant, "failed")
		r.must(err)
		r.pass(time.Minute)
		r.pass(2 * lease)
		r.drain()
		for _, id := range []string{"failed", "backoff", "running", "ordered", "delayed", "dependant", "msg_dependant_1", "paused", "admitted"} {
			r.is(id, "done")
		}
		batch, err := r.Batch(background, "default", BatchID("loader"))
		r.must(err)
		r.equal([]any{batch.State, batch.Counts.Done}, []any{BatchDone, 2})
		r.must(r.DeleteSchedule(background, "nightly"))
		r.must(r.redis.Client.Del(background, r.key("keys")).Err())
		r.checkMemoryReturns()
	}, formatQueues...)
}
