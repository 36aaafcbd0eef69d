package queue

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

// A dump has one line for each key: the command that makes it, as JSON. A
// released dump never changes. A new format adds its own, and its own test.
const format1 = "testdata/format1.jsonl"

var formatQueues = []Config{limited(Limits{}), named("spare", Limits{})}

// storeOneOfEach leaves something of every sort, in every state.
func (r *rig) storeOneOfEach() {
	r.must(r.Override(background, "spare", new(true), map[string]*int{"concurrency": new(7)}))
	r.must(r.PutKey(background, APIKey{ID: "key1", Hash: "digest", Role: "client", Tenant: "한글 & co", CreatedAt: r.now}))
	_, err := r.CreateFile(background, File{ID: "file_1", Tenant: "default", Folder: "default/file_1/"}, time.Hour, 0)
	r.must(err)
	r.must(r.PutSchedule(background, Schedule{Key: "nightly", Tenant: "default", Definition: []byte(`{"cron":"0 3 * * *"}`), NextAt: r.now.Add(15 * time.Hour)}, nil))

	usage := &Usage{Model: "m", PromptTokens: 3, CompletionTokens: 4}
	r.takeOnly(r.submit(NewJob{ID: "done", Dedupe: Dedupe{Key: "once"}, Tenant: "한글 & co"})).end(Outcome{Result: []byte(`{"text":"안녕"}`), Usage: usage})
	r.takeOnly(r.submit(NewJob{ID: "failed"})).fail(Failure{Permanent: true})
	r.takeOnly(r.submit(NewJob{ID: "backoff"})).fail(Failure{Wait: 10 * time.Second})
	_, err = r.Cancel(background, AnyTenant, r.submit(NewJob{ID: "cancelled", Queue: "spare"}))
	r.must(err)
	loader := r.takeOnly(r.submit(NewJob{ID: "loader", LoadsBatch: true}))
	r.must(r.SubmitLines(background, BatchID("loader"), 1, 2, []NewJob{filled(NewJob{ID: "loader-1", Queue: "spare"}), filled(NewJob{ID: "loader-2", Queue: "spare"})}))
	loader.succeed()
	running := r.takeOnly(r.submit(NewJob{ID: "running", Spec: Spec{OrderKey: "k"}}))
	r.must(running.seat.Report(background, []Report{{Ticket: running.ticket, Progress: new(0.5), Deltas: []Delta{{Number: 1, Text: "so far"}}}}))

	r.submit(NewJob{ID: "ordered", Spec: Spec{OrderKey: "k"}})
	r.submit(NewJob{ID: "delayed", Spec: Spec{Delay: job.Duration(time.Minute)}})
	r.submit(NewJob{ID: "dependant", After: []string{"delayed"}, Files: []string{"file_1"}, CallbackURL: "https://example.com/hook"})
	r.submit(NewJob{ID: "paused", Queue: "spare", Priority: job.Low, CPUBound: true})
	routedJob := routed(0)
	routedJob.ID = "admitted"
	r.submit(routedJob)
}

// commandFor gives the command that makes a key as it is.
func (r *rig) commandFor(key string) []any {
	name, client := strings.TrimPrefix(key, r.prefix), r.client
	switch client.Type(background, key).Val() {
	case "string":
		return []any{"SET", name, client.Get(background, key).Val()}
	case "list":
		return withAll([]any{"RPUSH", name}, client.LRange(background, key, 0, -1).Val())
	case "set":
		return withAll([]any{"SADD", name}, client.SMembers(background, key).Val())
	case "hash":
		return withAll([]any{"HSET", name}, client.Do(background, "HGETALL", key).Val().([]any))
	case "zset":
		entries := client.Do(background, "ZRANGE", key, 0, -1, "WITHSCORES").Val().([]any)
		slices.Reverse(entries)
		return withAll([]any{"ZADD", name}, entries)
	default:
		last := client.Do(background, "XREVRANGE", key, "+", "-", "COUNT", 1).Val().([]any)[0].([]any)
		return withAll([]any{"XADD", name, last[0]}, last[1].([]any))
	}
}

func writeDump(t *testing.T, path string) {
	r := newRig(t, Options{URL: kit.StartRedis(t).URL()}, formatQueues...)
	r.storeOneOfEach()
	var text strings.Builder
	for _, key := range slices.Sorted(slices.Values(r.client.Keys(background, r.prefix+"*").Val())) {
		text.WriteString(writeLine(r.commandFor(key)) + "\n")
	}
	r.must(os.WriteFile(path, []byte(text.String()), 0o600))
}

func (r *rig) restore(path string) {
	text, err := os.ReadFile(path)
	r.must(err)
	for _, name := range r.dump().keys {
		r.must(r.client.Del(background, r.key(name)).Err())
	}
	for line := range strings.Lines(string(text)) {
		var command []any
		r.must(json.Unmarshal([]byte(line), &command))
		command[1] = r.key(command[1].(string))
		cmd := redis.NewCmd(background, command...)
		cmd.SetFirstKeyPos(1)
		r.must(r.client.Process(background, cmd))
	}
	r.Reconfigure()
}

func TestWhatFormat1StoredOpensAndRuns(t *testing.T) {
	if os.Getenv("WRITE_DUMP") == format1 {
		writeDump(t, format1)
	}
	onEachServer(t, func(r *rig) {
		r.restore(format1)
		r.checkInvariants()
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

		key, err := r.Key(background, "key1")
		r.must(err)
		r.equal(key, APIKey{ID: "key1", Hash: "digest", Role: "client", Tenant: done.Tenant, CreatedAt: r.now})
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
		_, err = r.Retry(background, AnyTenant, "failed")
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
	}, formatQueues...)
}
