package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/job"
)

const schedulePath = "/v1/schedules/nightly"

func scheduleFor(tenant, input string) string {
	return `{"cron":"0 0 29 2 *","job":{"kind":"echo","tenant":"` + tenant + `","input":"` + input + `"}}`
}

func scheduleShows(client kit.Client, path, input string) bool {
	client.T.Helper()
	return strings.Contains(string(client.Do(http.MethodGet, path, nil).Want(http.StatusOK).Body), `"input":"`+input+`"`)
}

func init() {
	for _, method := range []string{http.MethodGet, http.MethodDelete} {
		isolate(method+" /v1/schedules/{name}", func(t *testing.T, w world) {
			w.owner.Do(http.MethodPut, schedulePath, scheduleFor("", "own")).Want(http.StatusOK)
			w.stranger.Do(method, schedulePath, nil).Want(http.StatusNotFound)
			w.stranger.Do(method, schedulePath+"?scope="+w.ownerTenant, nil).Want(http.StatusNotFound)
			if !scheduleShows(w.owner, schedulePath, "own") || !scheduleShows(w.admin, schedulePath+"?scope="+w.ownerTenant, "own") {
				t.Error("its owner or an admin cannot see it")
			}
		})
	}
	isolate("PUT /v1/schedules/{name}", func(t *testing.T, w world) {
		w.owner.Do(http.MethodPut, schedulePath, scheduleFor("", "own")).Want(http.StatusOK)
		w.stranger.Do(http.MethodPut, schedulePath, scheduleFor("", "other")).Want(http.StatusOK)
		w.stranger.Do(http.MethodPut, schedulePath, scheduleFor(w.ownerTenant, "other")).RefusedFor(http.StatusForbidden, "job.tenant")
		if !scheduleShows(w.owner, schedulePath, "own") {
			t.Error("the stranger replaced the owner's schedule")
		}
	})
	isolate("POST /v1/schedules/{name}/fire", func(t *testing.T, w world) {
		const fire = schedulePath + "/fire"
		w.owner.Do(http.MethodPut, schedulePath, scheduleFor("", "own")).Want(http.StatusOK)
		w.admin.Do(http.MethodPut, schedulePath+"-shared", scheduleFor(w.ownerTenant, "shared")).Want(http.StatusOK)
		w.stranger.Do(http.MethodPost, fire, nil).Refused(http.StatusNotFound)
		w.stranger.Do(http.MethodPost, fire+"?scope="+w.ownerTenant, nil).Refused(http.StatusNotFound)
		w.owner.Do(http.MethodPost, schedulePath+"-shared/fire", nil).Refused(http.StatusNotFound)
		keyFor(w.admin, "service", "").Do(http.MethodPost, fire+"?scope="+w.ownerTenant, nil).RefusedFor(http.StatusForbidden, "scope")
		wantListed(t, w.owner, "")
		w.owner.Do(http.MethodPost, fire, nil).Want(http.StatusAccepted)
		w.admin.Do(http.MethodPost, fire+"?scope="+w.ownerTenant, nil).Want(http.StatusAccepted)
		if made := len(allJobs(w.owner, "")); made != 2 {
			t.Errorf("the owner has %d jobs", made)
		}
	})
	isolate("GET /v1/schedules", func(t *testing.T, w world) {
		w.owner.Do(http.MethodPut, schedulePath, scheduleFor("", "own")).Want(http.StatusOK)
		w.admin.Do(http.MethodPut, schedulePath+"-of-admin", scheduleFor(w.ownerTenant, "shared")).Want(http.StatusOK)
		if !scheduleShows(w.owner, "/v1/schedules", "own") || scheduleShows(w.stranger, "/v1/schedules", "own") || scheduleShows(w.owner, "/v1/schedules", "shared") {
			t.Error("a tenant's list is not exactly its own scope")
		}
		w.stranger.Do(http.MethodGet, "/v1/schedules?tenant="+w.ownerTenant, nil).Want(http.StatusNotFound)
	})
}

func TestDeletingAScheduleSucceedsThoughRedissReplyIsLost(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	proxy := behindProxy(t, &settings)
	server := testapp.Start(t, settings)
	server.Do(http.MethodPut, schedulePath, scheduleFor("", "own")).Want(http.StatusOK)
	deleteLosingReply(server.Client, proxy, schedulePath, "delete")
}

func TestFiringLendsNoRightToAFilesLinesAndNoneOfARevokedKey(t *testing.T) {
	t.Parallel()
	admin := startKeyed(t, nil).Client
	owner, limited := makeKey(admin, `{"role":"service"}`), keyFor(admin, "service", "", "llm.chat")
	owner.Do(http.MethodPut, schedulePath, `{"cron":"0 0 29 2 *","batch":{"source":"`+owner.Upload(`{"kind":"echo","input":1}`)+`"}}`).Want(http.StatusOK)
	for want, caller := range map[string]kit.Client{"done": admin, "rejected": limited} {
		var batch struct{ ID, State string }
		caller.Do(http.MethodPost, schedulePath+"/fire", nil).Want(http.StatusAccepted).Into(&batch)
		if caller.Get("/v1/batches/"+batch.ID+"?wait=25s", &batch); batch.State != want {
			t.Errorf("the batch is %s, want %s", batch.State, want)
		}
	}
	admin.Do(http.MethodDelete, "/v1/keys/"+owner.ID, nil).Want(http.StatusNoContent)
	admin.Do(http.MethodPost, schedulePath+"/fire", nil).Refused(http.StatusConflict)
}

func TestAScheduledGraphHidesItsCredentialsFromAnotherScope(t *testing.T) {
	t.Parallel()
	w := newWorld(t, startKeyed(t, nil))
	node := job.Request{Kind: "echo", Input: []byte(`{"api_key":"sesame"}`), CallbackURL: "https://example.com/sesame"}
	graph := `{"callback_url":"https://example.com/sesame","jobs":[{"name":"a",` + string(kit.Encode(node))[1:] + `]}`
	own := w.owner.Do(http.MethodPut, schedulePath, `{"cron":"0 0 29 2 *","graph":`+graph+`}`).Want(http.StatusOK).Body
	other := w.admin.Do(http.MethodGet, schedulePath+"?scope="+w.ownerTenant, nil).Want(http.StatusOK).Body
	if strings.Count(string(own), "sesame") != 3 || strings.Count(string(other), "[hidden]") != 3 {
		t.Errorf("its owner sees %s, and an admin %s", own, other)
	}
}
