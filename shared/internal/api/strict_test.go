package api_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func nestedArrays(levels int) string {
	return strings.Repeat("[", levels) + strings.Repeat("]", levels)
}

func TestBadSubmitNamesItsFieldAndStoresNothing(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	const start = `{"kind":"echo","input":1,`
	for _, bad := range []struct {
		body        string
		status      int
		field, says string
	}{
		{``, 400, "", "not valid JSON"},
		{`{"kind":"echo",`, 400, "", "not valid JSON"},
		{`{"kind":"echo","input":1}{}`, 400, "", "more text"},
		{`kind=echo&input=1`, 400, "", "not valid JSON"},
		{`[]`, 400, "", "must be an object"},
		{"\xff\xfe{\x00}\x00", 400, "", "UTF-8"},
		{`null`, 422, "kind", "required"},
		{`{"kind":"echo"}`, 422, "input", "required"},
		{`{"kind":"ecko","input":1}`, 422, "kind", "echo"},
		{`{"kind":"webhook.callback","input":{}}`, 422, "kind", "not one of"},
		{`{"kind":7,"input":1}`, 422, "kind", "must be a string"},
		{start + `"prioritty":{"a":1}}`, 422, "prioritty", "not a known field"},
		{start + `"Tenant":"a"}`, 422, "Tenant", "not a known field"},
		{start + `"kind":"echo"}`, 400, "kind", "twice"},
		{start + `"\u006bind":"echo"}`, 400, "kind", "twice"},
		{`{"kind":"echo","input":{"a":[{"b":1},{"b":1,"b":2}]}}`, 400, "input.a[1].b", "twice"},
		{"{\"kind\":\"echo\",\"input\":[\"ok\",\"\xc3\x28\"]}", 400, "input[1]", "UTF-8"},
		{start + `"tenant":"\ud83d"}`, 400, "tenant", "UTF-8"},
		{start + `"tenant":"\ude42\ud83d"}`, 400, "tenant", "UTF-8"},
		{`{"kind":"echo","input":` + nestedArrays(64) + `}`, 400, "input", "64 levels"},
		{strings.Repeat("[", 1<<20), 400, "[0]", "64 levels"},
		{`{"kind":"echo","input":[` + strings.Repeat("0,", 100_000) + `0]}`, 400, "input", "100000 items"},
		{`{"kind":"echo","input":[` + strings.Repeat(`{"a":{}},`, 50_000) + `0]}`, 400, "", "100000 objects"},
		{`{"kind":"echo","input":{"7":[{"8":1,"8":2}]}}`, 400, "input.7[0].8", "twice"},
		{start + `"after":{}}`, 422, "after", "must be an array, not object"},
		{start + `"max_attempts":"3"}`, 422, "max_attempts", "must be a whole number, not string"},
		{start + `"delay":"soon"}`, 422, "delay", "90s"},
		{start + `"delay":5}`, 422, "delay", "must be a string, not number"},
		{start + `"delay":"-1s"}`, 422, "delay", "from 0s"},
		{start + `"timeout":"25h"}`, 422, "timeout", "24h"},
		{start + `"run_at":"tomorrow"}`, 422, "run_at", "RFC 3339"},
		{start + `"run_at":17}`, 422, "run_at", "RFC 3339"},
		{start + `"max_attempts":1.5}`, 422, "max_attempts", "whole number, not number 1.5"},
		{start + `"after":["a",2]}`, 422, "after[1]", "must be a string"},
		{start + `"after":["nothing"]}`, 422, "after", "no job"},
		{start + `"queue":"nowhere"}`, 422, "queue", "no queue"},
		{`{"kind":"image.thumbnail","input":{"image":"sluice://files/file_0","width":9}}`, 422, "input", "no file"},
		{`{"kind":"echo","input":"` + strings.Repeat("x", 4<<20) + `"}`, 413, "", "4 MiB"},
	} {
		p := server.Do(http.MethodPost, "/v1/jobs", bad.body).RefusedFor(bad.status, bad.field)
		if !strings.Contains(p.Detail, bad.says) {
			t.Errorf("%.80s: the detail %q does not say %q", bad.body, p.Detail, bad.says)
		}
	}
	server.Do(http.MethodPost, "/v1/jobs", echoJob("1"), "Content-Encoding", "gzip").RefusedFor(http.StatusUnsupportedMediaType, "Content-Encoding")
	wantListed(t, server.Client, "")
}

func TestOrdinaryBodiesAreAccepted(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	for _, input := range []string{nestedArrays(63), `[{"a":1},{"a":{"a":"a"}}]`, `{"\\":"\\","\\\\":"\\ud800","\"":"{[,\""}`, "null"} {
		if got := server.Submit(`{"kind":"echo","input":` + input + `}`).Input; string(got) != input {
			t.Errorf("%s became %s", input, got)
		}
	}
	server.Submit("\uFEFF{\r\n\"kind\": \"echo\",\r\n\"input\": 1, \"tenant\": null}\r\n")
	for _, contentType := range []string{"", "application/x-www-form-urlencoded", "text/plain;charset=UTF-8"} {
		server.Do(http.MethodPost, "/v1/jobs", echoJob("1"), "Content-Type", contentType).Want(http.StatusAccepted)
	}
}

func TestBodyOfUnknownLengthIsCutOffAtTheLimit(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	request, _ := http.NewRequest(http.MethodPost, server.URL+"/v1/jobs", io.MultiReader(strings.NewReader(strings.Repeat(" ", 4<<20+1))))
	request.Header.Set("Authorization", "Bearer "+server.Key)
	response, err := http.DefaultClient.Do(request)
	kit.Check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusRequestEntityTooLarge {
		t.Errorf("status %d", response.StatusCode)
	}
}

func TestBadQueryOrPathIsRefusedByName(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	for path, field := range map[string]string{
		"/v1/jobs?status=done": "status", "/v1/jobs?state=finished": "state", "/v1/jobs?state=done&state=failed": "state",
		"/v1/jobs?limit=101": "limit", "/v1/jobs?cursor=x": "cursor", "/v1/jobs?queue=nowhere": "queue", "/v1/jobs?tenant=%ff": "tenant",
		"/v1/jobs/x?wait=20": "wait", "/v1/jobs/x?wait=-1s": "wait",
	} {
		server.Do(http.MethodGet, path, nil).RefusedFor(http.StatusUnprocessableEntity, field)
	}
	server.Do(http.MethodGet, "/v1/jobs?tenant=%zz", nil).RefusedFor(http.StatusBadRequest, "")
	for _, path := range []string{"/v1/job", "/v1/jobs/%ff%00", "/v1/jobs/a%2Fb", "/v1/queues/a%20b", "/v1/files/x", "/llm/result/job:0"} {
		server.Do(http.MethodGet, path, nil).RefusedFor(http.StatusNotFound, "")
	}
	reply := server.Do(http.MethodPut, "/v1/jobs", nil)
	if reply.RefusedFor(http.StatusMethodNotAllowed, ""); reply.Header.Get("Allow") != "GET, POST" {
		t.Errorf("Allow is %q", reply.Header.Get("Allow"))
	}
}

func TestDeclaredOversizeIsRefusedBeforeTheBodyIsSent(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	for _, path := range []string{"/v1/jobs", "/v1/files", "/v1/batches", "/v1/graphs", "/llm/submit", "/openai/v1/chat/completions"} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(server.URL, "http://"))
		kit.Check(t, err)
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(kit.Patience))
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", path, server.Key, 1<<30)
		if status, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(status, " 413 ") {
			t.Errorf("%s gives %q, %v", path, status, err)
		}
	}
}
