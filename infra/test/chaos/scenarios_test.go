package main

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/faultproxy"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/shared/job"
)

// scene is a deployment for one test. Its provider is the queue llm.
type scene struct {
	*stack.Stack
	t        *testing.T
	proxy    *faultproxy.Proxy
	provider *fakeprovider.Server
}

func newScene(t *testing.T, concurrency int, reply fakeprovider.Reply) *scene {
	t.Helper()
	s := &scene{t: t, proxy: faultproxy.ForTest(t, prepare(t).Addr()), provider: fakeprovider.ForTest(t, fakeprovider.Always(reply))}
	var err error
	if s.Stack, err = stack.Deploy(stack.Options{
		Binaries: binaries, Dir: t.ArtifactDir(), RedisURL: s.proxy.URL(), Env: []string{"SLUICE_LEASE=3s"},
		Config: fmt.Sprintf("providers: {llm: {url: %q, concurrency: %d}}", s.provider.URL(), concurrency),
	}); err != nil {
		t.Fatal(err)
	}
	s.Client.T = t
	t.Cleanup(s.Close)
	return s
}

// chats submits jobs that have no attempt to spare.
func (s *scene) chats(count int) (ids []string) {
	s.t.Helper()
	for i := range count {
		input := fmt.Appendf(nil, `{"model":"any","messages":[{"role":"user","content":"%d"}]}`, i)
		ids = append(ids, s.Client.Submit(job.Request{Kind: "llm.chat", Input: input, MaxAttempts: 1}).ID)
	}
	return ids
}

func (s *scene) final(id string) (read job.Job) {
	s.t.Helper()
	kit.Eventually(s.t, id+" is final", func() bool {
		sleep(s.t.Context(), 200*time.Millisecond)
		s.Client.Get("/v1/jobs/"+id, &read)
		return read.State.Final()
	})
	return read
}

func (s *scene) wantEachRanOnce(ids []string) {
	s.t.Helper()
	for _, id := range ids {
		if read := s.final(id); read.State != job.Done || len(read.Attempts) != 1 {
			s.t.Errorf("%s is %s after the attempts %+v", id, read.State, read.Attempts)
		}
	}
	if calls := s.provider.Count(); calls != len(ids) {
		s.t.Errorf("%d calls for %d jobs", calls, len(ids))
	}
}

func (s *scene) workersEnded(outcome lambdahost.Outcome) int {
	return len(slices.DeleteFunc(s.Invocations(stack.Worker), func(i lambdahost.Invocation) bool { return i.Outcome != outcome }))
}

func TestWorkerEventDeliveredThriceAndAgainLaterMakesOneCall(t *testing.T) {
	answer := make(chan struct{})
	s := newScene(t, 10, fakeprovider.Reply{Hold: answer})
	var last atomic.Pointer[lambdahost.Event]
	var deliveries atomic.Int64
	s.Intercept(func(event lambdahost.Event) lambdahost.Fate {
		if event.Function != stack.Worker {
			return lambdahost.Deliver(0)
		}
		last.Store(&event)
		deliveries.Add(3)
		return lambdahost.Deliver(0, 0, 0)
	})
	s.Schedule(stack.Dispatcher, time.Minute)
	ids := s.chats(1)
	kit.Eventually(s.t, "one delivery makes the call and the others have ended", func() bool {
		return s.provider.Count() > 0 && s.workersEnded(lambdahost.Returned) == int(deliveries.Load())-1
	})
	close(answer)
	s.final(ids[0])

	for _, when := range []string{"just after the finish", "after the worker has gone"} {
		if reply, err := s.Invoke(stack.Worker, last.Load().Payload); err != nil || string(reply) != `{"jobs":0}` {
			t.Errorf("a delivery %s gave %s, %v", when, reply, err)
		}
		kit.Eventually(s.t, "no worker runs", func() bool { return len(s.Running(stack.Worker)) == 0 })
	}
	s.wantEachRanOnce(ids)
}

func TestDispatcherKilledBeforeItsClaimCostsNoAttempt(t *testing.T) {
	s := newScene(t, 10, fakeprovider.Reply{})
	killed, _ := killBeforeReply(s.Stack, s.proxy, stack.Dispatcher, faultproxy.Named("BLMOVE"))
	ids := s.chats(1) // This wakes the dispatcher.
	kit.Eventually(s.t, "the dispatcher is killed", func() bool { return killed.Load() && len(s.Running(stack.Dispatcher)) == 0 })
	if workers := len(s.Invocations(stack.Worker)); workers != 0 {
		t.Fatalf("the dispatcher had already invoked %d workers", workers)
	}
	s.Schedule(stack.Dispatcher, time.Minute)
	s.wantEachRanOnce(ids)
}

