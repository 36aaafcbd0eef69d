package remote_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func TestRemoteJobHasProgressTextAndACallback(t *testing.T) {
	r := start(t)
	called := make(chan []byte, 1)
	receiver := kit.Serve(t, func(_ http.ResponseWriter, request *http.Request) { called <- kit.Must(io.ReadAll(request.Body)) })
	id := r.submit(object{"a": "<b>"}, job.Request{Tenant: "acme", CallbackURL: receiver, Delay: job.Duration(100 * time.Millisecond)})
	claimed := r.next()
	r.equal([]any{claimed.ID, claimed.Tenant, claimed.Attempt, string(claimed.Input), claimed.HeartbeatEvery.String()}, []any{id, "acme", 1, `{"a":"<b>"}`, "5s"})

	for _, beat := range []object{{}, {"delta": "a"}, {"delta": "b", "delta_number": 2, "progress": 7}, {"delta": "b", "delta_number": 2, "progress": 0.5}} {
		beat["lease"] = claimed.Lease
		r.equal(r.beat(beat), true)
	}
	running := r.Job(id)
	r.equal([]any{running.State, running.Progress, running.Attempts[0].RequestID}, []any{job.Running, 0.5, "box 1"})
	r.call("finish", "{\"lease\": \""+claimed.Lease+"\", \"result\": {\n \"loss\": 1e400\n}}").Want(http.StatusOK)
	r.equal(string(r.Job(id).Result), `{"loss":1e400}`)
	r.equal(strings.Contains(string(kit.Receive(t, "the callback", called)), `"loss":1e400`), true)
	r.equal(strings.Count(string(r.Do(http.MethodGet, "/v1/jobs/"+id+"/events", nil).Body), "event: delta"), 2)
}

func TestRepeatedFinishGetsItsFirstAnswerAndAnyOtherUseOfAnEndedLeaseIsStale(t *testing.T) {
	r := start(t)
	id := r.submit(1, job.Request{})
	first := r.next()
	failure := object{"lease": first.Lease, "error": object{"code": "no_gpu", "message": "busy", "retry_after": "1ms"}}
	r.call("finish", failure).Want(http.StatusOK)
	second := r.next()
	large := strings.Repeat("x", 100_000)
	for _, result := range []string{large, large, "another", large + "y"} {
		r.finish(second.Lease, result).Want(http.StatusOK)
		r.call("finish", failure).Want(http.StatusOK)
	}
	done := r.Job(id)
	r.equal([]any{second.Attempt, len(done.Attempts), done.Attempts[0].Error.Code, done.Result}, []any{2, 2, "no_gpu", kit.Encode(large)})
	r.equal(r.beat(object{"lease": second.Lease}), false)
	r.equal(r.call("save", object{"lease": second.Lease, "bytes": 1}).Refused(409).Code, "stale_lease")

	cancelled, kept := r.submit(2, job.Request{}), r.submit(3, job.Request{})
	both := r.claim(2, "0s")
	r.Do(http.MethodPost, "/v1/jobs/"+cancelled+"/cancel", nil).Want(http.StatusOK)
	r.equal(r.finish(both[0].Lease, 1).Refused(409).Code, "stale_lease")
	var reply struct{ Stale []string }
	r.call("finish", object{"jobs": []object{{"lease": both[0].Lease, "result": 1}, {"lease": both[1].Lease, "result": nil}}}).Want(http.StatusOK).Into(&reply)
	r.equal([]any{reply.Stale, r.Job(kept).State}, []any{[]string{both[0].Lease}, job.Done})
}

