package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

func redisOf(size string) []string {
	return []string{"--maxmemory", size, "--maxmemory-policy", "noeviction"}
}

// fourKB is a JSON text that tells its number.
func fourKB(i int) string { return fmt.Sprintf(`"%06d%s"`, i, strings.Repeat(" word", 800)) }

func TestABatchLargerThanRedisFinishesWhileOthersSubmit(t *testing.T) {
	const lines = 10_000
	s := newSystem(t, setup{load: heavy, redisArgs: redisOf("40mb")})
	a, b := s.startTwo()
	var file strings.Builder
	for i := range lines {
		fmt.Fprintf(&file, `{"kind": "echo", "custom_id": "%d", "input": %s}`+"\n", i, fourKB(i))
	}
	var upload struct {
		Source string
		URL    string `json:"upload_url"`
	}
	kit.Check(t, a.Call("POST", "/v1/uploads", object{"bytes": file.Len()}, &upload))
	a.ok("PUT", upload.URL, file.String())

	// Even with nothing finishing, the lines leave room.
	a.Pause("echo", true)
	var batch struct {
		ID, State string
		Counts    counts
	}
	kit.Check(t, a.Call("POST", "/v1/batches", object{"source": upload.Source}, &batch))
	others := 0
	submitAnother := func() {
		others++
		b.submit(job.Request{Kind: "echo", Tenant: "other", Input: []byte(fourKB(others))})
	}
	kit.Eventually(t, "the lines fill half of Redis", func() bool { return s.memory("used_memory") > 20<<20 })
	throughout(shortLease, submitAnother)
	a.Pause("echo", false)
	kit.Within(t, 3*kit.Patience, "the batch is done", func() bool {
		submitAnother()
		a.Get("/v1/batches/"+batch.ID, &batch)
		return batch.State == "done"
	})
	equal(t, "the batch's counts", batch.Counts, counts{Done: lines})
	equal(t, "the queue's counts", a.drained("echo"), counts{Done: lines + others})

	i := 0
	for line := range strings.Lines(string(b.ok("GET", "/v1/batches/"+batch.ID+"/results", nil))) {
		if result := kit.Decode[job.Job](t, []byte(line)).Result; string(result) != fourKB(i) {
			t.Fatalf("line %d has the result %.20s", i, result)
		}
		i++
	}
	equal(t, "results", i, lines)
	t.Logf("another tenant's %d submits were all accepted; Redis peaked at %.1f of 40 MiB", others, float64(s.memory("used_memory_peak"))/(1<<20))
}

func TestFinishedJobsMakeRoomWhateverTheirKeep(t *testing.T) {
	const rounds, each = 20, 200
	s := newSystem(t, setup{load: heavy, redisArgs: redisOf("16mb"), lease: shortLease})
	a := s.start()
	hoarded := func(i int) job.Request {
		return job.Request{Kind: "echo", Tenant: "hoarder", Input: []byte(fourKB(i)), Keep: seconds(366 * 86400), IdempotencyKey: fmt.Sprint(i)}
	}
	var ids []string
	for round := range rounds {
		ids = append(ids, a.submitMany(each, func(i int) job.Request { return hoarded(round*each + i) })...)
		if round%5 == 4 {
			a.Kill() // Jobs are running, and others are on their way to the archive.
			a = s.start()
		}
		a.drained("echo")
		a.done(a.submit(chatAs("other", "is there room?")))
	}
	equal(t, "counts", a.drained("echo"), counts{Done: rounds * each})
	for i, id := range ids {
		if got := a.Job(id); string(got.Result) != fourKB(i) || string(got.Input) != fourKB(i) {
			t.Fatalf("job %d has the input %.20s and the result %.20s", i, got.Input, got.Result)
		}
	}
	equal(t, "the job of the first key", a.submit(hoarded(0)), ids[0])
	t.Logf("with %d MB of finished jobs, Redis peaked at %.1f of 16 MiB", rounds*each*8/1000, float64(s.memory("used_memory_peak"))/(1<<20))

	a.ok("DELETE", "/v1/jobs/"+ids[1], nil)
	a.Do("GET", "/v1/jobs/"+ids[1], nil).Refused(http.StatusNotFound)
}

// reasonAloud streams words as a reasoning model does: one in a chunk, the first half as its reasoning.
func reasonAloud(words []string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		send := func(choice object) {
			fmt.Fprintf(w, "data: %s\n\n", kit.Encode(object{
				"id": "chatcmpl-5f1c0a7e9b3d4c2a8e6f", "object": "chat.completion.chunk", "created": 1798000000,
				"model": "plain", "system_fingerprint": "fp_3a91c7d2e4", "choices": []object{choice},
			}))
		}
		for i, word := range words {
			send(object{"index": 0, "delta": object{[]string{"reasoning_content", "content"}[2*i/len(words)]: word}})
		}
		send(object{"index": 0, "delta": object{}, "finish_reason": "stop"})
		fmt.Fprint(w, "data: [DONE]\n\n")
	}
}

func TestAFinishedStreamKeepsLittleAndReplays(t *testing.T) {
	var words []string
	for i := range 2000 {
		words = append(words, fmt.Sprintf("%x ", i*i*7919%65521))
	}
	s := newSystem(t, setup{behave: fakeprovider.Always(fakeprovider.Reply{ByHand: reasonAloud(words)})})
	a := s.start()
	request := object{"model": "plain", "stream": true, "messages": []object{{"role": "user", "content": "think"}}}
	ask := func() string {
		return string(a.ok("POST", "/openai/v1/chat/completions", request, "Idempotency-Key", "once"))
	}
	live := ask()
	equal(t, "chunks of reasoning", strings.Count(live, "reasoning_content"), len(words)/2)
	var listed struct{ Jobs []job.Job }
	a.Get("/v1/jobs", &listed)
	done := a.done(listed.Jobs[0].ID)

	kept := 0
	defer func() { t.Logf("Redis keeps %d bytes for a result of %d", kept, len(done.Result)) }()
	kit.Eventually(t, "Redis keeps no more than twice the result", func() bool {
		kept = 0
		for _, key := range s.redis.Keys(t.Context(), "*"+done.ID).Val() {
			kept += int(s.redis.MemoryUsage(t.Context(), key, 0).Val())
		}
		return kept > 0 && kept <= 2*len(done.Result)
	})
	equal(t, "the events", a.events(done.ID).rest(""), shown{text: strings.Join(words[len(words)/2:], ""), state: "done"})
	if ask() != live {
		t.Error("the replay differs from the live stream")
	}
	equal(t, "calls", s.llm.Count(), 1)
}
