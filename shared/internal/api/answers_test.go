package api_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func submitGraph(client kit.Client, jobs string) map[string]string {
	client.T.Helper()
	return kit.Decode[struct{ Jobs map[string]string }](client.T, client.Do(http.MethodPost, "/v1/graphs", `{"jobs": [`+jobs+`]}`).Want(http.StatusAccepted).Body).Jobs
}

func TestReferenceToAFileBecomesALinkThatLastsAsLongAsTheFile(t *testing.T) {
	onBothBlobStores(t, func(*config.Settings) {}, func(t *testing.T, server *testapp.Server, _ config.Settings) {
		received := make(chan string, 1)
		site := kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) { received <- string(kit.Must(io.ReadAll(r.Body))) })
		const url = `{"$result": "poster", "path": "/url"}`
		ids := submitGraph(server.Client, `{"name": "poster", "kind": "puppet.act", "input": {"save": "the poster"}},
			{"name": "copy", "kind": "puppet.act", "after": ["poster"], "input": {"copy": `+url+`}},
			{"name": "tell", "kind": "http.request", "after": ["poster"], "input": {"method": "POST", "url": "`+site+`", "body": {"$join": ["See ", `+url+`]}}}`)
		link := regexp.MustCompile(`http://[^"]+`).FindString(kit.Receive(t, "the request", received))
		if strings.Contains(strings.ToLower(link), "expires") {
			t.Errorf("%s expires", link)
		}
		anyone := server.As("")
		for _, reply := range []kit.Reply{anyone.Do(http.MethodGet, link+"&utm_source=mail", nil), anyone.Do(http.MethodGet, kit.Decode[job.File](t, server.Await(ids["copy"], job.Done).Result).URL, nil)} {
			if string(reply.Want(http.StatusOK).Body) != "the poster" {
				t.Errorf("got %s", reply.Body)
			}
		}
		anyone.Do(http.MethodGet, strings.Replace(link, ids["poster"], ids["copy"], 1), nil).Refused(http.StatusForbidden)
		server.Do(http.MethodDelete, "/v1/jobs/"+ids["poster"], nil).Want(http.StatusNoContent)
		anyone.Do(http.MethodGet, link, nil).Refused(http.StatusNotFound)
	})
}

func TestReferenceHidesNoFaultInTheInputsShape(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil, puppetKind("puppet.act"))
	parent := server.Submit(heldJob()).ID
	submit := func(input string) kit.Reply {
		input = strings.ReplaceAll(input, "REF", `{"$result": "`+parent+`"}`)
		return server.Do(http.MethodPost, "/v1/jobs", `{"kind": "puppet.act", "after": ["`+parent+`"], "input": `+input+`}`)
	}
	for input, field := range map[string]string{
		`{"bytes": REF, "colour": "red"}`: "input.colour", `{"colour": REF}`: "input.colour", `{"save": REF, "colour": {"of": REF}}`: "input.colour",
		`{"bytes": REF, "save": 7}`: "input.save",
	} {
		submit(input).RefusedFor(http.StatusUnprocessableEntity, field)
	}
	for _, input := range []string{`{"bytes": REF, "save": REF}`, `REF`} {
		submit(input).Want(http.StatusAccepted)
	}
}

func TestRetryTakesACorrectedInputAndKeepsTheEarlierAttempts(t *testing.T) {
	t.Parallel()
	var dataDir string
	server := startKeyed(t, func(s *config.Settings) { dataDir = s.DataDir }, puppetKind("puppet.act"))
	retry := func(id, body string) kit.Reply { return server.Do(http.MethodPost, "/v1/jobs/"+id+"/retry", body) }
	ids := submitGraph(server.Client, `{"name": "first", "kind": "echo", "input": "from the parent"},
		{"name": "wrong", "kind": "puppet.act", "after": ["first"], "input": {"fail": "typo", "save": "`+strings.Repeat("x", 20_000)+`"}},
		{"name": "last", "kind": "echo", "after": ["wrong"], "input": {"$result": "wrong", "path": "/bytes"}}`)
	wrong := server.Await(ids["wrong"], job.Failed).ID

	retry(wrong, `{"input": {"sav": "x"}}`).RefusedFor(http.StatusUnprocessableEntity, "input.sav")
	retry(wrong, `{"input": {"copy": "sluice://files/file_none"}}`).RefusedFor(http.StatusUnprocessableEntity, "input")
	retry(wrong, `{"priority": "high"}`).RefusedFor(http.StatusUnprocessableEntity, "priority")
	retry(wrong, "").Want(http.StatusOK)
	server.Await(wrong, job.Failed)
	retry(wrong, `{"input": {"save": {"$result": "first"}}}`).Want(http.StatusOK)
	if done := server.Await(wrong, job.Done); len(done.Attempts) != 3 || done.Attempts[0].Error.Code != "typo" || strings.Contains(string(done.Input), "typo") {
		t.Errorf("got %s", kit.Encode(done))
	}
	kit.Eventually(t, "the dependant has run on it, and the old input is gone", func() bool {
		return string(server.Job(ids["last"]).Result) == "15" && len(kit.Blobs(dataDir)) == 1
	})
	retry(wrong, `{"input": {}}`).Refused(http.StatusConflict)
}

