package ui_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/api"
	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

var busyTenants = []string{"acme", "northwind", "acme", "hanbit-books", "acme", "globex", "northwind"}

// seedAnHour runs an hour's jobs in a moment, and dates their samples back.
func seedAnHour(t *testing.T, settings config.Settings) {
	seed, random := newSeeder(t, settings, "openai", "vllm", "image", "http", "email"), rand.New(rand.NewPCG(1, 2))
	samples := map[string][]string{}
	for minute := range int64(60) {
		queues, err := seed.store.Queues(t.Context(), store.AnyTenant)
		kit.Check(seed.t, err)
		for _, q := range queues {
			backlog := random.Int64N(5)
			if q.Name == "openai" {
				backlog += max(0, minute-32) * 11
			}
			samples[q.Name] = append(samples[q.Name], fmt.Sprint(q.Totals.Done, q.Totals.Failed, backlog))
		}
		about := func(count float64) int {
			return int(count * (1 + math.Sin(float64(minute)/8-2)/4) * (0.8 + random.Float64()/3))
		}
		seed.run("llm.chat", "openai", about(58), success(900), busyTenants...)
		seed.run("image.thumbnail", "image", about(24), success(0), busyTenants...)
		seed.run("http.request", "http", about(12), success(0), busyTenants...)
		seed.run("email.send", "email", about(6), success(0), busyTenants...)
		if minute < 49 {
			seed.run("llm.chat", "vllm", about(34), success(400), busyTenants...)
		}
		if minute%7 == 3 {
			seed.run("llm.chat", "openai", 1+random.IntN(2), failure("context_too_long", "openai answered 400: the request has 131,904 tokens, and the model takes 128,000"), busyTenants...)
		}
		if minute >= 38 && minute < 43 {
			seed.run("http.request", "http", 3+random.IntN(5), failure("http_status", "shop.example.com answered 410 Gone"), busyTenants...)
		}
	}
	client := kit.Connect(t, settings.RedisURL)
	firstMinute := time.Now().Unix()/60 - 59
	for name, undated := range samples {
		var lines []any
		for i, sample := range undated {
			lines = append(lines, fmt.Sprintf("%d %s", firstMinute+int64(i), sample))
		}
		key := "{sluice}:samples:" + name
		kit.Check(seed.t, client.Del(t.Context(), key).Err(), client.RPush(t.Context(), key, lines...).Err())
	}
}

func chatLines(model, tenant string, count int) string {
	return strings.Repeat(fmt.Sprintf(`{"kind":"llm.chat","tenant":%q,"input":{"model":%q,"messages":[{"role":"user","content":"Summarise this review."}]}}`+"\n", tenant, model), count)
}

// startBusy has one provider at its limit, another that is down, and a paused queue.
func startBusy(t *testing.T) *testapp.Server {
	redisServer := kit.StartRedis(t, "--maxmemory", "32mb")
	settings := testapp.SettingsOn(t, redisServer.URL())
	settings.File.TenantDailyTokens = 2_000_000
	settings.File.Providers = map[string]config.Provider{
		"openai": {
			Limits: config.Limits{Concurrency: 32, RequestsPerMinute: 5000, TokensPerMinute: 2_000_000},
			URL:    fakeprovider.ForTest(t, fakeprovider.Always(fakeprovider.Hang())).URL(),
		},
		"vllm": {
			Limits: config.Limits{Concurrency: 16, TenantConcurrency: 8},
			URL:    fakeprovider.ForTest(t, fakeprovider.Always(fakeprovider.ServerError())).URL(),
		},
	}
	settings.File.Models = map[string][]config.ModelStep{"smart": {{Provider: "openai"}}, "fast": {{Provider: "vllm"}}}
	seedAnHour(t, settings)

	server := startKeyed(t, settings)
	server.Pause("email", true)
	for tenant, lines := range map[string]string{
		"acme": chatLines("smart", "acme", 240), "northwind": chatLines("smart", "northwind", 96), "globex": chatLines("fast", "globex", 41),
	} {
		server.Do(http.MethodPost, "/v1/batches?tenant="+tenant, lines, "Content-Type", "application/x-ndjson").Want(http.StatusAccepted)
	}
	for range 7 {
		server.Submit(`{"kind":"echo","queue":"email","tenant":"hanbit-books","input":"receipt"}`)
	}
	server.Do(http.MethodPut, "/v1/schedules/morning-digest", `{"cron":"0 7 * * 1-5","timezone":"Asia/Seoul","job":{"kind":"echo","input":1}}`).Want(http.StatusOK)
	return server
}

