package api_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func init() {
	isolate("PUT /v1/tenants/{tenant}", forbiddenToTenants(http.MethodPut, "/v1/tenants/any"))
	isolate("GET /v1/tenants/{tenant}", func(t *testing.T, w world) {
		w.owner.Do(http.MethodGet, "/v1/tenants/"+w.ownerTenant, nil).Want(http.StatusOK)
		w.stranger.Do(http.MethodGet, "/v1/tenants/"+w.ownerTenant, nil).RefusedFor(http.StatusNotFound, "")
	})
}

func TestPlanIsReplacedWholeAndABadOneChangesNothing(t *testing.T) {
	t.Parallel()
	admin, path := startKeyed(t, nil).Client, "/v1/tenants/"+url.PathEscape("회사 a/b")
	const whole = `"daily_tokens":0,"daily_budget_usd":0.000001,"monthly_budget_usd":999999.99,"requests_per_minute":60,"models":["m","a b"],"max_priority":"normal"`
	want := func(plan string) {
		t.Helper()
		if got := strings.TrimSpace(string(admin.Do(http.MethodGet, path, nil).Want(http.StatusOK).Body)); got != `{"tenant":"회사 a/b",`+plan+`"spent_today_usd":0,"spent_this_month_usd":0,"reserved_usd":0}` {
			t.Errorf("got %s, want the plan %s", got, plan)
		}
	}
	want("")
	admin.Do(http.MethodPut, path, "{"+whole+"}").Want(http.StatusOK)
	for body, field := range map[string]string{
		`{"daily_budget_usd":-1}`: "daily_budget_usd", `{"daily_budget_usd":"5"}`: "daily_budget_usd", `{"monthly_budget_usd":1e7}`: "monthly_budget_usd",
		`{"daily_tokens":-1}`: "daily_tokens", `{"requests_per_minute":0.5}`: "requests_per_minute", `{"max_priority":"urgent"}`: "max_priority",
		`{"models":["m","gpt-*"]}`: "models[1]", `{"models":["a\nb"]}`: "models[0]", `{"models":[""]}`: "models[0]", `{"budget":5}`: "budget",
	} {
		admin.Do(http.MethodPut, path, body).RefusedFor(http.StatusUnprocessableEntity, field)
	}
	for _, body := range []string{"", "null"} {
		if reply := admin.Do(http.MethodPut, path, body); reply.Status/100 != 4 {
			t.Errorf("the body %q gets %d", body, reply.Status)
		}
	}
	want(whole + ",")
	admin.Do(http.MethodPut, path, `{"daily_budget_usd":0,"models":[]}`).Want(http.StatusOK)
	want(`"daily_budget_usd":0,"models":[],`)
}

func TestKeyThatHasExpiredOpensNothingAndStopsItsSchedules(t *testing.T) {
	t.Parallel()
	var redisURL string
	admin := startKeyed(t, func(settings *config.Settings) { redisURL = settings.RedisURL }).Client
	admin.Do(http.MethodPost, "/v1/keys", `{"tenant":"a","expires_at":"2020-01-01T00:00:00Z"}`).RefusedFor(http.StatusUnprocessableEntity, "expires_at")
	admin.Do(http.MethodPost, "/v1/keys", `{"tenant":"a","name":"`+strings.Repeat("n", 257)+`"}`).RefusedFor(http.StatusUnprocessableEntity, "name")
	type key struct {
		ID, Key, Name string
		ExpiresAt     time.Time `json:"expires_at"`
	}
	var made, me key
	ends := time.Now().Add(5 * time.Second).In(time.FixedZone("", 9*3600))
	admin.Do(http.MethodPost, "/v1/keys", map[string]any{"tenant": "a", "name": "체험판", "expires_at": ends}).Want(http.StatusCreated).Into(&made)
	trial := admin.As(made.Key)
	if trial.Get("/v1/me", &me); me.Name != "체험판" || !me.ExpiresAt.Equal(ends) {
		t.Errorf("got %+v", me)
	}
	trial.Do(http.MethodPut, "/v1/schedules/tick", `{"cron":"@yearly","job":{"kind":"echo","input":1}}`).Want(http.StatusOK)
	link := trial.Submit(heldJob()).EventsURL

	kit.TickAt(t, kit.Connect(t, redisURL), ends.Add(time.Millisecond))
	kit.Eventually(t, "the schedule stops", func() bool {
		return strings.Contains(string(admin.Do(http.MethodGet, "/v1/schedules/tick?scope=a", nil).Body), `"key_expired"`)
	})
	if p := trial.Do(http.MethodGet, "/v1/me", nil).Refused(http.StatusUnauthorized); p.Detail != "the key has expired" || time.Now().Before(ends) {
		t.Errorf("got %+v, with %s to go", p, time.Until(ends))
	}
	admin.As("").Do(http.MethodGet, link, nil).Refused(http.StatusForbidden)
}

func TestMetadataComesBackAsItWasGiven(t *testing.T) {
	t.Parallel()
	admin, many := startKeyed(t, nil).Client, map[string]string{}
	request := echoJob("1")
	request.Metadata = map[string]string{"order": "007", "메모": "<a>\n|"}
	if got := admin.Await(admin.Submit(request).ID, job.Done).Metadata; !maps.Equal(got, request.Metadata) {
		t.Errorf("got %v", got)
	}
	for i := range 17 {
		many[fmt.Sprint(i)] = ""
	}
	for text, field := range map[string]string{
		string(kit.Encode(many)): "metadata", `{"":"a"}`: "metadata", `{"a":1}`: "metadata.a", `{"a":"` + strings.Repeat("x", 513) + `"}`: "metadata.a",
	} {
		admin.Do(http.MethodPost, "/v1/jobs", `{"kind":"echo","input":1,"metadata":`+text+`}`).RefusedFor(http.StatusUnprocessableEntity, field)
	}
}
