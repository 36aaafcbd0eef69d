package submit_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image/png"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/mail"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

func postGraph(c kit.Client, status int, body string, headers ...string) map[string]string {
	c.T.Helper()
	var graph struct{ Jobs map[string]string }
	c.Do(http.MethodPost, "/v1/graphs", body, headers...).Want(status).Into(&graph)
	return graph.Jobs
}

// graphOf makes a graph of echo jobs, each spelt as its name and then its parents.
func graphOf(nodes ...string) string {
	var jobs []map[string]any
	for _, node := range nodes {
		names := strings.Fields(node)
		jobs = append(jobs, map[string]any{"name": names[0], "after": names[1:], "kind": "echo", "input": names[0]})
	}
	text, _ := json.Marshal(map[string]any{"jobs": jobs})
	return string(text)
}

func documentedGraph(t *testing.T, heading string) string {
	page := kit.Read("docs/guides/dependencies.md")
	return regexp.MustCompile("(?s)### " + heading + ".*?```json\n(.*?)```").FindStringSubmatch(page)[1]
}

func TestTheDocumentedGraphSummarisesChunksThenMerges(t *testing.T) {
	t.Parallel()
	provider := fakeprovider.ForTest(t, func(call fakeprovider.Call) fakeprovider.Reply {
		return fakeprovider.Reply{Text: "<" + call.Prompt + ">"}
	})
	settings := testapp.Settings(t)
	settings.File.Providers = map[string]config.Provider{"llm": {URL: provider.URL()}}
	c := testapp.Start(t, settings).Client

	ids := postGraph(c, http.StatusAccepted, documentedGraph(t, "Summarise chunks, then merge"))
	const want = `"<Merge these summaries:\n\n<Summarise: The harbour reopened in March.>\n\n<Summarise: Freight doubled by June.>>"`
	if result := c.Await(ids["merge"], job.Done).Result; !strings.Contains(string(result), want) {
		t.Errorf("the merge gave %s", result)
	}
}

func TestTheDocumentedGraphComposesAPosterThenMailsIt(t *testing.T) {
	t.Parallel()
	port, inbox := kit.ServeMail(t)
	settings := testapp.Settings(t)
	settings.File.Email = config.Email{
		Senders: []string{"@example.com"}, SMTP: config.SMTP{Host: "127.0.0.1", Port: port, TLS: "none"},
	}
	c := testapp.Start(t, settings).Client

	c.Await(postGraph(c, http.StatusAccepted, documentedGraph(t, "Compose a poster, then mail it"))["mail"], job.Done)
	message, err := mail.ReadMessage(strings.NewReader(<-inbox))
	kit.Check(t, err)
	_, parameters, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	parts := multipart.NewReader(message.Body, parameters["boundary"])
	nextPart := func() io.Reader {
		part, err := parts.NextPart()
		kit.Check(t, err)
		return part
	}
	text, _ := io.ReadAll(nextPart())
	poster, err := png.Decode(base64.NewDecoder(base64.StdEncoding, nextPart()))
	if err != nil || poster.Bounds().Dy() != 800 || strings.TrimSpace(string(text)) != "It is 600 pixels wide." {
		t.Errorf("the mail says %q, and its poster gives %v", text, err)
	}
}

func TestAGraphInAnyOrderRunsParentsFirstAndOnlyOnce(t *testing.T) {
	t.Parallel()
	c := testapp.Start(t, testapp.Settings(t)).Client
	earlier := c.Submit(map[string]any{"kind": "echo", "input": 1, "delay": "200ms"})
	graph := graphOf("end left right", "left top", "right top", "top "+earlier.ID)
	ids := postGraph(c, http.StatusAccepted, graph, "Idempotency-Key", "k")
	for name := range ids {
		child := c.Await(ids[name], job.Done)
		for _, id := range child.After {
			if parent := c.Job(id); parent.State != job.Done || parent.FinishedAt.After(child.StartedAt) {
				t.Errorf("%s began before its parent %s had finished", name, parent.Input)
			}
		}
		if string(child.Result) != `"`+name+`"` || len(child.After) == 0 {
			t.Errorf("%s is the job %s, after %v", name, child.Result, child.After)
		}
	}
	if again := postGraph(c, http.StatusOK, graph, "Idempotency-Key", "k"); len(ids) != 4 || !maps.Equal(again, ids) || countJobs(c) != 5 {
		t.Errorf("a repeat gave %v after %v, and there are %d jobs", again, ids, countJobs(c))
	}
	postGraph(c, http.StatusConflict, graphOf("other"), "Idempotency-Key", "k")
}

func countJobs(c kit.Client) int {
	c.T.Helper()
	var page struct{ Jobs []job.Job }
	c.Do(http.MethodGet, "/v1/jobs", nil).Want(http.StatusOK).Into(&page)
	return len(page.Jobs)
}

func TestAFaultyGraphIsRefusedWhole(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	settings.File.Queues = map[string]config.Limits{"echo": {MaxBacklog: 4}}
	c := testapp.Start(t, settings).Client
	var dense []string
	for n, names := 0, ""; n < 50; n++ {
		names = fmt.Sprint("n", n, " ", names)
		dense = append(dense, names)
	}
	withGood := func(node string) string {
		return `{"jobs":[{"name":"good","kind":"echo","input":"` + strings.Repeat("x", 20_000) + `"},{"name":"b",` + node + `}]}`
	}
	for graph, want := range map[string]string{
		`{"jobs":[]}`:     "jobs: must hold from 1 to 200",
		graphOf(dense...): "jobs: name more than 1000 parents",
		graphOf("a a"):    "jobs[0].after: makes a cycle: a after a",
		graphOf("x", "y a", "a b", "b c x", "c a"):                                             "jobs[2].after: makes a cycle: a after b after c after a",
		graphOf("a", "a"):                                                                      "jobs[1].name: is also the name of jobs[0]",
		graphOf("a/b"):                                                                         "jobs[0].name: must be",
		graphOf("b a typo", "a"):                                                               `jobs[0].after: "typo" is neither`,
		withGood(`"kind":"ehco","input":1`):                                                    "jobs[1].kind: ",
		withGood(`"kind":"echo","input":1,"tenant":"other"`):                                   "jobs[1].tenant: must be the same",
		withGood(`"kind":"echo","input":1,"idempotency_key":"k"`):                              "jobs[1].idempotency_key: belongs to the whole graph",
		withGood(`"kind":"echo","after":["good"],"input":{"a":{"$result":"b"}}`):               `jobs[1].input.a: refers to "b", which is not in after`,
		withGood(`"kind":"image.thumbnail","input":{"image":"sluice://jobs/good","width":9}`):  "jobs[1].input.image: is the file of job good, which is not in after",
		withGood(`"kind":"image.thumbnail","input":{"image":"sluice://files/none","width":9}`): "jobs[1].input: there is no file none",
	} {
		var p struct{ Detail string }
		if c.Do(http.MethodPost, "/v1/graphs", graph).Want(http.StatusUnprocessableEntity).Into(&p); !strings.HasPrefix(p.Detail, want) {
			t.Errorf("got %q, want %q", p.Detail, want)
		}
	}
	postGraph(c, http.StatusTooManyRequests, graphOf("a", "b", "c", "d", "e"))
	if count := countJobs(c); count != 0 {
		t.Errorf("%d jobs were stored", count)
	}
}
