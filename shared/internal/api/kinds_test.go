package api_test

import (
	"net/http"
	"slices"
	"testing"
)

func init() {
	for _, route := range []string{"claim", "heartbeat", "step", "finish", "open", "save"} {
		isolate("POST /v1/worker/"+route, forbiddenToTenants(http.MethodPost, "/v1/worker/"+route))
	}
	isolate("PUT /v1/kinds/{name}", forbiddenToTenants(http.MethodPut, "/v1/kinds/mine"))
	isolate("DELETE /v1/kinds/{name}", forbiddenToTenants(http.MethodDelete, "/v1/kinds/mine"))
	isolate("GET /v1/kinds", func(t *testing.T, w world) {
		w.admin.Do(http.MethodPut, "/v1/kinds/owners.secret", nil).Want(http.StatusOK)
		var list struct{ Kinds []struct{ Name string } }
		keyFor(w.admin, "tenant", w.strangerTenant, "echo").Get("/v1/kinds", &list)
		if !slices.Equal(list.Kinds, []struct{ Name string }{{"echo"}}) {
			t.Errorf("a key that may run only echo is shown %v", list.Kinds)
		}
	})
}