func TestMalformedCallNamesItsFieldAndChangesNothing(t *testing.T) {
	r := start(t)
	id := r.submit(1, job.Request{})
	lease := r.next().Lease
	good, kinds := object{"lease": lease, "result": 1}, []string{kind}
	for _, c := range []struct {
		route string
		body  object
		field string
	}{
		{"claim", object{}, "kinds"}, {"claim", object{"kinds": kinds, "max": -1}, "max"}, {"claim", object{"kinds": kinds, "wait": "soon"}, "wait"},
		{"claim", object{"kinds": kinds, "worker": "a|b\n"}, "worker"}, {"claim", object{"kinds": kinds, "worker": strings.Repeat("a", 101)}, "worker"},
		{"heartbeat", object{"jobs": []object{{"lease": lease}, {}}}, "jobs[1].lease"}, {"heartbeat", object{"jobs": make([]object, 1001)}, "jobs"},
		{"finish", object{"lease": lease}, "result"}, {"finish", object{"lease": lease, "result": 1, "error": object{}}, "result"},
		{"finish", object{"lease": lease, "error": object{"retry_after": "-1s"}}, "error.retry_after"},
		{"finish", object{"jobs": []object{good, {"lease": lease}}}, "jobs[1].result"}, {"finish", object{"lease": lease, "jobs": []object{good}}, "jobs"},
		{"save", object{"lease": lease}, "bytes"}, {"save", object{"lease": lease, "bytes": 6 << 30}, "bytes"},
	} {
		r.call(c.route, c.body).RefusedFor(422, c.field)
	}
	r.finish(lease, strings.Repeat("x", 4<<20)).Refused(413)
	r.equal(r.Job(id).State, job.Queued)
}

func TestClaimsReplyStaysUnderFourMiB(t *testing.T) {
	r := start(t)
	for _, size := range []int{1_500_000, 1_500_000, 1_500_000, 4_100_000} {
		r.submit(strings.Repeat("x", size), job.Request{})
	}
	r.equal(len(r.claim(100, "0s")), 2)
	rest := r.claim(100, "0s")
	r.equal([]int{len(rest[0].Input), len(rest[1].Input), len(r.fetch(rest[1].InputURL))}, []int{1_500_002, 0, 4_100_002})
}

func TestReferencesAreResolvedAndThenChecked(t *testing.T) {
	r := start(t)
	r.Do(http.MethodPut, "/v1/kinds/"+kind, `{"input_schema":`+schema+`}`).Want(http.StatusOK)
	after := func(result any) string {
		parent := r.Submit(job.Request{Kind: "echo", Input: kit.Encode(result)}).ID
		r.Await(parent, job.Done)
		return r.submit(object{"epochs": object{"$result": parent}}, job.Request{After: []string{parent}})
	}
	bad, good := after("three"), after(3)
	claimed := r.next()
	r.equal([]string{claimed.ID, string(claimed.Input), r.Job(bad).Error.Code}, []string{good, `{"epochs":3}`, "invalid_input"})
}

func TestWorkerReadsOnlyTheFilesThatItsInputNamesAndTheyAreKeptForIt(t *testing.T) {
	r := start(t)
	var named struct{ Source string }
	r.Do(http.MethodPost, "/v1/files?keep=2s", "weights").Want(http.StatusCreated).Into(&named)
	r.submit(json.RawMessage(`{"deep":[{"at":"`+strings.ReplaceAll(named.Source, "/", `\/`)+`"}],"text":"see \"sluice://files/none\""}`), job.Request{})
	r.Do(http.MethodPost, "/v1/jobs", `{"kind":"gpu.train","input":["sluice://files/none"]}`).RefusedFor(422, "input")
	var many []string
	for i := range 201 {
		many = append(many, fmt.Sprint("sluice://files/f", i))
	}
	r.equal(r.Do(http.MethodPost, "/v1/jobs", object{"kind": kind, "input": many}).Refused(422).Detail, "input: names more than 200 files")
	var brief struct{ ID string }
	r.Do(http.MethodPost, "/v1/files?keep=2s", "unneeded").Into(&brief)
	kit.Eventually(t, "a file that nobody needs has expired", func() bool { return r.Do(http.MethodGet, "/v1/files/"+brief.ID, nil).Status == 404 })

	lease := r.next().Lease
	var file job.File
	r.call("open", object{"lease": lease, "source": named.Source}).Want(http.StatusOK).Into(&file)
	r.equal([]any{file.Bytes, string(r.fetch(file.URL))}, []any{int64(7), "weights"})
	for _, source := range []string{r.Upload("another"), "sluice://jobs/" + r.Submit(`{"kind":"echo","input":1}`).ID} {
		r.call("open", object{"lease": lease, "source": source}).RefusedFor(404, "source")
	}
}

