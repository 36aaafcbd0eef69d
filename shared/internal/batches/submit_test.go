package batches_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

type problem struct {
	Detail, Field string
	Line          int
}

func TestABadLineIsNamedAndNothingRuns(t *testing.T) {
	t.Parallel()
	s := start(t, withProvider(t, testapp.Settings(t), config.Limits{TokensPerMinute: 5000}))
	const chat = `{"url":"/v1/chat/completions","body":{"model":"m","messages":[{"role":"user","content":"hi"}],"max_tokens":%d}}`
	// More than one call's worth of good lines comes first, and a blank one that counts.
	good := strings.Repeat(testLines("ok"), 249) + fmt.Sprintf(chat, 10) + "\n\n"
	for _, c := range []struct{ line, field, cause string }{
		{`{"kind":"echo","input":`, "", "is not valid JSON"},
		{`{"kind":"echo","input":1}{"kind":"echo","input":2}`, "", "more text follows"},
		{`{"kind":"echo","input":1}` + "\r" + `{"kind":"echo","input":2}`, "", "LF or CRLF"},
		{`[{"kind":"echo","input":1}]`, "", "one job on each line"},
		{"{\"kind\":\"echo\",\"input\":\"caf\xe9\"}", "", "is not valid UTF-8"},
		{`{"kind":"echo","input":` + strings.Repeat("[", 70) + strings.Repeat("]", 70) + `}`, "", "levels deep"},
		{`{"kind":"ehco","input":1}`, "kind", "is not one of"},
		{`{"kind":"batch.load","input":{}}`, "kind", "is not one of"},
		{`{"kind":"echo"}`, "input", "is required"},
		{`{"kind":"echo","input":1,"priorty":"low"}`, "priorty", "is not a known field"},
		{`{"kind":"echo","input":1,"max_attempts":"3"}`, "max_attempts", "must be a whole number"},
		{`{"kind":"echo","input":1,"custom_id":7}`, "custom_id", "must be a string"},
		{`{"kind":"echo","input":1,"idempotency_key":"k"}`, "idempotency_key", "whole batch"},
		{`{"kind":"echo","input":1,"tenant":"other"}`, "tenant", "must be the batch's"},
		{`{"kind":"echo","input":1,"after":["nobody"]}`, "after", "no job or batch nobody"},
		{`{"kind":"image.thumbnail","input":{"image":"sluice://files/file_none","width":9}}`, "input", "no file file_none"},
		{`{"method":"GET","url":"/v1/embeddings","body":{}}`, "method", "must be POST"},
		{`{"method":"POST","url":"/v1/moderations","body":{}}`, "url", "must be /v1/chat/completions"},
		{`{"method":"POST","url":"/v1/chat/completions","body":{"model":"m"}}`, "body.messages", "is required"},
		{fmt.Sprintf(chat, 9000), "input", "more tokens than"},
	} {
		text := good + c.line + "\n" + `{"later":"fault"}`
		var p problem
		s.post("", text).Want(http.StatusUnprocessableEntity).Into(&p)
		if p.Line != 252 || p.Field != c.field || !strings.HasPrefix(p.Detail, "line 252: "+c.field) || !strings.Contains(p.Detail, c.cause) {
			t.Errorf("inline %s: %+v", c.line, p)
		}
		rejected := s.awaitEnd(s.submit("?keep=1h", s.upload(text)).ID, queue.BatchRejected, queue.Counts{})
		if e := rejected.Error; e.Code != "invalid_line" || !strings.HasPrefix(e.Message, "line 252: ") || !strings.Contains(e.Message, c.cause) {
			t.Errorf("uploaded %s: %+v", c.line, e)
		}
	}
	if jobs := s.jobsIn("test"); len(jobs) > 0 || s.runs.Load() > 0 {
		t.Errorf("%d jobs were made, and %d ran", len(jobs), s.runs.Load())
	}
}

func TestARefusedRequestStoresNothing(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	for _, c := range []struct{ query, body, field string }{
		{"", "", ""},
		{"", " \r\n\n", ""},
		{"", echoLines(2) + "{}", "kind"},
		{"", `{"source":""}`, "source"},
		{"", `{"source":"https://example.com/jobs.jsonl"}`, "source"},
		{"", `{"source":"sluice://files/file_none"}`, "source"},
		{"", `{"source":"sluice://files/file_none","callback":"x"}`, "callback"},
		{"?callback_url=nowhere", echoLines(1), "callback_url"},
		{"?keep=soon", echoLines(1), "keep"},
		{"?deadline=9000h", echoLines(1), "deadline"},
		{"?priority=urgent", echoLines(1), "priority"},
	} {
		var p problem
		if s.post(c.query, c.body).Want(http.StatusUnprocessableEntity).Into(&p); p.Field != c.field {
			t.Errorf("%s %q: %+v", c.query, c.body, p)
		}
	}
	if listed := s.Do(http.MethodGet, "/v1/batches", nil).Body; string(listed) != "{\"batches\":[]}\n" || len(s.jobsIn("batch")) > 0 {
		t.Errorf("something was stored: %s", listed)
	}
}

func TestFilesWorkAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	plain := echoLines(3)
	for _, text := range []string{
		"\uFEFF" + plain,
		strings.ReplaceAll(plain, "\n", "\r\n"),
		"\n" + strings.ReplaceAll(plain, "\n", " \n\t\r\n\n"),
		strings.TrimSuffix(plain, "\n"),
		strings.ReplaceAll(plain, "{", "\uFEFF{"),
	} {
		s.wantEchoes(s.submit("", text, "Content-Type", "application/x-ndjson").ID, 3)
		s.wantEchoes(s.submit("", s.upload(text)).ID, 3)
	}
	s.wantEchoes(s.submit("", strings.TrimSpace(echoLines(1))).ID, 1)

	var p problem
	if s.post("", "\xff\xfe{\x00}\x00").Want(http.StatusUnprocessableEntity).Into(&p); p.Detail != "line 1: is UTF-16: save the file as UTF-8" {
		t.Errorf("UTF-16: %+v", p)
	}
}

func TestTheDocumentedLinesRunAndOpenAIsBecomeLLMJobs(t *testing.T) {
	t.Parallel()
	page := kit.Read("docs/guides/batches.md")
	lines := regexp.MustCompile("(?s)```jsonl\n(.*?)```").FindStringSubmatch(page)[1]
	s := start(t, withProvider(t, testapp.Settings(t), config.Limits{}))
	id := s.submit("", lines+`{"custom_id":"d","method":"POST","url":"/v1/embeddings","body":{"model":"e","input":"text"}}`).ID
	s.awaitEnd(id, queue.BatchDone, queue.Counts{Done: 4})
	results := s.results(id, "")
	for i, want := range []string{`"first"`, `"Hello"`, `"안녕"`, `"embedding":[`} {
		if results[i].CustomID != "abcd"[i:i+1] || !strings.Contains(string(results[i].Result), want) {
			t.Errorf("result %d is %s %s, want %s in it", i, results[i].CustomID, results[i].Result, want)
		}
	}
}

func TestRacingRepeatsOfARequestMakeOneBatch(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	for key, body := range map[string]any{"inline": strings.Repeat(testLines("ok"), 300), "file": s.upload(strings.Repeat(testLines("ok"), 300))} {
		s.runs.Store(0)
		replies := make([]kit.Reply, 6)
		var racing sync.WaitGroup
		for i := range replies {
			racing.Go(func() { replies[i] = s.post("", body, "Idempotency-Key", key) })
		}
		racing.Wait()
		var found batch
		statuses, ids := map[int]int{}, map[string]bool{}
		for _, reply := range replies {
			reply.Into(&found)
			statuses[reply.Status]++
			ids[found.ID] = true
		}
		s.awaitEnd(found.ID, queue.BatchDone, queue.Counts{Done: 300})
		if len(ids) != 1 || statuses[http.StatusAccepted] != 1 || statuses[http.StatusOK] != 5 || s.runs.Load() != 300 {
			t.Errorf("%s: batches %v, statuses %v, %d runs", key, ids, statuses, s.runs.Load())
		}
		s.post("", echoLines(1), "Idempotency-Key", key).Want(http.StatusConflict)
	}
}

func TestABatchsParametersAreItsLinesDefaults(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	accepted := s.submit("?tenant=acme&priority=low&deadline=72h&keep=2h", `{"kind":"echo","input":1}`+"\n"+`{"kind":"echo","input":2,"tenant":"acme","priority":"high","deadline":"1h"}`)
	for line, want := range map[int]string{1: "acme low 72h 2h", 2: "acme high 1h 2h"} {
		j := s.Job(queue.LineID(accepted.ID, line))
		if got := fmt.Sprintf("%s %s %s %s", j.Tenant, j.Priority, j.Deadline, j.Keep); got != want || j.Batch != accepted.ID {
			t.Errorf("line %d of %s has %s, want %s", line, j.Batch, got, want)
		}
	}
}

func TestBatchesAreListedNewestFirstInPages(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	var want, got string
	for range 5 {
		want = s.submit("", echoLines(1)).ID + want
	}
	for cursor, pages := "", 1; ; pages++ {
		var page struct {
			Batches []batch
			Next    string `json:"next_cursor"`
		}
		s.Do(http.MethodGet, "/v1/batches?limit=2&cursor="+cursor, nil).Want(http.StatusOK).Into(&page)
		for _, listed := range page.Batches {
			got += listed.ID
		}
		if cursor = page.Next; cursor == "" || pages == 3 {
			break
		}
	}
	if got != want {
		t.Errorf("listed %s, want %s", got, want)
	}
}
