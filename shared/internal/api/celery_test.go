package api_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

type celeryAnswer struct {
	Status string
	JobKey string `json:"job_key"`
	TaskID string `json:"task_id"`
	Result map[string]json.RawMessage
	Error  job.Error
}

func celerySubmit(client kit.Client, model, prompt, user string) (answer celeryAnswer) {
	client.T.Helper()
	query := url.Values{"model": {model}, "prompt": {prompt}, "user_id": {user}}
	client.Do(http.MethodPost, "/llm/submit?"+query.Encode(), nil).Want(http.StatusOK).Into(&answer)
	return answer
}

func celeryResult(client kit.Client, jobKey string) (answer celeryAnswer) {
	client.T.Helper()
	client.Do(http.MethodGet, "/llm/result/"+jobKey, nil).Want(http.StatusOK).Into(&answer)
	return answer
}

func startCelery(t *testing.T) (*testapp.Server, *fakeprovider.Server) {
	fake := fakeprovider.ForTest(t, greet)
	return startKeyed(t, func(s *config.Settings) { s.File.Providers["llm"] = config.Provider{URL: fake.URL()} }), fake
}

// The hashes are Python 3.11's:
// hashlib.sha256(json.dumps({"m": m, "p": p, "u": u}, ensure_ascii=False, sort_keys=True).encode()).hexdigest()
func TestJobKeyIsPythonsByteForByte(t *testing.T) {
	t.Parallel()
	server, _ := startCelery(t)
	for _, c := range []struct{ model, prompt, user, hash string }{
		{"gpt-4.1-mini", "Hello", "u1", "4f3d5562d3e005610f071dadbae67c6faad0db6288b74bc4b843a1b8a5b443a2"},
		{"모델", "안녕하세요, 세계", "사용자", "8a4481b22da0cea585294b9ddce615388b3df7573ee08ccaeecef7c7ab4c2f2d"},
		{"m", "🙂 👩\u200d👩\u200d👧", "u", "e97c2047763a5cb4a2279156edba1f2fbfbd34624ffc34b80e276ad02baf278f"},
		{"m", `say "hi" \ 'there' a/b`, "u", "c2d442d6b45c1dd929ec4201983a4107576eebd8c97a6c91131dbd7ec749b375"},
		{"m", "<b>&amp;</b> 1+1;2 %20", "u", "d2cec08b9034012768a584f8af52c391ead3bb154704d34681349ba92846622e"},
		{"m", "a\nb\r\tc\b\f", "u", "1004b83c57cb9c3edd530cf9e9e9a74cb9eca11da2d33ac10bc82cfd35906934"},
		{"m", "a\u2028b\u2029", "u", "f31af2c3e07b464091edd9ac8254941a3c6dae51af0788ec04db0fd06fbb817f"},
		{"m", "a\x7fb\u0080\u00a0\ufffd\ufeff", "u", "de761485ca6dff5a687cff241b37b19a6e69456859603fa774971f8efa616e8b"},
		{"m", "\x00\x01\x0b\x1f", "u", "b59c323d3fcc218d22bcc5b1087ee5c567380408241e6e587b8fa09d1608e7d7"},
	} {
		var byBody celeryAnswer
		server.Do(http.MethodPost, "/llm/submit", map[string]string{"model": c.model, "prompt": c.prompt, "user_id": c.user}).Want(http.StatusOK).Into(&byBody)
		if byQuery := celerySubmit(server.Client, c.model, c.prompt, c.user); byQuery.JobKey != "job:"+c.hash || byBody.JobKey != byQuery.JobKey {
			t.Errorf("%q has the keys %s and %s, want job:%s", c.prompt, byQuery.JobKey, byBody.JobKey, c.hash)
		}
	}
}

