package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

// Each token costs a cent, and a cached one a tenth of that. A fake's answer has five of its prompt and five of its own.
const prices = `prices: {plain: &price {input: 10000, cached_input: 1000, output: 10000}, first: *price, free: {input: 0, output: 0}}`

// tenCents can cost that much at most: its prompt, of up to four letters, is estimated at five tokens.
func tenCents(prompt string, with job.Request) job.Request {
	return ask(prompt, with, object{"max_tokens": 5})
}

type account struct {
	Spent    float64 `json:"spent_today_usd"`
	Month    float64 `json:"spent_this_month_usd"`
	Reserved float64 `json:"reserved_usd"`
	Budget   float64 `json:"daily_budget_usd"`
}

func (c client) account(tenant string) account {
	c.T.Helper()
	return kit.Decode[account](c.T, c.ok("GET", "/v1/tenants/"+tenant, nil))
}

func (c client) keyOf(tenant string, kinds ...string) client {
	c.T.Helper()
	return client{c.As(kit.Decode[struct{ Key string }](c.T, c.ok("POST", "/v1/keys", object{"tenant": tenant, "kinds": kinds})).Key)}
}

func costOf(cost job.Cost) string { return string(kit.Encode(cost)) }

// inbox keeps the webhooks that it gets.
type inbox struct {
	URL      string
	messages chan []byte
}

func newInbox(t *testing.T) inbox {
	messages := make(chan []byte, 100)
	return inbox{kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) { messages <- kit.Must(io.ReadAll(r.Body)) }), messages}
}

func TestBudgetHoldsWhenTwoHundredJobsRaceForTen(t *testing.T) {
	alerts, release := newInbox(t), make(chan struct{})
	s := newSystem(t, setup{
		llm: "concurrency: 100, " + prices, config: fmt.Sprintf("alerts: {url: %q}", alerts.URL),
		behave: fakeprovider.Always(fakeprovider.Reply{Hold: release}),
	})
	awayFromMidnight()
	a, b := s.startTwo()
	a.ok("PUT", "/v1/tenants/new%20%3Cco%3E", object{"daily_budget_usd": 1})
	const tenant, inPath = "new <co>", "new%20%3Cco%3E"
	var ids [2][]string
	var submits sync.WaitGroup
	for i, p := range []*process{a, b} {
		submits.Go(func() {
			ids[i] = p.submitMany(100, func(n int) job.Request { return tenCents(fmt.Sprint(i, n), job.Request{Tenant: tenant}) })
		})
	}
	submits.Wait()
	s.awaitActive(10)
	equal(t, "the account", a.account(inPath), account{Reserved: 1, Budget: 1})
	close(release)
	kit.Eventually(t, "all is spent", func() bool {
		now := b.account(inPath)
		equal(t, "whether it is over its budget", now.Spent+now.Reserved > 1+1e-9, false)
		return now.Spent == 1
	})
	last := slices.MaxFunc(ids[0], strings.Compare)
	equal(t, "when it may go on", a.waitsFor(last, job.ReasonBudget).Until, time.Now().UTC().Truncate(24*time.Hour).Add(24*time.Hour))
	equal(t, "the calls", s.llm.Count(), 10)

	own := a.keyOf(tenant)
	equal(t, "the code", own.Do("POST", "/v1/jobs", tenCents("more", job.Request{})).Refused(http.StatusTooManyRequests).Code, "budget")
	for path, body := range map[string]any{
		"chat/completions": tenCents("more", job.Request{}).Input, "responses": response("plain", "more", object{"max_output_tokens": 5, "stream": true}),
		"embeddings": response("plain", "more", object{}), "rerank": object{"model": "plain", "query": "q", "documents": []string{"d"}},
	} {
		reply := own.Do("POST", "/openai/v1/"+path, body).Want(http.StatusTooManyRequests)
		equal(t, path, kit.Decode[struct{ Error struct{ Code string } }](t, reply.Body).Error.Code+" "+reply.Header.Get("X-Should-Retry"), "insufficient_quota false")
	}
	equal(t, "the code", own.Do("POST", "/v1/jobs", ask("x", job.Request{}, object{"model": "other"})).RefusedFor(http.StatusUnprocessableEntity, "input.model").Code, "no_price")
	equal(t, "a free job's cost", costOf(own.done(own.submit(ask("x", job.Request{}, object{"model": "free"}))).Cost), `{"cost_usd":0,"wasted_usd":0}`)

	b.ok("PUT", "/v1/tenants/"+inPath, object{"daily_budget_usd": 100})
	equal(t, "counts", a.drained("llm"), counts{Done: 201})
	equal(t, "the account", a.account(inPath), account{Spent: 20, Month: 20, Budget: 100})
	equal(t, "the alerts sent", a.drained("webhook"), counts{Done: 2})
	var heard []string
	for range 2 {
		alert := kit.Decode[struct {
			Type, Text string
			Data       struct {
				Tenant  string
				Percent int
			}
		}](t, <-alerts.messages)
		heard = append(heard, fmt.Sprint(alert.Type, alert.Data, strings.Contains(alert.Text, "<")))
	}
	equal(t, "the alerts", fmt.Sprint(slices.Sorted(slices.Values(heard))), "[budget.reached{new <co> 100} false budget.reached{new <co> 80} false]")
}

