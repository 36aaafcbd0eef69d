package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

// measured is the span over which a limit's use is measured.
const measured = 30 * time.Second

// usage gives the share of a limit that calls used in the measured span from a given time.
type usage func(from time.Time, calls []fakeprovider.Call) float64

// underBacklog fills the paused queue through two processes, and lets it run until
// a span has used 90% of the limit. That is the first span, unless the machine
// stalls in it. It gives when the queue began to run, and all calls since.
func (s *system) underBacklog(used usage, request func(i int) job.Request) (began time.Time, calls []fakeprovider.Call) {
	s.t.Helper()
	const jobs = 640 // These tests start at most four a second.
	a, b := s.startTwo()
	a.Pause("llm", true)
	a.submitMany(jobs/2, request)
	b.submitMany(jobs/2, func(i int) job.Request { return request(jobs/2 + i) })
	began = time.Now()
	b.Pause("llm", false)
	for from := began; ; from = from.Add(5 * time.Second) {
		time.Sleep(time.Until(from.Add(measured)))
		calls = s.llm.Calls()
		share := used(from, calls)
		if share >= 0.9 || from.Sub(began) >= 2*kit.Patience {
			s.t.Logf("%.1f%% of the limit was used in the %s from second %.0f", 100*share, measured, from.Sub(began).Seconds())
			if share < 0.9 {
				s.t.Error("no span reached 90%")
			}
			return began, calls
		}
	}
}

// ofSlots is the usage of a concurrency.
func ofSlots(slots float64) usage {
	return func(from time.Time, calls []fakeprovider.Call) float64 {
		var busy time.Duration
		for _, call := range calls {
			end := measured
			if !call.End.IsZero() {
				end = min(end, call.End.Sub(from))
			}
			busy += max(0, end-max(0, call.Start.Sub(from)))
		}
		return busy.Seconds() / measured.Seconds() / slots
	}
}

// ofRate is the usage of a rate, by calls of one cost.
func ofRate(cost, perMinute float64) usage {
	return func(from time.Time, calls []fakeprovider.Call) float64 {
		var spent float64
		for _, call := range calls {
			if at := call.Start.Sub(from); at >= 0 && at < measured {
				spent += cost
			}
		}
		return spent / (perMinute * measured.Minutes())
	}
}

// mostAtOnce is the peak concurrency among calls.
func mostAtOnce(calls []fakeprovider.Call) (peak int) {
	for _, call := range calls {
		active := 0
		for _, other := range calls {
			if !other.Start.After(call.Start) && (other.End.IsZero() || other.End.After(call.Start)) {
				active++
			}
		}
		peak = max(peak, active)
	}
	return peak
}

// withinRate checks that the calls, each of one cost, never run further ahead of
// the rate than the burst. It counts from the start, since a busy machine can
// bunch calls by delaying some, but cannot bring one forward.
func withinRate(t *testing.T, unit string, began time.Time, calls []fakeprovider.Call, cost, perMinute, burst float64) {
	t.Helper()
	var ahead float64
	for i, call := range calls {
		ahead = max(ahead, float64(i+1)*cost-perMinute*(call.Start.Sub(began)+time.Millisecond).Minutes())
	}
	t.Logf("at most %.1f %s ahead of the rate, where the burst is %.0f", ahead, unit, burst)
	if ahead > burst {
		t.Error("the limit was exceeded")
	}
}

// unevenly takes from 2 to 4 s, so that calls do not end in step.
func unevenly(call fakeprovider.Call) fakeprovider.Reply {
	return fakeprovider.Reply{Delay: 2*time.Second + time.Duration(call.Number*37%21)*100*time.Millisecond}
}

func TestConcurrencyIsFilledAndNeverExceeded(t *testing.T) {
	s := newSystem(t, setup{load: mostlyWaiting, llm: "concurrency: 10", behave: unevenly})
	s.underBacklog(ofSlots(10), numberedChat)
	equal(t, "the most calls at once", s.llm.Peak(), 10)
}

func TestTenantConcurrencyIsFilledAndNeverExceeded(t *testing.T) {
	s := newSystem(t, setup{load: mostlyWaiting, llm: "tenant_concurrency: 3", behave: unevenly})
	_, calls := s.underBacklog(ofSlots(4*3), func(i int) job.Request { return chatAs(strconv.Itoa(i%4), strconv.Itoa(i%4)) })
	byTenant := map[string][]fakeprovider.Call{}
	for _, call := range calls {
		byTenant[call.Prompt] = append(byTenant[call.Prompt], call)
	}
	equal(t, "tenants served", len(byTenant), 4)
	for tenant, own := range byTenant {
		equal(t, "the most calls at once of tenant "+tenant, mostAtOnce(own), 3)
	}
}

func TestRequestsPerMinuteAreUsedAndNeverExceeded(t *testing.T) {
	s := newSystem(t, setup{load: mostlyWaiting, llm: "requests_per_minute: 240"})
	began, calls := s.underBacklog(ofRate(1, 240), func(i int) job.Request {
		if i%5 == 0 {
			return job.Request{Kind: "llm.embed", Input: kit.Encode(object{"model": "plain", "input": "text"})}
		}
		return numberedChat(i)
	})
	// The burst is a second's worth, and the one job that takes the bucket into debt.
	withinRate(t, "requests", began, calls, 1, 240, 4+1)
	if len(s.llm.CallsFor("text")) == 0 {
		t.Error("no embedding was among the calls")
	}
}

