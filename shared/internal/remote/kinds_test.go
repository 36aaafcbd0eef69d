package remote_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

const schema = `{"type":"object","required":["epochs"],"properties":{"epochs":{"type":"integer"}},"additionalProperties":false}`

func (r rig) kinds() map[string]object {
	var list struct{ Kinds []object }
	r.Get("/v1/kinds", &list)
	byName := map[string]object{}
	for _, listed := range list.Kinds {
		byName[listed["name"].(string)] = listed
	}
	return byName
}

func TestDeclarationHoldsAtOnceInEveryProcessAndWayOfSubmitting(t *testing.T) {
	r := start(t)
	other := testapp.Start(t, r.settings)
	old := other.Submit(`{"kind":"gpu.train","input":"anything"}`)
	r.worker.Do(http.MethodPut, "/v1/kinds/"+kind, `{"timeout":"20h","max_attempts":7,"input_schema":`+schema+`}`).Want(http.StatusOK)

	bad, good := `{"kind":"gpu.train","input":{"epochs":"3"}}`, `{"kind":"gpu.train","input":{"epochs":3}}`
	other.Do(http.MethodPost, "/v1/jobs", bad).RefusedFor(422, "input.epochs")
	other.Do(http.MethodPost, "/v1/graphs", `{"jobs":[{"name":"a",`+bad[1:]+`]}`).RefusedFor(422, "jobs[0].input.epochs")
	other.Do(http.MethodPut, "/v1/schedules/nightly", `{"cron":"0 0 * * *","job":`+bad+`}`).RefusedFor(422, "job.input.epochs")
	r.equal(other.Do(http.MethodPost, "/v1/batches", good+"\n"+bad, "Content-Type", "application/x-ndjson").Refused(422).Line, 2)
	j := other.Submit(good)
	r.equal([]any{j.Queue, j.Timeout.String(), j.MaxAttempts, j.Deadline.String(), j.Waiting.Reason}, []any{"gpu", "20h", 7, "60h", job.ReasonNoWorker})

	r.Do(http.MethodDelete, "/v1/kinds/"+kind, nil).Want(http.StatusNoContent)
	r.Do(http.MethodDelete, "/v1/kinds/"+kind, nil).Refused(404)
	other.Do(http.MethodPost, "/v1/jobs", good).RefusedFor(422, "kind")
	r.equal(r.next().ID, old.ID)
}

func TestKindsAreListedWithTheirSchemasAndLiveWorkers(t *testing.T) {
	r := start(t)
	r.equal(r.kinds()[kind], object{"name": kind, "queue": "gpu", "remote": true, "timeout": "1m", "max_attempts": 3.0, "workers": 0.0})
	r.claim(1, "0s")
	r.claim(1, "0s")
	r.equal(r.kinds()[kind]["workers"], 1.0)
	kit.Eventually(t, "the server counts as a worker", func() bool { return r.kinds()["echo"]["workers"] == 1.0 })
	thumbnail := kit.Decode[struct{ Properties map[string]object }](t, kit.Encode(r.kinds()["image.thumbnail"]["input_schema"]))
	r.equal([]any{thumbnail.Properties["image"]["type"], r.kinds()["webhook.callback"]}, []any{"string", object(nil)})
}

func TestBadDeclarationIsRefusedWithItsCause(t *testing.T) {
	r := start(t)
	for _, name := range []string{"echo", "llm.chat", "openai.mine", "batch.mine", "webhook"} {
		r.Do(http.MethodPut, "/v1/kinds/"+name, nil).RefusedFor(409, "name")
		r.Do(http.MethodPost, "/v1/worker/claim", object{"kinds": []string{name}}).RefusedFor(409, "kinds[0]")
	}
	r.Do(http.MethodDelete, "/v1/kinds/echo", nil).Refused(409)
	for _, name := range []string{"Train", "a%20b", "a:b", strings.Repeat("a", 65)} {
		r.Do(http.MethodPut, "/v1/kinds/"+name, nil).RefusedFor(422, "name")
	}
	for body, field := range map[string]string{
		`{"timeout":"25h"}`: "timeout", `{"max_attempts":101}`: "max_attempts", `{"deadline":"-1s"}`: "deadline", `{"queue":"q"}`: "queue",
		`{"input_schema":{"$ref":"#"}}`: "input_schema",
	} {
		r.Do(http.MethodPut, "/v1/kinds/mine", body).RefusedFor(422, field)
	}
	large := fmt.Sprintf(`{"input_schema":{"title":%q}}`, strings.Repeat("x", 60<<10))
	declared := 0
	for r.Do(http.MethodPut, fmt.Sprint("/v1/kinds/many.k", declared), large).Status == http.StatusOK && declared < 100 {
		declared++
	}
	r.equal(declared, 51)
	r.Do(http.MethodPut, "/v1/kinds/many.more", large).Refused(409)
}

func TestRemoteKindsQueueHasTheFilesLimitsForAsLongAsTheFileHasThem(t *testing.T) {
	r := start(t, func(s *config.Settings) { s.File.Queues = map[string]config.Limits{"gpu": {Concurrency: 2}} })
	concurrency := func() (queue struct{ Concurrency int }) {
		r.Get("/v1/queues/gpu", &queue)
		return queue
	}
	r.equal(concurrency().Concurrency, 2)
	r.settings.File.Queues, r.settings.DeployedAt = nil, time.Now().Add(time.Hour)
	r.Server = testapp.Start(t, r.settings)
	r.equal(concurrency().Concurrency, 100)
	r.Do(http.MethodDelete, "/v1/kinds/"+kind, nil).Want(http.StatusNoContent)
	r.Do(http.MethodGet, "/v1/queues/gpu", nil).Refused(404)
}

func TestWorkerKeyServesOnlyItsKinds(t *testing.T) {
	r := start(t)
	r.Do(http.MethodPost, "/v1/keys", object{"role": "worker"}).RefusedFor(422, "kinds")
	r.Do(http.MethodPost, "/v1/keys", object{"role": "worker", "kinds": []string{"Train"}}).RefusedFor(422, "kinds[0]")
	r.Do(http.MethodPost, "/v1/keys", object{"role": "worker", "kinds": []string{kind}, "tenant": "acme"}).RefusedFor(422, "tenant")
	id := r.keyed(object{"tenant": "acme", "kinds": []string{kind}}).Submit(`{"kind":"gpu.train","input":1}`).ID
	lease := r.next().Lease

	stranger := r.keyed(object{"role": "worker", "kinds": []string{"gpu.other"}})
	stranger.Do(http.MethodPut, "/v1/kinds/"+kind, nil).Refused(403)
	for route, body := range map[string]object{
		"claim": {"kinds": []string{"gpu.other", kind}}, "heartbeat": {"jobs": []object{{"lease": lease}}}, "finish": {"lease": lease, "result": 1},
		"open": {"lease": lease, "source": "sluice://files/a"}, "save": {"lease": lease, "bytes": 1},
	} {
		stranger.Do(http.MethodPost, "/v1/worker/"+route, body).Refused(403)
	}
	for _, forged := range []string{"x", lease[1:], lease[:len(lease)-1], "A" + lease[1:]} {
		r.equal(r.finish(forged, 1).Refused(409).Code, "stale_lease")
		r.equal(r.beat(object{"lease": forged}), false)
	}
	r.equal(r.Job(id).State, job.Queued)
}
