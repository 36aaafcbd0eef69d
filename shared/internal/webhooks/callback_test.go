package webhooks_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

// worker is the kind "test.do", whose input says what to do.
type worker struct{ runs atomic.Int64 }

func (w *worker) kind() job.Definition {
	return job.Kind[string, any]{Name: "test.do", Run: func(ctx context.Context, run job.Run, order string) (any, error) {
		switch runs := w.runs.Add(1); {
		case order == "fail", order == "fail first" && runs == 1:
			return nil, job.Permanent(job.Errorf("broken", "it broke"))
		case order == "hang":
			<-ctx.Done()
			return nil, ctx.Err()
		case order == "save":
			return run.Save(ctx, "text/plain", strings.NewReader("saved"))
		}
		return order, nil
	}}
}

func start(t *testing.T) (*testapp.Server, *worker) {
	settings, w := testapp.Settings(t), &worker{}
	settings.AdminKey = "admin-key-of-this-test"
	return testapp.Start(t, settings, w.kind()), w
}

func do(order, callbackURL string) job.Request {
	return job.Request{Kind: "test.do", Input: strictjson.String(order), CallbackURL: callbackURL}
}

func post(client kit.Client, id, action string) {
	client.T.Helper()
	if reply := client.Do(http.MethodPost, "/v1/jobs/"+id+"/"+action, nil); reply.Status/100 != 2 {
		client.T.Fatalf("%s gave %d %s", action, reply.Status, reply.Body)
	}
}

func firstMessageOf(id string) string { return "msg_" + id + "_1" }

// awaitBackoff waits until a message has failed some attempts, and gives its job.
func awaitBackoff(client kit.Client, id string, attempts int) (message job.Job) {
	client.T.Helper()
	kit.Eventually(client.T, id+" waits for its next attempt", func() bool {
		message = client.Job(id)
		return len(message.Attempts) >= attempts && message.Waiting != nil && message.Waiting.Reason == job.ReasonBackoff
	})
	return message
}

func TestDocumentedJobSendsTheDocumentedMessage(t *testing.T) {
	t.Parallel()
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	hook := newReceiver(t, nil)
	server, _ := start(t)
	var accepted job.Job
	documented := kit.Blocks(kit.Read("docs/guides/callbacks.md"), "json")
	request := strings.Replace(documented[0], "https://example.com/hooks/sluice", hook.url, 1)
	server.Do(http.MethodPost, "/v1/jobs", request, "traceparent", trace).Want(http.StatusAccepted).Into(&accepted)
	m := hook.next(server.Client)
	want := strings.NewReplacer(
		"01KD3V7Q8R5T2W9X4Y6Z0A1B2C", accepted.ID, "2026-12-25T09:30:00.123Z", server.Job(accepted.ID).FinishedAt.Format(time.RFC3339Nano),
	).Replace(strings.Join(strings.Fields(documented[1]), ""))
	if string(m.body) != want || m.id() != firstMessageOf(accepted.ID) || m.header.Get("Traceparent") != trace {
		t.Errorf("got %v %s\nwant %s", m.header, m.body, want)
	}
}

func TestEachFinalStateSendsOneMessageWhoeverCausedIt(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t, nil)
	server, _ := start(t)
	want := map[string]string{}
	submit := func(order, ending string, change func(*job.Request)) string {
		request := do(order, hook.url)
		if change != nil {
			change(&request)
		}
		id := server.Submit(request).ID
		want[id] = ending
		return id
	}
	later := func(r *job.Request) { r.Delay = job.Duration(time.Hour) }

	submit("succeed", "job.done", nil)
	failed := submit("fail", "job.failed broken", nil)
	submit("hang", "job.failed deadline_exceeded", func(r *job.Request) { r.Deadline = job.Duration(time.Second) })
	submit("hang", "job.failed timeout", func(r *job.Request) { r.Timeout, r.MaxAttempts = job.Duration(100*time.Millisecond), 2 })
	running := submit("hang", "job.cancelled cancelled", nil)
	waiting := submit("succeed", "job.cancelled cancelled", later)
	submit("succeed", "job.failed dependency_failed", func(r *job.Request) { r.After = []string{server.Await(failed, job.Failed).ID} })
	submit("succeed", "job.cancelled dependency_cancelled", func(r *job.Request) { r.After = []string{waiting} })
	server.Await(running, job.Running)
	for _, id := range []string{running, running, waiting, waiting} {
		post(server.Client, id, "cancel")
	}
	hook.wantEndings(server.Client, want)
}

