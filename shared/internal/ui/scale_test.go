package ui_test

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

// dashboardCalls are the dashboard's reads. The browser tests fail at a route that is not here.
var dashboardCalls = []string{
	"/v1/me", "/v1/queues", "/v1/status", "/v1/history?span=1h", "/v1/history?span=24h", "/v1/failures",
	"/v1/jobs?limit=25", "/v1/jobs?limit=25&cursor={middle}", "/v1/jobs?limit=25&state=queued", "/v1/jobs?limit=25&state=running",
	"/v1/jobs?limit=25&queue=echo&state=done", "/v1/jobs?limit=25&tenant=large", "/v1/jobs?limit=25&queue=echo&state=failed&code=cause_1",
	"/v1/jobs?limit=25&tenant=large&state=failed&code=cause_1",
	"/v1/jobs?limit=25&batch={batch}", "/v1/jobs?limit=100&graph={graph}", "/v1/jobs?limit=25&parent={done}",
	"/v1/batches/{batch}/results?offset=0&limit=1000", "/v1/workers",
	"/v1/jobs/{done}", "/v1/jobs/{queued}", "/v1/jobs/{done}/events",
	"/v1/tenants?sort=backlog", "/v1/tenants?sort=tokens", "/v1/tenants?sort=quota", "/v1/tenants?sort=spending",
	"/v1/tenants?tenant=large", "/v1/queues?tenant=large", "/v1/queues/{queue}", "/v1/usage?limit=100", "/v1/usage?tenant=large&from=2020-01-01",
	"/v1/batches?limit=25", "/v1/batches/{batch}", "/v1/schedules?limit=25", "/v1/schedules?limit=25&name=s1",
}

func isMeasured(read string) bool {
	anyID := strings.NewReplacer("{done}", "*", "{batch}", "*", "{queue}", "*")
	return slices.ContainsFunc(dashboardCalls, func(call string) bool {
		route, _, _ := strings.Cut(call, "?")
		matches, _ := path.Match(anyID.Replace(route), read)
		return matches
	})
}

// stocked is a server that holds many jobs: 60% done, 10% failed and 30% queued.
// Half are one tenant's, and there is another tenant for every 100 jobs.
type stocked struct {
	*testapp.Server
	redisURL string
	ids      *strings.Replacer
}

func stock(t testing.TB, jobs int) stocked {
	t.Helper()
	server := kit.StartRedis(t)
	settings := testapp.SettingsOn(t, server.URL())
	settings.File.TenantDailyTokens = 1_000_000_000
	seed := newSeeder(t, settings, "echo", "http")
	kit.Check(seed.t, seed.store.Override(t.Context(), "http", new(true), nil))
	var done, queued string
	for round := range jobs / queue.MaxPerCall {
		tenants := []string{"large", "tenant-" + strconv.Itoa(round)}
		done = seed.run("echo", "echo", 60, success(40), tenants...)
		seed.run("echo", "echo", 10, failure("cause_"+strconv.Itoa(round%5), "it broke"), tenants...)
		queued = seed.submit("echo", "http", 30, tenants...)
	}

	s := stocked{Server: testapp.Start(t, settings), redisURL: server.URL()}
	var batch struct{ ID string }
	for i := range 25 {
		s.Do(http.MethodPost, "/v1/batches", `{"kind":"echo","queue":"http","input":1}`, "Content-Type", "application/x-ndjson").Want(http.StatusAccepted).Into(&batch)
		s.Do(http.MethodPut, "/v1/schedules/s"+strconv.Itoa(i), `{"cron":"0 0 29 2 *","job":{"kind":"echo","input":1}}`).Want(http.StatusOK)
	}
	var graph struct{ Jobs map[string]string }
	s.Do(http.MethodPost, "/v1/graphs", `{"jobs":[{"name":"a","kind":"echo","input":1},{"name":"b","kind":"echo","input":1,"after":["a"]}]}`).Want(http.StatusAccepted).Into(&graph)
	var member struct{ Graph string }
	s.Get("/v1/jobs/"+graph.Jobs["a"], &member)
	s.ids = strings.NewReplacer("{graph}", member.Graph, "{done}", done, "{queued}", queued, "{batch}", batch.ID, "{queue}", "http", "{middle}", strconv.Itoa(jobs/2))
	return s
}

func (s stocked) time(call string) time.Duration {
	address, began := s.ids.Replace(call), time.Now()
	s.Do(http.MethodGet, address, nil).Want(http.StatusOK)
	return time.Since(began)
}

// BenchmarkDashboard asks two servers in turn, and compares their median times.
func BenchmarkDashboard(b *testing.B) {
	small, large := stock(b, 10_000), stock(b, 1_000_000)
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
	}
	for _, call := range dashboardCalls {
		b.Run(strings.ReplaceAll(strings.TrimPrefix(call, "/v1/"), "/", ":"), func(b *testing.B) {
			var atSmall, atLarge []time.Duration
			for b.Loop() {
				atSmall, atLarge = append(atSmall, small.time(call)), append(atLarge, large.time(call))
			}
			ratio := median(atLarge) / median(atSmall)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(atSmall), "ms@10k")
			b.ReportMetric(median(atLarge), "ms@1M")
			b.ReportMetric(ratio, "ratio")
			if ratio > 2 {
				b.Errorf("%.2f times as slow with 100 times the jobs, want at most 2", ratio)
			}
		})
	}
}

func TestNoCallScansRedis(t *testing.T) {
	t.Parallel()
	s := stock(t, 500)
	for _, call := range append([]string{"/metrics", "/healthz"}, dashboardCalls...) {
		s.time(call)
	}
	s.Do(http.MethodPost, "/v1/queues/echo/redrive", `{"code":"cause_1"}`).Want(http.StatusOK)
	s.Do(http.MethodPost, s.ids.Replace("/v1/jobs/{queued}/cancel"), nil).Want(http.StatusOK)

	client := kit.Connect(t, s.redisURL)
	stats, err := client.Info(t.Context(), "commandstats").Result()
	ran := func(command string) bool { return strings.Contains(stats, fmt.Sprintf("cmdstat_%s:", command)) }
	// Only scripts call ZCOUNT, which shows that their commands are counted too.
	if err != nil || !ran("zcount") {
		t.Fatalf("Redis does not count commands: %v\n%s", err, stats)
	}
	for _, command := range []string{"keys", "scan", "sscan", "hscan", "zscan", "sort"} {
		if ran(command) {
			t.Errorf("%s was called", command)
		}
	}
}
