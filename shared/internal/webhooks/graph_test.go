package webhooks_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

func node(name, order string, after ...string) submit.Node {
	request := do(order, "")
	request.After = after
	return submit.Node{Name: name, Request: request}
}

func submitGraph(client kit.Client, url string, status int, jobs ...submit.Node) (made submit.SubmittedGraph) {
	client.T.Helper()
	client.Do(http.MethodPost, "/v1/graphs", submit.Graph{Jobs: jobs, CallbackURL: url, IdempotencyKey: "sale"}).Want(status).Into(&made)
	return made
}

func TestGraphCallsBackOnceWithItsResults(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t, nil)
	server, _ := start(t)
	jobs := []submit.Node{node("file", "save"), node("last", "fine", "file")}
	for i := len(jobs); i < 200; i++ {
		jobs = append(jobs, node(fmt.Sprint("many", i), strings.Repeat("x", 200)))
	}
	made := submitGraph(server.Client, hook.url, http.StatusAccepted, jobs...)
	m := hook.next(server.Client)
	if again := submitGraph(server.Client, hook.url, http.StatusOK, jobs...); m.Type != "graph.done" || m.Data.ID != made.ID || again.ID != made.ID {
		t.Fatalf("%s and %s gave %.300s", made.ID, again.ID, m.body)
	}
	bytes := 0
	for name, id := range made.Jobs {
		got := m.Data.Jobs[name]
		if bytes += len(got.Result); got.ID != id || got.State != "done" || got.ResultOmitted != (got.Result == nil) {
			t.Errorf("%s is %+v", name, got)
		}
	}
	file := server.As("").Do(http.MethodGet, kit.Decode[job.File](t, m.Data.Jobs["file"].Result).URL, nil).Body
	if string(file) != "saved" || bytes < 15<<10 || bytes > 17<<10 {
		t.Errorf("the file is %q, and the results have %d bytes", file, bytes)
	}
	hook.wantNoMore(server.Client)
	server.Do(http.MethodPost, "/v1/graphs", submit.Graph{Jobs: jobs, CallbackURL: "nowhere"}).RefusedFor(http.StatusUnprocessableEntity, "callback_url")
}

func TestFailedGraphWaitsForItsOtherJobsAndEndsAgainAfterARetry(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t, nil)
	server, _ := start(t)
	var key struct{ Key string }
	server.Do(http.MethodPost, "/v1/keys", `{"tenant":"acme","kinds":["test.do","echo"]}`).Into(&key)
	tenant := server.As(key.Key)
	server.Pause("echo", true)
	slow := submit.Node{Name: "slow", Request: job.Request{Kind: "echo", Input: kit.Encode(1)}}
	made := submitGraph(tenant, hook.url, http.StatusAccepted, node("first", "fail first"), node("second", "fine", "first"), slow)
	tenant.Await(made.Jobs["second"], job.Failed)
	if graph := tenant.Job(made.ID); graph.State != job.Queued {
		t.Fatalf("with a job still to run, the graph is %s", graph.State)
	}

	server.Pause("echo", false)
	m := hook.next(tenant)
	if jobs := m.Data.Jobs; m.Type != "graph.failed" || !strings.Contains(m.Data.Error.Message, "it broke") ||
		jobs["first"].Error.Code != "broken" || jobs["second"].Error.Code != "dependency_failed" || jobs["slow"].State != "done" {
		t.Fatalf("got %s", m.body)
	}
	post(tenant, made.Jobs["first"], "retry")
	if m = hook.next(tenant); m.Type != "graph.done" || m.id() != "msg_"+made.ID+"_2" || string(m.Data.Jobs["second"].Result) != `"fine"` {
		t.Errorf("%s is %s", m.id(), m.body)
	}
	hook.wantNoMore(server.Client)
}

func TestGraphWaitsAgainForAJobThatIsRetriedMeanwhile(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t, nil)
	server, _ := start(t)
	made := submitGraph(server.Client, hook.url, http.StatusAccepted, node("a", "hang"), node("b", "hang"))
	post(server.Client, made.Jobs["a"], "cancel")
	post(server.Client, made.Jobs["a"], "retry")
	post(server.Client, made.Jobs["b"], "cancel")
	if graph := server.Job(made.ID); graph.State != job.Queued {
		t.Fatalf("with a job still running, the graph is %s", graph.State)
	}
	server.Do(http.MethodDelete, "/v1/jobs/"+made.Jobs["a"], nil).Want(http.StatusNoContent)
	if m := hook.next(server.Client); m.Type != "graph.cancelled" || m.Data.Jobs["a"].Error.Code != "deleted" || m.Data.Jobs["b"].State != "cancelled" {
		t.Errorf("got %s", m.body)
	}
	hook.wantNoMore(server.Client)
}