func TestFiftyRacingPromptsAreOneJobAndOneCall(t *testing.T) {
	t.Parallel()
	server, fake := startCelery(t)
	server.Pause("llm", true)
	answers := make([]celeryAnswer, 50)
	var racers sync.WaitGroup
	for i := range answers {
		racers.Go(func() { answers[i] = celerySubmit(server.Client, "m", "안녕", "kim") })
	}
	racers.Wait()
	first := answers[0]
	for _, answer := range answers {
		if answer.Status != "queued" || answer.TaskID != first.TaskID {
			t.Fatalf("got %+v and %+v", first, answer)
		}
	}
	if status := celeryResult(server.Client, first.JobKey).Status; status != "pending" {
		t.Errorf("a queued job is %q", status)
	}

	server.Pause("llm", false)
	done, again := server.Await(first.TaskID, job.Done), celerySubmit(server.Client, "m", "안녕", "kim")
	if done.Tenant != "kim" || again.Status != "done" || again.TaskID != "" || fake.Count() != 1 {
		t.Errorf("tenant %q, then %+v, after %d calls", done.Tenant, again, fake.Count())
	}
	if sent, _ := json.Marshal(kit.Decode[any](t, fake.Calls()[0].Body)); string(sent) != `{"messages":[{"content":"안녕","role":"user"}],"model":"m","temperature":0.2}` {
		t.Errorf("the provider got %s", sent)
	}
}

func TestCeleryResultHasTheRecipesShape(t *testing.T) {
	t.Parallel()
	server, _ := startCelery(t)
	for _, client := range []kit.Client{server.Client, keyFor(server.Client, "tenant", "acme")} {
		submitted := celerySubmit(client, "m", strings.Repeat("long ", 10_000), "kim")
		client.Await(submitted.TaskID, job.Done)
		answer := celeryResult(client, submitted.JobKey)
		result := answer.Result
		if answer.Status != "done" || len(result) != 5 || string(result["job_key"]) != `"`+submitted.JobKey+`"` || string(result["model"]) != `"m"` ||
			string(result["user_id"]) != `"kim"` || !strings.Contains(string(result["output"]), "Hello there") || result["latency_sec"] == nil {
			t.Errorf("the answer is %s, with %s", answer.Status, result)
		}
	}
}

func TestFailedPromptSaysSoAndRunsAgainWhenSubmittedAgain(t *testing.T) {
	t.Parallel()
	server, fake := startCelery(t)
	fake.Behave(fakeprovider.Always(notToday))
	first := celerySubmit(server.Client, "m", "p", "u")
	server.Await(first.TaskID, job.Failed)
	if answer := celeryResult(server.Client, first.JobKey); answer.Status != "failed" || !strings.Contains(answer.Error.Message, "not today") {
		t.Errorf("the answer is %+v", answer)
	}
	fake.Behave(greet)
	server.Await(celerySubmit(server.Client, "m", "p", "u").TaskID, job.Done)
	server.Do(http.MethodDelete, "/v1/jobs/"+first.TaskID, nil).Want(http.StatusNoContent)
	if status := celeryResult(server.Client, first.JobKey).Status; status != "done" {
		t.Errorf("the second job is %q", status)
	}
}

func TestBadPromptRequestNamesItsParameter(t *testing.T) {
	t.Parallel()
	server, _ := startCelery(t)
	for query, field := range map[string]string{
		"prompt=p&user_id=u": "model", "model=m&user_id=u": "prompt", "model=m&prompt=p": "user_id", "model=m&prompt=%ff&user_id=u": "prompt",
		"model=m&prompt=p&user_id=" + strings.Repeat("u", 257): "user_id", "model=m&prompt=p&user_id=u&temperature=1": "temperature",
	} {
		server.Do(http.MethodPost, "/llm/submit?"+query, nil).RefusedFor(http.StatusUnprocessableEntity, field)
	}
	server.Do(http.MethodPost, "/llm/submit?model=a", `{"model":"b","prompt":"p","user_id":"u"}`).RefusedFor(http.StatusUnprocessableEntity, "model")
	wantListed(t, server.Client, "")
}
