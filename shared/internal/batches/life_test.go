package batches_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

func (s *sluice) act(id, action string) kit.Reply {
	s.T.Helper()
	return s.Do(http.MethodPost, "/v1/batches/"+id+"/"+action, nil)
}

func TestCountsAreLiveAndTheEndCallsBackOnce(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	query, next := listen(t)
	id := s.submit(query, testLines("ok", "hold", "flaky", "hold")+`{"kind":"echo","input":1,"delay":"1h"}`).ID
	if found := s.awaitCounts(id, queue.Counts{Queued: 1, Running: 2, Done: 1, Failed: 1}); found.State != queue.BatchRunning || found.Total != 5 {
		t.Fatalf("%+v", found)
	}
	var states []job.State
	for _, result := range s.results(id, "") {
		states = append(states, result.State)
	}
	if !slices.Equal(states, []job.State{job.Done, job.Running, job.Failed, job.Running, job.Queued}) {
		t.Errorf("the results so far are %v", states)
	}
	s.Do(http.MethodPost, "/v1/jobs/"+queue.LineID(id, 5)+"/cancel", nil).Want(http.StatusOK)
	s.release()
	final := queue.Counts{Done: 3, Failed: 1, Cancelled: 1}
	s.awaitEnd(id, queue.BatchDone, final)
	if got := next(); got.Type != "batch.done" || got.Data.ID != id || got.Data.Counts != final {
		t.Errorf("the callback is %+v", got)
	}
	s.Await(strings.TrimPrefix(id, "batch_"), job.Done)
	if callbacks := s.jobsIn("webhook"); len(callbacks) != 1 {
		t.Errorf("%d callbacks were queued", len(callbacks))
	}
	s.act(id, "cancel").Want(http.StatusConflict)
}

func TestABatchDoesNotEndWhileItsLoaderWaitsForRoom(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	settings.File.Queues = map[string]config.Limits{"echo": {MaxBacklog: 150}}
	s := start(t, settings)
	query, next := listen(t)
	s.Pause("echo", true)
	id := s.submit(query, s.upload(echoLines(260))).ID
	if found := s.awaitCounts(id, queue.Counts{Queued: 150}); found.State != queue.BatchLoading || found.Loaded != 150 || found.Total != 260 {
		t.Fatalf("%+v", found)
	}
	s.act(id, "retry").Want(http.StatusConflict)
	s.Pause("echo", false)
	s.wantEchoes(id, 260)
	if got := next(); got.Data.Counts.Done != 260 || len(s.jobsIn("webhook")) != 1 {
		t.Errorf("the first of %d callbacks is %+v", len(s.jobsIn("webhook")), got)
	}
}

func TestCancelStopsEveryUnfinishedLineAndKeepsResults(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	settings.File.Queues = map[string]config.Limits{"test": {Concurrency: 2}}
	s := start(t, settings)
	query, next := listen(t)
	id := s.submit(query, testLines("ok", "hold", "hold")+strings.Repeat(testLines("never"), 900)).ID
	s.awaitCounts(id, queue.Counts{Done: 1, Running: 2, Queued: 900})
	kit.Eventually(t, "both held lines have begun", func() bool { return s.runs.Load() == 3 })
	var begun batch
	if s.act(id, "cancel").Want(http.StatusOK).Into(&begun); begun.State != queue.BatchCancelled || begun.Counts.Queued < 500 {
		t.Errorf("one script should cancel only a piece, and left %+v", begun)
	}
	s.act(id, "cancel").Want(http.StatusOK)
	s.awaitEnd(id, queue.BatchCancelled, queue.Counts{Done: 1, Cancelled: 902})
	if results := s.results(id, "?limit=2"); string(results[0].Result) != `"ok"` || results[1].Error.Code != "cancelled" || s.runs.Load() != 3 {
		t.Errorf("%d runs, and the results begin %+v", s.runs.Load(), results)
	}
	if got := next(); got.Type != "batch.cancelled" || len(s.jobsIn("webhook")) != 1 {
		t.Errorf("the callback is %+v", got)
	}
	s.act(id, "retry").Want(http.StatusConflict)
	s.Do(http.MethodPost, "/v1/jobs/"+queue.LineID(id, 9)+"/retry", nil).Want(http.StatusConflict)
}

