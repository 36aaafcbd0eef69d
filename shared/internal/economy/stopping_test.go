package economy_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

func TestEachWayOfStoppingReachesTheProviderAtOnce(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"POST /v1/batches/ID/cancel", "DELETE /v1/batches/ID", "DELETE /v1/tenants/default"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			r := start(t, strings.Replace(usual, "20ms", "1h", 1))
			r.holdAt(fakeprovider.Stage{Status: "in_progress", Ran: 2})
			id := r.submit("", chats(5))
			r.awaitStage(id, "in_progress")
			method, path, _ := strings.Cut(strings.Replace(route, "ID", id, 1), " ")
			kit.Check(t, r.Call(method, path, nil, nil))
			kit.Eventually(t, "the provider has been told", func() bool { return r.provider.Batches()[0].Cancelled })
			same(t, "the calls", r.calls(), [2]int{2, 0})
		})
	}
}

func TestStoppedBatchIsChargedWhatWasAnsweredAndLeavesNothing(t *testing.T) {
	onBothRedises(t, func(r *rig) {
		r.holdAt(fakeprovider.Stage{Status: "in_progress", Ran: 2})
		id := r.submit("", chats(5))
		r.awaitStage(id, "in_progress")
		r.Do(http.MethodPost, "/v1/batches/"+id+"/cancel", nil).Want(http.StatusOK)
		r.awaitEnd(id, queue.Counts{Cancelled: 5})
		r.settled(id, 1, 1)

		deleted := r.submit("", chats(5))
		r.awaitStage(deleted, "in_progress")
		r.Do(http.MethodDelete, "/v1/batches/"+deleted, nil).Want(http.StatusNoContent)
		r.Do(http.MethodDelete, "/v1/batches/"+id, nil).Want(http.StatusNoContent)
		r.awaitCarriers()
		same(r.T, "the account", r.account(), account{Spent: 0.02})
		same(r.T, "the parts", kit.Connect(r.T, r.settings.RedisURL).Keys(r.T.Context(), "*:parts:*").Val(), nil)
	})
}

func TestLineThatIsDeletedBeforeTheUploadIsNotSent(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	var deleted bool
	r.once(fakeprovider.Upload, func(w http.ResponseWriter, req *http.Request, _ http.HandlerFunc) {
		var all struct{ Batches []batch }
		r.Get("/v1/batches", &all)
		deleted = r.Call(http.MethodDelete, "/v1/jobs/"+queue.LineID(all.Batches[0].ID, 2), nil, nil) == nil
		answerWith(503, "")(w, req, nil)
	})
	id := r.submit("", chats(3))
	r.awaitEnd(id, queue.Counts{Done: 2})
	r.settled(id, 1, 0)
	same(t, "the batches", []any{deleted, r.sizes()}, []any{true, []int{2}})
}

func TestAnswerToAnEarlierInputIsNotTaken(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.holdAt(fakeprovider.Stage{Status: "in_progress"})
	id := r.submit("", chats(2))
	r.awaitStage(id, "in_progress")
	line := queue.LineID(id, 1)
	r.Pause("openai", true)
	r.Do(http.MethodPost, "/v1/jobs/"+line+"/cancel", nil).Want(http.StatusOK)
	r.Do(http.MethodPost, "/v1/jobs/"+line+"/retry", `{"input":{"model":"m","messages":[{"role":"user","content":"mended"}]}}`).Want(http.StatusOK)
	r.provider.AdvanceBatches(nil)
	r.awaitCarriers()
	r.Pause("openai", false)
	if result := r.Await(line, job.Done).Result; !strings.Contains(string(result), "mended") {
		t.Errorf("its result is %s", result)
	}
	r.settled(id, 2, 0.5)
}

func TestNoCallerCanStopOrSeeAnothersCarrier(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.holdAt(fakeprovider.Stage{Status: "in_progress"})
	id := r.submit("", chats(3))
	r.awaitStage(id, "in_progress")
	var carriers struct{ Jobs []job.Job }
	r.Get("/v1/jobs?kind="+queue.CarrierKind+"&tenant=default", &carriers)
	same(t, "the tenant's own carriers", len(carriers.Jobs), 0)
	r.Get("/v1/jobs?kind="+queue.CarrierKind, &carriers)
	r.Do(http.MethodPost, "/v1/jobs/"+carriers.Jobs[0].ID+"/cancel", nil).Refused(http.StatusConflict)
	r.Do(http.MethodDelete, "/v1/jobs/"+carriers.Jobs[0].ID, nil).Refused(http.StatusConflict)
	r.Do(http.MethodDelete, "/v1/tenants/"+carriers.Jobs[0].Tenant, nil).Refused(http.StatusConflict)
	r.Do(http.MethodPost, "/v1/keys", map[string]string{"role": "tenant", "tenant": carriers.Jobs[0].Tenant}).RefusedFor(http.StatusUnprocessableEntity, "tenant")
	r.provider.AdvanceBatches(nil)
	r.awaitEnd(id, queue.Counts{Done: 3})
	r.settled(id, 1.5, 0)
}

func TestFileThatMayNotBeDeletedIsReported(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.provider.Intercept(func(route string, w http.ResponseWriter, req *http.Request, serve http.HandlerFunc) {
		if route == fakeprovider.DeleteFile {
			w.WriteHeader(http.StatusForbidden)
		} else {
			serve(w, req)
		}
	})
	r.awaitEnd(r.submit("", chats(2)), queue.Counts{Done: 2})
	var failed struct{ Jobs []job.Job }
	kit.Eventually(t, "its carrier has failed", func() bool { r.Get("/v1/jobs?code=files_not_deleted", &failed); return len(failed.Jobs) == 1 })
}