func TestTokensPerMinuteAreUsedAndNeverExceeded(t *testing.T) {
	t.Parallel()
	const used, perMinute, slots = 200, 48_000, 8
	for name, estimate := range map[string]int{"a good estimate": used, "an estimate 5 times too high": 5 * used, "an estimate 4 times too low": used / 4} {
		t.Run(name, func(t *testing.T) {
			s := newSystem(t, setup{
				load: mostlyWaiting, llm: "concurrency: 8, tokens_per_minute: 48000",
				behave: fakeprovider.Always(fakeprovider.Reply{Tokens: used, Delay: 50 * time.Millisecond}),
			})
			// The prompt is estimated at 4 tokens.
			began, calls := s.underBacklog(ofRate(used, perMinute), func(int) job.Request { return ask("four", job.Request{}, object{"max_tokens": estimate - 4}) })
			// What the calls in flight use beyond their estimates is known only when they end.
			withinRate(t, "tokens", began, calls, used, perMinute, float64(perMinute/60+max(used, estimate)+slots*max(0, used-estimate)))
		})
	}
}

func TestLargeRequestIsNotStarvedAndOneThatCannotFitIsRefused(t *testing.T) {
	s := newSystem(t, setup{llm: "tokens_per_minute: 60000", behave: fakeprovider.Always(fakeprovider.Reply{Tokens: 100})})
	a, b := s.startTwo()
	tooLarge := a.Do("POST", "/v1/jobs", ask("too large", job.Request{}, object{"max_tokens": 60_001}))
	equal(t, "the problem's code", tooLarge.Refused(http.StatusUnprocessableEntity).Code, "never_fits")

	a.Pause("llm", true)
	a.submitMany(200, func(int) job.Request { return ask("small", job.Request{Tenant: "small"}, object{"max_tokens": 96}) })
	large := b.submit(ask("large", job.Request{Tenant: "large"}, object{"max_tokens": 50_000}))
	a.Pause("llm", false)
	b.done(large)
	if number := s.called("large", 1).Number; number > 2 {
		t.Errorf("the large request was call %d", number)
	}
}

func TestLimitsChangeLiveInEveryProcess(t *testing.T) {
	release := make(chan struct{})
	s := newSystem(t, setup{llm: "concurrency: 2", behave: fakeprovider.Always(fakeprovider.Reply{Hold: release})})
	a, b := s.startTwo()
	a.submitMany(30, numberedChat)
	settlesAt := func(running, done int) {
		t.Helper()
		want := counts{Queued: 30 - running - done, Running: running, Done: done}
		kit.Eventually(t, string(kit.Encode(want)), func() bool { return a.queue("llm").Counts == want && s.llm.Active() == running })
		throughout(time.Second, func() { equal(t, "calls", s.llm.Count(), running+done) })
	}
	finish := func(calls int) {
		for range calls {
			release <- struct{}{}
		}
	}
	settlesAt(2, 0)
	b.patch("llm", object{"concurrency": 6})
	settlesAt(6, 0)
	s.start() // A process that starts with the configured value does not undo the change.
	finish(2)
	settlesAt(6, 2)
	a.patch("llm", object{"tenant_concurrency": 4})
	finish(3)
	settlesAt(4, 5)
	b.patch("llm", object{"tenant_concurrency": nil})
	settlesAt(6, 5)
	b.patch("llm", object{"concurrency": nil})
	finish(6)
	settlesAt(2, 11)
	a.Pause("llm", true)
	finish(2)
	settlesAt(0, 13)
	b.patch("llm", object{"paused": false, "requests_per_minute": 1})
	settlesAt(1, 13)
	a.patch("llm", object{"requests_per_minute": nil})
	close(release)
	equal(t, "counts", b.drained("llm"), counts{Done: 30})
}

func TestTenantPastItsBacklogOrQuotaGets429AndOthersDoNot(t *testing.T) {
	s := newSystem(t, setup{
		llm: "tenant_backlog: 2", config: "tenant_daily_tokens: 1000",
		behave: fakeprovider.Always(fakeprovider.Reply{Tokens: 600}),
	})
	a, b := s.startTwo()
	awayFromMidnight()
	a.Pause("llm", true)
	a.submit(chatAs("greedy", "1"))
	b.submit(chatAs("greedy", "2"))
	equal(t, "the problem's code", a.Do("POST", "/v1/jobs", chatAs("greedy", "3")).Refused(http.StatusTooManyRequests).Code, "tenant_backlog")
	a.submit(chatAs("modest", "4"))

	a.Pause("llm", false)
	equal(t, "counts", a.drained("llm"), counts{Done: 3})
	equal(t, "the problem's code", b.Do("POST", "/v1/jobs", chatAs("greedy", "5")).Refused(http.StatusTooManyRequests).Code, "quota")
	b.done(b.submit(chatAs("modest", "6")))

	type row struct {
		Day, Tenant, Model string
		Requests           int
		TotalTokens        int `json:"total_tokens"`
	}
	usage := kit.Decode[struct{ Usage []row }](t, a.ok("GET", "/v1/usage?tenant=greedy", nil)).Usage
	if want := (row{time.Now().UTC().Format(time.DateOnly), "greedy", "plain", 2, 1200}); len(usage) != 1 || usage[0] != want {
		t.Errorf("the usage is %+v, want %+v", usage, want)
	}
}

// awayFromMidnight waits out the last minute of a UTC day, at whose end quotas begin afresh.
func awayFromMidnight() {
	if now := time.Now().UTC(); strings.HasPrefix(now.Format(time.TimeOnly), "23:59") {
		time.Sleep(time.Until(now.Truncate(time.Minute).Add(time.Minute)))
	}
}
