package submit_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

// startAtNight has the endpoint sms in a queue that opens in two hours, and the endpoint shop, which answers with JSON.
func startAtNight(t *testing.T) (kit.Client, time.Time) {
	t.Parallel()
	shop := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/missing" {
			http.NotFound(w, r)
		}
		_, _ = io.WriteString(w, "\ufeff{\r\n  \"orders\": [{\"id\": 12345678901234567890, \"to\": {\"name\":\n\"김\"}}]\r\n}\r\n")
	})
	settings, opens := testapp.Settings(t), time.Now().UTC().Add(2*time.Hour).Truncate(time.Minute)
	settings.File = kit.Must(config.ReadFile(kit.TempFile(t, "sluice.yaml", fmt.Sprintf(`
endpoints:
  shop: {url: %s}
  sms: {url: %[1]s, queue: marketing}
queues:
  marketing:
    hours:
      from: %s
      to: %s
      timezone: UTC
`, shop, opens.Format("15:04"), opens.Add(time.Hour).Format("15:04")))))
	return testapp.Start(t, settings).Client, opens
}

func TestNoWayToSubmitGetsRoundAnEndpointsHours(t *testing.T) {
	c, opens := startAtNight(t)
	const sms = `{"kind":"http.request","priority":"high","input":{"endpoint":"sms"}}`
	c.Submit(sms)
	c.Do(http.MethodPost, "/v1/batches", sms+"\n"+sms).Want(http.StatusAccepted)
	c.Do(http.MethodPut, "/v1/schedules/often", `{"cron":"* * * * * *","job":`+sms+`}`).Want(http.StatusOK)
	failed := c.Await(c.Submit(`{"kind":"http.request","input":{"endpoint":"shop","path":"/missing"}}`).ID, job.Failed)
	c.Do(http.MethodPost, "/v1/jobs/"+failed.ID+"/retry", `{"input":{"endpoint":"sms"}}`).Want(http.StatusOK)
	var page struct{ Jobs []job.Job }
	kit.Eventually(t, "the schedule has ticked", func() bool {
		c.Get("/v1/jobs?queue=marketing", &page)
		return len(page.Jobs) >= 5
	})
	for _, listed := range page.Jobs {
		j := c.Job(listed.ID)
		if w := j.Waiting; w == nil || w.Reason != job.ReasonHours || !w.Until.Equal(opens) || j.ID != failed.ID && j.Deadline != job.Duration(48*time.Hour) {
			t.Errorf("got %s", kit.Encode(j))
		}
	}
	c.Do(http.MethodPost, "/v1/jobs", `{"kind":"http.request","queue":"http","input":{"endpoint":"sms"}}`).RefusedFor(http.StatusUnprocessableEntity, "queue")
	for _, input := range []string{`{"endpoint":{"$result":%q}}`, `{"$result":%q}`} {
		request := job.Request{Kind: "http.request", After: []string{failed.ID}, Input: fmt.Appendf(nil, input, failed.ID)}
		c.Do(http.MethodPost, "/v1/jobs", request).RefusedFor(http.StatusUnprocessableEntity, "input.endpoint")
	}
}

func TestAReferenceGoesOnIntoABodyThatIsJSON(t *testing.T) {
	c, _ := startAtNight(t)
	call := c.Submit(`{"kind":"http.request","input":{"endpoint":"shop"}}`).ID
	at := func(path string) map[string]string { return map[string]string{"$result": call, "path": path} }
	got := c.Await(echoAfter(c, []any{at("/body/orders/0/id"), at("/body/orders/0/to"), at("/status")}, call), job.Done).Result
	if string(got) != `[12345678901234567890,{"name":"김"},200]` {
		t.Errorf("got %s", got)
	}
	for _, path := range []string{"/body/orders/1", "/headers/content-type/a"} {
		wantEnded(c, echoAfter(c, at(path), call), job.Failed, "invalid_reference", path)
	}
}