func TestCancelStopsALoad(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	settings.File.Queues = map[string]config.Limits{"echo": {MaxBacklog: 10}}
	s := start(t, settings)
	s.Pause("echo", true)
	id := s.submit("", s.upload(echoLines(50))).ID
	s.awaitCounts(id, queue.Counts{Queued: 10})
	s.act(id, "cancel").Want(http.StatusOK)
	s.awaitEnd(id, queue.BatchCancelled, queue.Counts{Cancelled: 10})
	s.Await(strings.TrimPrefix(id, "batch_"), job.Cancelled)
}

func TestRetryRunsOnlyTheFailedLines(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	query, next := listen(t)
	id := s.submit(query, strings.Repeat(testLines("ok", "flaky"), 200)).ID
	s.awaitEnd(id, queue.BatchDone, queue.Counts{Done: 200, Failed: 200})
	next()
	s.mended.Store(true)
	var retried batch
	if s.act(id, "retry").Want(http.StatusOK).Into(&retried); retried.State != queue.BatchRunning || retried.FinishedAt != "" {
		t.Errorf("after the retry: %+v", retried)
	}
	s.awaitEnd(id, queue.BatchDone, queue.Counts{Done: 400})
	if got := next(); got.Data.Counts.Done != 400 || s.runs.Load() != 600 {
		t.Errorf("%d runs, and the second callback is %+v", s.runs.Load(), got)
	}
	if s.act(id, "retry").Want(http.StatusOK).Into(&retried); retried.State != queue.BatchDone || len(s.jobsIn("webhook")) != 2 {
		t.Errorf("with nothing to retry: %+v, %d callbacks", retried, len(s.jobsIn("webhook")))
	}
}

func TestLargeResultsComeInInputOrderWholeOrInParts(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	input := func(n int) string { return fmt.Sprintf(`"%d%s"`, n, strings.Repeat("한", n%3*20_000)) }
	var text strings.Builder
	for n := range 130 {
		// The first lines finish last.
		fmt.Fprintf(&text, `{"kind":"echo","delay":"%dms","input":%s}`+"\n", 5*(130-n), input(n))
	}
	id := s.submit("", s.upload(text.String())).ID
	s.awaitEnd(id, queue.BatchDone, queue.Counts{Done: 130})
	for query, want := range map[string][2]int{"": {0, 130}, "?offset=95&limit=10": {95, 10}, "?offset=128&limit=10": {128, 2}, "?offset=130": {130, 0}} {
		results := s.results(id, query)
		if len(results) != want[1] {
			t.Errorf("%q gives %d results", query, len(results))
		}
		for i, result := range results {
			if string(result.Result) != input(want[0]+i) {
				t.Fatalf("%q: result %d is %.20s", query, i, result.Result)
			}
		}
	}
	s.Do(http.MethodDelete, "/v1/jobs/"+queue.LineID(id, 2), nil).Want(http.StatusNoContent)
	if results := s.results(id, "?limit=3"); results[1].Error.Code != "deleted" || string(results[2].Result) != input(2) {
		t.Errorf("after a delete, the second result is %+v", results[1])
	}
}

func TestResultsAreKeptFromTheBatchsEndAndThenLeaveNothing(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	s := start(t, settings)
	large := `{"kind":"echo","input":"` + strings.Repeat("x", 50_000) + "\"}\n"
	id := s.submit("?keep=500ms", echoLines(200)+large+testLines("flaky", "hold"), "Idempotency-Key", "k").ID
	s.awaitCounts(id, queue.Counts{Done: 201, Failed: 1, Running: 1})
	later := s.Submit(map[string]any{"kind": "echo", "input": 1, "keep": "500ms"})
	kit.Eventually(t, "a job that finished later has expired", func() bool {
		return s.Do(http.MethodGet, "/v1/jobs/"+later.ID, nil).Status == http.StatusNotFound
	})
	if results := s.results(id, ""); string(results[0].Result) != "1" || len(results[200].Result) != 50_002 || results[201].State != job.Failed {
		t.Fatalf("an early result is gone: %+v", results[0])
	}
	released := time.Now()
	s.release()
	kit.Eventually(t, "the batch has expired", func() bool { return s.Do(http.MethodGet, "/v1/batches/"+id, nil).Status == http.StatusNotFound })
	if kept := time.Since(released); kept < 490*time.Millisecond {
		t.Errorf("it was kept for only %s", kept)
	}
	client := kit.Connect(t, settings.RedisURL)
	kit.Eventually(t, "no key or blob of it is left", func() bool {
		keys, err := client.Keys(t.Context(), "*").Result()
		blobs, _ := filepath.Glob(filepath.Join(settings.DataDir, "*", "*", "*", "*"))
		return err == nil && len(blobs) == 0 && !slices.ContainsFunc(keys, func(key string) bool {
			return strings.Contains(key, strings.TrimPrefix(id, "batch_")) || strings.Contains(key, ":batches") || strings.Contains(key, ":dedupe:")
		})
	})
}

