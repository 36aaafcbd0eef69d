package promises

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

const repeatable = `{"kind": "echo", "input": {"글": "<a> & 1.10", "n": 1.10}, "tenant": "한글 & co", "priority": "high", "idempotency_key": "once", "keep": "48h"}`

// stored is what the release was made to store.
type stored struct {
	// resting has the ids of the jobs that stay as they are until someone acts, and moving those that go on by themselves.
	resting, moving   map[string]string
	tenantKey, secret string
	batch             string
	// paths give all else that must read the same afterwards.
	paths []string
}

func chat(prompt, more string) string {
	return fmt.Sprintf(`{"kind": "llm.chat", "input": {"model": "smart", "stream": true, "messages": [{"role": "user", "content": %q}]}%s}`, prompt, more)
}

func fill(t *testing.T, api kit.Client, w *world) stored {
	s := stored{resting: map[string]string{}, moving: map[string]string{}}
	rest := func(name, request string, state job.State, reason job.Reason) string {
		id := api.Submit(request).ID
		kit.Eventually(t, name+" comes to rest", func() bool {
			found := api.Job(id)
			return found.State == state && (reason == "" || found.Waiting.Reason == reason)
		})
		s.resting[name] = id
		return id
	}
	post := func(path, body string) (made struct{ ID, Key string }) {
		kit.Check(t, api.Call(http.MethodPost, path, body, &made))
		return made
	}
	large := strings.Repeat("over 16 KiB ", 2000)
	picture := api.Upload(photo())
	thumbnail := `{"kind": "image.thumbnail", "input": {"image": "` + picture + `", "width": 40}`

	api.Pause("webhook", true)
	api.Do(http.MethodPatch, "/v1/queues/reports", `{"paused": true, "concurrency": 7}`).Want(http.StatusOK)
	rest("done", repeatable, job.Done, "")
	rest("done, in a blob", `{"kind": "echo", "input": "`+large+`"}`, job.Done, "")
	rest("done, with a file", thumbnail+"}", job.Done, "")
	streamed := rest("done, with events and usage", chat("a few words", `, "tenant": "acme"`), job.Done, "")
	rest("done, with its callback unsent", `{"kind": "echo", "input": 1, "callback_url": "`+w.siteURL+`/hook"}`, job.Done, "")
	rest("failed", chat("refuse", ""), job.Failed, "")
	rest("scheduled", `{"kind": "echo", "input": 2, "delay": "240h"}`, job.Queued, "scheduled")
	rest("backoff", `{"kind": "http.request", "input": {"url": "`+w.siteURL+`/busy"}}`, job.Queued, "backoff")
	parent := rest("paused", `{"kind": "echo", "input": "`+large+`", "queue": "reports", "order_key": "o"}`, job.Queued, "paused")
	rest("paused, with a source", thumbnail+`, "queue": "reports"}`, job.Queued, "paused")
	rest("order", `{"kind": "echo", "input": 3, "order_key": "o"}`, job.Queued, "order")
	rest("dependencies", `{"kind": "echo", "input": {"$result": "`+parent+`"}, "after": ["`+parent+`"]}`, job.Queued, "dependencies")
	post("/v1/jobs/"+rest("cancelled", `{"kind": "echo", "input": 4, "queue": "reports"}`, job.Queued, "paused")+"/cancel", "")

	s.batch = post("/v1/batches", `{"custom_id": "a", "kind": "echo", "input": 5}`+"\n"+`{"custom_id": "b", "kind": "echo", "input": 6, "queue": "reports"}`).ID
	line := strings.TrimPrefix(s.batch, "batch_")
	s.resting["line, done"], s.resting["line, paused"] = api.Await(line+"-1", job.Done).ID, line+"-2"
	rest("after a batch", `{"kind": "echo", "input": 7, "after": ["`+s.batch+`"]}`, job.Queued, "dependencies")

	var celery struct {
		JobKey string `json:"job_key"`
		TaskID string `json:"task_id"`
	}
	kit.Check(t, api.Call(http.MethodPost, "/llm/submit?model=smart&prompt=Hello&user_id=u1", nil, &celery))
	s.resting["celery"] = api.Await(celery.TaskID, job.Done).ID

	s.tenantKey = post("/v1/keys", `{"tenant": "acme", "kinds": ["echo"]}`).Key
	var signing struct{ Secret string }
	api.Get("/v1/webhook-secret", &signing)
	s.secret = signing.Secret
	kit.Check(t, api.Call(http.MethodPut, "/v1/schedules/leap-day", `{"cron": "30 2 29 2 *", "timezone": "Asia/Seoul", "job": `+thumbnail+`}}`, nil))
	s.paths = []string{
		"/v1/keys", "/v1/webhook-secret", "/v1/usage?tenant=acme", "/v1/schedules", "/v1/queues/reports", "/v1/failures",
		"/v1/files/" + strings.TrimPrefix(picture, "sluice://files/"), "/llm/result/" + celery.JobKey, "/v1/jobs/" + streamed + "/events",
		"/v1/batches", "/v1/batches/" + s.batch + "/results", "/v1/jobs?queue=reports", "/v1/jobs?state=failed",
	}
	for _, id := range s.resting {
		s.paths = append(s.paths, "/v1/jobs/"+id)
	}

	s.moving["running"] = api.Submit(chat("hang", "")).ID
	kit.Eventually(t, "the provider has the call", func() bool { return len(w.provider.CallsFor("hang")) > 0 })
	return s
}

