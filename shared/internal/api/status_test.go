package api_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func init() {
	for _, path := range []string{"/metrics", "/v1/status", "/v1/history", "/v1/failures"} {
		isolate("GET "+path, forbiddenToTenants("GET", path))
	}
	isolate("GET /v1/tenants", func(t *testing.T, w world) {
		w.owner.Submit(heldJob())
		w.stranger.Do(http.MethodGet, "/v1/tenants?tenant="+w.ownerTenant, nil).RefusedFor(http.StatusNotFound, "")
		for _, query := range []string{"", "?sort=tokens"} {
			if loads, _ := tenantLoads(w.stranger, query); !slices.Equal(loads, []tenantLoad{{Tenant: w.strangerTenant}}) {
				t.Errorf("the stranger sees %+v", loads)
			}
		}
	})
}

type tenantLoad struct {
	Tenant      string
	Counts      struct{ Queued, Done int }
	TokensToday int `json:"tokens_today"`
}

func tenantLoads(client kit.Client, query string) (loads []tenantLoad, next string) {
	client.T.Helper()
	var page struct {
		Tenants    []tenantLoad
		NextCursor string `json:"next_cursor"`
	}
	client.Do(http.MethodGet, "/v1/tenants"+query, nil).Want(http.StatusOK).Into(&page)
	return page.Tenants, page.NextCursor
}

func runChatAs(client kit.Client, tenant, model string, state job.State) string {
	client.T.Helper()
	input := map[string]any{"model": model, "messages": []any{map[string]string{"role": "user", "content": "hi"}}}
	return client.Await(client.Submit(map[string]any{"kind": "llm.chat", "tenant": tenant, "input": input}).ID, state).ID
}

func TestTenantsAreRankedByBacklogOrTokens(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	for _, held := range [][2]string{{"one", "echo"}, {"a: b", "echo"}, {"a: b", "http"}, {"a: b", "http"}, {"two", "echo"}, {"two", "echo"}} {
		server.Submit(map[string]any{"kind": "echo", "input": 1, "delay": "1h", "tenant": held[0], "queue": held[1]})
	}
	for _, tenant := range []string{"one", "idle", "idle"} {
		runChatAs(server.Client, tenant, "m", job.Done)
	}
	load := func(tenant string, queued, done, tokens int) tenantLoad {
		return tenantLoad{tenant, struct{ Queued, Done int }{queued, done}, tokens}
	}
	want := func(query string, wanted ...tenantLoad) (next string) {
		t.Helper()
		got, next := tenantLoads(server.Client, query)
		if !slices.Equal(got, wanted) {
			t.Errorf("%s gives %+v, want %+v", query, got, wanted)
		}
		return next
	}

	next := want("?limit=2", load("a: b", 3, 0, 0), load("two", 2, 0, 0))
	if next = want("?limit=2&cursor="+next, load("one", 1, 1, 5)); next != "" {
		t.Errorf("the last page has the cursor %q", next)
	}
	want("?sort=tokens", load("idle", 0, 2, 10), load("one", 1, 1, 5))
	want("?tenant=idle", load("idle", 0, 2, 10))
}

func TestFailuresAreGroupedLargestFirstUntilRedriven(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	runChatAs(server.Client, "a", "refused", job.Failed)
	newest := runChatAs(server.Client, "b", "refused", job.Failed)
	late := server.Submit(`{"kind":"echo","input":1,"tenant":"b","after":["` + newest + `"]}`).ID
	server.Await(late, job.Failed)
	type latest struct{ ID string }
	type group struct {
		Queue, Code string
		Count       int
		Latest      latest
	}
	want := func(wanted ...group) {
		t.Helper()
		var got struct{ Failures []group }
		if server.Do(http.MethodGet, "/v1/failures", nil).Want(http.StatusOK).Into(&got); !slices.Equal(got.Failures, wanted) {
			t.Errorf("got %+v, want %+v", got.Failures, wanted)
		}
	}
	want(group{"llm", "bad_request", 2, latest{newest}}, group{"echo", "dependency_failed", 1, latest{late}})

	server.Pause("llm", true)
	server.Do(http.MethodPost, "/v1/queues/llm/redrive", nil).Want(http.StatusOK)
	server.Await(late, job.Queued)
	want()
}

func TestStatusGivesTheSweepsAndWarnsOfEviction(t *testing.T) {
	t.Parallel()
	evicting := kit.StartRedis(t, "--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")
	server := startKeyed(t, func(s *config.Settings) { s.RedisURL = evicting.URL() })
	var status struct {
		DispatcherLive bool      `json:"dispatcher_live"`
		ReaperAt       time.Time `json:"reaper_at"`
		Redis          struct {
			Used int `json:"used_bytes"`
			Max  int `json:"max_bytes"`
		}
		Warnings []string
	}
	kit.Eventually(t, "both have swept", func() bool {
		server.Do(http.MethodGet, "/v1/status", nil).Want(http.StatusOK).Into(&status)
		return status.DispatcherLive && !status.ReaperAt.IsZero()
	})
	if status.Redis.Used == 0 || status.Redis.Max != 64<<20 || len(status.Warnings) != 1 || !strings.Contains(status.Warnings[0], "allkeys-lru") {
		t.Errorf("got %+v", status)
	}
}

func TestBadQueryOfTheOverviewsRoutesNamesItsField(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	for path, field := range map[string]string{
		"/v1/history?span=59s": "span", "/v1/history?span=25h": "span", "/v1/history?span=0": "span", "/v1/history?span=soon": "span",
		"/v1/tenants?sort=name": "sort", "/v1/tenants?limit=101": "limit", "/v1/tenants?cursor=x": "cursor",
	} {
		server.Do(http.MethodGet, path, nil).RefusedFor(http.StatusUnprocessableEntity, field)
	}
}

func TestDashboardsFilesNeedNoKeyAndAreCached(t *testing.T) {
	t.Parallel()
	anyone := startKeyed(t, nil).As("")
	policy := anyone.Do(http.MethodGet, "/ui/", nil).Want(http.StatusOK).Header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "script-src 'self';") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	tag := anyone.Do(http.MethodGet, "/ui/main.js", nil).Want(http.StatusOK).Header.Get("ETag")
	anyone.Do(http.MethodGet, "/ui/main.js", nil, "If-None-Match", tag).Want(http.StatusNotModified)
	anyone.Do(http.MethodGet, "/ui/api.js", nil, "If-None-Match", tag).Want(http.StatusOK)
	anyone.Do(http.MethodGet, "/ui/missing.js", nil).RefusedFor(http.StatusNotFound, "")
}
