package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/faultproxy"
	"github.com/sluiceq/sluice/shared/job"
)

func (c client) asTenant(tenant string) client {
	c.T.Helper()
	return client{c.As(kit.Decode[struct{ Key string }](c.T, c.ok("POST", "/v1/keys", object{"role": "tenant", "tenant": tenant})).Key)}
}

// count gives how often a script is called from now on.
func (s *system) count(script string) *atomic.Int64 {
	var calls atomic.Int64
	matches := faultproxy.Script(script)
	s.proxy.OnCommand(func(c faultproxy.Command) (pass faultproxy.Action) {
		if matches(c) {
			calls.Add(1)
		}
		return pass
	})
	return &calls
}

func (c client) batch(body any) string {
	c.T.Helper()
	return kit.Decode[struct{ ID string }](c.T, c.ok("POST", "/v1/batches", body)).ID
}

func TestJobAfterABatchWithItsOrderKeyRunsLast(t *testing.T) {
	s := newSystem(t, setup{load: heavy})
	a := s.start()
	a.Pause("batch", true)
	batch := a.batch(object{"source": a.Upload(strings.Repeat(`{"kind":"echo","input":1,"order_key":"k"}`+"\n", 2000))})
	last := a.submit(job.Request{Kind: "echo", Input: []byte("1"), OrderKey: "k", After: []string{batch}})
	a.Pause("batch", false)
	a.done(last)
	equal(t, "counts", a.queue("echo").Counts, counts{Done: 2001})
}

func TestBatchesAreNoWayRoundABacklogCap(t *testing.T) {
	s := newSystem(t, setup{config: "queues: {echo: {tenant_backlog: 50}}"})
	a := s.start()
	a.Pause("echo", true)
	tenant, line := a.asTenant("full"), `{"kind":"echo","input":1}`+"\n"
	tenant.batch(strings.Repeat(line, 50))
	equal(t, "the refusal of inline lines", tenant.Do("POST", "/v1/batches", line).Refused(http.StatusTooManyRequests).Code, "tenant_backlog")

	file, accepted := object{"source": tenant.Upload(line)}, 0
	for ; tenant.Do("POST", "/v1/batches", file).Status == http.StatusAccepted; accepted++ {
		if accepted > 50+20 {
			t.Fatalf("%d uploaded batches were accepted", accepted)
		}
	}
	equal(t, "the refusal of a file", tenant.Do("POST", "/v1/batches", file).Refused(http.StatusTooManyRequests).Code, "tenant_backlog")

	other := a.asTenant("other")
	other.batch(object{"source": other.Upload(line)})
	kit.Eventually(t, "the other's batch is loaded", func() bool { return other.queue("echo").Counts.Queued == 1 })
}

func TestLoaderKeepsPaceWithACappedQueue(t *testing.T) {
	s := newSystem(t, setup{load: heavy, config: "queues: {echo: {tenant_backlog: 50}}"})
	a := s.start()
	batch := a.batch(strings.Repeat(`{"kind":"echo","input":1}`+"\n", 2000))
	loader := a.done(strings.TrimPrefix(batch, "batch_"))
	equal(t, "the times that the loader snoozed", loader.FreeRetries, nil)
	equal(t, "counts", a.drained("echo"), counts{Done: 2000})
}

func TestTenantHasOnlyItsShareOfTheStreams(t *testing.T) {
	s := newSystem(t, setup{config: "max_streams: 4"})
	a := s.start()
	greedy, other := a.asTenant("greedy"), a.asTenant("other")
	held := greedy.Job(greedy.submit(ask("held", job.Request{Delay: seconds(3600)}, nil)))
	greedy.Follow("/v1/jobs/"+held.ID+"/events", "")
	a.Follow(held.EventsURL, "")
	for _, refused := range []kit.Reply{greedy.Do("GET", "/v1/jobs/"+held.ID+"/events", nil), a.Do("GET", held.EventsURL, nil)} {
		equal(t, "the refusal", refused.Refused(http.StatusTooManyRequests).Code, "max_streams")
	}
	other.ok("POST", "/openai/v1/chat/completions", chatInput("hello", nil))
}

func TestReaderOfResultsThatStallsLosesItsSlot(t *testing.T) {
	s := newSystem(t, setup{config: "max_streams: 1"})
	a := s.start()
	parent := a.done(a.submit(job.Request{Kind: "echo", Input: kit.Encode(strings.Repeat("x", 15_000))})).ID
	batch := a.batch(strings.Repeat(fmt.Sprintf(`{"kind":"echo","after":[%q],"input":{"$result":%[1]q}}`+"\n", parent), 1100))
	kit.Eventually(t, "the lines are done", func() bool { return a.queue("echo").Counts.Done == 1101 })

	stalled := kit.Must(net.Dial("tcp", strings.TrimPrefix(a.URL, "http://")))
	defer stalled.Close()
	fmt.Fprintf(stalled, "GET /v1/batches/%s/results HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n", batch)
	slots := func() int64 { return s.redis.ZCard(t.Context(), "{sluice}:streams").Val() }
	kit.Eventually(t, "the reader has the slot", func() bool { return slots() == 1 })
	a.Do("GET", "/v1/batches/"+batch+"/results", nil).Refused(http.StatusTooManyRequests)
	kit.Within(t, 90*time.Second, "the reader is dropped", func() bool { return slots() == 0 })
	a.ok("GET", "/v1/batches/"+batch+"/results", nil)
}

