package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

func TestBadInputNamesItsFieldAndStoresNothing(t *testing.T) {
	s := newSystem(t, setup{})
	a := s.start()
	echo := func(more string) string { return `{"kind":"echo","input":1,` + more + `}` }
	large := `"` + strings.Repeat("x", 100_000) + `"` // It would go to the blob store.
	for _, c := range []struct{ route, body, field string }{
		{"POST /v1/jobs", `{"input":1}`, "kind"},
		{"POST /v1/jobs", `{"kind":"nonesuch","input":1}`, "kind"},
		{"POST /v1/jobs", `{"kind":"echo"}`, "input"},
		{"POST /v1/jobs", echo(`"colour":"red"`), "colour"},
		{"POST /v1/jobs", echo(`"queue":"nonesuch"`), "queue"},
		{"POST /v1/jobs", echo(`"priority":"urgent"`), "priority"},
		{"POST /v1/jobs", echo(`"delay":"soon"`), "delay"},
		{"POST /v1/jobs", echo(`"delay":"-1s"`), "delay"},
		{"POST /v1/jobs", echo(`"run_at":"tomorrow"`), "run_at"},
		{"POST /v1/jobs", echo(`"timeout":"25h"`), "timeout"},
		{"POST /v1/jobs", echo(`"max_attempts":"three"`), "max_attempts"},
		{"POST /v1/jobs", echo(`"max_attempts":-1`), "max_attempts"},
		{"POST /v1/jobs", echo(`"if_lost":"shrug"`), "if_lost"},
		{"POST /v1/jobs", echo(`"callback_url":"not a URL"`), "callback_url"},
		{"POST /v1/jobs", echo("\"tenant\":\"\xff\""), "tenant"},
		{"POST /v1/jobs", `{"kind":"echo","after":["nonesuch"],"input":` + large + `}`, "after"},
		{"POST /v1/jobs", `{"kind":"llm.chat","input":{"model":"plain"}}`, "input.messages"},
		{"POST /v1/jobs", `{"kind":"llm.chat","input":{"messages":[{"role":"user","content":` + large + `}]}}`, "input.model"},
		{"POST /v1/jobs", `{"kind":"image.thumbnail","input":{"image":"data:,x","width":0}}`, "input.width"},
		{"POST /v1/jobs", `{"kind":"image.thumbnail","input":{"image":"picture.jpg","width":10}}`, "input.image"},
		{"POST /llm/submit?model=plain&user_id=u", "", "prompt"},
		{"PATCH /v1/queues/llm", `{"paused":true,"concurrency":-1}`, "concurrency"},
		{"PATCH /v1/queues/llm", `{"paused":true,"speed":1}`, "speed"},
		{"GET /v1/jobs?state=asleep", "", "state"},
		{"GET /v1/jobs/any?wait=long", "", "wait"},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		r := a.Do(method, path, []byte(c.body))
		if r.Status != http.StatusBadRequest && r.Status != http.StatusUnprocessableEntity {
			t.Errorf("%s %.80s: %d %.200s", c.route, c.body, r.Status, r.Body)
		} else if p := r.Refused(r.Status); p.Field != c.field || !strings.Contains(p.Detail, c.field) {
			t.Errorf("%s %.80s: %+v does not name %s", c.route, c.body, p, c.field)
		}
	}
	for body, status := range map[string]int{
		"":                        http.StatusBadRequest,
		`{"kind":"echo","input":`: http.StatusBadRequest,
		`{"kind":"echo","input":` + strings.Repeat("[", 65) + strings.Repeat("]", 65) + `}`: http.StatusBadRequest,
		`{"kind":"echo","input":"` + strings.Repeat("x", 4<<20) + `"}`:                      http.StatusRequestEntityTooLarge,
	} {
		a.Do("POST", "/v1/jobs", []byte(body)).Refused(status)
	}

	equal(t, "keys of jobs", len(s.redis.Keys(t.Context(), "*:job*").Val()), 0)
	kit.Eventually(t, "a blob store with nothing in it", func() bool { return s.blobs() == 0 })
	a.done(a.submit(chat("the queue was not paused")))
}

func TestJobReachesLoopbackOnlyWhereThatIsAllowed(t *testing.T) {
	s := newSystem(t, setup{})
	var visits atomic.Int32
	server := kit.Serve(t, func(http.ResponseWriter, *http.Request) { visits.Add(1) })
	a := s.start()
	id := a.submit(job.Request{Kind: "http.request", Input: kit.Encode(object{"url": server})})
	a.fails(id, "address_refused")
	equal(t, "visits", visits.Load(), 0)
	a.Interrupt()

	b := s.start("SLUICE_ALLOW_NETS=127.0.0.1")
	b.ok("POST", "/v1/jobs/"+id+"/retry", nil)
	b.done(id)
	equal(t, "visits", visits.Load(), 1)
}
