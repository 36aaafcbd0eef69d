package ui_test

import (
	"net/http"

	"github.com/sluiceq/sluice/infra/test/kit"
)

type object = map[string]any

// worker is a remote one that the test moves by hand, a job at a time. Unlike a Go kind, it serves a deployment too.
type worker struct {
	api         kit.Client
	kind, lease string
}

func newWorker(api kit.Client, kind string) *worker {
	api.T.Helper()
	api.Do(http.MethodPut, "/v1/kinds/"+kind, `{"timeout":"10m"}`).Want(http.StatusOK)
	return &worker{api: api, kind: kind}
}

func (w *worker) submit() (id string) {
	w.api.T.Helper()
	return w.api.Submit(object{"kind": w.kind, "input": 1}).ID
}

// claim starts the next job.
func (w *worker) claim() {
	w.api.T.Helper()
	var claimed struct{ Jobs []struct{ Lease string } }
	kit.Eventually(w.api.T, "a job is claimed", func() bool {
		w.api.Do(http.MethodPost, "/v1/worker/claim", object{"kinds": []string{w.kind}, "wait": "5s", "worker": "bench-1"}).Want(http.StatusOK).Into(&claimed)
		return len(claimed.Jobs) > 0
	})
	w.lease = claimed.Jobs[0].Lease
	w.say("", 0)
}

func (w *worker) say(text string, progress float64) {
	w.api.T.Helper()
	w.api.Do(http.MethodPost, "/v1/worker/heartbeat", object{"jobs": []object{{"lease": w.lease, "delta": text, "progress": progress}}}).Want(http.StatusOK)
}

// post takes a step, or finishes.
func (w *worker) post(route string, body object) {
	w.api.T.Helper()
	body["lease"] = w.lease
	w.api.Do(http.MethodPost, "/v1/worker/"+route, body).Want(http.StatusOK)
}

func (w *worker) fail(code, message string) {
	w.api.T.Helper()
	w.post("finish", object{"error": object{"code": code, "message": message, "permanent": true}})
}

// keyOf gives a client with a new key.
func keyOf(admin kit.Client, request string) kit.Client {
	admin.T.Helper()
	var made struct{ Key string }
	admin.Do(http.MethodPost, "/v1/keys", request).Want(http.StatusCreated).Into(&made)
	return admin.As(made.Key)
}
