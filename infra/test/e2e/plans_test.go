package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

func TestNoWayLeadsRoundAPlan(t *testing.T) {
	s := newSystem(t, setup{llm: prices, config: `  "*": [{provider: llm}]`})
	awayFromMidnight()
	p := s.start()
	own := p.keyOf("acme", "llm.chat", "echo")
	dear := ask("dear", job.Request{}, object{"model": "dear"})
	own.ok("PUT", "/v1/schedules/earlier", object{"cron": "@yearly", "job": ask("tick", job.Request{Delay: seconds(3600)}, object{"model": "dear"})})
	p.Pause("llm", true)
	waiting := own.submit(dear)
	p.ok("PUT", "/v1/tenants/acme", object{"models": []string{"plain"}, "max_priority": "normal", "daily_budget_usd": 0.5})
	p.Pause("llm", false)
	own.fails(waiting, "model_not_allowed")

	fine, urgent := tenCents("fine", job.Request{}), job.Request{Kind: "echo", Input: []byte("1"), Priority: job.High}
	line := func(request job.Request) string {
		return strings.Repeat(string(kit.Encode(fine))+"\n", 150) + string(kit.Encode(request))
	}
	for _, way := range []struct {
		method, path string
		body         any
		headers      []string
	}{
		{"POST", "/v1/jobs", dear, nil},
		{"POST", "/v1/jobs", ask("dear", job.Request{Queue: "backup"}, object{"model": "dear"}), nil},
		{"POST", "/v1/jobs", tenCents("dear", job.Request{Tenant: "other"}), nil},
		{"POST", "/v1/jobs", ask("dear", job.Request{After: []string{waiting}}, object{"model": object{"$result": waiting}}), nil},
		{"POST", "/v1/jobs", urgent, nil},
		{"POST", "/v1/jobs/" + waiting + "/retry", nil, nil},
		{"POST", "/v1/jobs/" + waiting + "/retry", object{"input": dear.Input}, nil},
		{"POST", "/v1/graphs", object{"jobs": []object{{"name": "a", "kind": dear.Kind, "input": dear.Input}}}, nil},
		{"POST", "/v1/batches", line(dear), nil},
		{"POST", "/v1/batches", line(urgent), nil},
		{"POST", "/v1/batches?priority=high", line(fine), nil},
		{"PUT", "/v1/schedules/later", object{"cron": "@daily", "job": dear}, nil},
		{"POST", "/llm/submit", object{"model": "dear", "prompt": "dear", "user_id": "acme"}, nil},
		{"POST", "/openai/v1/chat/completions", dear.Input, []string{"Sluice-Queue", "backup"}},
		{"POST", "/openai/v1/chat/completions", fine.Input, []string{"Sluice-Priority", "high"}},
		{"POST", "/openai/v1/chat/completions", fine.Input, []string{"Sluice-Tenant", "other"}},
		{"PUT", "/v1/tenants/acme", object{}, nil},
	} {
		reply := own.Do(way.method, way.path, way.body, way.headers...)
		equal(t, fmt.Sprintf("%s %s %.200s", way.path, way.headers, reply.Body), reply.Status, http.StatusForbidden)
	}
	own.Do("POST", "/openai/v1/chat/completions", fine.Input, "Sluice-Queue", "backup").Want(http.StatusBadRequest) // It has no price there.
	own.ok("POST", "/v1/queues/llm/redrive", object{"kind": "llm.chat"})
	kit.TickAt(t, s.redis, time.Now())
	kit.Eventually(t, "a tick is refused", func() bool { return bytes.Contains(own.ok("GET", "/v1/schedules/earlier", nil), []byte("plan")) })
	equal(t, "the models", fmt.Sprint(kit.Decode[struct{ Data []struct{ ID string } }](t, own.ok("GET", "/openai/v1/models", nil)).Data), "[{plain}]")
	equal(t, "the calls", s.llm.Count()+s.backup.Count(), 0)

	// A parent's result makes a prompt of 30 cents where a few were reserved.
	long := own.done(own.submit(job.Request{Kind: "echo", Input: kit.Encode(strings.Repeat("x", 120))})).ID
	quoting := ask("", job.Request{After: []string{long}}, object{"max_tokens": 5, "messages": []object{{"role": "user", "content": object{"$result": long}}}})
	for range 2 {
		equal(t, "the attempts", len(own.done(own.submit(quoting)).Attempts), 1)
	}
	third := own.submit(quoting)
	own.waitsFor(third, job.ReasonBudget)

	own.ok("POST", "/v1/batches", line(fine), "Idempotency-Key", "k")
	kit.Eventually(t, "the budget is spent", func() bool { return p.account("acme").Spent == 0.5 })
	own.Do("POST", "/v1/batches", line(fine), "Idempotency-Key", "k").Want(http.StatusOK)
	equal(t, "the code", own.Do("POST", "/v1/batches?on_invalid=fail_line", line(fine)).Refused(http.StatusTooManyRequests).Code, "budget")
	uploaded := kit.Decode[job.Job](t, own.ok("POST", "/v1/batches?on_invalid=fail_line", object{"source": own.Upload(line(fine))})).ID
	kit.Eventually(t, "its lines are in", func() bool {
		return bytes.Contains(own.ok("GET", "/v1/batches/"+uploaded, nil), []byte(`"loaded":151`))
	})
	own.waitsFor(strings.TrimPrefix(uploaded, "batch_")+"-151", job.ReasonBudget)
	own.ok("DELETE", "/v1/tenants/acme", nil)
	equal(t, "the account", p.account("acme"), account{Spent: 0.5, Month: 0.5, Budget: 0.5})
	p.keyOf("acme").Do("POST", "/v1/jobs", fine).Refused(http.StatusTooManyRequests)
	equal(t, "the calls", s.llm.Count()+s.backup.Count(), 5)

	p.ok("DELETE", "/v1/tenants/acme", nil)
	equal(t, "the account", p.account("acme"), account{})
	equal(t, "its keys in Redis", len(s.redis.Keys(t.Context(), "*acme*").Val()), 0)
}

func TestPlansRateSpacesABatchsLines(t *testing.T) {
	s := newSystem(t, setup{})
	p := s.start()
	p.ok("PUT", "/v1/tenants/default", object{"requests_per_minute": 1})
	batch := kit.Decode[job.Job](t, p.ok("POST", "/v1/batches", strings.Repeat(string(kit.Encode(chat("line")))+"\n", 20))).ID
	p.waitsFor(strings.TrimPrefix(batch, "batch_")+"-20", job.ReasonTenantLimit)
	p.done(p.submit(chatAs("other", "other")))
	equal(t, "whether its lines have raced ahead", len(s.llm.CallsFor("line")) > 2, false)
	p.ok("PUT", "/v1/tenants/default", object{})
	equal(t, "counts", p.drained("llm"), counts{Done: 21})
}