func TestCorrectedInputIsRoutedAfreshAndKeptWithinItsScope(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, func(s *config.Settings) {
		s.File.Providers["other"] = config.Provider{URL: fakeprovider.ForTest(t, greet).URL()}
		s.File.Models = map[string][]config.ModelStep{"routed": {{Provider: "other", Model: "its-name"}}}
	})
	tenant := keyFor(server.Client, "tenant", "acme")
	const corrected = `{"input": {"model": "routed", "api_key": "the backend's", "messages": [{"role": "user", "content": "Hi"}]}}`
	own := tenant.Await(tenant.Submit(refusedChatJob).ID, job.Failed).ID
	server.Do(http.MethodPost, "/v1/jobs/"+own+"/retry", corrected).Want(http.StatusOK)
	if done := tenant.Await(own, job.Done); done.Queue != "other" || !strings.Contains(string(done.Result), "its-name") || strings.Contains(string(done.Input), "backend") {
		t.Errorf("got %s", kit.Encode(done))
	}
	backends := server.Await(server.Submit(`{"tenant": "acme", `+refusedChatJob[1:]).ID, job.Failed).ID
	tenant.Do(http.MethodPost, "/v1/jobs/"+backends+"/retry", corrected).RefusedFor(http.StatusForbidden, "input")
}

func TestKeyCannotMakeAnotherKindRunByAnyRetry(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil, puppetKind("puppet.act"))
	key := keyFor(server.Client, "service", "", "echo", "puppet.act")
	batch := kit.Decode[struct{ ID string }](t, server.Do(http.MethodPost, "/v1/batches", refusedChatJob).Body).ID
	line := server.Await(strings.TrimPrefix(batch, "batch_")+"-1", job.Failed).ID
	ids := submitGraph(server.Client, `{"name": "a", "kind": "puppet.act", "input": {"fail": "once"}},
		{"name": "b", "kind": "echo", "after": ["a"], "input": 1}, {"name": "c", "after": ["b"], `+refusedChatJob[1:])
	server.Await(ids["c"], job.Failed)

	for _, path := range []string{"/v1/batches/" + batch, "/v1/jobs/" + line, "/v1/jobs/" + ids["a"]} {
		key.Do(http.MethodPost, path+"/retry", nil).Refused(http.StatusForbidden)
	}
	key.Do(http.MethodPost, "/v1/jobs/"+ids["a"]+"/retry", `{"input": {}}`).Refused(http.StatusForbidden)
	wantRetried(key, "/v1/queues/puppet/redrive", `{"kind": "puppet.act"}`, 0, 1)
	key.Do(http.MethodPost, "/v1/queues/llm/redrive", nil).Refused(http.StatusForbidden)
}

func TestDependantAndItsCallbackNameTheJobThatFirstFailed(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil, puppetKind("puppet.act"))
	received := make(chan []byte, 1)
	site := kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) { received <- kit.Must(io.ReadAll(r.Body)) })
	ids := submitGraph(server.Client, `{"name": "a", "kind": "puppet.act", "input": {"fail": "no_ink"}}, {"name": "b", "kind": "echo", "after": ["a"], "input": 1},
		{"name": "c", "kind": "echo", "after": ["b"], "input": 1}, {"name": "d", "kind": "echo", "after": ["c"], "input": 1, "callback_url": "`+site+`"}`)
	want := job.Error{Code: "dependency_failed", Message: ids["c"] + " failed with dependency_failed, because " + ids["a"] + " failed with no_ink: told to fail"}
	told := kit.Decode[struct{ Data job.Job }](t, kit.Receive(t, "the callback", received)).Data
	if got := server.Job(ids["d"]); *got.Error != want || *told.Error != want {
		t.Errorf("got %+v, and the callback has %+v", got.Error, told.Error)
	}
}

