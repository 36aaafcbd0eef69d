package remote_test

import (
	"encoding/json"
	"net/http"
	"reflect"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/remote"
	"github.com/sluiceq/sluice/shared/job"
)

type object = map[string]any

const kind = "gpu.train"

// rig is a server on which kind is declared. Its own Client is an admin's.
type rig struct {
	*testapp.Server
	t        *testing.T
	settings config.Settings
	worker   kit.Client
}

func start(t *testing.T, changes ...func(*config.Settings)) rig {
	t.Helper()
	t.Parallel()
	settings := testapp.Settings(t)
	settings.AdminKey = "the-admin-key-of-this-test"
	settings.File.Providers = map[string]config.Provider{"openai": {URL: "http://127.0.0.1:1"}}
	for _, change := range changes {
		change(&settings)
	}
	r := rig{Server: testapp.Start(t, settings), t: t, settings: settings}
	r.worker = r.keyed(object{"role": "worker", "kinds": []string{kind}})
	r.worker.Do(http.MethodPut, "/v1/kinds/"+kind, nil).Want(http.StatusOK)
	return r
}

func (r rig) keyed(request object) kit.Client {
	r.t.Helper()
	var made struct{ Key string }
	r.Do(http.MethodPost, "/v1/keys", request).Want(http.StatusCreated).Into(&made)
	return r.As(made.Key)
}

func (r rig) equal(got, want any) {
	r.t.Helper()
	if !reflect.DeepEqual(got, want) {
		r.t.Fatalf("got %.2000s, want %.2000s", kit.Encode(got), kit.Encode(want))
	}
}

func (r rig) submit(input any, request job.Request) string {
	r.t.Helper()
	request.Kind, request.Input = kind, kit.Encode(input)
	return r.Submit(request).ID
}

func (r rig) call(route string, body any, headers ...string) kit.Reply {
	r.t.Helper()
	return r.worker.Do(http.MethodPost, "/v1/worker/"+route, body, headers...)
}

func (r rig) claim(most int, wait string) []remote.Job {
	r.t.Helper()
	var reply struct{ Jobs []remote.Job }
	r.call("claim", object{"kinds": []string{kind}, "max": most, "wait": wait, "worker": "box 1"}).Want(http.StatusOK).Into(&reply)
	return reply.Jobs
}

// next waits for a job, and does not start it.
func (r rig) next() (claimed remote.Job) {
	r.t.Helper()
	kit.Eventually(r.t, "a job to claim", func() bool {
		for _, claimed = range r.claim(1, "20s") {
			return true
		}
		return false
	})
	return claimed
}

// beat says whether the lease lasts.
func (r rig) beat(beat object) bool {
	r.t.Helper()
	var reply struct{ Stop []string }
	r.call("heartbeat", object{"jobs": []object{beat}}).Want(http.StatusOK).Into(&reply)
	return len(reply.Stop) == 0
}

func (r rig) finish(lease string, result any) kit.Reply {
	r.t.Helper()
	return r.call("finish", object{"lease": lease, "result": result})
}

func (r rig) fetch(link string) json.RawMessage {
	r.t.Helper()
	return r.As("").Do(http.MethodGet, link, nil).Want(http.StatusOK).Body
}
