package ui_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

// startWithProviders gives each provider a model of the same name.
func startWithProviders(t *testing.T, providers map[string]config.Provider) *testapp.Server {
	settings := testapp.Settings(t)
	settings.File.Providers, settings.File.Models = providers, map[string][]config.ModelStep{}
	for name := range providers {
		settings.File.Models[name] = []config.ModelStep{{Provider: name}}
	}
	return startKeyed(t, settings)
}

func chatJob(model, tenant, prompt string) string {
	return fmt.Sprintf(`{"kind":"llm.chat","tenant":%q,"input":{"model":%q,"max_tokens":10,"messages":[{"role":"user","content":%q}]}}`, tenant, model, prompt)
}

func TestProviderThatHangsOrRefusesIsAnOutageWithASince(t *testing.T) {
	t.Parallel()
	answer := make(chan struct{})
	hung := fakeprovider.ForTest(t, fakeprovider.Always(fakeprovider.Reply{Hold: answer}))
	server := startWithProviders(t, map[string]config.Provider{
		"hung":     {URL: hung.URL(), Timeout: job.Duration(10 * time.Minute)},
		"refusing": {URL: "http://" + kit.HoldPort(t).Addr + "/v1", CircuitFailures: 1000, MaxAttempts: 25},
	})
	b := openTab(t, server.Client)
	waiting := server.Await(server.Submit(chatJob("hung", "acme", "hi")).ID, job.Running)
	server.Submit(chatJob("refusing", "acme", "hi"))

	b.see(row("refusing"), "Failing", "since")
	b.wantNone("tbody .badge.good")
	b.see("main > .banner", "refusing: failing", "Calls fail with", "since")
	b.see("main > .banner", "hung: no answer", "1 call under way", "since")
	b.see(row("hung"), "No answer")
	since := b.eval(script("document.querySelector(%s).dateTime", row("hung")+" time"))
	if !kit.Must(time.Parse(time.RFC3339, since)).Equal(waiting.StartedAt) {
		t.Errorf("the outage is since %s, and its call began at %s", since, waiting.StartedAt)
	}
	b.until("document.querySelector('main > .banner').getBoundingClientRect().bottom < document.querySelector('.tiles').getBoundingClientRect().top")
	b.shoot("outages")

	// An answer ends it, and only then is the queue green.
	server.Submit(chatJob("hung", "acme", "again"))
	kit.Eventually(t, "both calls are under way", func() bool { return hung.Active() == 2 })
	answer <- struct{}{}
	b.see(row("hung"), "Flowing")
	b.wantNone(`.banner[data-key^="hung"]`)
}

func TestQueueSaysWhatHoldsItsJobs(t *testing.T) {
	t.Parallel()
	provider := config.Provider{
		URL:    fakeprovider.ForTest(t, fakeprovider.Always(fakeprovider.Reply{Tokens: 1000})).URL(),
		Prices: map[string]config.Price{config.AnyModel: {Input: new(1.0), Output: new(1.0)}},
	}
	closed := provider
	closed.Hours = config.Hours{From: time.Now().UTC().Add(2 * time.Hour).Format("15:04"), To: time.Now().UTC().Add(3 * time.Hour).Format("15:04"), Timezone: "UTC"}
	server := startWithProviders(t, map[string]config.Provider{"quota": provider, "budget": provider, "night": closed})
	server.Do(http.MethodPut, "/v1/kinds/crunch", `{}`).Want(http.StatusOK)
	server.Submit(`{"kind":"crunch","input":1}`)
	server.Submit(chatJob("night", "acme", "hi"))
	server.Submit(heldJob)
	for name, plan := range map[string]string{"quota": `{"daily_tokens":1000}`, "budget": `{"daily_budget_usd":0.001}`} {
		tenant := "out-of-" + name
		server.Pause(name, true)
		server.Do(http.MethodPatch, "/v1/queues/"+name, `{"concurrency":1}`).Want(http.StatusOK)
		// Another tenant's job stands before those that are held.
		server.Submit(`{"delay":"1h",` + chatJob(name, "acme", "later")[1:])
		server.Submit(chatJob(name, tenant, "first"))
		server.Submit(chatJob(name, tenant, "second"))
		server.Do(http.MethodPut, "/v1/tenants/"+tenant, plan).Want(http.StatusOK)
		server.Pause(name, false)
	}

	b := openTab(t, server.Client)
	b.see(row("quota"), "out-of-quota", "quota of tokens", "Next chance in")
	b.see(row("budget"), "Budget", "out-of-budget", "Next chance in")
	b.see(row("night"), "Hours", "Next chance in")
	b.see(row("crunch"), "No worker")
	b.see(row("echo"), "Waiting", "scheduled")
	b.wantNone("tbody .badge.good")
	b.fits("holds")
	b.goTo("tenants?tenant=out-of-budget")
	b.see(".banner", "budget: budget")
	b.see(card("Spent today"), "100% of $0.001")
}

func TestBacklogChartKeepsWhatItHasSeen(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	server.Pause("echo", true)
	var last job.Job
	for range 30 {
		last = server.Submit(`{"kind":"echo","input":1}`)
	}
	b := openTab(t, server.Client)
	b.see(".chart", "reached at least 30")
	// The page's own reading counts at once, and the sweep's within a second.
	b.until(script("/oldest waits ([2-9]|\\d\\d)[.\\d]* s|min/.test(document.querySelector(%s).innerText)", card("Queued")))
	server.Pause("echo", false)
	server.Await(last.ID, job.Done)
	b.see(row("echo"), "Idle")
	b.see(".chart", "reached at least 30")
}
