package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func init() {
	isolate("GET /v1/usage", func(t *testing.T, w world) {
		useModel(w.owner, "", "m")
		if own, strange := readUsage(w.owner, ""), readUsage(w.stranger, ""); len(own.rows) != 1 || len(strange.rows) != 0 {
			t.Errorf("the owner sees %v, and the stranger %v", own.rows, strange.rows)
		}
		w.stranger.Do(http.MethodGet, "/v1/usage?tenant="+w.ownerTenant, nil).Want(http.StatusNotFound)
	})
}

func usageJob(tenant, model string) map[string]any {
	input := map[string]any{"model": model, "messages": []any{map[string]string{"role": "user", "content": "Hi"}}}
	return map[string]any{"kind": "llm.chat", "tenant": tenant, "input": input}
}

// useModel costs 3 prompt and 2 completion tokens.
func useModel(client kit.Client, tenant, model string) {
	client.T.Helper()
	client.Await(client.Submit(usageJob(tenant, model)).ID, job.Done)
}

type usageRead struct {
	rows  []string
	pages int
	quota int
}

// readUsage reads every page of the last week, so that midnight does not matter to it.
func readUsage(client kit.Client, query string) (read usageRead) {
	client.T.Helper()
	path := "/v1/usage?from=" + time.Now().UTC().AddDate(0, 0, -7).Format(time.DateOnly) + query
	for cursor := ""; read.pages == 0 || cursor != ""; read.pages++ {
		var page struct {
			Usage      []map[string]any
			Quota      int    `json:"daily_tokens"`
			NextCursor string `json:"next_cursor"`
		}
		client.Do(http.MethodGet, path+"&cursor="+cursor, nil).Want(http.StatusOK).Into(&page)
		for _, row := range page.Usage {
			read.rows = append(read.rows, fmt.Sprintf("%v %v %v %v %v+%v=%v",
				row["day"], row["tenant"], row["model"], row["requests"], row["prompt_tokens"], row["completion_tokens"], row["total_tokens"]))
		}
		cursor, read.quota = page.NextCursor, page.Quota
	}
	return read
}

// usageDay gives today, and waits for tomorrow if that is about to begin.
func usageDay(t *testing.T) string {
	kit.Eventually(t, "midnight has passed", func() bool { return time.Now().UTC().Format("15:04") != "23:59" })
	return time.Now().UTC().Format(time.DateOnly)
}

func TestUsageIsGivenByDayTenantAndModel(t *testing.T) {
	t.Parallel()
	server, today := startKeyed(t, nil), usageDay(t)
	for _, use := range [][2]string{{"a", "big"}, {"가게:1", "small"}, {"가게:1", "big"}, {"가게:1", "big"}, {"z", "big"}, {"z", "big"}} {
		useModel(server.Client, use[0], use[1])
	}
	want := []string{today + " 가게:1 big 2 6+4=10", today + " 가게:1 small 1 3+2=5", today + " z big 2 6+4=10", today + " a big 1 3+2=5"}
	for query, want := range map[string][]string{"": want, "&limit=1": want, "&limit=2": want, "&tenant=z": want[2:3], "&tenant=z&limit=3": want[2:3], "&tenant=nobody": nil} {
		if got := readUsage(server.Client, query); !slices.Equal(got.rows, want) || got.pages > 1 != strings.Contains(query, "limit") {
			t.Errorf("%q gave %q in %d pages, want %q", query, got.rows, got.pages, want)
		}
	}
	for query, used := range map[string]bool{"": true, "from=0001-01-01&to=9999-12-31": true, "to=2020-01-01": false} {
		if body := server.Do(http.MethodGet, "/v1/usage?"+query, nil).Want(http.StatusOK).Body; strings.Contains(string(body), today) != used {
			t.Errorf("%q gave %s", query, body)
		}
	}
	for query, field := range map[string]string{
		"from=yesterday": "from", "to=2026-02-30": "to", "from=2026-02-02&to=2026-02-01": "from", "limit=0": "limit", "cursor=x": "cursor", "cursor=2026-01-01_-1": "cursor",
	} {
		server.Do(http.MethodGet, "/v1/usage?"+query, nil).RefusedFor(http.StatusUnprocessableEntity, field)
	}
}

func TestDailyQuotaRefusesOnlyItsTenantUntilMidnight(t *testing.T) {
	t.Parallel()
	usageDay(t)
	server := startKeyed(t, func(settings *config.Settings) {
		settings.File.TenantDailyTokens, settings.File.Tenants = 8, map[string]config.Tenant{"unlimited": {}}
	})
	for _, tenant := range []string{"spent", "spent", "unlimited", "unlimited", "unlimited", "other"} {
		useModel(server.Client, tenant, "m")
	}
	refused := server.Do(http.MethodPost, "/v1/jobs", usageJob("spent", "m"))
	seconds, _ := strconv.Atoi(refused.Header.Get("Retry-After"))
	retryAt, midnight := time.Now().Add(time.Duration(seconds)*time.Second), time.Now().Truncate(24*time.Hour).Add(24*time.Hour)
	if p := refused.RefusedFor(http.StatusTooManyRequests, ""); p.Code != "quota" || retryAt.Sub(midnight).Abs() > time.Minute {
		t.Errorf("the refusal is %+v, until %s", p, retryAt)
	}
	_, err := openAIClient(keyFor(server.Client, "tenant", "spent")).Chat.Completions.New(t.Context(), openAIParams())
	if sent, _ := wantOpenAIError(t, err, http.StatusTooManyRequests, "insufficient_quota", ""); sent.Get("X-Stainless-Retry-Count") != "0" {
		t.Error("the SDK retried a request that was over its quota")
	}

	server.Submit(map[string]any{"kind": "echo", "tenant": "spent", "input": 1})
	if spent, unlimited := readUsage(server.Client, "&tenant=spent"), readUsage(server.Client, "&tenant=unlimited"); spent.quota != 8 || unlimited.quota != 0 {
		t.Errorf("the quotas are given as %d and %d", spent.quota, unlimited.quota)
	}
}
