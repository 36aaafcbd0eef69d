package api_test

import (
	"bytes"
	"encoding/json"
	"log"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

type listedJob struct {
	job.Job
	Omitted []string
}

// allJobs follows the cursor to the end of a list.
func allJobs(client kit.Client, query string) (jobs []listedJob) {
	client.T.Helper()
	for cursor, first := "", true; first || cursor != ""; first = false {
		var page struct {
			Jobs       []listedJob
			NextCursor string `json:"next_cursor"`
		}
		client.Do(http.MethodGet, "/v1/jobs?"+query+"&cursor="+cursor, nil).Want(http.StatusOK).Into(&page)
		jobs, cursor = append(jobs, page.Jobs...), page.NextCursor
	}
	return jobs
}

func wantListed(t *testing.T, client kit.Client, query string, ids ...string) {
	t.Helper()
	var listed []string
	for _, j := range allJobs(client, query) {
		listed = append(listed, j.ID)
	}
	if !slices.Equal(listed, ids) {
		t.Errorf("?%s lists %v, want %v", query, listed, ids)
	}
}

func TestSubmittedJobComesBackWithItsDefaultsAndItsTextUnchanged(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	const input = `{"z":"<안녕 & 🙂>","a":12345678901234567890.10,"Caps":"\ud83d\ude42"}`
	reply := server.Do(http.MethodPost, "/v1/jobs", `{"kind":"echo","input":`+input+`}`).Want(http.StatusAccepted)
	var j job.Job
	reply.Into(&j)
	if j.Queue != "echo" || j.Tenant != "default" || j.Priority != job.Normal || j.MaxAttempts != 3 || string(j.Input) != input {
		t.Errorf("accepted as %s", reply.Body)
	}
	if location := reply.Header.Get("Location"); location != server.URL+"/v1/jobs/"+j.ID {
		t.Errorf("Location is %q", location)
	}
	if done := server.Await(j.ID, job.Done); string(done.Result) != input || len(done.Attempts) != 1 {
		t.Errorf("done as %+v", done)
	}
}

func TestIdempotencyKeyRepeatsTheJobOrConflicts(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	first := server.Submit(`{"kind":"echo","input":{"a":1,"b":2},"idempotency_key":"k"}`)
	var again job.Job
	server.Do(http.MethodPost, "/v1/jobs", `{"input":{"b":2, "a":1},"kind":"echo"}`, "Idempotency-Key", "k").Want(http.StatusOK).Into(&again)
	if again.ID != first.ID {
		t.Errorf("got job %s, want %s", again.ID, first.ID)
	}
	server.Do(http.MethodPost, "/v1/jobs", echoJob("3"), "Idempotency-Key", "k").RefusedFor(http.StatusConflict, "idempotency_key")
	differing := server.Do(http.MethodPost, "/v1/jobs", `{"kind":"echo","input":1,"idempotency_key":"a"}`, "Idempotency-Key", "b")
	differing.RefusedFor(http.StatusUnprocessableEntity, "idempotency_key")
	wantListed(t, server.Client, "", first.ID)
}

func TestWaitAnswersWhenTheJobEndsOrTheTimeIsUp(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	var j job.Job
	server.Do(http.MethodGet, "/v1/jobs/"+server.Submit(heldJob()).ID+"?wait=50ms", nil).Want(http.StatusOK).Into(&j)
	if j.State != job.Queued || j.Waiting.Reason != job.ReasonScheduled {
		t.Errorf("after the wait: %+v", j)
	}
	soon := server.Submit(`{"kind":"echo","input":1,"delay":"300ms"}`)
	if server.Do(http.MethodGet, "/v1/jobs/"+soon.ID+"?wait=1h", nil).Want(http.StatusOK).Into(&j); j.State != job.Done {
		t.Errorf("the wait ended with the job %s", j.State)
	}
	server.Do(http.MethodGet, "/v1/jobs/nothing?wait=1h", nil).RefusedFor(http.StatusNotFound, "")
}

func TestJobIsCancelledRetriedAndDeleted(t *testing.T) {
	t.Parallel()
	live := make(puppetStrings)
	server := startKeyed(t, nil, live.kind())
	id := server.Submit(puppetLiveJob).ID
	path := "/v1/jobs/" + id
	server.Await(id, job.Running)
	server.Do(http.MethodPost, path+"/retry", nil).RefusedFor(http.StatusConflict, "")

	var j job.Job
	for range 2 {
		if server.Do(http.MethodPost, path+"/cancel", nil).Want(http.StatusOK).Into(&j); j.State != job.Cancelled {
			t.Fatalf("after a cancel it is %s", j.State)
		}
	}
	if server.Do(http.MethodPost, path+"/retry", nil).Want(http.StatusOK).Into(&j); j.State != job.Queued {
		t.Fatalf("after a retry it is %s", j.State)
	}
	server.Await(id, job.Running)
	server.Do(http.MethodDelete, path, nil).Want(http.StatusNoContent)
	server.Do(http.MethodGet, path, nil).RefusedFor(http.StatusNotFound, "")
	server.Do(http.MethodDelete, path, nil).RefusedFor(http.StatusNotFound, "")

	done := server.Await(server.Submit(echoJob("1")).ID, job.Done)
	if p := server.Do(http.MethodPost, "/v1/jobs/"+done.ID+"/cancel", nil).RefusedFor(http.StatusConflict, ""); !strings.Contains(p.Detail, "done") {
		t.Errorf("the refusal says %q", p.Detail)
	}
}

func TestListFiltersAndPagesNewestFirst(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil, puppetKind("puppet.act"))
	var held []string
	for range 7 {
		held = slices.Insert(held, 0, server.Submit(heldJob()).ID)
	}
	korean := server.Await(server.Submit(`{"kind":"echo","input":1,"tenant":"회사 a/b;c"}`).ID, job.Done).ID
	broken := server.Await(server.Submit(puppetJob(puppetInput{Fail: "broken"})).ID, job.Failed).ID
	jammed := server.Await(server.Submit(puppetJob(puppetInput{Fail: "jammed"})).ID, job.Failed).ID

	wantListed(t, server.Client, "limit=3", append([]string{jammed, broken, korean}, held...)...)
	wantListed(t, server.Client, "state=queued&limit=2", held...)
	wantListed(t, server.Client, "queue=puppet", jammed, broken)
	wantListed(t, server.Client, "code=broken", broken)
	wantListed(t, server.Client, "kind=puppet.act&limit=1", jammed, broken)
	wantListed(t, server.Client, "tenant=%ED%9A%8C%EC%82%AC+a/b;c", korean)
	wantListed(t, server.Client, "queue=echo&state=failed")
}

