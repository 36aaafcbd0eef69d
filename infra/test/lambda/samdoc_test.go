//go:build linux

package lambda

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/restapi"
	"github.com/sluiceq/sluice/shared/job"
)

// samPage gives the groups of each line of docs/guides/sam.md that starts with pattern.
func samPage(t *testing.T, pattern string) [][]string {
	t.Helper()
	page := kit.Read("docs/guides/sam.md")
	lines := regexp.MustCompile("(?m)^"+pattern).FindAllStringSubmatch(page, -1)
	if len(lines) == 0 {
		t.Fatalf("docs/guides/sam.md has no line like %s", pattern)
	}
	return lines
}

const samInvoke = `sam local invoke (\w+) .*--event events/(\S+)`

func TestDocumentedInvokesFinishAJob(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		settings map[string]string
		pause    time.Duration
	}{
		"as written": {},
		"with a pause of more than a lease before the worker": {map[string]string{"SLUICE_LEASE": "4s"}, 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := samLocal(t, tc.settings)
			answers := []string{`^202 .*"state":"queued"`, `"dispatched":1\b`, `"jobs":1\b`, `^200 .*"state":"done".*"result":{"hello":"world"}`}
			commands := samPage(t, samInvoke)
			if len(commands) != len(answers) {
				t.Fatalf("docs/guides/sam.md has %d invokes, want %d", len(commands), len(answers))
			}
			for i, command := range commands {
				if command[1] == "Worker" {
					time.Sleep(tc.pause) // a person at a keyboard
				}
				// One that stayed for its function's timeout would outlast patience.
				start := time.Now()
				reply := c.sample(command[1], command[2])
				t.Logf("%s answered in %v", command[1], time.Since(start).Round(time.Millisecond))
				if !regexp.MustCompile(answers[i]).MatchString(reply) {
					t.Fatalf("%s: %s does not match %s", command[0], reply, answers[i])
				}
			}
		})
	}
}

// startAPI stands in for sam local start-api, which has no stage and buffers every reply.
func (c *cloud) startAPI() kit.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event := restapi.Event(r, "/{proxy+}", map[string]string{"proxy": r.URL.Path[1:]})
		event.Path, event.StageVariables = r.URL.Path, nil
		event.RequestContext.Path, event.RequestContext.Stage = event.Resource, "Prod"
		c.restAPI().Proxy(w, event, false)
	}))
	c.t.Cleanup(server.Close)
	return kit.Client{T: c.t, URL: server.URL}
}

func TestDocumentedRequestFinishesOverHTTP(t *testing.T) {
	t.Parallel()
	c := samLocal(t, nil)
	api := c.startAPI()
	curl := samPage(t, `curl localhost:3000(\S+) -H '([\w-]+): ([^']+)' --json '([^']+)'`)[0]
	var j job.Job
	api.Do(http.MethodPost, curl[1], curl[4], curl[2], curl[3]).Want(http.StatusAccepted).Into(&j)
	for _, command := range samPage(t, samInvoke) {
		if command[1] != "Api" {
			c.sample(command[1], command[2])
		}
	}
	if !strings.HasPrefix(j.EventsURL, api.URL+"/v1/jobs/") {
		t.Fatalf("events_url is %s", j.EventsURL)
	}
	if events := string(follow(api, j.EventsURL)); !strings.Contains(events, `"done"`) {
		t.Errorf("the events are %s", events)
	}
}

func TestSAMPageListsEverySampleEvent(t *testing.T) {
	for _, path := range kit.Must(filepath.Glob(kit.Path("events/*"))) {
		samPage(t, `\| [^|]*`+regexp.QuoteMeta("`"+filepath.Base(path)+"`"))
	}
}
