package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	mailJob     = `"kind": "email.send", "input": {"to": "a@example.org", "subject": "s", "text": "t"}`
	functionJob = `"kind": "lambda.invoke", "input": {"function": "report"}, "delay": "1h"`
	shopJob     = `"kind": "http.request", "input": {"endpoint": "shop", "method": "POST"}`
)

// startWithOutside has a file that names a mail server, a function, and the endpoints shop, bank and careful.
func startWithOutside(t *testing.T, mailPort int, site http.HandlerFunc) (server *testapp.Server, siteURL string) {
	t.Helper()
	siteURL = kit.Serve(t, site)
	file := kit.Must(config.ReadFile(kit.TempFile(t, "sluice.yaml", fmt.Sprintf(`
email:
  senders: [orders@example.com]
  smtp: {host: 127.0.0.1, port: %d, tls: none}
functions: {report: report}
endpoints:
  shop: {url: %q}
  bank: {url: %[2]q}
  careful: {url: %[2]q, idempotent: true}
`, mailPort, siteURL))))
	return startKeyed(t, func(s *config.Settings) { s.File = file }), siteURL
}

type madeKey struct {
	kit.Client
	ID string
}

func makeKey(admin kit.Client, body string) madeKey {
	admin.T.Helper()
	made := kit.Decode[struct{ ID, Key string }](admin.T, admin.Do(http.MethodPost, "/v1/keys", body).Want(http.StatusCreated).Body)
	return madeKey{admin.As(made.Key), made.ID}
}

func TestOnlyAKeyThatNamesThemActsInTheOperatorsName(t *testing.T) {
	t.Parallel()
	port, _ := kit.ServeMail(t)
	server, siteURL := startWithOutside(t, port, func(http.ResponseWriter, *http.Request) {})
	server.Pause("email", true)
	requests := map[string]string{
		"mail": mailJob, "function": functionJob, "shop": shopJob, "bank": strings.Replace(shopJob, `"endpoint": "shop"`, `"ENDPOINT": "bank"`, 1),
		"url": `"kind": "http.request", "input": {"url": "` + siteURL + `"}`,
	}
	for body, allowed := range map[string]string{
		`{"tenant": "acme"}`:                        "url",
		`{"tenant": "acme", "endpoints": ["shop"]}`: "url shop",
		`{"tenant": "acme", "kinds": ["email.send", "lambda.invoke", "http.request"]}`: "url mail function",
		`{"tenant": "acme", "kinds": ["echo"], "endpoints": ["shop"]}`:                 "",
		`{"role": "service"}`:                        "url mail function shop bank",
		`{"role": "service", "endpoints": ["bank"]}`: "url mail function bank",
		`{"role": "service", "endpoints": []}`:       "url mail function",
	} {
		key := makeKey(server.Client, body)
		owner := server.Client
		if strings.Contains(body, "tenant") {
			owner = makeKey(owner, `{"tenant": "acme", "kinds": ["email.send", "lambda.invoke", "http.request"], "endpoints": ["shop", "bank"]}`).Client
		}
		for name, fields := range requests {
			for route, text := range map[string]string{
				"POST /v1/jobs": "{%s}", "POST /v1/batches": "{%s}", "POST /v1/batches/estimate": "{%s}", "POST /v1/graphs": `{"jobs": [{"name": "a", %s}]}`,
				"PUT /v1/schedules/s": `{"cron": "0 0 29 2 *", "job": {%s}}`, "PUT /v1/schedules/b": `{"cron": "0 0 29 2 *", "batch": {"lines": [{%s}]}}`,
				"PUT /v1/schedules/g": `{"cron": "0 0 29 2 *", "graph": {"jobs": [{"name": "a", %s}]}}`,
			} {
				method, path, _ := strings.Cut(route, " ")
				replies := []kit.Reply{key.Do(method, path, fmt.Sprintf(text, fields))}
				if method == http.MethodPut { // Nor may it fire the schedule of a key that has the right.
					owner.Do(method, path, fmt.Sprintf(text, fields)).Want(http.StatusOK)
					replies = append(replies, key.Do(http.MethodPost, path+"/fire", nil))
				}
				for i, reply := range replies {
					if may := strings.Contains(allowed, name); may && reply.Status/100 != 2 || !may && reply.Status != http.StatusForbidden {
						t.Errorf("the key %s sends %s to %s, and its call %d gets %d %.200s", body, name, route, i+1, reply.Status, reply.Body)
					}
				}
			}
		}
	}
}

func TestTenantCannotReachAnEndpointByAReferenceOrLearnItsName(t *testing.T) {
	t.Parallel()
	server, _ := startWithOutside(t, 25, func(http.ResponseWriter, *http.Request) {})
	key := makeKey(server.Client, `{"tenant": "acme", "endpoints": ["shop"]}`)
	parent := key.Submit(echoJob(`{"endpoint": "bank", "path": "/a"}`)).ID
	after := func(input string) string {
		return strings.ReplaceAll(`{"kind": "http.request", "after": ["P"], "input": `+input+`}`, `"P"`, `"`+parent+`"`)
	}
	for _, input := range []string{
		`{"$result": "P"}`, `{"endpoint": {"$result": "P", "path": "/endpoint"}}`, `{"endpoint": {"$join": ["ba", "nk"]}}`,
		`{"endpoint": "shop", "Endpoint": {"$result": "P", "path": "/endpoint"}}`, `{"endpoint": "nowhere"}`,
	} {
		key.Do(http.MethodPost, "/v1/jobs", after(input)).RefusedFor(http.StatusForbidden, "input.endpoint")
	}
	key.Await(key.Submit(after(`{"endpoint": "shop", "path": {"$result": "P", "path": "/path"}}`)).ID, job.Done)
}

func TestTenantCannotRetryWhatItCouldNotSubmit(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	server, siteURL := startWithOutside(t, 25, func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.WriteHeader(http.StatusBadRequest)
	})
	key := makeKey(server.Client, `{"tenant": "acme"}`)
	large := strings.Replace(shopJob, `"method": "POST"`, `"body": "`+strings.Repeat("x", 20_000)+`"`, 1)
	mail := server.Submit(`{"tenant": "acme", "delay": "1h", ` + mailJob + `}`).ID
	server.Do(http.MethodPost, "/v1/jobs/"+mail+"/cancel", nil).Want(http.StatusOK)
	batch := kit.Decode[struct{ ID string }](t, server.Do(http.MethodPost, "/v1/batches?tenant=acme", "{"+shopJob+"}").Body).ID
	shop, line := server.Submit(`{"tenant": "acme", `+large+`}`).ID, strings.TrimPrefix(batch, "batch_")+"-1"
	own := key.Submit(`{"kind": "http.request", "input": {"url": "` + siteURL + `"}}`).ID
	for _, id := range []string{shop, line, own} {
		server.Await(id, job.Failed)
	}

	for _, path := range []string{"/v1/jobs/" + mail, "/v1/jobs/" + shop, "/v1/jobs/" + line, "/v1/batches/" + batch} {
		key.Do(http.MethodPost, path+"/retry", nil).Refused(http.StatusForbidden)
	}
	key.Do(http.MethodPost, "/v1/queues/email/redrive", `{"kind": "email.send"}`).Refused(http.StatusForbidden)
	wantRetried(key.Client, "/v1/queues/http/redrive", nil, 1, 2)
	if server.Await(own, job.Failed); calls.Load() != 4 || server.Job(shop).State != job.Failed || server.Job(mail).State != job.Cancelled {
		t.Errorf("the site was called %d times, want 4", calls.Load())
	}
}
