package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

// badGets is a sound provider, but for the prompts that begin with "bad".
func badGets(reply fakeprovider.Reply) fakeprovider.Behaviour {
	return func(call fakeprovider.Call) fakeprovider.Reply {
		if strings.HasPrefix(call.Prompt, "bad") {
			return reply
		}
		return fakeprovider.Reply{}
	}
}

func (c client) awaitOpenCircuit() {
	c.T.Helper()
	kit.Eventually(c.T, "the circuit opens", func() bool { return c.queue("llm").Circuit.State == "open" })
}

// No probe comes by time in these tests, so nothing can pass by waiting for one.
const noTimedProbe = "circuit_wait: 1h"

func TestTwoBadPromptsDoNotBlockTheirTenantsGoodOnes(t *testing.T) {
	s := newSystem(t, setup{llm: noTimedProbe, behave: badGets(fakeprovider.ServerError())})
	a := s.start()
	bad := a.submitMany(2, func(i int) job.Request { return chat(fmt.Sprint("bad ", i)) })
	a.awaitOpenCircuit()
	for _, id := range a.submitMany(20, numberedChat) {
		a.done(id)
	}
	equal(t, "a bad job is done", a.Job(bad[0]).State == job.Done, false)
}

func TestOneTenantsBadRequestsNeitherMoveNorHoldAnothersJobs(t *testing.T) {
	s := newSystem(t, setup{llm: noTimedProbe, behave: badGets(fakeprovider.ServerError())})
	a := s.start()
	a.submitMany(8, func(i int) job.Request { return chatAs("hostile", fmt.Sprint("bad ", i)) })
	a.awaitOpenCircuit()
	a.Pause("llm", true)
	a.submitMany(8, func(i int) job.Request { return chatAs("hostile", fmt.Sprint("bad too ", i)) })
	ids := a.submitMany(500, func(i int) job.Request { return routedChat(fmt.Sprint(i)) })
	a.Pause("llm", false)
	for _, id := range ids {
		a.done(id)
	}
	equal(t, "calls of the fallback", s.backup.Count(), 0)
}

func TestStreamsThatOutlastTheTimeoutAreGeneratedAndCountedOnce(t *testing.T) {
	const streams = 8
	s := newSystem(t, setup{llm: "timeout: 2s, circuit_wait: 100ms, concurrency: 6", behave: fakeprovider.Always(fakeprovider.Reply{Text: "never ends", Pace: make(chan struct{})})})
	a := s.start()
	for _, id := range a.submitMany(streams, func(i int) job.Request {
		return ask(fmt.Sprint(i), job.Request{MaxAttempts: 1}, object{"stream": true})
	}) {
		a.fails(id, "timeout")
	}
	used := a.usage("default")
	equal(t, "calls, those counted and those estimated", [3]int{s.llm.Count(), used.Requests, used.Estimated}, [3]int{streams, streams, streams})
}