func TestARejectedBatchsKeyIsFreeOnceItHasExpired(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	query, next := listen(t)
	id := s.submit(query+"&keep=1s", s.upload("oops"), "Idempotency-Key", "k").ID
	if got := next(); got.Type != "batch.rejected" {
		t.Errorf("the callback is %+v", got)
	}
	kit.Eventually(t, "the batch has expired", func() bool { return s.Do(http.MethodGet, "/v1/batches/"+id, nil).Status == http.StatusNotFound })
	s.submit("", echoLines(1), "Idempotency-Key", "k")
}

func TestAJobWaitsForABatchAndMergesItsResults(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	id := s.submit("", testLines("hold", "flaky", "last")).ID
	plain := s.Submit(map[string]any{"kind": "echo", "input": 1, "after": []string{id}})
	merge := s.Submit(map[string]any{"kind": "echo", "after": []string{id}, "input": map[string]any{"$join": []any{map[string]string{"$result": id}}, "with": "+"}})
	if merge.Waiting == nil || merge.Waiting.Reason != job.ReasonDependencies {
		t.Fatalf("it waits for %+v", merge.Waiting)
	}
	s.release()
	s.Await(plain.ID, job.Done)
	if failed := s.Await(merge.ID, job.Failed); failed.Error.Code != "invalid_reference" || !strings.Contains(failed.Error.Message, queue.LineID(id, 2)+" is failed") {
		t.Errorf("with a failed line: %+v", failed.Error)
	}
	s.mended.Store(true)
	s.act(id, "retry").Want(http.StatusOK)
	s.Do(http.MethodPost, "/v1/jobs/"+merge.ID+"/retry", nil).Want(http.StatusOK)
	if result := s.Await(merge.ID, job.Done).Result; string(result) != `"hold+flaky+last"` {
		t.Errorf("merged %s", result)
	}
}

func TestACancelledOrRejectedBatchEndsItsDependants(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	s.Pause("batch", true)
	cancelled, rejected := s.submit("", testLines("hold")).ID, s.submit("", s.upload("oops")).ID
	first := s.Submit(map[string]any{"kind": "echo", "input": 1, "after": []string{cancelled}})
	second := s.Submit(map[string]any{"kind": "echo", "input": 1, "after": []string{rejected}})
	s.Pause("batch", false)
	s.act(cancelled, "cancel").Want(http.StatusOK)
	if e := s.Await(first.ID, job.Cancelled).Error; e.Code != "dependency_cancelled" {
		t.Errorf("after a cancelled batch: %+v", e)
	}
	if e := s.Await(second.ID, job.Failed).Error; e.Code != "dependency_failed" || !strings.HasPrefix(e.Message, rejected+" failed with invalid_line: line 1") {
		t.Errorf("after a rejected batch: %+v", e)
	}
}

func TestAParentOfManyLinesEndsRevivesAndReleasesThemAll(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	s.Pause("test", true)
	parent := s.Submit(map[string]any{"kind": "test", "input": "flaky"})
	id := s.submit("", strings.Repeat(`{"kind":"echo","input":1,"after":["`+parent.ID+"\"]}\n", 700)).ID
	s.awaitCounts(id, queue.Counts{Queued: 700})
	s.Pause("test", false)
	s.awaitEnd(id, queue.BatchDone, queue.Counts{Failed: 700})
	s.mended.Store(true)
	s.Do(http.MethodPost, "/v1/jobs/"+parent.ID+"/retry", nil).Want(http.StatusOK)
	s.awaitCounts(id, queue.Counts{Done: 700})
}