func TestFirstPageHasTheFirstMatches(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil, puppetKind("puppet.act"))
	tenant, failing := keyFor(server.Client, "tenant", "acme"), puppetJob(puppetInput{Fail: "jam"})
	var own []string
	for i := range 3 {
		own = append(own, tenant.Await(tenant.Submit(failing).ID, job.Failed).ID)
		tenant.Do(http.MethodPut, fmt.Sprint("/v1/schedules/own", i), `{"cron": "@yearly", "job": {"kind": "echo", "input": 1}}`).Want(http.StatusOK)
	}
	for i := range 120 {
		server.Await(server.Submit(failing).ID, job.Failed)
		server.Do(http.MethodPut, fmt.Sprint("/v1/schedules/shared", i), `{"cron": "@yearly", "job": {"kind": "echo", "input": 1, "tenant": "acme"}}`).Want(http.StatusOK)
	}
	for _, path := range []string{"/v1/jobs?tenant=acme&code=jam&limit=2", "/v1/schedules?limit=2"} {
		var first, second struct {
			Jobs       []job.Job
			Schedules  []struct{}
			NextCursor string `json:"next_cursor"`
		}
		tenant.Get(path, &first)
		tenant.Get(path+"&cursor="+first.NextCursor, &second)
		if len(first.Jobs)+len(first.Schedules) != 2 || len(second.Jobs)+len(second.Schedules) != 1 || second.NextCursor != "" || second.Jobs != nil && second.Jobs[0].ID != own[0] {
			t.Errorf("%s gives %+v and %+v", path, first, second)
		}
	}
}

func TestJobWhoseInputCannotBeReadSaysSo(t *testing.T) {
	t.Parallel()
	var dataDir string
	server := startKeyed(t, func(s *config.Settings) { dataDir = s.DataDir })
	server.Pause("echo", true)
	id := server.Submit(map[string]any{"kind": "echo", "input": strings.Repeat("x", 20_000), "max_attempts": 1}).ID
	blob := filepath.Join(dataDir, kit.Blobs(dataDir)[0])
	content := kit.Must(os.ReadFile(blob))
	kit.Write(t, blob, "")
	server.Pause("echo", false)
	kit.Eventually(t, "the free retry shows", func() bool {
		free := allJobs(server.Client, "")[0].FreeRetries
		return free != nil && free.Code == "not_started"
	})
	kit.Write(t, blob+".whole", content)
	kit.Check(t, os.Rename(blob+".whole", blob))
	server.Await(id, job.Done)
}

func TestDeployedWaitPastTheCapAnswersAtOnce(t *testing.T) {
	t.Parallel()
	url := testapp.AnyRedis(t)
	admin, redis := startAPIOn(t, url, t.TempDir(), "key", nil), kit.Connect(t, url)
	wait := func(client kit.Client, id string) (kit.Reply, error) {
		return client.Try(http.MethodGet, "/v1/jobs/"+id+"?wait=25s", nil)
	}
	for i, tenant := range []string{"first", "second", "third"} {
		client := keyFor(admin, "tenant", tenant)
		id := client.Submit(heldJob()).ID
		defer client.Do(http.MethodPost, "/v1/jobs/"+id+"/cancel", nil)
		for range 50 {
			go func() { _, _ = wait(client, id) }()
		}
		kit.Eventually(t, "its share is taken", func() bool { return redis.ZCard(t.Context(), "{sluice}:open_waits").Val() == int64(min(i+1, 2)*50) })
		if reply := kit.Must(wait(client, id)).Want(http.StatusOK); reply.Header.Get("Retry-After") != "1" || kit.Decode[job.Job](t, reply.Body).State != job.Queued {
			t.Errorf("one more wait of the %s tenant gives %v %s", tenant, reply.Header, reply.Body)
		}
	}
}
