package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

type usageRow struct {
	Requests   int
	Estimated  int `json:"estimated_requests"`
	Completion int `json:"completion_tokens"`
}

// usage is a tenant's on all days, so that midnight changes nothing.
func (c client) usage(tenant string) (sum usageRow) {
	c.T.Helper()
	for _, row := range kit.Decode[struct{ Usage []usageRow }](c.T, c.ok("GET", "/v1/usage?from=2020-01-01&tenant="+tenant, nil)).Usage {
		sum = usageRow{sum.Requests + row.Requests, sum.Estimated + row.Estimated, sum.Completion + row.Completion}
	}
	return sum
}

func TestCallerWhoHangsUpIsChargedForWhatItRead(t *testing.T) {
	const words = 1000
	pace := make(chan struct{}, words)
	for range words - 1 {
		pace <- struct{}{}
	}
	s := newSystem(t, setup{config: "tenant_daily_tokens: 1000", behave: fakeprovider.Always(fakeprovider.Reply{Text: strings.Repeat("word ", 2*words), Pace: pace})})
	awayFromMidnight()
	a := s.start()
	request := chatInput("go on", object{"stream": true})
	reply, err := http.Post(a.URL+"/openai/v1/chat/completions", "application/json", strings.NewReader(string(request)))
	kit.Check(t, err)
	for read, piece := "", make([]byte, 64<<10); strings.Count(read, "word ") < words; {
		n, err := reply.Body.Read(piece)
		kit.Check(t, err)
		read += string(piece[:n])
	}
	reply.Body.Close()

	kit.Eventually(t, "the call is counted", func() bool { return a.usage("default").Requests > 0 })
	equal(t, "the usage", a.usage("default"), usageRow{Requests: 1, Estimated: 1, Completion: words*5/4 + 3})
	a.Do("POST", "/openai/v1/chat/completions", request).Want(http.StatusTooManyRequests)
}

func TestRefusedRequestsDoNotUseUpAnotherTenantsTokens(t *testing.T) {
	// Were its estimate kept, one refused request would stop the queue for a minute.
	s := newSystem(t, setup{llm: "tokens_per_minute: 200000", behave: badGets(fakeprovider.BadRequest())})
	a := s.start()
	a.Pause("llm", true)
	a.submitMany(100, func(i int) job.Request {
		return ask(fmt.Sprint("bad ", i), job.Request{Tenant: "hostile"}, object{"max_tokens": 199_000})
	})
	a.submitMany(100, func(i int) job.Request {
		return ask(fmt.Sprint(i), job.Request{Deadline: seconds(100)}, object{"max_tokens": 10})
	})
	a.Pause("llm", false)
	equal(t, "counts", a.drained("llm"), counts{Done: 100, Failed: 100})
}

func TestRaisedQuotaLetsTheWaitingJobsRun(t *testing.T) {
	s := newSystem(t, setup{llm: "concurrency: 1", config: "tenant_daily_tokens: 10"})
	awayFromMidnight()
	a := s.start()
	a.Pause("llm", true)
	first, second := a.submit(chat("first")), a.submit(chat("second"))
	a.Pause("llm", false)
	a.done(first)
	a.waitsFor(second, job.ReasonTenantLimit)
	kit.Eventually(t, "its wait counts", func() bool {
		return kit.Decode[map[string]any](t, a.ok("GET", "/v1/queues/llm", nil))["oldest_queued_seconds"].(float64) > 0
	})

	a.Interrupt()
	kit.Write(t, s.config, string(kit.Must(os.ReadFile(s.config)))+"tenants: {default: {daily_tokens: 500}}")
	s.start().done(second)
}
