//go:build linux

package lambda

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
)

// sample invokes a function with a file of events/, and returns its reply. An
// API Gateway reply is given as its status, a space and its body.
func (c *cloud) sample(function, file string) string {
	c.t.Helper()
	var reply json.RawMessage
	c.invoke(function, kit.Read("events/"+file), &reply)
	var response struct {
		StatusCode json.Number
		Body       string
	}
	if json.Unmarshal(reply, &response) != nil || response.StatusCode == "" {
		return string(reply)
	}
	var body bytes.Buffer
	if err := json.Compact(&body, []byte(response.Body)); err != nil {
		c.t.Fatalf("%s: %v: %s", file, err, reply)
	}
	return string(response.StatusCode) + " " + body.String()
}

func TestEverySampleEventGivesItsAnswer(t *testing.T) {
	t.Parallel()
	c := samLocal(t, map[string]string{"LLM_URL": fakeprovider.ForTest(t, answer).URL(), "LLM_API_KEY": llmKey})
	untried := kit.Must(filepath.Glob(kit.Path("events/*")))
	for _, step := range []struct{ function, file, pattern string }{
		{"Api", "api-health.json", `^503 .*no dispatcher`},
		{"Api", "api-submit.json", `^202 .*"state":"queued"`},
		{"Api", "api-submit-batch.json", `^202 .*"state":"running"`},
		{"Api", "api-upload-file.json", `^201 .*"source":"sluice://files/`},
		{"Api", "api-llm-submit.json", `^200 .*"status":"queued"`},
		{"Api", "api-llm-result.json", `^200 .*"status":"pending"`},
		// The echo job, the prompt, the batch's two lines and its loader.
		{"Dispatcher", "dispatcher.json", `"dispatched":5\b`},
		{"Worker", "worker.json", `"jobs":5\b`},
		{"Reaper", "reaper.json", `"reclaimed":0\b`},
		{"Api", "api-llm-result.json", `^200 .*"status":"done".*"content":"1\+1은 얼마인가요\?"`},
		{"Api", "api-list-jobs.json", `^200 .*"state":"done"`},
		{"Api", "api-queues.json", `^200 .*"done":3\b`},
	} {
		if reply := c.sample(step.function, step.file); !regexp.MustCompile(step.pattern).MatchString(reply) {
			t.Errorf("%s: %s does not match %s", step.file, reply, step.pattern)
		}
		untried = slices.DeleteFunc(untried, func(path string) bool { return filepath.Base(path) == step.file })
	}
	if len(untried) > 0 {
		t.Errorf("no answer is expected of %q", untried)
	}
}

func TestAPIWithNoKeyRefusesWork(t *testing.T) {
	t.Parallel()
	c := samLocal(t, map[string]string{"SLUICE_ADMIN_KEY": ""})
	if reply := c.sample("Api", "api-submit.json"); !strings.HasPrefix(reply, "401 ") {
		t.Errorf("got %s", reply)
	}
}