func TestBusySystemExplainsItselfAtAnyWidthAndInTheDark(t *testing.T) {
	t.Parallel()
	kit.Browser(t)
	b := openTab(t, startBusy(t).Client)
	b.see(row("openai"), "Concurrency", "304", "32 of 32 slots", "5,000 req/min")
	b.see(row("vllm"), "Circuit open", "provider_error", "8 a tenant")
	b.see(row("email"), "Paused", "Resume")
	b.see(row("video"), "Idle")
	b.see(card("Dispatcher"), "Live", "last ran")
	b.see(card("Reaper"), "On time", "last ran")
	b.see(card("Redis memory"), "%", "of 32 MiB")
	b.until(`document.querySelector('.plot .mark.good').getAttribute('d').split('M').length > 50`)
	b.see("main > .banner", "vllm: circuit open", "provider_error", "for globex only", "since")
	b.wantNone("tbody .badge.good")
	b.until("/^(vllm,email,openai|openai,vllm,email),http/.test([...document.querySelectorAll('td.name')].map(e => e.innerText).join())")
	b.shoot("dashboard")
	b.press(".switcher", "24h")
	b.see(".chart", "Failed per 24 minutes", b.eval(script("document.querySelector(%s).innerText", card("Failed")+" .value"))+" in 24h")
	b.press(".switcher", "1h")
	b.see(".chart", "Failed per minute")

	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"desktop", "light", 1440}, {"dark", "dark", 1440}, {"tablet", "light", 820}, {"phone", "light", 360}} {
		b.resize(look.width, 760)
		b.prefer(look.scheme)
		red := "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))"
		b.until(red + map[string]string{"light": " > 200", "dark": " < 50"}[look.scheme])
		for _, page := range [][]string{
			{"Overview", "openai"}, {"Jobs", "Nothing starts until the queue is resumed"}, {"Failures", "http_status", "410 Gone"},
			{"Tenants", "acme", "of 2,000,000"}, {"Batches", "0 of 240 finished"}, {"Schedules", "morning-digest", "Asia/Seoul"},
		} {
			b.press("#top nav", page[0])
			b.see("h1", page[0])
			b.see("tbody tr", page[1:]...)
			b.shoot(look.name + "-" + strings.ToLower(page[0]))
			b.wantNoSidewaysScroll()
		}
	}
}

func (b *tab) wantNoSidewaysScroll() {
	b.t.Helper()
	if wide := b.eval(`[...document.querySelectorAll('html, .table, #top nav')].find(e => e.scrollWidth > e.clientWidth)?.tagName ?? ''`); wide != "" {
		b.t.Errorf("a %s of %s scrolls sideways at %s pixels", wide, b.eval("document.title"), b.eval("innerWidth"))
	}
}

func TestNewSystemShowsEmptyStatesAndUnsafeSettings(t *testing.T) {
	t.Parallel()
	settings := testapp.SettingsOn(t, kit.StartRedis(t, "--maxmemory-policy", "allkeys-lru").URL())
	b := openTab(t, startKeyed(t, settings).Client)
	b.see(".banner", "Unsafe setting", "allkeys-lru", "noeviction")
	b.see(".chart", "No jobs done")
	b.shoot("empty-overview")
	for page, text := range map[string]string{
		"jobs": "No jobs yet", "jobs?state=failed": "No job matches", "failures": "No failed jobs", "tenants": "No tenant has a backlog",
		"tenants?sort=tokens": "No tokens used today", "batches": "No batches", "schedules": "No schedules",
		"jobs/100%": "There is no such job", "jobs?state=lost": "state: must be", "constructor": "no such page",
	} {
		b.goTo(page)
		b.see(".empty", text)
	}
	b.goTo("jobs")
	b.see(".empty", "No jobs yet")
	b.shoot("empty")
}

func TestOverviewSaysWhenNothingDispatchesAndRedisIsFull(t *testing.T) {
	t.Parallel()
	kit.Browser(t)
	small := kit.StartRedis(t, "--maxmemory", "16mb")
	settings := testapp.SettingsOn(t, small.URL())
	seed := newSeeder(t, settings, "echo")
	stuck := seed.submit("echo", "echo", 3, "acme")
	direct := kit.Connect(t, small.URL())
	kit.Check(seed.t, direct.SetRange(t.Context(), "ballast", 13<<20, "x").Err())
	apiAlone := httptest.NewServer(api.New(api.Options{
		Options: web.Options{Access: seed.access, AdminKey: func(context.Context) (string, error) { return "the-first-admin-key", nil }},
		Queue:   seed.store, Blobs: blob.NewFolder(t.TempDir(), seed.access.LinkSecret), Submit: submit.New(seed.store, nil, nil, settings.File, time.Hour),
	}))
	t.Cleanup(apiAlone.Close)

	b := openTab(t, kit.Client{T: t, URL: apiAlone.URL, Key: "the-first-admin-key"})
	for _, section := range []string{"No dispatcher", "No reaper", "Redis memory"} {
		b.see(".banner", section, "runbook")
	}
	b.see(card("Dispatcher"), "Down", "has never run")
	b.see(row("echo"), "No dispatcher")
	b.shoot("stalled")
	b.find(stuck)
	b.see(".banner", "Waiting: no dispatcher")
}

func TestOutageKeepsTheLastViewAndMendsItself(t *testing.T) {
	t.Parallel()
	b := openTab(t, startKeyed(t, testapp.Settings(t)).Client)
	b.see(row("echo"))
	b.outage.Store(true)
	b.see(".banner", "Out of date", "Redis is unavailable")
	b.see(row("echo"))
	b.shoot("outage-overview")
	b.press("#top nav", "Jobs")
	b.see(".empty", "cannot be read", "Redis is unavailable")
	b.shoot("outage")
	b.outage.Store(false)
	b.see(".empty", "No jobs yet")
}
