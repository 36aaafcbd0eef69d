package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

// hiddenFromStranger makes a thing as the owner, and asks for it: first as the stranger, who must
// get what a made-up id gets, then as the owner.
func hiddenFromStranger(method, path string, create func(kit.Client) string) func(*testing.T, world) {
	return func(t *testing.T, w world) {
		own := strings.Replace(path, "ID", create(w.owner), 1)
		refusal := w.stranger.Do(method, own, nil).RefusedFor(http.StatusNotFound, "")
		if unknown := w.stranger.Do(method, strings.Replace(path, "ID", "nothing", 1), nil).RefusedFor(http.StatusNotFound, ""); refusal != unknown {
			t.Errorf("another's id gives %+v, and an unknown one %+v", refusal, unknown)
		}
		if reply := w.owner.Do(method, own, nil); reply.Status >= 300 {
			t.Errorf("the owner gets %d %s", reply.Status, reply.Body)
		}
	}
}

// namesNoTenant is the row of a route whose reply is the same for everyone.
func namesNoTenant(path string) func(*testing.T, world) {
	return func(t *testing.T, w world) {
		id := w.owner.Submit(heldJob()).ID
		if body := string(w.stranger.Do(http.MethodGet, path, nil).Body); strings.Contains(body, w.ownerTenant) || strings.Contains(body, id) {
			t.Errorf("the reply is %s", body)
		}
	}
}

func queuedJobID(client kit.Client) string { return client.Submit(heldJob()).ID }

func cancelledJobID(client kit.Client) string {
	id := queuedJobID(client)
	client.Do(http.MethodPost, "/v1/jobs/"+id+"/cancel", nil).Want(http.StatusOK)
	return id
}

func storedFileID(client kit.Client) string { return storeFile(client, "private").ID }