func TestOnlyReadingOneJobMayOutgrowABufferedLambdaReply(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	input := strconv.Quote(strings.Repeat("x", 4<<20-100))
	request := `{"kind":"echo","idempotency_key":"k","input":` + input + `}`
	if done := server.Await(server.Submit(request).ID, job.Done); string(done.Input) != input || string(done.Result) != input {
		t.Errorf("read back with %d and %d bytes", len(done.Input), len(done.Result))
	}
	var repeated listedJob
	reply := server.Do(http.MethodPost, "/v1/jobs", request).Want(http.StatusOK)
	if reply.Into(&repeated); len(reply.Body) > 4_700_000 || !slices.Equal(repeated.Omitted, []string{"result"}) {
		t.Errorf("the repeat has %d bytes, and omits %v", len(reply.Body), repeated.Omitted)
	}
	if listed := allJobs(server.Client, "")[0]; listed.Result != nil || !slices.Equal(listed.Omitted, []string{"input", "result"}) {
		t.Errorf("the list omits %v", listed.Omitted)
	}
}

func TestFullBacklogAnswers429WithRetryAfter(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, func(s *config.Settings) { s.File.Queues = map[string]config.Limits{"echo": {MaxBacklog: 1}} })
	server.Submit(heldJob())
	reply := server.Do(http.MethodPost, "/v1/jobs", heldJob())
	if p := reply.RefusedFor(http.StatusTooManyRequests, ""); p.Code != "backlog" || reply.Header.Get("Retry-After") == "" {
		t.Errorf("refused with %+v and %v", p, reply.Header)
	}
}

func TestCallersTraceReachesTheJobsCalls(t *testing.T) {
	t.Parallel()
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	receiver := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte("saw " + r.Header.Get("Traceparent")))
	})
	server := startKeyed(t, nil)
	for header, passedOn := range map[string]bool{
		"00-" + traceID + "-b7ad6b7169203331-01": true,
		"00-" + traceID + "-0000000000000000-01": false,
		"ff-" + traceID + "-b7ad6b7169203331-01": false,
		"00-" + traceID + "-b7ad6b71 9203331-01": false,
	} {
		var j job.Job
		request := map[string]any{"kind": "http.request", "input": map[string]string{"url": receiver}}
		server.Do(http.MethodPost, "/v1/jobs", request, "traceparent", header).Want(http.StatusAccepted).Into(&j)
		if result := server.Await(j.ID, job.Done).Result; bytes.Contains(result, []byte(traceID)) != passedOn {
			t.Errorf("with %s the result is %s", header, result)
		}
	}
}

// It is not parallel, since it replaces the process's logger.
func TestLogNamesTheJobAndKeyButHoldsNoInputOrSecret(t *testing.T) {
	var lines bytes.Buffer
	before := slog.Default()
	slog.SetDefault(slog.New(slog.NewJSONHandler(&lines, nil)))
	defer func() {
		slog.SetDefault(before)
		log.SetOutput(os.Stderr)
	}()
	server := startKeyed(t, nil)
	tenant := keyFor(server.Client, "tenant", "acme")
	id := tenant.Await(tenant.Submit(echoJob(`"a private prompt"`)).ID, job.Done).ID
	server.Stop()

	found := false
	for line := range bytes.Lines(lines.Bytes()) {
		var entry struct{ Msg, Job, Key, Tenant string }
		_ = json.Unmarshal(line, &entry)
		found = found || entry.Msg == "job submitted" && entry.Job == id && entry.Tenant == "acme" && strings.HasPrefix(tenant.Key, "sluice_"+entry.Key+"_")
	}
	text := lines.String()
	if !found || strings.Contains(text, "private prompt") || strings.Contains(text, tenant.Key) || strings.Contains(text, server.Key) {
		t.Errorf("the log is:\n%s", text)
	}
}
