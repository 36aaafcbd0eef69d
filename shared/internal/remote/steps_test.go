package remote_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/remote"
	"github.com/sluiceq/sluice/shared/job"
)

const suspended = `{"done":false}`

func (r rig) step(lease, name string, step object) kit.Reply {
	r.t.Helper()
	step["lease"], step["name"] = lease, name
	return r.call("step", step)
}

// answers sends a step twice, as after a lost reply.
func (r rig) answers(lease, name string, step object, want string) {
	r.t.Helper()
	for range 2 {
		r.equal(strings.TrimSpace(string(r.step(lease, name, step).Want(http.StatusOK).Body)), want)
	}
}

func (r rig) signal(id, name string, body any, headers ...string) kit.Reply {
	r.t.Helper()
	return r.Do(http.MethodPost, "/v1/jobs/"+id+"/signals/"+name, body, headers...)
}

func (r rig) save(lease, text string) (source string) {
	r.t.Helper()
	var upload remote.Upload
	r.call("save", object{"lease": lease, "bytes": len(text)}).Want(http.StatusOK).Into(&upload)
	r.equal(r.As("").Do(http.MethodPut, upload.UploadURL, text).Status/100, 2)
	return upload.URL
}

func (r rig) open(lease, source string) string {
	r.t.Helper()
	var file job.File
	r.call("open", object{"lease": lease, "source": source}).Want(http.StatusOK).Into(&file)
	return string(r.fetch(file.URL))
}

// mayCall gives the worker a key for more kinds.
func (r rig) mayCall(kinds ...string) rig {
	r.worker = r.keyed(object{"role": "worker", "kinds": append(kinds, kind)})
	return r
}

func TestEachTypeOfStepGivesItsValueAndARepeatItsFirstAnswer(t *testing.T) {
	r := start(t).mayCall("echo")
	id := r.submit(1, job.Request{Tenant: "acme", Priority: job.High})
	first := r.next()
	r.equal(first.Steps, map[string]json.RawMessage{})
	r.answers(first.Lease, "a", object{"value": json.RawMessage(`{"n": 1e400, "t": "<b>"}`)}, `{"done":true,"value":{"n":1e400,"t":"<b>"}}`)
	r.answers(first.Lease, "null", object{"value": nil}, `{"done":true,"value":null}`)
	r.answers(first.Lease, "no time", object{"sleep": "0s"}, `{"done":true,"value":null}`)
	r.answers(first.Lease, "nobody", object{"call": []object{}}, `{"done":true,"value":[]}`)
	r.answers(first.Lease, "look", object{"signal": "go", "timeout": "0s"}, suspended)
	r.answers(r.next().Lease, "nap", object{"sleep": "10ms"}, suspended)
	r.answers(r.next().Lease, "승인", object{"signal": "승인 1"}, suspended)
	r.equal(r.Job(id).Waiting.Reason, job.ReasonSignal)
	r.signal(id, "승인%201", "\ufeff{\"ok\":\r\n true}").Want(http.StatusOK)
	r.answers(r.next().Lease, "one", object{"call": object{"kind": "echo", "input": "hi"}}, suspended)
	r.answers(r.next().Lease, "many", object{"call": []object{{"kind": "echo", "input": 2}, {"kind": kind, "input": 3}}}, suspended)
	child := r.next()
	r.call("finish", object{"lease": child.Lease, "error": object{"code": "no_gpu", "message": "none", "permanent": true}}).Want(http.StatusOK)

	last, steps := r.next(), r.Job(id).Steps
	r.equal(string(kit.Encode(last.Steps)), fmt.Sprintf(`{"a":{"n":1e400,"t":"<b>"},"look":{"timed_out":true},"many":[{"id":%q,"state":"done","result":2},`+
		`{"id":%q,"state":"failed","error":{"code":"no_gpu","message":"none"}}],"nap":null,"no time":null,"nobody":[],"null":null,`+
		`"one":{"id":%q,"state":"done","result":"hi"},"승인":{"payload":{"ok":true}}}`, steps[8].Children[0], child.ID, steps[7].Children[0]))
	r.equal([]any{len(steps), steps[6].Type, steps[6].Signal, last.Attempt}, []any{9, "signal", "승인 1", 1})
	made := r.Job(child.ID)
	r.equal([]any{made.Parent, made.Tenant, made.Priority}, []any{id, "acme", job.High})
	r.answers(last.Lease, "null", object{"value": "another"}, `{"done":true,"value":null}`)
	r.finish(last.Lease, 1).Want(http.StatusOK)

	r.answers(first.Lease, "null", object{"value": nil}, `{"done":true,"value":null}`)
	r.answers(first.Lease, "look", object{"signal": "go"}, suspended)
	for _, stale := range []kit.Reply{r.step(first.Lease, "nap", object{"sleep": "1s"}), r.step(first.Lease, "new", object{"value": 1}), r.finish(first.Lease, 1)} {
		r.equal(stale.Refused(http.StatusConflict).Code, "stale_lease")
	}
	var page struct {
		Jobs []struct{ Omitted, Steps []any }
	}
	r.Get("/v1/jobs?kind="+kind+"&state=done", &page)
	r.equal(page.Jobs, []struct{ Omitted, Steps []any }{{Omitted: []any{"steps"}}})
}

