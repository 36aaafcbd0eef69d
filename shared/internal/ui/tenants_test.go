package ui_test

import (
	"net/http"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func (b *tab) wantFirstColumn(names string) {
	b.t.Helper()
	b.until(script("[...document.querySelector('tbody')?.querySelectorAll('td.name') ?? []].map(e => e.innerText).join() === %s", names))
}

func TestTenantsAreRankedFoundAndShownAgainstTheirBudgets(t *testing.T) {
	t.Parallel()
	url := fakeprovider.ForTest(t, fakeprovider.Always(fakeprovider.Reply{Tokens: 1000})).URL()
	priced := func(usd float64) config.Provider {
		return config.Provider{URL: url, Prices: map[string]config.Price{config.AnyModel: {Input: &usd, Output: &usd}}}
	}
	server := startWithProviders(t, map[string]config.Provider{"dear": priced(1500), "cheap": priced(0.123), "local": {URL: url}})
	for _, call := range [][2]string{{"dear", "acme"}, {"cheap", "acme"}, {"local", "acme"}, {"cheap", "Globex"}, {"local", "Globex"}, {"local", "tiny"}} {
		server.Await(server.Submit(chatJob(call[0], call[1], "hi")).ID, job.Done)
	}
	server.Do(http.MethodPut, "/v1/tenants/acme", `{"daily_tokens":1000000,"daily_budget_usd":1.75,"monthly_budget_usd":50}`).Want(http.StatusOK)
	server.Do(http.MethodPut, "/v1/tenants/tiny", `{"daily_tokens":1001}`).Want(http.StatusOK)

	b := openTab(t, server.Client)
	b.press("#top nav", "Tenants")
	b.press(".switcher", "By tokens")
	b.wantFirstColumn("acme,Globex,tiny")
	b.fits("tenants")
	b.press(".switcher", "By quota")
	b.wantFirstColumn("tiny,acme")
	b.see(row("tiny"), "99% of 1,001")
	b.press(".switcher", "By spending")
	b.wantFirstColumn("acme,Globex")
	b.see(row("acme"), "$1.500123", "85% of $1.75", "3% of $50.00")
	b.see(row("cheap"), "2,000", "$0.000246")
	b.see(row("local"), "3,000", "no price")

	b.press(row("acme"), "acme")
	b.see(card("Spent today")+" .warn", "$1.500123")
	b.see(row("cheap"), "1,000", "$0.000123")
	b.see("main", "leaves out 1 call with no price")
	b.fits("tenant")
	for _, typed := range [][2]string{{"globex", "Globex"}, {"Acme", "acme"}, {"tiny ", "tiny"}} {
		b.fill("input[name=tenant]", typed[0]+"\r")
		b.see("h1", typed[1])
		b.see(card("Tokens today"), ",000")
	}
	b.fill("input[name=tenant]", "acm\r")
	b.see(".empty", "No such tenant", "acm")

	var own struct{ Key string }
	server.Do(http.MethodPost, "/v1/keys", `{"tenant":"Globex"}`).Want(http.StatusCreated).Into(&own)
	b.press("#top", "Sign out")
	b.signIn(own.Key)
	b.see(card("Spent this month"), "$0.000123", "no monthly budget")
	b.wantNone(row("dear") + ", .switcher")
}
