package webhooks_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func TestOutageOfAThousandJobsSendsAFewAlertsThatCountThemAll(t *testing.T) {
	t.Parallel()
	const jobs, every = 1000, 5 * time.Second
	hook, settings := newReceiver(t, nil), testapp.Settings(t)
	// The operator's own URL may be private.
	settings.AllowNets, settings.File.Alerts = nil, config.Alerts{URL: hook.url, Every: job.Duration(every)}
	servers := []*testapp.Server{testapp.Start(t, settings, new(worker).kind()), testapp.Start(t, settings, new(worker).kind())}
	client := servers[0].Client
	client.Pause("test", true)
	for i := range jobs {
		if _, err := servers[i%2].App.Submit(t.Context(), do("fail", "")); err != nil {
			t.Fatal(err)
		}
	}
	post(client, client.Submit(do("succeed", "")).ID, "cancel")
	client.Pause("test", false)

	var last time.Time
	// The last one fails once the others have been reported.
	for reported, alerts := 0, 1; reported <= jobs; alerts++ {
		if reported == jobs {
			client.Submit(do("fail", ""))
		}
		m := hook.next(client)
		groups := m.Data.Groups
		if m.Type != "jobs.failed" || len(groups) != 1 || groups[0].Queue != "test" || groups[0].Code != "broken" || groups[0].Count != m.Data.Failed ||
			m.Timestamp.Sub(last) < every || reported < jobs && reported+m.Data.Failed > jobs || alerts > 10 {
			t.Fatalf("after %d failures and the alert of %s, alert %d is %s", reported, last, alerts, m.body)
		}
		reported, last = reported+m.Data.Failed, m.Timestamp
		t.Logf("alert %d: %q", alerts, m.Text)
	}
	hook.wantNoMore(client)
}

func TestFailedAlertRaisesNoAlert(t *testing.T) {
	hook := newReceiver(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) })
	t.Setenv("ALERT_URL", hook.url)
	settings := testapp.Settings(t)
	settings.File.Alerts = config.Alerts{SecretURL: config.Secret{Env: "ALERT_URL"}, Every: job.Duration(100 * time.Millisecond)}
	server := testapp.Start(t, settings, new(worker).kind())
	for range 2 {
		server.Submit(do("fail", ""))
		m := hook.next(server.Client)
		if server.Await(m.id(), job.Failed); m.Data.Failed != 1 || m.Data.Groups[0].Queue != "test" {
			t.Errorf("got %s", m.body)
		}
	}
}

func TestNoKeyCanBeMadeForTheTenantThatHasTheAlerts(t *testing.T) {
	t.Parallel()
	hook, settings := newReceiver(t, nil), testapp.Settings(t)
	settings.File.Alerts = config.Alerts{URL: hook.url, Every: job.Duration(100 * time.Millisecond)}
	server := testapp.Start(t, settings, new(worker).kind())
	server.Submit(do("fail", ""))
	alert := server.Job(hook.next(server.Client).id())
	server.Do(http.MethodPost, "/v1/keys", map[string]string{"role": "tenant", "tenant": alert.Tenant}).RefusedFor(http.StatusUnprocessableEntity, "tenant")
}