func TestOpenAIClientIsToldAtOnceThatItsRequestCannotFit(t *testing.T) {
	s := newSystem(t, setup{llm: prices})
	awayFromMidnight()
	p := s.start()
	p.ok("PUT", "/v1/tenants/default", object{"monthly_budget_usd": 0.15})
	p.ok("POST", "/openai/v1/chat/completions", tenCents("one", job.Request{}).Input)
	reply := p.Do("POST", "/openai/v1/chat/completions", tenCents("two", job.Request{}).Input).Want(http.StatusTooManyRequests)
	equal(t, "the code", kit.Decode[struct{ Error struct{ Code string } }](t, reply.Body).Error.Code, "insufficient_quota")
	equal(t, "counts", p.drained("llm"), counts{Done: 1, Cancelled: 1})
}

func TestCostAndWasteShowEverywhere(t *testing.T) {
	hooks := newInbox(t)
	s := newSystem(t, setup{llm: prices, behave: func(call fakeprovider.Call) fakeprovider.Reply {
		switch {
		case call.Prompt == "hang":
			return fakeprovider.Hang()
		case call.Prompt == "cut" && call.Try == 1:
			return fakeprovider.Reply{Text: "one two three", CutAfter: 2}
		}
		return fakeprovider.Reply{CachedTokens: 2}
	}})
	awayFromMidnight()
	p := s.start("SLUICE_ALLOW_NETS=127.0.0.0/8")
	type ending struct {
		job.Cost
		Metadata map[string]string
	}
	called := func() ending {
		return kit.Decode[struct{ Data ending }](t, kit.Receive(t, "a callback", hooks.messages)).Data
	}

	// The cut stream is estimated at 5 and 5 tokens. The answer has 3, 2 cached and 5.
	const both, answered = `{"cost_usd":0.182,"wasted_usd":0.1}`, `{"cost_usd":0.082,"wasted_usd":0}`
	cut := p.done(p.submit(ask("cut", job.Request{CallbackURL: hooks.URL, Metadata: map[string]string{"a": "b"}}, object{"stream": true})))
	equal(t, "the job", costOf(cut.Cost), both)
	for i, want := range []string{`req_1 true {"cost_usd":0.1,"wasted_usd":0.1}`, "req_2 false " + answered} {
		equal(t, "an attempt", fmt.Sprint(cut.Attempts[i].ProviderRequestID, " ", cut.Attempts[i].Estimated, " ", costOf(cut.Attempts[i].Cost)), want)
	}
	heard := called()
	equal(t, "the callback", costOf(heard.Cost)+heard.Metadata["a"], both+"b")

	hung := p.submit(ask("hang", job.Request{CallbackURL: hooks.URL}, nil))
	s.called("hang", 1)
	p.ok("POST", "/v1/jobs/"+hung+"/cancel", nil)
	equal(t, "a cancelled job's callback", costOf(called().Cost), `{"cost_usd":0.05,"wasted_usd":0.05}`)

	lines := string(kit.Encode(chat("line"))) + "\n" + string(kit.Encode(ask("line", job.Request{}, object{"model": "other"})))
	batch := kit.Decode[job.Job](t, p.ok("POST", "/v1/batches?callback_url="+hooks.URL, lines)).ID
	const partly = `{"cost_usd":0.082,"wasted_usd":0,"unpriced_requests":1}`
	equal(t, "the batch's callback", costOf(called().Cost), partly)
	equal(t, "the batch", costOf(kit.Decode[job.Cost](t, p.ok("GET", "/v1/batches/"+batch, nil))), partly)
	first, second, _ := bytes.Cut(p.ok("GET", "/v1/batches/"+batch+"/results", nil), []byte("\n"))
	equal(t, "its results", costOf(kit.Decode[job.Cost](t, first))+costOf(kit.Decode[job.Cost](t, second)), answered+"{}")

	rows := kit.Decode[struct{ Usage []object }](t, p.ok("GET", "/v1/usage", nil)).Usage
	for i, want := range []string{"other 0 2 <nil> <nil>", "plain 2 4 0.314 0.15"} {
		equal(t, "usage", strings.TrimSpace(fmt.Sprintln(rows[i]["model"], rows[i]["estimated_requests"], rows[i]["cached_tokens"], rows[i]["cost_usd"], rows[i]["wasted_usd"])), want)
	}
	metrics := string(p.ok("GET", "/metrics", nil))
	for _, want := range []string{`cost_usd_total{queue="llm"} 0.314`, `wasted_usd_total{queue="llm"} 0.15`, `unpriced_requests_total{queue="llm"} 1`} {
		equal(t, "whether the metrics have "+want, strings.Contains(metrics, "sluice_"+want+"\n"), true)
	}
}

