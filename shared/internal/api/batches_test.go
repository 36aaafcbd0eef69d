package api_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
)

const batchLine = `{"kind":"echo","input":1,"delay":"1h"}`

func batchOf(client kit.Client, headers ...string) (id string) {
	client.T.Helper()
	var batch struct{ ID string }
	client.Do(http.MethodPost, "/v1/batches", batchLine, headers...).Want(http.StatusAccepted).Into(&batch)
	return batch.ID
}

func init() {
	for _, pattern := range []string{"GET /v1/batches/{id}", "GET /v1/batches/{id}/results", "POST /v1/batches/{id}/cancel", "POST /v1/batches/{id}/retry", "DELETE /v1/batches/{id}"} {
		isolate(pattern, func(t *testing.T, w world) {
			id := batchOf(w.owner)
			method, path, _ := strings.Cut(strings.Replace(pattern, "{id}", id, 1), " ")
			w.stranger.Do(method, path, nil).RefusedFor(http.StatusNotFound, "")
			var batch struct{ State string }
			if w.owner.Do(http.MethodGet, "/v1/batches/"+id, nil).Into(&batch); batch.State != "running" {
				t.Errorf("the batch is %s", batch.State)
			}
			want := http.StatusOK
			if method == http.MethodDelete {
				want = http.StatusNoContent
			}
			w.owner.Do(method, path, nil).Want(want)
		})
	}
	isolate("GET /v1/batches", func(t *testing.T, w world) {
		id := batchOf(w.owner)
		own, other := w.owner.Do(http.MethodGet, "/v1/batches", nil).Body, w.stranger.Do(http.MethodGet, "/v1/batches", nil).Want(http.StatusOK).Body
		if !strings.Contains(string(own), id) || strings.Contains(string(other), id) {
			t.Errorf("the owner sees %s, and the stranger %s", own, other)
		}
		w.stranger.Do(http.MethodGet, "/v1/batches?tenant="+w.ownerTenant, nil).Want(http.StatusNotFound)
	})
	isolate("POST /v1/batches", func(t *testing.T, w world) {
		id := batchOf(w.owner, "Idempotency-Key", "k")
		batchOf(w.stranger, "Idempotency-Key", "k")
		source := w.owner.Upload(batchLine)
		w.stranger.Do(http.MethodPost, "/v1/batches", map[string]string{"source": source}).RefusedFor(http.StatusUnprocessableEntity, "source")
		w.stranger.Do(http.MethodPost, "/v1/batches?tenant="+w.ownerTenant, batchLine).RefusedFor(http.StatusForbidden, "tenant")
		w.stranger.Do(http.MethodPost, "/v1/batches", `{"kind":"echo","input":1,"tenant":"`+w.ownerTenant+`"}`).Want(http.StatusForbidden)
		w.stranger.Do(http.MethodPost, "/v1/batches", `{"kind":"echo","input":1,"after":["`+id+`"]}`).Want(http.StatusUnprocessableEntity)
	})
	isolate("POST /v1/graphs", func(t *testing.T, w world) {
		graph := `{"jobs":[{"name":"a","kind":"echo","input":1,"after":["` + w.owner.Submit(heldJob()).ID + `"]}]}`
		w.owner.Do(http.MethodPost, "/v1/graphs", graph, "Idempotency-Key", "k").Want(http.StatusAccepted)
		w.stranger.Do(http.MethodPost, "/v1/graphs", graph, "Idempotency-Key", "k").RefusedFor(http.StatusUnprocessableEntity, "jobs[0].after")
		asOwner := strings.Replace(graph, `"name"`, `"tenant":"`+w.ownerTenant+`","name"`, 1)
		w.stranger.Do(http.MethodPost, "/v1/graphs", asOwner).RefusedFor(http.StatusForbidden, "jobs[0].tenant")
	})
}

func TestAKeysKindsHoldInBatchesGraphsAndSchedules(t *testing.T) {
	t.Parallel()
	limited := keyFor(startKeyed(t, nil).Client, "tenant", "acme", "llm.chat")
	limited.Do(http.MethodPost, "/v1/batches", batchLine).Want(http.StatusForbidden)
	limited.Do(http.MethodPost, "/v1/graphs", `{"jobs":[{"name":"a","kind":"echo","input":1}]}`).Want(http.StatusForbidden)
	limited.Do(http.MethodPut, "/v1/schedules/s", `{"cron":"@daily","job":`+batchLine+`}`).Want(http.StatusForbidden)
	limited.Do(http.MethodPut, "/v1/schedules/s", `{"cron":"@daily","batch":{"lines":[`+batchLine+`]}}`).Want(http.StatusForbidden)

	source := limited.Upload(batchLine)
	var batch struct {
		ID, State string
		Error     struct{ Message string }
	}
	limited.Do(http.MethodPost, "/v1/batches", map[string]string{"source": source}).Want(http.StatusAccepted).Into(&batch)
	kit.Eventually(t, "the file has been read", func() bool {
		limited.Do(http.MethodGet, "/v1/batches/"+batch.ID, nil).Into(&batch)
		return batch.State != "loading"
	})
	if batch.State != "rejected" || batch.Error.Message != "line 1: kind: this key may run only llm.chat" {
		t.Errorf("the uploaded batch is %+v", batch)
	}
}

func TestWaitForABatchEndsWithItAndCountsAgainstTheCap(t *testing.T) {
	t.Parallel()
	var redisURL string
	admin := startKeyed(t, func(s *config.Settings) { s.File.MaxWaits, redisURL = 1, s.RedisURL }).Client
	redis := kit.Connect(t, redisURL)
	admin.Pause("batch", true)
	bad := kit.Decode[struct{ ID string }](t, admin.Do(http.MethodPost, "/v1/batches", map[string]string{"source": admin.Upload("oops")}).Body).ID
	cancelled, deleted := batchOf(admin), batchOf(admin)
	if reply := admin.Do(http.MethodGet, "/v1/batches/"+cancelled+"?wait=50ms", nil).Want(http.StatusOK); !strings.Contains(string(reply.Body), `"state":"running"`) {
		t.Errorf("when the time is up: %s", reply.Body)
	}
	for _, row := range []struct{ id, method, path, body, want string }{
		{cancelled, http.MethodPost, "/v1/batches/" + cancelled + "/cancel", "", `"finished_at"`},
		{deleted, http.MethodDelete, "/v1/batches/" + deleted, "", "there is no such batch"},
		{bad, http.MethodPatch, "/v1/queues/batch", `{"paused":false}`, `"state":"rejected"`},
	} {
		path, replies := "/v1/batches/"+row.id+"?wait=1h", make(chan kit.Reply, 1)
		kit.Eventually(t, "the slot is free", func() bool { return redis.ZCard(t.Context(), "{sluice}:open_waits").Val() == 0 })
		go func() { replies <- kit.Must(admin.Try(http.MethodGet, path, nil)) }()
		kit.Eventually(t, "it waits", func() bool { return redis.ZCard(t.Context(), "{sluice}:open_waits").Val() == 1 })
		if reply := admin.Do(http.MethodGet, path, nil).Want(http.StatusOK); reply.Header.Get("Retry-After") != "1" {
			t.Errorf("a wait past the cap gives %v", reply.Header)
		}
		admin.Do(row.method, row.path, row.body)
		kit.Within(t, 8*time.Second, "a notice has ended the wait, ahead of the next poll", func() bool { return len(replies) == 1 })
		if reply := <-replies; !strings.Contains(string(reply.Body), row.want) {
			t.Errorf("after %s %s, the wait gives %s", row.method, row.path, reply.Body)
		}
	}
}