// facts flattens a reply into its values by path. A link stands for what it leads to.
func facts(api kit.Client, into map[string]any, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			facts(api, into, path+"."+name, field)
		}
	case []any:
		into[path+" length"] = len(value)
		for i, item := range value {
			facts(api, into, fmt.Sprint(path, ".", i), item)
		}
	default:
		switch text, _ := value.(string); {
		case strings.HasSuffix(path, ".events_url"), strings.HasSuffix(path, ".oldest_queued_seconds"): // These change at each read.
		case strings.HasSuffix(path, ".url") && strings.HasPrefix(text, api.URL):
			into[path] = string(api.Do(http.MethodGet, text, nil).Want(http.StatusOK).Body)
		default:
			into[path] = value
		}
	}
}

func readAll(t *testing.T, api kit.Client, s stored) map[string]any {
	all := map[string]any{}
	read := func(api kit.Client, path string) {
		// A line is a JSON value, or else a field of an event.
		for i, line := range slices.Collect(strings.Lines(string(api.Do(http.MethodGet, path, nil).Want(http.StatusOK).Body))) {
			var value any = line
			if data := strings.TrimPrefix(line, "data: "); strings.HasPrefix(data, "{") {
				value = kit.Decode[any](t, []byte(data))
			}
			facts(api, all, fmt.Sprint(path, " line ", i), value)
		}
	}
	for _, path := range s.paths {
		read(api, path)
	}
	read(api.As(s.tenantKey), "/v1/me")
	return all
}

func TestWhatTheReleaseStoredOpensWholeAndGoesOn(t *testing.T) {
	t.Parallel()
	server, w := releasedServer(t), newWorld(t)
	env := append(w.env, "REDIS_URL="+kit.StartRedis(t).URL(), "SLUICE_ADMIN_KEY="+adminKey, "SLUICE_LEASE=5s")
	w.provider.Behave(func(call fakeprovider.Call) fakeprovider.Reply {
		return map[string]fakeprovider.Reply{"refuse": fakeprovider.BadRequest(), "hang": fakeprovider.Hang()}[call.Prompt]
	})
	upgraded, callbacks := make(chan struct{}), make(chan *http.Request, 10)
	w.site.HandleFunc("/busy", func(reply http.ResponseWriter, _ *http.Request) {
		select {
		case <-upgraded:
		default:
			reply.Header().Set("Retry-After", "3000")
			reply.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	w.site.HandleFunc("/hook", func(_ http.ResponseWriter, call *http.Request) {
		body, _ := io.ReadAll(call.Body)
		call.Body = io.NopCloser(strings.NewReader(string(body)))
		callbacks <- call
	})
	launch := func(server *exec.Cmd) (*kit.Process, kit.Client) {
		process, api := kit.Launch(t, server, env...)
		api.Key, api.Patient = adminKey, true
		kit.Eventually(t, "it is healthy", func() bool { return api.Call(http.MethodGet, "/healthz", nil, nil) == nil })
		return process, api
	}

	old, api := launch(server)
	s := fill(t, api, w)
	before := readAll(t, api, s)
	atLeast(t, 500, len(before), "stored values")
	s.moving["delayed"] = api.Submit(`{"kind": "echo", "input": 8, "delay": "2s"}`).ID
	old.Kill()

	w.provider.Behave(func(fakeprovider.Call) fakeprovider.Reply { return fakeprovider.Reply{} })
	close(upgraded)
	paidCalls := w.provider.Count()
	_, api = launch(sluice(t, "serve"))
	after := readAll(t, api, s)
	for _, path := range slices.Sorted(maps.Keys(before)) {
		if !reflect.DeepEqual(before[path], after[path]) {
			t.Errorf("%s was %.200q, and is %.200q", path, fmt.Sprint(before[path]), fmt.Sprint(after[path]))
		}
	}
	if again := kit.Decode[job.Job](t, api.Do(http.MethodPost, "/v1/jobs", repeatable).Want(http.StatusOK).Body); again.ID != s.resting["done"] {
		t.Errorf("the idempotency key gives %s, want %s", again.ID, s.resting["done"])
	}

	api.Pause("reports", false)
	api.Pause("webhook", false)
	delete(s.resting, "scheduled") // Its time is days away.
	kit.Check(t, api.Call(http.MethodPost, "/v1/jobs/"+s.resting["backoff"]+"/cancel", nil, nil))
	for _, name := range []string{"backoff", "failed", "cancelled"} {
		kit.Check(t, api.Call(http.MethodPost, "/v1/jobs/"+s.resting[name]+"/retry", nil, nil))
	}
	maps.Copy(s.moving, s.resting)
	for _, id := range s.moving {
		api.Await(id, job.Done)
	}
	if got, want := api.Job(s.resting["dependencies"]).Result, api.Job(s.resting["paused"]).Input; string(got) != string(want) {
		t.Errorf("the dependant gave %.100s, want %.100s", got, want)
	}
	if again := w.provider.Count() - paidCalls; again != 2 {
		t.Errorf("the provider got %d more calls, want one for the failed job and one for the running one", again)
	}
	callback := kit.Receive(t, "the callback", callbacks)
	kit.Check(t, kit.Must(standardwebhooks.NewWebhook(s.secret)).Verify(kit.Must(io.ReadAll(callback.Body)), callback.Header))
}