func TestOnlyTheSuccessfulRemoteAttemptsFileIsKept(t *testing.T) {
	r := start(t)
	id := r.submit(1, job.Request{})
	save := func(content string) (lease string, result object) {
		lease = r.next().Lease
		r.call("save", object{"lease": lease, "bytes": len(content)}).Want(http.StatusOK).Into(&result)
		r.As("").Do(http.MethodPut, result["upload_url"].(string), content).Want(http.StatusOK)
		return lease, object{"url": result["url"]}
	}
	before := len(kit.Blobs(r.settings.DataDir))
	lease, _ := save("first")
	r.call("finish", object{"lease": lease, "error": object{"retry_after": "1ms"}}).Want(http.StatusOK)
	r.finish(save("second")).Want(http.StatusOK)
	kit.Eventually(t, "one file is left", func() bool { return len(kit.Blobs(r.settings.DataDir)) == before+1 })
	r.equal(string(r.fetch(kit.Decode[job.File](t, r.Job(id).Result).URL)), "second")
	r.Do(http.MethodDelete, "/v1/jobs/"+id, nil).Want(http.StatusNoContent)
	r.equal(len(kit.Blobs(r.settings.DataDir)), before)
}

func TestClaimThatWaitsCountsTowardsTheWaitsAndEndsWithItsCaller(t *testing.T) {
	r := start(t, func(s *config.Settings) { s.File.MaxWaits, s.Lease = 2, time.Hour })
	ctx, hangUp := context.WithCancel(t.Context())
	request := kit.Must(http.NewRequestWithContext(ctx, http.MethodPost, r.URL+"/v1/worker/claim", strings.NewReader(`{"kinds":["gpu.train"],"wait":"1h"}`)))
	request.Header.Set("Authorization", "Bearer "+r.worker.Key)
	go func() {
		if response, err := http.DefaultClient.Do(request); err == nil {
			response.Body.Close()
		}
	}()
	redis := kit.Connect(t, r.settings.RedisURL)
	waits := func(count int64) {
		kit.Eventually(t, "the claims that wait", func() bool { return redis.ZCard(t.Context(), "{sluice}:open:remote:"+kind).Val() == count })
	}
	waits(1)
	r.equal(r.call("claim", object{"kinds": []string{kind}, "wait": "20s"}).Want(http.StatusOK).Header.Get("Retry-After"), "1")
	hangUp()
	waits(0)
	r.equal(r.submit(1, job.Request{}), r.next().ID)
}

func TestManyWorkersOnTwoServersGetEachJobOfABatchOnce(t *testing.T) {
	r := start(t)
	const lines = 300
	var batch struct{ ID, State string }
	r.Do(http.MethodPost, "/v1/batches", strings.Repeat(`{"kind":"gpu.train","input":1}`+"\n", lines), "Content-Type", "application/x-ndjson").Want(202).Into(&batch)
	urls, given := []string{r.URL, testapp.Start(t, r.settings).URL}, make(chan string, 2*lines)
	var workers sync.WaitGroup
	for i := range 6 {
		own := r
		own.worker.URL = urls[i%2]
		workers.Go(func() {
			for len(given) < lines {
				for _, claimed := range own.claim(i+1, "100ms") {
					given <- claimed.ID
					own.finish(claimed.Lease, i).Want(http.StatusOK)
				}
			}
		})
	}
	workers.Wait()
	r.Get("/v1/batches/"+batch.ID, &batch)
	r.equal([]any{len(given), batch.State}, []any{lines, "done"})
}

func TestFullRedisRefusesSubmitsAndStillHearsWorkers(t *testing.T) {
	redis := kit.StartRedis(t)
	r := start(t, func(s *config.Settings) { s.RedisURL = redis.URL() })
	id := r.submit(1, job.Request{})
	kit.Check(t, kit.Connect(t, redis.URL()).ConfigSet(t.Context(), "maxmemory", "1").Err())
	r.Do(http.MethodPost, "/v1/jobs", `{"kind":"gpu.train","input":2}`).Refused(503)
	lease := r.next().Lease
	r.equal(r.beat(object{"lease": lease, "delta": "dropped"}), true)
	r.finish(lease, "kept").Want(http.StatusOK)
	r.equal(string(r.Job(id).Result), `"kept"`)
}
