package batches_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// badLines has one of each sort. Each takes its custom_id, and comes with a part of its message.
var badLines = [][2]string{
	{`{"custom_id":"%d","kind":"echo","input":`, "not valid JSON"},
	{`{"custom_id":"%d","kind":"test","input":7}`, "must be a string"},
	{`{"custom_id":"%d","kind":"echo","input":1,"after":["nobody"]}`, "no job or batch nobody"},
	{`{"custom_id":"%d","kind":"image.thumbnail","input":{"image":"sluice://files/file_none","width":9}}`, "no file file_none"},
	{`{"custom_id":"%d","url":"/v1/chat/completions","body":{"model":"m","messages":[{"role":"user","content":"hi"}],"max_tokens":TOKENS}}`, "more tokens than"},
}

// mixedLines gives echoLines with each seventh one bad, and those ones' numbers.
func mixedLines(count int) (text string, bad []int) {
	lines := slices.Collect(strings.Lines(echoLines(count)))
	for n := count; n > 0; n-- {
		if n%7 == 0 {
			// The later ones ask for fewer tokens, and still too many.
			lines[n-1], bad = strings.Replace(fmt.Sprintf(badLines[n%len(badLines)][0], n), "TOKENS", fmt.Sprint(99999-n), 1)+"\n", append([]int{n}, bad...)
		}
	}
	return strings.Join(lines, ""), bad
}

func TestRejectionListsTheFirstHundredBadLines(t *testing.T) {
	t.Parallel()
	s := start(t, withProvider(t, testapp.Settings(t), config.Limits{TokensPerMinute: 5000}))
	for _, count := range []int{7, 100, 2000} {
		text, bad := mixedLines(count)
		var inline, uploaded struct{ Errors []queue.LineFault }
		s.post("", text).Want(http.StatusUnprocessableEntity).Into(&inline)
		s.Get("/v1/batches/"+s.awaitEnd(s.submit("", s.upload(text)).ID, queue.BatchRejected, queue.Counts{}).ID, &uploaded)
		if len(inline.Errors) != min(len(bad), 100) || !slices.Equal(inline.Errors, uploaded.Errors) {
			t.Fatalf("of %d bad lines, got %+v and %+v", len(bad), inline, uploaded)
		}
		for i, fault := range inline.Errors {
			if fault.Line != bad[i] || !strings.Contains(fault.Message, badLines[bad[i]%len(badLines)][1]) {
				t.Errorf("line %d: %+v", bad[i], fault)
			}
		}
	}
	if list := s.Do(http.MethodGet, "/v1/batches", nil).Body; strings.Contains(string(list), `"errors"`) || len(s.jobsIn("echo")) > 0 {
		t.Errorf("a line ran, or the list has the errors: %.300s", list)
	}
}

func TestFailLineRunsTheOthers(t *testing.T) {
	t.Parallel()
	settings := withProvider(t, testapp.Settings(t), config.Limits{TokensPerMinute: 5000})
	settings.File.Queues = map[string]config.Limits{"echo": {MaxBacklog: 50}}
	s := start(t, settings)
	query, next := listen(t)
	text, bad := mixedLines(300)
	counts := queue.Counts{Done: 300 - len(bad), Failed: len(bad)}
	for _, body := range []any{text, s.upload(text)} {
		id := s.submit(query+"&on_invalid=fail_line", body).ID
		if s.awaitEnd(id, queue.BatchDone, counts); next().Data.Counts != counts {
			t.Error("the callback has other counts")
		}
		for i, result := range s.results(id, "") {
			n := i + 1
			right := result.State == job.Done && string(result.Result) == result.CustomID
			if e := result.Error; n%7 == 0 {
				right = e.Code == "invalid_line" && strings.HasPrefix(e.Message, fmt.Sprintf("line %d: ", n)) && strings.Contains(e.Message, badLines[n%len(badLines)][1])
			}
			if !right || result.CustomID != fmt.Sprint(n) {
				t.Fatalf("line %d: %s", n, kit.Encode(result))
			}
		}
	}
}

func TestBadLineNeverRuns(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	settings.AdminKey = "the-admin-key-of-this-test"
	s := start(t, settings)
	admin := s.Client
	var made struct{ Key string }
	s.Do(http.MethodPost, "/v1/keys", `{"tenant":"acme","kinds":["test"]}`).Into(&made)
	s.Client = s.As(made.Key)
	tooLong := `{"custom_id":"long","kind":"test","input":"` + strings.Repeat("x", 5<<20) + "\"}\n"
	id := s.submit("?on_invalid=fail_line", s.upload(echoLines(1)+tooLong+testLines("flaky"))).ID
	s.awaitEnd(id, queue.BatchDone, queue.Counts{Failed: 3})
	if results := s.results(id, ""); !strings.Contains(results[0].Error.Message, "may run only test") || results[1].CustomID != "long" {
		t.Errorf("got %s", kit.Encode(results))
	}

	s.mended.Store(true)
	var retried, redriven struct{ Left, Retried int }
	s.Do(http.MethodPost, "/v1/batches/"+id+"/retry", nil).Want(http.StatusOK).Into(&retried)
	s.awaitCounts(id, queue.Counts{Done: 1, Failed: 2})
	admin.Do(http.MethodPost, "/v1/jobs/"+queue.LineID(id, 1)+"/retry", nil).Want(http.StatusConflict)
	admin.Do(http.MethodPost, "/v1/queues/batch/redrive", nil).Want(http.StatusOK).Into(&redriven)
	if retried.Left != 2 || redriven.Left != 2 || redriven.Retried != 0 || len(s.jobsIn("echo")) > 0 {
		t.Errorf("got %+v and %+v", retried, redriven)
	}
}

func TestFileThatIsNoJSONLinesIsRejectedWhole(t *testing.T) {
	t.Parallel()
	s := start(t, testapp.Settings(t))
	for text, cause := range map[string]string{
		"\xff\xfe{\x00}\x00\n\x00{\x00}\x00":                        "UTF-16",
		"[\n" + strings.Replace(echoLines(2), "\n", ",\n", 1) + "]": "no array around them",
		strings.ReplaceAll(echoLines(3), "\n", "\r"):                "LF or CRLF",
	} {
		if p := s.post("?on_invalid=fail_line", text).Refused(http.StatusUnprocessableEntity); !strings.Contains(p.Detail, cause) {
			t.Errorf("%q: %+v", text, p)
		}
	}
	s.post("?on_invalid=skip", echoLines(1)).RefusedFor(http.StatusUnprocessableEntity, "on_invalid")
}