func TestTwentyFailedOrVanishedInvokesLeakNoSlot(t *testing.T) {
	s := newScene(t, 2, fakeprovider.Reply{})
	var invokes atomic.Int64
	s.Intercept(func(event lambdahost.Event) lambdahost.Fate {
		if event.Function == stack.Worker {
			if number := invokes.Add(1); number <= 20 {
				return lambdahost.Fate{Refused: number%5 != 0}
			}
		}
		return lambdahost.Deliver(0)
	})
	// The SDK's own retries would hide most refusals from the dispatcher.
	dispatcher := s.Functions[stack.Dispatcher]
	dispatcher.Env = append(slices.Clip(dispatcher.Env), "AWS_MAX_ATTEMPTS=1")
	s.Add(dispatcher)
	s.Schedule(stack.Dispatcher, time.Minute)
	s.wantEachRanOnce(s.chats(10))
	if peak := s.provider.Peak(); peak > 2 {
		t.Errorf("%d calls at once", peak)
	}

	var queue struct{ Counts map[job.State]int }
	s.Client.Get("/v1/queues/llm", &queue)
	if queue.Counts[job.Done] != 10 || queue.Counts[job.Queued]+queue.Counts[job.Running] != 0 {
		t.Errorf("the queue counts %v", queue.Counts)
	}
	s.provider.Behave(fakeprovider.Always(fakeprovider.Hang()))
	s.chats(2)
	kit.Eventually(s.t, "both slots are in use again", func() bool { return s.provider.Active() == 2 })
}

func TestJobThatKillsItsWorkerFailsAlone(t *testing.T) {
	const neighbours, attempts = 5, 2
	answer := make(chan struct{})
	s := newScene(t, 10, fakeprovider.Reply{Hold: answer})
	for _, function := range s.Functions {
		function.Binary = filepath.Join(binaries, "poisoned")
		s.Add(function)
	}
	s.Schedule(stack.Dispatcher, time.Minute)
	ids := s.chats(neighbours)
	kit.Eventually(s.t, "the neighbours run", func() bool { return s.provider.Active() == neighbours })

	// The neighbours are held throughout, so each further crash could take them along.
	poison := s.final(s.Client.Submit(job.Request{Kind: "poison", Input: []byte("{}"), MaxAttempts: attempts}).ID)
	if poison.State != job.Failed || poison.Error.Code != "worker_lost" {
		t.Fatalf("the poison job is %s, with %+v", poison.State, poison.Error)
	}
	if crashes := s.workersEnded(lambdahost.Crashed); crashes != 1+attempts {
		t.Errorf("%d workers crashed, want the shared one and then one for each attempt", crashes)
	}
	close(answer)
	shared := 0
	for _, id := range ids {
		read := s.final(id)
		if read.Attempts[0].RequestID == poison.Attempts[0].RequestID {
			shared++
		}
		if read.State != job.Done || len(read.Attempts) > 2 {
			t.Errorf("a neighbour is %s after the attempts %+v", read.State, read.Attempts)
		}
	}
	if calls := s.provider.Count(); shared == 0 || calls != neighbours+shared {
		t.Errorf("%d neighbours shared the first worker, and %d calls were made", shared, calls)
	}
}

func TestChatsWithLargePicturesStayWithinTheWorkersMemory(t *testing.T) {
	const chats = 64
	answer := make(chan struct{})
	s := newScene(t, chats, fakeprovider.Reply{Hold: answer, Text: "a cat"})
	s.Client.Patient = true
	s.Client.Pause("llm", true)
	picture := "data:image/png;base64," + strings.Repeat("A", 3<<20)
	var ids []string
	for i := range chats {
		input := fmt.Appendf(nil, `{"model":"any","messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":%q}}]}]}`, picture)
		ids = append(ids, s.Client.Submit(job.Request{Kind: "llm.chat", Input: input, IdempotencyKey: fmt.Sprint(i)}).ID)
	}
	s.Client.Pause("llm", false)
	kit.Eventually(t, "all run at once", func() bool { return s.provider.Active() == chats })
	workers, most := s.Running(stack.Worker), int64(0)
	close(answer)
	for _, id := range ids {
		s.Client.Await(id, job.Done)
	}
	for _, worker := range workers {
		most = max(most, worker.Process.Usage().PeakBytes)
	}
	t.Logf("%d workers ran them, and the largest took %d MB", len(workers), most>>20)
	if limit := int64(s.Functions[stack.Worker].MemoryMB) << 20; most > limit*3/4 || most == 0 && runtime.GOOS == "linux" {
		t.Error("that is more than three quarters of a worker's memory, or was not measured")
	}
}
