package api_test

import (
	"net/http"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

type queueLimits struct {
	Paused            bool
	Concurrency       int
	TenantConcurrency int `json:"tenant_concurrency"`
	RequestsPerMinute int `json:"requests_per_minute"`
	TokensPerMinute   int `json:"tokens_per_minute"`
}

func wantRedriven(t *testing.T, client kit.Client, queue, filter string, want int) {
	t.Helper()
	var answer struct{ Retried int }
	if client.Do(http.MethodPost, "/v1/queues/"+queue+"/redrive", filter).Want(http.StatusOK).Into(&answer); answer.Retried != want {
		t.Errorf("the filter %q retried %d jobs, want %d", filter, answer.Retried, want)
	}
}

func TestPatchOverridesLimitsAndNullRestoresThem(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, func(s *config.Settings) {
		s.File.Queues = map[string]config.Limits{"echo": {Concurrency: 7, RequestsPerMinute: 600}}
	})
	for _, step := range []struct {
		patch string
		want  queueLimits
	}{
		{`{}`, queueLimits{Concurrency: 7, RequestsPerMinute: 600}},
		{`{"concurrency":2,"tenant_concurrency":1,"paused":true}`, queueLimits{Paused: true, Concurrency: 2, TenantConcurrency: 1, RequestsPerMinute: 600}},
		{`{"requests_per_minute":0,"tokens_per_minute":1000000000}`, queueLimits{Paused: true, Concurrency: 2, TenantConcurrency: 1, TokensPerMinute: 1e9}},
		{`{"concurrency":null,"requests_per_minute":null,"tokens_per_minute":null,"paused":null}`, queueLimits{Concurrency: 7, TenantConcurrency: 1, RequestsPerMinute: 600}},
	} {
		var got queueLimits
		if server.Do(http.MethodPatch, "/v1/queues/echo", step.patch).Want(http.StatusOK).Into(&got); got != step.want {
			t.Errorf("after %s: %+v, want %+v", step.patch, got, step.want)
		}
	}
	for patch, field := range map[string]string{
		`{"paused":true,"concurrency":0}`: "concurrency", `{"tokens_per_minute":-1}`: "tokens_per_minute", `{"concurrency":"4"}`: "concurrency",
		`{"paused":1}`: "paused", `{"max_backlog":1}`: "max_backlog", `{"requests_per_minute":1000000001}`: "requests_per_minute",
	} {
		server.Do(http.MethodPatch, "/v1/queues/echo", patch).RefusedFor(http.StatusUnprocessableEntity, field)
	}
	server.Do(http.MethodPatch, "/v1/queues/nowhere", `{"paused":true}`).RefusedFor(http.StatusNotFound, "")
	server.Await(server.Submit(echoJob("1")).ID, job.Done)
}

func TestPausedQueueCountsWhatItHoldsAndThenRunsIt(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	server.Await(server.Submit(echoJob("1")).ID, job.Done)
	server.Pause("echo", true)
	held := server.Submit(echoJob("2"))
	var queue struct {
		Counts  map[string]int
		Oldest  float64 `json:"oldest_queued_seconds"`
		Waiting job.Waiting
		Circuit struct{ State string }
	}
	kit.Eventually(t, "the queued job has an age", func() bool {
		server.Do(http.MethodGet, "/v1/queues/echo", nil).Want(http.StatusOK).Into(&queue)
		return queue.Oldest > 0
	})
	if queue.Counts["queued"] != 1 || queue.Counts["done"] != 1 || queue.Waiting.Reason != job.ReasonPaused || queue.Circuit.State != "closed" {
		t.Errorf("the queue is %+v", queue)
	}
	server.Pause("echo", false)
	server.Await(held.ID, job.Done)
}

func TestRedriveRetriesOnlyWhatItsFilterSelects(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil, puppetKind("puppet.act"), puppetKind("puppet.other"))
	fail := func(kind, tenant, code string) string {
		return server.Await(server.Submit(map[string]any{"kind": kind, "tenant": tenant, "input": puppetInput{Fail: code}}).ID, job.Failed).ID
	}
	byCodeAndTenant, byCode, byKind := fail("puppet.act", "a", "broken"), fail("puppet.act", "b", "broken"), fail("puppet.other", "b", "jammed")
	byTenant, last := fail("puppet.act", "a", "jammed"), fail("puppet.act", "c", "jammed")
	server.Pause("puppet", true)

	for _, step := range []struct{ filter, id string }{
		{`{"code":"broken","tenant":"a"}`, byCodeAndTenant}, {`{"code":"broken"}`, byCode}, {`{"kind":"puppet.other"}`, byKind}, {`{"tenant":"a"}`, byTenant}, {``, last},
	} {
		wantRedriven(t, server.Client, "puppet", step.filter, 1)
		if state := server.Job(step.id).State; state != job.Queued {
			t.Errorf("the filter %q left its job %s", step.filter, state)
		}
	}
	server.Do(http.MethodPost, "/v1/queues/puppet/redrive", `{"cause":"x"}`).RefusedFor(http.StatusUnprocessableEntity, "cause")
	server.Do(http.MethodPost, "/v1/queues/nowhere/redrive", nil).RefusedFor(http.StatusNotFound, "")
}