func TestSignalThatComesJustAsItsWaitBeginsIsReceivedOnce(t *testing.T) {
	r := start(t)
	id := r.submit(1, job.Request{})
	lease := r.next().Lease
	for i := range 40 {
		var racing sync.WaitGroup
		var answer remote.Stepped
		for range 2 {
			racing.Go(func() { r.signal(id, "go", i, "Idempotency-Key", fmt.Sprint(i)).Want(http.StatusOK) })
		}
		racing.Go(func() { r.step(lease, fmt.Sprint(i), object{"signal": "go"}).Want(http.StatusOK).Into(&answer) })
		if racing.Wait(); !answer.Done {
			resumed := r.next()
			lease, answer.Value = resumed.Lease, resumed.Steps[fmt.Sprint(i)]
		}
		r.equal(string(answer.Value), fmt.Sprintf(`{"payload":%d}`, i))
	}
	r.answers(lease, "one more", object{"signal": "go"}, suspended)
}

func TestBadStepOrSignalIsRefusedByNameAndCostsNothing(t *testing.T) {
	r := start(t).mayCall("echo")
	id := r.submit(1, job.Request{OrderKey: "mine"})
	lease := r.next().Lease
	r.answers(lease, "taken", object{"value": 1}, `{"done":true,"value":1}`)
	echo := func(field string, value any) object { return object{"kind": "echo", "input": 1, field: value} }
	for _, bad := range []struct {
		field, name string
		step        object
	}{
		{"value", "a", object{}}, {"value", "a", object{"value": 1, "sleep": "1s"}}, {"timeout", "a", object{"sleep": "1s", "timeout": "1s"}},
		{"name", "", object{"value": 1}}, {"name", "a\n", object{"value": 1}}, {"name", strings.Repeat("a", 257), object{"value": 1}},
		{"name", "taken", object{"sleep": "1s"}}, {"sleep", "a", object{"sleep": "-1s"}}, {"sleep", "a", object{"sleep": "9000h"}},
		{"sleep", "a", object{"sleep": 5}}, {"signal", "a", object{"signal": ""}}, {"signal", "a", object{"signal": "a/b"}},
		{"timeout", "a", object{"signal": "a", "timeout": "-1s"}}, {"call", "a", object{"call": "echo"}}, {"call.kind", "a", object{"call": nil}},
		{"call.tenant", "a", object{"call": echo("tenant", "other")}}, {"call.idempotency_key", "a", object{"call": echo("idempotency_key", "k")}},
		{"call.dealy", "a", object{"call": echo("dealy", "1s")}}, {"call.after", "a", object{"call": echo("after", []string{"nobody"})}},
		{"call.after", "a", object{"call": echo("after", []string{id})}},
		{"call[1].order_key", "a", object{"call": []object{echo("delay", "1s"), echo("order_key", "mine")}}},
	} {
		r.step(lease, bad.name, bad.step).RefusedFor(http.StatusUnprocessableEntity, bad.field)
	}
	r.step(lease, "a", object{"call": object{"kind": "email.send", "input": 1}}).RefusedFor(http.StatusForbidden, "call.kind")
	r.equal(r.step(lease, "a", object{"call": make([]object, 1001)}).Refused(http.StatusUnprocessableEntity).Code, "too_many_children")
	r.step(lease, "a", object{"value": strings.Repeat("x", 4<<20)}).Refused(http.StatusRequestEntityTooLarge)
	r.step("forged", "a", object{"value": 1}).Refused(http.StatusConflict)

	r.signal(id, "go", "{").Refused(http.StatusBadRequest)
	r.signal(id, "a%0Ab", 1).RefusedFor(http.StatusUnprocessableEntity, "name")
	r.signal(id, "go", kit.Encode(strings.Repeat("x", 64<<10))).Refused(http.StatusRequestEntityTooLarge)
	r.signal("nobody", "go", 1).Refused(http.StatusNotFound)
	r.keyed(object{"role": "service", "kinds": []string{"echo"}}).Do(http.MethodPost, "/v1/jobs/"+id+"/signals/go", 1).Refused(http.StatusForbidden)
	r.signal(id, "go", nil, "Idempotency-Key", "k").Want(http.StatusOK)
	r.signal(id, "go", 2, "Idempotency-Key", "k").RefusedFor(http.StatusConflict, "idempotency_key")
	r.answers(lease, "go", object{"signal": "go"}, `{"done":true,"value":{"payload":null}}`)

	r.finish(lease, 1).Want(http.StatusOK)
	r.signal(id, "go", 1).Refused(http.StatusConflict)
	var page struct{ Jobs []job.Job }
	r.Get("/v1/jobs", &page)
	r.equal([]int{len(page.Jobs), len(r.Job(id).Steps), len(r.Job(id).Attempts)}, []int{1, 2, 1})
}

