package ui_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

// startRefusing has a provider llm, which refuses each call with its prompt as the message.
func startRefusing(t *testing.T) (*testapp.Server, *fakeprovider.Server) {
	provider := fakeprovider.ForTest(t, func(call fakeprovider.Call) fakeprovider.Reply {
		return fakeprovider.Reply{Status: http.StatusBadRequest, Message: call.Prompt}
	})
	return startWithProviders(t, map[string]config.Provider{"llm": {URL: provider.URL()}}), provider
}

func failWith(server *testapp.Server, messages ...string) (ids []string) {
	for _, message := range messages {
		ids = append(ids, server.Await(server.Submit(chatJob("llm", "acme", message)).ID, job.Failed).ID)
	}
	return ids
}

func TestFailuresHaveARowForEachFaultAndNoneForWhatFollowed(t *testing.T) {
	t.Parallel()
	server, provider := startRefusing(t)
	tools := failWith(server, "tool 17 is unknown", "tool 204 is unknown")
	schema := failWith(server, "the schema is wrong")[0]
	last := schema
	for _, queue := range []string{"echo", "http", "email"} {
		last = server.Await(server.Submit(map[string]any{"kind": "echo", "tenant": "acme", "queue": queue, "input": 1, "after": []string{last}}).ID, job.Failed).ID
	}

	b := openTab(t, server.Client)
	b.goTo("jobs/" + last)
	b.see(".banner", "dependency_failed")
	b.wantNone(".heading button")
	b.goTo("failures")
	b.see("tbody tr:first-child", "bad_request", "2", "tool 204 is unknown")
	b.see("tbody tr:nth-child(2):last-child", "the schema is wrong", "3 more jobs failed")
	b.fits("faults")

	provider.Behave(fakeprovider.Always(fakeprovider.Reply{}))
	b.press("tbody tr:last-child", "Redrive")
	b.see("dialog", "Redrive 1 job?", "the schema is wrong")
	b.press("dialog", "Redrive")
	b.see(".notice.good", "Queued 1 job again")
	kit.Eventually(t, "the last dependant is done", func() bool { return server.Job(last).State == job.Done })
	for _, id := range tools {
		server.Await(id, job.Failed)
	}

	// A dependant whose cause is gone can only be listed.
	orphan := server.Await(server.Submit(map[string]any{"kind": "echo", "tenant": "acme", "input": 1, "after": tools[:1]}).ID, job.Failed)
	server.Do(http.MethodDelete, "/v1/jobs/"+tools[0], nil).Want(http.StatusNoContent)
	b.see(row("dependency_failed"), orphan.ID, "failed first")
	b.wantNone(row("dependency_failed") + " button")
}

func TestConfirmedRedriveOrRetryRunsNoMoreThanItSaid(t *testing.T) {
	t.Parallel()
	server, provider := startRefusing(t)
	counted := failWith(server, "broken", "broken", "broken")
	b := openTab(t, server.Client)
	b.goTo("failures")
	b.press(row("llm bad_request"), "Redrive")
	b.see("dialog", "Redrive 3 jobs?")
	failWith(server, "broken", "broken")
	server.Do(http.MethodDelete, "/v1/jobs/"+counted[0], nil).Want(http.StatusNoContent)
	b.press("dialog", "Redrive")
	b.see(".notice.warn", "Queued 2 of 3 jobs again")
	b.press(".notice", "Dismiss")

	late := make(chan struct{})
	provider.Behave(func(call fakeprovider.Call) fakeprovider.Reply {
		if call.Prompt == "late" {
			return fakeprovider.Reply{Hold: late, Status: http.StatusBadRequest}
		}
		return map[bool]fakeprovider.Reply{true: fakeprovider.BadRequest()}[call.Try == 1]
	})
	var batch struct {
		ID     string
		Counts struct{ Done, Failed int }
	}
	wantLines := func(done, failed int) {
		t.Helper()
		kit.Eventually(t, "the lines have ended so", func() bool {
			server.Get("/v1/batches/"+batch.ID, &batch)
			return batch.Counts.Done == done && batch.Counts.Failed == failed
		})
	}
	lines := strings.Join([]string{chatJob("llm", "acme", "late"), chatJob("llm", "acme", "early")}, "\n")
	server.Do(http.MethodPost, "/v1/batches?tenant=acme", lines, "Content-Type", "application/x-ndjson").Want(http.StatusAccepted).Into(&batch)
	b.goTo("batches")
	b.press(row(batch.ID), "Retry failed")
	b.see("dialog", "Retry 1 failed job?")
	close(late)
	wantLines(0, 2)
	b.press("dialog", "Retry failed")
	wantLines(1, 1)
	if calls := [2]int{len(provider.CallsFor("broken")), len(provider.CallsFor("late"))}; calls != [2]int{7, 1} {
		t.Errorf("the provider got %v calls, want 7 for the jobs and 1 for the late line", calls)
	}
}

func TestWorkThatMayHaveBeenDoneIsRepeatedOnlyAfterAWarning(t *testing.T) {
	t.Parallel()
	hangsUp := kit.Serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	server := startKeyed(t, testapp.Settings(t))
	lost := server.Await(server.Submit(map[string]any{"kind": "http.request", "input": map[string]string{"method": "POST", "url": hangsUp}}).ID, job.Failed)
	b := openTab(t, server.Client)
	b.goTo("failures")
	b.press(row("http outcome_unknown"), "Redrive")
	b.see("dialog .banner.warn", "done twice")
	b.shoot("twice")
	b.goTo("jobs/" + lost.ID)
	b.press(".heading", "Retry")
	b.see("dialog .banner.warn", "done twice")
}

func TestKeyThatIsKeptToSomeKindsIsOfferedNoRedrive(t *testing.T) {
	t.Parallel()
	server, _ := startRefusing(t)
	failWith(server, "broken")
	var narrow struct{ Key string }
	server.Do(http.MethodPost, "/v1/keys", `{"role":"service","kinds":["echo"]}`).Want(http.StatusCreated).Into(&narrow)
	b := openTab(t, server.As(narrow.Key))
	b.goTo("failures")
	b.see(row("llm bad_request"))
	b.wantNone("main button")
}
