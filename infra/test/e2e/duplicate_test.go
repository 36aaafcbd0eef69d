package e2e

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/faultproxy"
	"github.com/sluiceq/sluice/shared/job"
)

func TestMinuteLongJobIsCalledOnce(t *testing.T) {
	s := newSystem(t, setup{load: mostlyWaiting, behave: fakeprovider.Always(fakeprovider.Reply{Delay: time.Minute})})
	a, b := s.startTwo()
	id := a.submit(chat("slow"))
	s.awaitCalls(1)
	kit.Within(t, time.Minute+kit.Patience, "the answer", func() bool { return s.llm.Active() == 0 })
	equal(t, "attempts", len(b.done(id).Attempts), 1)
	equal(t, "calls", s.llm.Count(), 1)
}

func TestJobDelayedForFiveLeasesIsCalledOnceAndNotEarly(t *testing.T) {
	s := newSystem(t, setup{load: mostlyWaiting, lease: shortLease})
	a, b := s.startTwo()
	submitted := time.Now()
	b.done(a.submit(ask("later", job.Request{Delay: job.Duration(5 * shortLease)}, nil)))
	notBefore(t, s.called("later", 1), submitted.Add(5*shortLease))
	throughout(2*shortLease, func() { equal(t, "calls", s.llm.Count(), 1) })
}

// notBefore allows for Redis's clock, which the queue reads in whole milliseconds.
func notBefore(t *testing.T, call fakeprovider.Call, earliest time.Time) {
	t.Helper()
	if early := earliest.Sub(call.Start); early > time.Millisecond {
		t.Errorf("call %d, of %q, came %s early", call.Number, call.Prompt, early)
	}
}

// race sends one request 50 times at once, to each process in turn.
func race(t *testing.T, path string, body any, processes ...*process) []kit.Reply {
	responses, errs, off := make([]kit.Reply, 50), make([]error, 50), make(chan struct{})
	var racers sync.WaitGroup
	for i := range responses {
		racers.Go(func() {
			<-off
			responses[i], errs[i] = processes[i%len(processes)].Try("POST", path, body)
		})
	}
	close(off)
	racers.Wait()
	for _, err := range errs {
		kit.Check(t, err)
	}
	return responses
}

func TestRacingSubmitsOfOnePromptMakeOneJobAndOneCall(t *testing.T) {
	release := make(chan struct{})
	s := newSystem(t, setup{behave: fakeprovider.Always(fakeprovider.Reply{Hold: release})})
	a, b := s.startTwo()
	type reply struct {
		Status string
		JobKey string `json:"job_key"`
		TaskID string `json:"task_id"`
	}
	const submit = "/llm/submit?model=plain&prompt=hello&user_id=u1"
	responses := race(t, submit, nil, a, b)
	first := kit.Decode[reply](t, responses[0].Body)
	for _, r := range responses {
		equal(t, "the status", r.Status, http.StatusOK)
		equal(t, "a racer's reply", kit.Decode[reply](t, r.Body), reply{"queued", first.JobKey, first.TaskID})
	}
	equal(t, "the result's status", kit.Decode[reply](t, b.ok("GET", "/llm/result/"+first.JobKey, nil)).Status, "pending")

	close(release)
	equal(t, "counts", a.drained("llm"), counts{Done: 1})
	equal(t, "the result's status", kit.Decode[reply](t, b.ok("GET", "/llm/result/"+first.JobKey, nil)).Status, "done")
	equal(t, "a later submit's status", kit.Decode[reply](t, b.ok("POST", submit, nil)).Status, "done")
	equal(t, "calls", s.llm.Count(), 1)
}

func TestRacingSubmitsOfOneIdempotencyKeyMakeOneJobAndOneCall(t *testing.T) {
	s := newSystem(t, setup{})
	a, b := s.startTwo()
	statuses, ids := map[int]int{}, map[string]bool{}
	for _, r := range race(t, "/v1/jobs", ask("hello", job.Request{IdempotencyKey: "k"}, nil), a, b) {
		statuses[r.Status]++
		ids[kit.Decode[job.Job](t, r.Body).ID] = true
	}
	// The winner too gets 200, if it had to ask again after a 503.
	if statuses[http.StatusOK] < 49 || statuses[http.StatusOK]+statuses[http.StatusAccepted] != 50 || len(ids) != 1 {
		t.Errorf("the statuses are %v, for the jobs %v", statuses, ids)
	}
	other := b.Do("POST", "/v1/jobs", ask("goodbye", job.Request{IdempotencyKey: "k"}, nil))
	equal(t, "the field at fault", other.Refused(http.StatusConflict).Field, "idempotency_key")
	equal(t, "counts", a.drained("llm"), counts{Done: 1})
	equal(t, "calls", s.llm.Count(), 1)
}

func TestLostReplyMakesNoSecondJobOrCall(t *testing.T) {
	t.Parallel()
	steps := map[string]faultproxy.Match{"BLMOVE": faultproxy.Named("BLMOVE")}
	for _, script := range []string{"submit", "claim", "join", "start", "finish"} {
		steps[script] = faultproxy.Script(script)
	}
	for step, match := range steps {
		for manner, action := range map[string]faultproxy.Action{"hang-up": faultproxy.HangUp, "silence": faultproxy.Swallow} {
			t.Run(step+" "+manner, func(t *testing.T) {
				s := newSystem(t, setup{proxied: true, lease: shortLease})
				a := s.start()
				a.Pause("llm", false) // Redis is answering before the fault is armed.
				var dropped atomic.Bool
				s.proxy.OnReply(func(c faultproxy.Command, reply faultproxy.Message) faultproxy.Action {
					// An empty reply is a BLMOVE that popped nothing.
					if !match(c) || reply.IsError() || len(reply.Texts) == 0 || dropped.Swap(true) {
						return faultproxy.Pass
					}
					return action
				})

				// This submit has no idempotency key to lean on. It may get 503, with the job stored all the same.
				if step != "submit" {
					a.submit(chat("once"))
				} else if r := a.Once().Do("POST", "/v1/jobs", chat("once")); r.Status != http.StatusAccepted {
					t.Logf("the submit got %s", r.Refused(http.StatusServiceUnavailable).Code)
				}
				id := s.called("once", 1).JobID
				equal(t, "attempts", len(a.done(id).Attempts), 1)
				// A lease that was left behind would bring the job back.
				throughout(shortLease+time.Second, func() { equal(t, "calls", s.llm.Count(), 1) })
				equal(t, "counts", a.queue("llm").Counts, counts{Done: 1})
				equal(t, "a reply was dropped", dropped.Load(), true)
			})
		}
	}
}