func TestValuesPastAReplyComeAsALinkAndPastTheLimitAreRefused(t *testing.T) {
	r := start(t).mayCall("echo")
	id, large := r.submit(1, job.Request{}), strings.Repeat("x", 3<<20)
	lease := r.next().Lease
	for i := range 2 {
		r.step(lease, fmt.Sprint("value ", i), object{"value": large}).Want(http.StatusOK)
	}
	for i := range 2 {
		r.answers(lease, fmt.Sprint("child ", i), object{"call": object{"kind": "echo", "input": large}}, suspended)
		lease = r.next().Lease
	}
	var both []object
	for _, step := range r.Job(id).Steps[2:] {
		both = append(both, object{"kind": "echo", "after": step.Children, "input": object{"$result": step.Children[0]}})
	}
	r.answers(lease, "both", object{"call": both}, suspended)

	resumed := r.next()
	steps := kit.Decode[map[string]json.RawMessage](t, r.fetch(resumed.StepsURL))
	r.equal([]any{resumed.Steps == nil, len(steps), kit.Decode[string](t, steps["value 1"]) == large}, []any{true, 5, true})
	var again remote.Stepped
	r.step(resumed.Lease, "both", object{"call": both}).Want(http.StatusOK).Into(&again)
	r.equal(string(r.fetch(again.ValueURL)) == string(steps["both"]) && len(steps["both"]) > 6<<20, true)

	for i := range 4 {
		r.step(resumed.Lease, fmt.Sprint(i), object{"value": large}).Want(http.StatusOK)
	}
	refusal := r.step(resumed.Lease, "too much", object{"value": large}).Refused(http.StatusUnprocessableEntity)
	r.equal([]any{refusal.Code, strings.Contains(refusal.Detail, "32 MiB")}, []any{"steps_too_large", true})
	r.Do(http.MethodDelete, "/v1/jobs/"+id, nil).Want(http.StatusNoContent)
	kit.Eventually(t, "no blob is left of it or its children", func() bool { return len(kit.Blobs(r.settings.DataDir)) == 0 })
}

func TestFileThatWasSavedByAStepOutlastsFailuresAndSuspensions(t *testing.T) {
	r := start(t)
	id := r.submit(1, job.Request{})
	lease := r.next().Lease
	own := r.save(lease, "kept")
	r.step(lease, "saved", object{"value": own}).Want(http.StatusOK)
	r.save(lease, "of a run that fails")
	r.equal(r.open(lease, own), "of a run that fails")
	r.call("finish", object{"lease": lease, "error": object{"retry_after": "1ms"}}).Want(http.StatusOK)
	kit.Eventually(t, "the later file is deleted", func() bool { return len(kit.Blobs(r.settings.DataDir)) == 1 })

	lease = r.next().Lease
	r.equal(r.open(lease, own), "kept")
	r.save(lease, "before the call")
	r.answers(lease, "child", object{"call": object{"kind": kind, "input": 2}}, suspended)
	child := r.next()
	r.call("open", object{"lease": child.Lease, "source": own}).Refused(http.StatusNotFound)
	r.finish(child.Lease, object{"url": r.save(child.Lease, "the child's")}).Want(http.StatusOK)

	resumed := r.next()
	link := kit.Decode[struct{ Result job.File }](t, resumed.Steps["child"]).Result.URL
	r.equal([]string{r.open(resumed.Lease, link), string(r.fetch(link))}, []string{"the child's", "the child's"})
	r.finish(resumed.Lease, object{"url": own}).Want(http.StatusOK)
	kit.Eventually(t, "the replaced file is deleted", func() bool { return len(kit.Blobs(r.settings.DataDir)) == 2 })
	r.equal(string(r.fetch(kit.Decode[job.File](t, r.Job(id).Result).URL)), "before the call")
}