func TestKilledWorkersCallsAreChargedOnceAndFreeTheirReservations(t *testing.T) {
	s := newSystem(t, setup{llm: prices, lease: shortLease, behave: firstTry(fakeprovider.Hang())})
	awayFromMidnight()
	a := s.start()
	a.ok("PUT", "/v1/tenants/default", object{"daily_budget_usd": 1})
	ids := a.submitMany(5, func(i int) job.Request { return tenCents(fmt.Sprint(i), job.Request{}) })
	s.awaitActive(5)
	a.Kill()
	b := s.start()
	for _, id := range ids {
		equal(t, "a job's cost", costOf(b.done(id).Cost), `{"cost_usd":0.15,"wasted_usd":0.05}`)
	}
	equal(t, "the account", b.account("default"), account{Spent: 0.75, Month: 0.75, Budget: 1})
}

func TestMaxCostStopsABatchUntilItIsRaised(t *testing.T) {
	s := newSystem(t, setup{llm: prices})
	p := s.start()
	lines := strings.Repeat(string(kit.Encode(tenCents("line", job.Request{})))+"\n", 50)
	p.Do("POST", "/v1/batches?max_cost_usd=$1", lines).RefusedFor(http.StatusUnprocessableEntity, "max_cost_usd")
	equal(t, "the bad line", p.Do("POST", "/v1/batches?max_cost_usd=1", lines+string(kit.Encode(chat("no limit")))).Refused(http.StatusUnprocessableEntity).Line, 51)
	path := "/v1/batches/" + kit.Decode[job.Job](t, p.ok("POST", "/v1/batches?max_cost_usd=1.25&tenant=acme", lines)).ID
	equal(t, "counts", p.drained("llm"), counts{Done: 12, Failed: 38})

	p.keyOf("acme").Do("POST", path+"/retry", object{"max_cost_usd": 100}).RefusedFor(http.StatusForbidden, "max_cost_usd")
	p.ok("POST", path+"/retry", object{"max_cost_usd": 2})
	equal(t, "counts", p.drained("llm"), counts{Done: 20, Failed: 30})
	equal(t, "the cost", *kit.Decode[job.Cost](t, p.ok("GET", path, nil)).CostUSD, 2)
	equal(t, "the calls", s.llm.Count(), 20)
}