func TestRetriedJobSendsANewMessageAndItsOldOneStaysTrue(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t, nil)
	server, _ := start(t)
	server.Pause("webhook", true)
	id := server.Await(server.Submit(do("fail first", hook.url)).ID, job.Failed).ID
	post(server.Client, id, "retry")
	server.Await(id, job.Done)
	server.Do(http.MethodPatch, "/v1/queues/webhook", `{"paused":false,"concurrency":1}`).Want(http.StatusOK)

	first, second := hook.next(server.Client), hook.next(server.Client)
	if first.id() != firstMessageOf(id) || first.Type != "job.failed" || first.Data.Error.Message != "it broke" || first.Data.Result != nil {
		t.Errorf("the first is %s %s", first.id(), first.body)
	}
	if second.id() != "msg_"+id+"_2" || second.Type != "job.done" || second.Data.Error.Code != "" || string(second.Data.Result) != `"fail first"` {
		t.Errorf("the second is %s %s", second.id(), second.body)
	}
	hook.wantNoMore(server.Client)
}

func TestMessageIsSignedWithTheSecretOfItsSubmittersScope(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t, nil)
	server, _ := start(t)
	var made struct{ Key string }
	server.Do(http.MethodPost, "/v1/keys", `{"tenant":"가게:1"}`).Want(http.StatusCreated).Into(&made)
	request := do("succeed", hook.url)
	request.Tenant = "가게:1"
	for _, clients := range [][2]kit.Client{{server.As(made.Key), server.Client}, {server.Client, server.As(made.Key)}} {
		clients[0].Submit(request)
		if m := hook.next(clients[0]); verify(clients[1], m) == nil || m.Data.Tenant != request.Tenant {
			t.Errorf("the other scope's secret verifies %s, or its tenant is wrong", m.body)
		}
	}
}

func TestMessageLinksToTheJobsFileAndLeavesOutALargeResult(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t, nil)
	server, _ := start(t)
	server.Submit(do("save", hook.url))
	var file job.File
	kit.Check(t, json.Unmarshal(hook.next(server.Client).Data.Result, &file))
	if got := (kit.Client{T: t}).Do(http.MethodGet, file.URL, nil).Want(http.StatusOK); string(got.Body) != "saved" {
		t.Errorf("the link gave %q", got.Body)
	}
	server.Submit(do(strings.Repeat("x", 20<<10), hook.url))
	if m := hook.next(server.Client); !m.Data.ResultOmitted || len(m.body) > 1000 {
		t.Errorf("got %.1000s", m.body)
	}
}

func TestBatchSendsOneMessageWithItsCounts(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t, nil)
	server, _ := start(t)
	var batch struct{ ID string }
	lines := fmt.Sprintf(strings.Repeat(`{"kind":"test.do","input":%q}`+"\n", 3), "a", "fail", "b")
	server.Do(http.MethodPost, "/v1/batches?callback_url="+hook.url, lines, "Content-Type", "application/x-ndjson").Into(&batch)
	if m := hook.next(server.Client); m.Type != "batch.done" || m.id() != firstMessageOf(batch.ID) || m.Data.Counts["done"] != 2 || m.Data.Counts["failed"] != 1 {
		t.Errorf("got %s %s for %s", m.id(), m.body, batch.ID)
	}
	hook.wantNoMore(server.Client)
}

