package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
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
