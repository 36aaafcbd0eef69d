package e2e

import (
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

// firstTry gives each prompt's first call that reply, and echoes later ones.
func firstTry(reply fakeprovider.Reply) fakeprovider.Behaviour {
	return func(call fakeprovider.Call) fakeprovider.Reply {
		if call.Try == 1 {
			return reply
		}
		return fakeprovider.Reply{}
	}
}

func TestKilledProcessesJobRunsAgainWithin20Seconds(t *testing.T) {
	s := newSystem(t, setup{load: mostlyWaiting, behave: firstTry(fakeprovider.Hang())})
	a := s.start()
	again := a.submit(ask("again", job.Request{MaxAttempts: 1}, nil))
	once := a.submit(ask("once", job.Request{IfLost: job.FailIfLost}, nil))
	s.awaitActive(2)
	b := s.start() // The leases are still fresh, which is the worst case.
	killed := time.Now()
	a.Kill()

	took := s.called("again", 2).Start.Sub(killed)
	t.Logf("running again %s after kill -9", rounded(took))
	if took > 20*time.Second {
		t.Error("that is over 20 s")
	}
	equal(t, "the first attempt's error", b.done(again).Attempts[0].Error.Code, "worker_lost")
	b.fails(once, "outcome_unknown")
	equal(t, "calls of the job that must not run twice", len(s.llm.CallsFor("once")), 1)
}

func TestJobsOutliveEveryProcess(t *testing.T) {
	s := newSystem(t, setup{lease: shortLease, llm: "concurrency: 4", behave: fakeprovider.Always(fakeprovider.Hang())})
	a := s.start()
	a.submitMany(40, numberedChat)
	s.awaitActive(4)
	a.Kill()
	s.llm.Behave(nil)

	equal(t, "counts", s.start().drained("llm"), counts{Done: 40})
	equal(t, "calls", s.llm.Count(), 40+4)
}

type move struct {
	Progress      float64
	Delta, Result string
}

// puppetJob gives a job for testdata/puppet. Each attempt that starts sends a function by which to move it.
func puppetJob(t *testing.T, with job.Request) (job.Request, <-chan func(move)) {
	attempts := make(chan func(move), 10)
	server := kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		attempts <- func(next move) {
			_, _ = w.Write(kit.Encode(next))
			_ = http.NewResponseController(w).Flush()
		}
		<-t.Context().Done()
	})
	with.Kind, with.Input = "puppet", kit.Encode(object{"url": server})
	return with, attempts
}

func TestThawedWorkerChangesNothing(t *testing.T) {
	t.Parallel()
	for name, successorEndsFirst := range map[string]bool{"after its successor finished": true, "while its successor runs": false} {
		t.Run(name, func(t *testing.T) {
			s := newSystem(t, setup{program: "puppet", lease: shortLease})
			var callbacks atomic.Int32
			receiver := kit.Serve(t, func(http.ResponseWriter, *http.Request) { callbacks.Add(1) })
			request, attempts := puppetJob(t, job.Request{CallbackURL: receiver})

			a := s.start("SLUICE_ALLOW_NETS=127.0.0.1")
			id := a.submit(request)
			stale := kit.Receive(t, "the first attempt", attempts)
			b := s.start("SLUICE_ALLOW_NETS=127.0.0.1")
			a.Signal(syscall.SIGSTOP)
			current := kit.Receive(t, "the second attempt", attempts)
			live := b.events(id)
			current(move{Progress: 0.25, Delta: "from B"})
			text := live.text(live.until("delta"))
			if successorEndsFirst {
				current(move{Result: "B"})
				b.done(id)
			}
			before := b.Job(id).Progress

			stale(move{Progress: 0.75, Delta: "from A"})
			stale(move{Result: "A"})
			a.Signal(syscall.SIGCONT)
			a.AwaitLog("outcome was refused")
			equal(t, "progress", b.Job(id).Progress, before)
			if !successorEndsFirst {
				equal(t, "the state", b.Job(id).State, job.Running)
				current(move{Result: "B"})
			}

			equal(t, "the result", string(a.done(id).Result), `"B"`)
			equal(t, "what a live reader saw", live.rest(text), shown{text: "from B", state: "done"})
			equal(t, "what a late reader sees", a.events(id).rest("").text, "from B")
			equal(t, "callback jobs", b.drained("webhook"), counts{Done: 1})
			equal(t, "callbacks", callbacks.Load(), 1)
		})
	}
}

func TestHardTimeoutFreesTheSlotOfAHandlerThatIgnoresCancellation(t *testing.T) {
	s := newSystem(t, setup{program: "puppet", config: "queues: {puppet: {concurrency: 1}}"})
	a := s.start()
	request, attempts := puppetJob(t, job.Request{Timeout: seconds(1), MaxAttempts: 1})
	stuck := a.submit(request)
	kit.Receive(t, "the attempt that never returns", attempts)
	request.Timeout = 0
	behind := a.submit(request)

	kit.Receive(t, "the job behind it", attempts)(move{Result: "ran"})
	a.done(behind)
	ended := a.fails(stuck, "timeout")
	t.Logf("an attempt with a 1 s timeout was abandoned after %s", ended.FinishedAt.Sub(ended.StartedAt))
	equal(t, "counts", a.drained("puppet"), counts{Done: 1, Failed: 1})
}