func init() {
	isolate("GET /v1/jobs/{id}/file", hiddenFromStranger("GET", "/v1/jobs/ID/file", func(owner kit.Client) string {
		return owner.Await(owner.Submit(`{"kind": "image.compose", "input": {"width": 8, "height": 8, "layers": []}}`).ID, job.Done).ID
	}))
	isolate("GET /healthz", namesNoTenant("/healthz"))
	isolate("GET /openapi.json", namesNoTenant("/openapi.json"))
	isolate("GET /v1/jobs/{id}", hiddenFromStranger("GET", "/v1/jobs/ID?wait=1ms", queuedJobID))
	isolate("GET /v1/jobs/{id}/events", hiddenFromStranger("GET", "/v1/jobs/ID/events", cancelledJobID))
	isolate("GET /v1/jobs/{id}/result", hiddenFromStranger("GET", "/v1/jobs/ID/result", func(owner kit.Client) string {
		return owner.Await(owner.Submit(`{"kind": "echo", "input": {}}`).ID, job.Done).ID
	}))
	isolate("GET /v1/jobs/{id}/socket", func(t *testing.T, w world) {
		path := "/v1/jobs/" + queuedJobID(w.owner) + "/socket"
		w.stranger.Do(http.MethodGet, path, nil).RefusedFor(http.StatusNotFound, "")
		w.owner.Do(http.MethodGet, path, nil).RefusedFor(http.StatusBadRequest, "") // It lacks only the upgrade.
	})
	isolate("POST /v1/jobs/{id}/cancel", hiddenFromStranger("POST", "/v1/jobs/ID/cancel", queuedJobID))
	isolate("POST /v1/jobs/{id}/signals/{name}", hiddenFromStranger("POST", "/v1/jobs/ID/signals/go", queuedJobID))
	isolate("POST /v1/jobs/{id}/retry", hiddenFromStranger("POST", "/v1/jobs/ID/retry", cancelledJobID))
	isolate("DELETE /v1/jobs/{id}", hiddenFromStranger("DELETE", "/v1/jobs/ID", queuedJobID))
	isolate("GET /v1/files/{id}", hiddenFromStranger("GET", "/v1/files/ID", storedFileID))
	isolate("DELETE /v1/files/{id}", hiddenFromStranger("DELETE", "/v1/files/ID", storedFileID))
	isolate("GET /llm/result/{job_key}", hiddenFromStranger("GET", "/llm/result/ID", func(client kit.Client) string {
		return celerySubmit(client, "m", "private", "u").JobKey
	}))
	isolate("PATCH /v1/queues/{name}", forbiddenToTenants("PATCH", "/v1/queues/echo"))
	isolate("POST /v1/keys", forbiddenToTenants("POST", "/v1/keys"))
	isolate("GET /v1/keys", forbiddenToTenants("GET", "/v1/keys"))
	isolate("DELETE /v1/keys/{id}", forbiddenToTenants("DELETE", "/v1/keys/any"))

	isolate("POST /v1/jobs", func(t *testing.T, w world) {
		shared := `{"kind":"echo","input":1,"idempotency_key":"k","order_key":"o"`
		own := w.owner.Submit(shared + `,"delay":"1h"}`)
		// It is neither deduplicated against the owner's job nor ordered behind it.
		w.stranger.Await(w.stranger.Submit(shared+"}").ID, job.Done)
		submit := func(request string) kit.Reply { return w.stranger.Do(http.MethodPost, "/v1/jobs", request) }
		submit(`{"kind":"echo","input":1,"tenant":"`+w.ownerTenant+`"}`).RefusedFor(http.StatusForbidden, "tenant")
		submit(`{"kind":"echo","input":1,"after":["`+own.ID+`"]}`).RefusedFor(http.StatusUnprocessableEntity, "after")
		thumbnail := func(source string) string {
			return `{"kind":"image.thumbnail","delay":"1h","input":{"width":9,"image":"` + source + `"}}`
		}
		submit(thumbnail("sluice://jobs/"+own.ID)).RefusedFor(http.StatusUnprocessableEntity, "input.image")
		file := storeFile(w.owner, "private")
		submit(thumbnail(file.Source)).RefusedFor(http.StatusUnprocessableEntity, "input")
		w.owner.Submit(thumbnail(file.Source))
	})
	isolate("GET /v1/jobs", func(t *testing.T, w world) {
		failed := w.owner.Await(w.owner.Submit(refusedChatJob).ID, job.Failed)
		for _, query := range []string{"", "queue=llm", "state=failed", "code=" + failed.Error.Code, "kind=llm.chat"} {
			wantListed(t, w.owner, query, failed.ID)
			wantListed(t, w.stranger, query)
		}
		w.stranger.Do(http.MethodGet, "/v1/jobs?tenant="+w.ownerTenant, nil).RefusedFor(http.StatusNotFound, "")
	})
	isolate("POST /v1/queues/{name}/redrive", func(t *testing.T, w world) {
		failed := w.owner.Await(w.owner.Submit(refusedChatJob).ID, job.Failed)
		wantRedriven(t, w.stranger, "llm", "", 0)
		wantRedriven(t, w.stranger, "llm", `{"code":"`+failed.Error.Code+`"}`, 0)
		w.stranger.Do(http.MethodPost, "/v1/queues/llm/redrive", `{"tenant":"`+w.ownerTenant+`"}`).RefusedFor(http.StatusNotFound, "")
		wantRedriven(t, w.owner, "llm", "", 1)
	})
	for pattern, path := range map[string]string{"GET /v1/queues": "/v1/queues", "GET /v1/queues/{name}": "/v1/queues/llm"} {
		isolate(pattern, func(t *testing.T, w world) {
			failed := w.owner.Await(w.owner.Submit(refusedChatJob).ID, job.Failed)
			own, others := string(w.owner.Do(http.MethodGet, path, nil).Body), string(w.stranger.Do(http.MethodGet, path, nil).Want(http.StatusOK).Body)
			if !strings.Contains(own, `"failed":1`) || strings.Count(others, `"failed":0`) != strings.Count(others, `"failed":`) || strings.Contains(others, failed.Error.Code) {
				t.Errorf("the owner sees %s and the stranger %s", own, others)
			}
			w.stranger.Do(http.MethodGet, path+"?tenant="+w.ownerTenant, nil).RefusedFor(http.StatusNotFound, "")
		})
	}
	isolate("POST /v1/files", func(t *testing.T, w world) {
		w.stranger.Do(http.MethodPost, "/v1/files?tenant="+w.ownerTenant, "planted").RefusedFor(http.StatusForbidden, "tenant")
	})
	isolate("POST /v1/uploads", func(t *testing.T, w world) {
		w.stranger.Do(http.MethodPost, "/v1/uploads", `{"bytes":1,"tenant":"`+w.ownerTenant+`"}`).RefusedFor(http.StatusForbidden, "tenant")
	})
	isolate("POST /llm/submit", func(t *testing.T, w world) {
		// The same three values, in three scopes, are three jobs.
		for _, client := range []kit.Client{w.owner, w.stranger, w.admin} {
			if submitted := celerySubmit(client, "m", "p", w.ownerTenant); submitted.Status != "queued" {
				t.Fatalf("joined another scope's job: %+v", submitted)
			}
		}
		if owners, strangers := len(allJobs(w.owner, "")), len(allJobs(w.stranger, "")); owners != 2 || strangers != 1 {
			t.Errorf("the owner has %d jobs and the stranger %d, want 2 and 1", owners, strangers)
		}
	})
	isolate("GET /v1/me", func(t *testing.T, w world) {
		var me struct{ Tenant string }
		if w.stranger.Do(http.MethodGet, "/v1/me", nil).Into(&me); me.Tenant != w.strangerTenant {
			t.Errorf("the stranger is %q", me.Tenant)
		}
	})
	isolate("GET /v1/webhook-secret", func(t *testing.T, w world) {
		secrets := map[string]int{}
		for _, client := range []kit.Client{w.owner, w.owner, w.stranger, w.admin} {
			secrets[string(client.Do(http.MethodGet, "/v1/webhook-secret", nil).Want(http.StatusOK).Body)]++
		}
		if len(secrets) != 3 {
			t.Errorf("three scopes have %d secrets", len(secrets))
		}
	})
	isolate("DELETE /v1/tenants/{tenant}", func(t *testing.T, w world) {
		id := queuedJobID(w.owner)
		w.stranger.Do(http.MethodDelete, "/v1/tenants/"+w.ownerTenant, nil).RefusedFor(http.StatusNotFound, "")
		w.stranger.Do(http.MethodDelete, "/v1/tenants/"+w.strangerTenant, nil).Want(http.StatusNoContent)
		w.owner.Job(id)
	})
}

// refusedChatJob asks the fake provider for the model that it refuses.
const refusedChatJob = `{"kind":"llm.chat","input":{"model":"refused","messages":[{"role":"user","content":"hi"}]}}`