func TestWaitersAreNotWokenByDeltas(t *testing.T) {
	const waiters, words = 100, 300
	pace := make(chan struct{})
	s := newSystem(t, setup{proxied: true, behave: fakeprovider.Always(fakeprovider.Reply{Text: strings.Repeat("word ", words), Pace: pace})})
	a := s.start()
	id := a.submit(streamedChat("long"))
	s.awaitActive(1)
	reads := s.count("follow")
	var waiting sync.WaitGroup
	for range waiters {
		waiting.Go(func() { _, _ = a.Try("GET", "/v1/jobs/"+id+"?wait=25s", nil) })
	}
	kit.Eventually(t, "all wait", func() bool { return reads.Load() >= waiters })
	for sent := range int64(words) {
		pace <- struct{}{}
		kit.Eventually(t, "the delta is stored", func() bool { return sent == words-1 || s.redis.XLen(t.Context(), "{sluice}:events:"+id).Val() > sent })
	}
	waiting.Wait()
	if each := reads.Load() / waiters; each > 8 {
		t.Errorf("each waiter read the job %d times", each)
	}
}

func TestKilledProcessesJobsTakeFewConnections(t *testing.T) {
	const jobs = 1200
	s := newSystem(t, setup{load: heavy, llm: fmt.Sprint("concurrency: ", jobs), behave: fakeprovider.Always(fakeprovider.Hang())})
	a := s.start()
	ids := a.submitMany(jobs, numberedChat)
	s.awaitActive(jobs)
	a.Kill()
	b := s.start()
	s.awaitCalls(2 * jobs)
	equal(t, "a job's state", b.Job(ids[0]).State, job.Running)
	if clients := s.info("Clients", "connected_clients"); clients > jobs/12 {
		t.Errorf("Redis has %d clients", clients)
	}
}

func TestScriptsErrorIsLoggedAndBlocksNoOtherJob(t *testing.T) {
	answer := make(chan struct{})
	s := newSystem(t, setup{behave: fakeprovider.Always(fakeprovider.Reply{Hold: answer})})
	a := s.start()
	spoiled := a.submit(ask("spoiled", job.Request{OrderKey: "k"}, nil))
	ids := a.submitMany(10, numberedChat)
	s.awaitActive(11)
	kit.Check(t, s.redis.Set(t.Context(), s.redis.Keys(t.Context(), "*:order:*").Val()[0], "not a set", 0).Err())
	close(answer)
	for _, id := range append(ids, spoiled, a.submit(chat("afterwards"))) {
		equal(t, "attempts", len(a.done(id).Attempts), 1)
	}
	a.AwaitLog("a script failed in Redis")
}

func TestParentIsReadOnceForAllItsReferences(t *testing.T) {
	s := newSystem(t, setup{proxied: true})
	a := s.start()
	parent := a.done(a.submit(job.Request{Kind: "echo", Input: kit.Encode(object{"bulk": strings.Repeat("x", 900_000), "items": make([]int, 500)})})).ID
	var references []object
	for i := range 500 {
		references = append(references, object{"$result": parent, "path": fmt.Sprint("/items/", i)})
	}
	reads := s.count("get")
	child := a.submit(job.Request{Kind: "echo", Input: kit.Encode(references), After: []string{parent}, MaxAttempts: 1})
	kit.Eventually(t, "it is done", func() bool { return a.queue("echo").Counts.Done == 2 })
	// A script that Redis lacks is sent up to three times.
	equal(t, "more than one read", reads.Load() > 3, false)
	equal(t, "the result", string(a.done(child).Result), string(kit.Encode(make([]int, 500))))
}

func TestInputThatCannotBeReadInTimeSpendsAnAttempt(t *testing.T) {
	s := newSystem(t, setup{proxied: true})
	a := s.start()
	parent := a.done(a.submit(job.Request{Kind: "echo", Input: []byte("1")})).ID
	isRead := faultproxy.Script("get")
	restore := s.proxy.OnCommand(func(c faultproxy.Command) (action faultproxy.Action) {
		if isRead(c) {
			action = faultproxy.Swallow
		}
		return action
	})
	child := a.submit(job.Request{Kind: "echo", Input: kit.Encode(object{"$result": parent}), After: []string{parent}, Timeout: seconds(0.2), MaxAttempts: 1})
	kit.Eventually(t, "it has failed", func() bool { return a.queue("echo").Counts.Failed == 1 })
	restore()
	equal(t, "attempts", len(a.fails(child, "timeout").Attempts), 1)
}

func TestStateThatCannotBeWrittenFailsOnlyItsJob(t *testing.T) {
	answer := make(chan struct{})
	failure := fakeprovider.ServerError()
	s := newSystem(t, setup{behave: func(call fakeprovider.Call) fakeprovider.Reply {
		reply := badGets(failure)(call)
		reply.Hold = answer
		return reply
	}})
	a := s.start()
	spoiled := a.submit(chat("bad"))
	ids := a.submitMany(20, numberedChat)
	s.awaitActive(21)
	// The error then comes as all the jobs are written, outside the work on any one.
	key := "{sluice}:job:" + spoiled
	kit.Check(t, s.redis.Set(t.Context(), key, strings.Replace(s.redis.Get(t.Context(), key).Val(), "{", `{"abandon_at":"never",`, 1), 0).Err())
	close(answer)
	for _, id := range ids {
		equal(t, "attempts", len(a.done(id).Attempts), 1)
	}
	a.AwaitLog("a script failed in Redis")
	a.done(a.submit(chat("afterwards")))
	a.fails(spoiled, "internal_error")
}