func TestSlowAndFailingReceiverGetsTheSameMessageAgainAndRerunsNoWork(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	release := make(chan struct{})
	hook := newReceiver(t, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			select {
			case <-release:
			case <-r.Context().Done():
			}
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	server, work := start(t)
	request := do("succeed", hook.url)
	request.Keep = job.Duration(time.Second)
	id := server.Submit(request).ID
	first := hook.next(server.Client)
	if done := server.Job(id); done.State != job.Done {
		t.Errorf("while its receiver is busy, the job is %s", done.State)
	}
	released := time.Now()
	close(release)

	second := hook.next(server.Client)
	if second.id() != first.id() || string(second.body) != string(first.body) || second.at.Sub(released) < 5*time.Second || work.runs.Load() != 1 {
		t.Errorf("after %d runs and %s, %s %s followed %s", work.runs.Load(), second.at.Sub(released), second.id(), second.body, first.body)
	}
	hook.wantNoMore(server.Client)
	kit.Eventually(t, "the job, kept until now, has expired", func() bool {
		return server.Do(http.MethodGet, "/v1/jobs/"+id, nil).Status == http.StatusNotFound
	})
}

func TestReceiversAnswerDecidesWhatFollows(t *testing.T) {
	t.Parallel()
	elsewhere := newReceiver(t, nil)
	answers := func(status int, header, value string) string {
		return newReceiver(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(header, value)
			w.WriteHeader(status)
		}).url + "?token=hush"
	}
	endless := newReceiver(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	server, _ := start(t)
	messageTo := func(url string) string {
		return firstMessageOf(server.Await(server.Submit(do("succeed", url)).ID, job.Done).ID)
	}

	if delivered := server.Await(messageTo(endless.url), job.Done); len(delivered.Attempts) != 1 {
		t.Errorf("a 200 with an endless body took the attempts %+v", delivered.Attempts)
	}
	if gone := server.Await(messageTo(answers(410, "Retry-After", "1")), job.Failed); gone.Error.Code != "receiver_gone" || len(gone.Attempts) != 1 {
		t.Errorf("a 410 gave %+v", gone)
	}
	for _, c := range []struct {
		url, code string
		wait      time.Duration
	}{
		{answers(401, "Retry-After", "soon"), "receiver_refused", 5 * time.Second},
		{answers(429, "Retry-After", "600"), "receiver_refused", 10 * time.Minute},
		{answers(307, "Location", elsewhere.url), "bad_redirect", 5 * time.Second},
		{answers(302, "Location", elsewhere.url), "bad_redirect", 5 * time.Second},
	} {
		message := awaitBackoff(server.Client, messageTo(c.url), 1)
		attempt := message.Attempts[0]
		if wait := message.Waiting.Until.Sub(attempt.FinishedAt); attempt.Error.Code != c.code || wait < c.wait || strings.Contains(attempt.Error.Message, "hush") {
			t.Errorf("%+v was followed by a wait of %s, want %s and %s", attempt.Error, wait, c.code, c.wait)
		}
	}
	if len(elsewhere.messages) > 0 {
		t.Error("a redirect was followed")
	}
}

func TestPrivateAddressGetsNoMessage(t *testing.T) {
	t.Parallel()
	hook, settings := newReceiver(t, nil), testapp.Settings(t)
	settings.AllowNets = nil
	server := testapp.Start(t, settings)
	id := server.Submit(job.Request{Kind: "echo", Input: json.RawMessage("1"), CallbackURL: hook.url}).ID
	server.Await(id, job.Done)
	if refused := server.Await(firstMessageOf(id), job.Failed); refused.Error.Code != "address_refused" || len(refused.Attempts) != 1 {
		t.Errorf("the message ended as %+v", refused)
	}
	hook.wantNoMore(server.Client)
}

func TestDeletingErasesUnsentMessagesAndSendsNone(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t, nil)
	server, _ := start(t)
	server.Pause("webhook", true)
	for tenant, deleteTenant := range map[string]bool{"stays": false, "goes": true} {
		for order, state := range map[string]job.State{"succeed": job.Done, "hang": job.Running} {
			request := do(order, hook.url)
			request.Tenant = tenant
			path := "/v1/jobs/" + server.Await(server.Submit(request).ID, state).ID
			if queued := webhookCounts(server.Client)["queued"]; queued == 1 != (state == job.Done) {
				t.Fatalf("a job that is %s has %d messages", state, queued)
			}
			if deleteTenant {
				path = "/v1/tenants/" + tenant
			}
			server.Do(http.MethodDelete, path, nil).Want(http.StatusNoContent)
			for state, count := range webhookCounts(server.Client) {
				if count > 0 {
					t.Fatalf("DELETE %s left %d %s messages", path, count, state)
				}
			}
		}
	}
	server.Pause("webhook", false)
	hook.wantNoMore(server.Client)
}

func TestCallersCannotSubmitAMessage(t *testing.T) {
	t.Parallel()
	server, _ := start(t)
	for _, kind := range []string{"webhook.callback", "webhook.alert"} {
		server.Do(http.MethodPost, "/v1/jobs", job.Request{Kind: kind, Input: json.RawMessage("{}")}).Want(http.StatusUnprocessableEntity)
	}
}
