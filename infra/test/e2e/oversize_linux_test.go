package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
)

// The deployed api function has 512 MB, and serves one request at a time.
const memoryCapMB = 384

func TestOversizedAndOverNestedInputIsRefusedUnderAMemoryCap(t *testing.T) {
	s := newSystem(t, setup{})
	array := func(item string, count int) string { return "[" + strings.Repeat(item+",", count-1) + item + "]" }
	filled := func(item string) string { return array(item, 4_000_000/(len(item)+1)) }
	tower := strings.Repeat(`{"":`, 50) + "0" + strings.Repeat("}", 50)
	poster := func(layers string) string {
		return `{"kind":"image.compose","input":{"width":1,"height":1,"layers":` + layers + `}}`
	}
	chatOf := func(content string) string {
		return `{"kind":"llm.chat","idempotency_key":"k","delay":"1h","input":{"model":"plain","messages":[{"content":` + content + `}]}}`
	}
	for _, c := range []struct {
		name, path, body string
		status           int
	}{
		{"too large", "/v1/jobs", strings.Repeat(" ", 4<<20+1), http.StatusRequestEntityTooLarge},
		{"too deep", "/v1/jobs", `{"input":` + strings.Repeat("[", 4_000_000), http.StatusBadRequest},
		{"too deep a line", "/v1/batches", `{"input":` + strings.Repeat("[", 4_000_000), http.StatusUnprocessableEntity},
		{"a million jobs", "/v1/graphs", `{"jobs":` + filled("{}") + `}`, http.StatusBadRequest},
		{"a million numbers for jobs", "/v1/graphs", `{"jobs":` + filled("0") + `}`, http.StatusBadRequest},
		{"a million layers", "/v1/jobs", poster(filled("{}")), http.StatusBadRequest},
		{"a million layers in a line", "/v1/batches", poster(filled("null")), http.StatusUnprocessableEntity},
		{"too many objects", "/v1/jobs", chatOf(filled(tower)), http.StatusBadRequest},
		// The limits must be low enough that what they let through fits too.
		{"the most jobs that are decoded", "/v1/graphs", `{"jobs":` + array("0", 100_000) + `}`, http.StatusUnprocessableEntity},
		{"the most objects", "/v1/jobs", chatOf(array(tower, 1999)), http.StatusAccepted},
		{"the most numbers", "/v1/jobs", strings.Replace(chatOf(array(array("0", 100_000), 20)), `"k"`, `"other"`, 1), http.StatusAccepted},
	} {
		a := s.start()
		r := a.Do("POST", c.path, []byte(c.body))
		peakBytes, err := lambdahost.PeakBytes(a.Command.Process.Pid)
		kit.Check(t, err)
		peak := peakBytes >> 20
		t.Logf("%s: %d in %s, with a peak of %d MB", c.name, r.Status, rounded(r.Took), peak)
		if r.Status != c.status || peak > memoryCapMB {
			t.Errorf("%s: %d %.200s, with a peak of %d MB", c.name, r.Status, r.Body, peak)
		}
		a.Kill()
	}
}