func TestChildOfATenantsJobIsThatTenantsAndShowsNobodyItsCredentials(t *testing.T) {
	r := start(t).mayCall("echo")
	tenant, stranger := r.keyed(object{"role": "tenant", "tenant": "acme"}), r.keyed(object{"role": "tenant", "tenant": "other"})
	id := tenant.Submit(job.Request{Kind: kind, Input: kit.Encode(1)}).ID
	request := object{"kind": kind, "input": object{"api_key": "the worker's"}, "max_attempts": 1}
	r.answers(r.next().Lease, "child", object{"call": request}, suspended)
	child := r.next()
	for _, reader := range []kit.Client{tenant, r.Client} {
		r.equal(string(reader.Job(child.ID).Input), `{"api_key":"[hidden]"}`)
	}
	stranger.Do(http.MethodGet, "/v1/jobs/"+child.ID, nil).Refused(http.StatusNotFound)

	r.call("finish", object{"lease": child.Lease, "error": object{}}).Want(http.StatusOK)
	r.equal(strings.Contains(tenant.Do(http.MethodPost, "/v1/jobs/"+child.ID+"/retry", nil).Refused(http.StatusConflict).Detail, id), true)
	r.equal(strings.TrimSpace(string(r.Do(http.MethodPost, "/v1/queues/gpu/redrive", nil).Body)), `{"retried":0,"left":1}`)
	r.Do(http.MethodDelete, "/v1/tenants/acme", nil).Want(http.StatusNoContent)
	r.equal(len(r.claim(1, "0s")), 0)
}

func TestTextOfASuspendedJobStaysUntilItRunsAgain(t *testing.T) {
	r := start(t)
	text := func(id string) string {
		var all string
		for line := range strings.Lines(string(r.Do(http.MethodGet, "/v1/jobs/"+id+"/events", nil).Body)) {
			if delta, found := strings.CutPrefix(line, `data: {"text"`); found {
				all += delta
			}
		}
		return all
	}
	resumed, cancelled := r.submit(1, job.Request{}), r.submit(2, job.Request{})
	for _, claimed := range r.claim(2, "0s") {
		r.beat(object{"lease": claimed.Lease, "delta": "first", "progress": 0.5})
		r.answers(claimed.Lease, "go", object{"signal": "go"}, suspended)
	}
	r.equal(r.Job(resumed).Progress, 0.5)
	r.Do(http.MethodPost, "/v1/jobs/"+cancelled+"/cancel", nil).Want(http.StatusOK)
	r.signal(resumed, "go", nil).Want(http.StatusOK)
	lease := r.next().Lease
	r.beat(object{"lease": lease, "delta": "second"})
	r.finish(lease, 1).Want(http.StatusOK)
	r.equal([]string{text(cancelled), text(resumed)}, []string{":\"first\"}\n", ":\"second\"}\n"})
}

func TestWorkersKeyLimitsTheEndpointsThatItCalls(t *testing.T) {
	r := start(t, func(s *config.Settings) {
		s.File.Endpoints = map[string]config.Endpoint{"shop": {URL: "http://127.0.0.1:1"}, "bank": {URL: "http://127.0.0.1:1"}}
	})
	r.worker = r.keyed(object{"role": "worker", "kinds": []string{kind, "http.request"}, "endpoints": []string{"shop"}})
	r.submit(1, job.Request{})
	lease := r.next().Lease
	call := func(endpoint string) object {
		return object{"call": object{"kind": "http.request", "input": object{"endpoint": endpoint}}}
	}
	r.step(lease, "a", call("bank")).RefusedFor(http.StatusForbidden, "call.input.endpoint")
	r.answers(lease, "a", call("shop"), suspended)
}
