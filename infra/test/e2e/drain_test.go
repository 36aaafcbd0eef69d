package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

func TestSIGTERMLetsRunningCallsEndAndStartsNoOther(t *testing.T) {
	answer := make(chan struct{})
	s := newSystem(t, setup{llm: "concurrency: 2", behave: firstTry(fakeprovider.Reply{Hold: answer})})
	a := s.start("SLUICE_DRAIN=1h")
	once, heard := a.submit(ask("once", job.Request{IfLost: job.FailIfLost}, nil)), make(chan kit.Reply)
	go func() {
		reply, _ := a.Once().Try("POST", "/openai/v1/chat/completions", chatInput("attended", nil))
		heard <- reply
	}()
	s.awaitActive(2)
	behind := a.submit(chat("behind"))

	a.Signal(syscall.SIGTERM)
	a.AwaitLog("draining")
	close(answer)
	equal(t, "the waiting caller has its answer", strings.Contains(string(kit.Receive(t, "the reply", heard).Body), `"attended"`), true)
	a.AwaitEnd()
	equal(t, "calls before it ended", s.llm.Count(), 2)

	b := s.start()
	equal(t, "attempts", len(b.done(once).Attempts)+len(b.done(behind).Attempts), 2)
}

func TestDrainEndsAtItsLimitOrAtCtrlC(t *testing.T) {
	t.Parallel()
	for limit, signals := range map[string][]syscall.Signal{"1s": {syscall.SIGTERM}, "1h": {syscall.SIGTERM, syscall.SIGINT}, "2h": {syscall.SIGINT}} {
		t.Run(limit, func(t *testing.T) {
			s := newSystem(t, setup{behave: firstTry(fakeprovider.Hang())})
			a := s.start("SLUICE_DRAIN=" + limit)
			id := a.submit(ask("slow", job.Request{MaxAttempts: 1}, nil))
			s.awaitActive(1)
			for _, signal := range signals {
				if a.Signal(signal); signal == syscall.SIGTERM {
					a.AwaitLog("draining")
				}
			}
			a.AwaitEnd()
			equal(t, "how the first attempt ended", s.start().done(id).Attempts[0].Error.Code, "interrupted")
		})
	}
}
