package e2e

import (
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/faultproxy"
)

// promptly goes by the median, which a busy machine's odd stall does not move.
func promptly(t *testing.T, refusals []time.Duration) {
	t.Helper()
	slices.Sort(refusals)
	median := refusals[len(refusals)/2]
	t.Logf("%d submits got 503: median %s, slowest %s", len(refusals), rounded(median), rounded(slices.Max(refusals)))
	if median > 3*time.Second {
		t.Error("that is over 3 s")
	}
}

func (c client) refusesSubmit(code string) time.Duration {
	c.T.Helper()
	r := c.Once().Do("POST", "/v1/jobs", chat("refused"))
	equal(c.T, "the problem's code", r.Refused(http.StatusServiceUnavailable).Code, code)
	return r.Took
}

func (c client) awaitHealthy() {
	c.T.Helper()
	kit.Eventually(c.T, "/healthz", func() bool { return c.Once().Do("GET", "/healthz", nil).Status == http.StatusOK })
}

func TestAnswerThatArrivesAsRedisIsCutFor30SecondsIsStored(t *testing.T) {
	t.Parallel()
	for manner, cut := range map[string]func(*faultproxy.Proxy){"hang-up": (*faultproxy.Proxy).Cut, "silence": (*faultproxy.Proxy).Stall} {
		t.Run(manner, func(t *testing.T) {
			release := make(chan struct{})
			s := newSystem(t, setup{load: mostlyWaiting, proxied: true, behave: firstTry(fakeprovider.Reply{Hold: release})})
			a, b := s.startTwo()
			id := a.submit(chat("paid for"))
			s.awaitCalls(1)
			cut(s.proxy)
			close(release)
			var refusals []time.Duration
			throughout(30*time.Second, func() { refusals = append(refusals, b.refusesSubmit("redis_unavailable")) })
			promptly(t, refusals)

			restored := time.Now()
			s.proxy.Restore()
			b.awaitHealthy()
			stored := b.done(id)
			t.Logf("stored %s after Redis came back", rounded(stored.FinishedAt.Sub(restored)))
			equal(t, "the answer", answerOf(t, stored), "paid for")
			equal(t, "attempts", len(stored.Attempts), 1)
			equal(t, "calls", s.llm.Count(), 1)
		})
	}
}

func TestSubmitGets503WhileRedisIsDownAndWorksOnceItIsBack(t *testing.T) {
	s := newSystem(t, setup{})
	a := s.start()
	a.done(a.submit(chat("before")))
	s.server.Kill()
	promptly(t, []time.Duration{a.refusesSubmit("redis_unavailable"), a.refusesSubmit("redis_unavailable"), a.refusesSubmit("redis_unavailable")})
	a.Once().Do("GET", "/healthz", nil).Refused(http.StatusServiceUnavailable)

	// It comes back empty, without the scripts or the queues' limits.
	kit.Check(t, s.server.Restart())
	a.awaitHealthy()
	a.done(a.submit(chat("after")))
	equal(t, "calls of refused jobs", len(s.llm.CallsFor("refused")), 0)
}

func TestWarmProcessesFollowAFailover(t *testing.T) {
	release := make(chan struct{})
	fastSync := []string{"--repl-diskless-sync-delay", "0"}
	s := newSystem(t, setup{proxied: true, redisArgs: fastSync, behave: fakeprovider.Always(fakeprovider.Reply{Hold: release})})
	oldHost, oldPort, _ := net.SplitHostPort(s.server.Addr())
	successor := kit.StartRedis(t, append(fastSync, "--replicaof", oldHost, oldPort)...)
	replica := kit.Connect(t, successor.URL())
	newHost, newPort, _ := net.SplitHostPort(successor.Addr())

	a, b := s.startTwo()
	a.submitMany(20, numberedChat)
	s.awaitActive(20)
	reader := b.events(s.called("0", 1).JobID)
	kit.Check(t, s.redis.Set(t.Context(), "caught-up", "yes", 0).Err())
	kit.Eventually(t, "the replica", func() bool { return replica.Get(t.Context(), "caught-up").Val() == "yes" })
	kit.Eventually(t, "both dispatchers to block", func() bool {
		blocked := 0
		for line := range strings.Lines(s.redis.ClientList(t.Context()).Val()) {
			if strings.Contains(line, "flags=b") && strings.Contains(line, "cmd=blmove") {
				blocked++
			}
		}
		return blocked == 2
	})

	kit.Check(t, replica.Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())
	s.proxy.Switch(successor.Addr())
	demoted := time.Now()
	kit.Check(t, s.redis.Do(t.Context(), "REPLICAOF", newHost, newPort).Err())
	close(release)

	for _, p := range []*process{a, b} {
		t.Logf("a new job was done %s after the demotion", rounded(p.done(p.submit(chat(p.URL))).FinishedAt.Sub(demoted)))
	}
	equal(t, "counts", a.drained("llm"), counts{Done: 22})
	equal(t, "calls", s.llm.Count(), 22)
	equal(t, "the last state that an open stream gave", reader.rest("").state, "done")
}
