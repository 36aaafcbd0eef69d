//go:build linux

package lambda

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

type job struct {
	ID, State string
	EventsURL string `json:"events_url"`
	Attempts  []json.RawMessage
	Result    struct{ URL string }
}

type celeryJob struct {
	JobKey string `json:"job_key"`
	TaskID string `json:"task_id"`
}

const chat = `{"model":"m","messages":[{"role":"user","content":"안녕"}]`

func finished(t *testing.T, api, id string) (j job) {
	t.Helper()
	eventually(t, "the job is final", func() bool {
		call(t, http.MethodGet, api+"/v1/jobs/"+id+"?wait=10s", "", http.StatusOK, &j)
		return j.State != "queued" && j.State != "running"
	})
	if j.State != "done" {
		t.Fatalf("the job is %s: %s", j.State, j.Attempts)
	}
	return j
}

// No schedule fires here: the api wakes the dispatcher, which invokes the workers.
func TestDeployedFunctionsServeAPIGateway(t *testing.T) {
	t.Parallel()
	c := deployed(t, map[string]string{"LLM_URL": newProvider(t).url, "LLM_API_KEY_SECRET": "llm"})
	api := c.gateway()

	t.Run("smoke passes with a key and fails without", func(t *testing.T) {
		for key, want := range map[string]string{adminKey: "event stream says so", "wrong": "401 Unauthorized: set SLUICE_KEY"} {
			smoke := exec.Command(filepath.Join(binaries, "smoke"), api+"/")
			smoke.Env = append(os.Environ(), "SLUICE_KEY="+key)
			if output, err := smoke.CombinedOutput(); !strings.Contains(string(output), want) || (err == nil) != (key == adminKey) {
				t.Errorf("with the key %s: %v\n%s", key, err, output)
			}
		}
	})

	t.Run("a binary upload reaches the CPU worker", func(t *testing.T) {
		var picture bytes.Buffer
		_ = png.Encode(&picture, image.NewGray(image.Rect(0, 0, 40, 20)))
		var file struct{ Source string }
		call(t, http.MethodPost, api+"/v1/files", picture.String(), http.StatusCreated, &file)
		var j job
		call(t, http.MethodPost, api+"/v1/jobs", `{"kind":"image.thumbnail","input":{"image":"`+file.Source+`","width":10,"format":"png"}}`, http.StatusAccepted, &j)
		thumbnail, err := png.DecodeConfig(bytes.NewReader(follow(t, finished(t, api, j.ID).Result.URL)))
		if err != nil || thumbnail.Width != 10 || thumbnail.Height != 5 {
			t.Errorf("got %+v, %v", thumbnail, err)
		}
	})

	t.Run("the largest body fits an event", func(t *testing.T) {
		call(t, http.MethodPost, api+"/v1/files", strings.Repeat("\xff", 4<<20), http.StatusCreated, &struct{}{})
	})

	t.Run("a batch is uploaded straight to the bucket, and its results stream", func(t *testing.T) {
		lines := strings.Repeat(`{"kind":"echo","input":"line"}`+"\n", 3)
		var upload struct {
			Source string
			URL    string `json:"upload_url"`
		}
		call(t, http.MethodPost, api+"/v1/uploads", fmt.Sprintf(`{"bytes":%d}`, len(lines)), http.StatusCreated, &upload)
		if !strings.HasPrefix(upload.URL, c.url+"/blobs/") {
			t.Fatalf("upload_url is %s", upload.URL)
		}
		send(t, must(http.NewRequest(http.MethodPut, upload.URL, strings.NewReader(lines))), http.StatusOK)
		var batch struct{ ID, State string }
		call(t, http.MethodPost, api+"/v1/batches", `{"source":"`+upload.Source+`"}`, http.StatusAccepted, &batch)
		eventually(t, "the batch is done", func() bool {
			call(t, http.MethodGet, api+"/v1/batches/"+batch.ID, "", http.StatusOK, &batch)
			return batch.State == "done"
		})
		var results string
		if call(t, http.MethodGet, api+"/v1/batches/"+batch.ID+"/results", "", http.StatusOK, &results); strings.Count(results, `"result":"line"`) != 3 {
			t.Errorf("got %s", results)
		}
	})

	t.Run("a result too large to buffer can be read", func(t *testing.T) {
		var submitted celeryJob
		call(t, http.MethodPost, api+"/llm/submit?model=long&prompt=p&user_id=u", "", http.StatusOK, &submitted)
		finished(t, api, submitted.TaskID)
		for _, path := range []string{"/v1/jobs/" + submitted.TaskID, "/llm/result/" + submitted.JobKey} {
			var reply string
			if call(t, http.MethodGet, api+path, "", http.StatusOK, &reply); !strings.Contains(reply, longAnswer) {
				t.Errorf("%s: got %.200s", path, reply)
			}
		}
		call(t, http.MethodGet, api+"/v1/jobs?state=done", "", http.StatusOK, &struct{}{})
	})

	t.Run("the stack streams the routes that need it", func(t *testing.T) { streamedRoutesMatchOpenAPI(t, api) })
	t.Run("the dashboard loads below the stage", func(t *testing.T) { dashboardLoadsBelowTheStage(t, api) })

	t.Run("links keep the stage and events stream", func(t *testing.T) {
		var j job
		call(t, http.MethodPost, api+"/v1/jobs", `{"kind":"llm.chat","input":`+chat+`,"stream":true}}`, http.StatusAccepted, &j)
		if want := strings.Replace(api, "http:", "https:", 1) + "/v1/jobs/" + j.ID + "/events?"; !strings.HasPrefix(j.EventsURL, want) {
			t.Fatalf("events_url is %s, want %s…", j.EventsURL, want)
		}
		if events := string(follow(t, j.EventsURL)); !strings.Contains(events, `{"text":"안녕"}`) || !strings.Contains(events, `"done"`) {
			t.Errorf("got %s", events)
		}
	})

	t.Run("Korean, a plus, a repeated key and a job key survive", func(t *testing.T) {
		const prompt = "1+1은 100% 얼마?"
		var submitted celeryJob
		query := url.Values{"model": {"m"}, "prompt": {prompt}, "user_id": {"u1", "u1"}}
		call(t, http.MethodPost, api+"/llm/submit?"+query.Encode(), "", http.StatusOK, &submitted)
		finished(t, api, submitted.TaskID)
		for _, key := range []string{submitted.JobKey, url.QueryEscape(submitted.JobKey)} {
			var result string
			if call(t, http.MethodGet, api+"/llm/result/"+key, "", http.StatusOK, &result); !strings.Contains(result, prompt) || !strings.Contains(result, `"u1"`) {
				t.Errorf("%s: got %s", key, result)
			}
		}
	})

	t.Run("chat completions stream, plain or not", func(t *testing.T) {
		for body, end := range map[string]string{chat + `}`: "}", chat + `,"stream":true}`: "data: [DONE]"} {
			var reply string
			call(t, http.MethodPost, api+"/openai/v1/chat/completions", body, http.StatusOK, &reply)
			if !strings.Contains(reply, "안녕") || !strings.HasSuffix(strings.TrimSpace(reply), end) {
				t.Errorf("%s: got %s", body, reply)
			}
		}
	})

	t.Run("each function made only calls that the stack allows it", func(t *testing.T) {
		c.invoke("Reaper", "{}", &struct{}{})
		want := []string{
			"Api invokes Dispatcher", "Api reads admin", "Api reads redis", "CpuWorker reads redis",
			"Dispatcher invokes CpuWorker", "Dispatcher invokes Worker", "Dispatcher reads redis",
			"Reaper reads redis", "Worker reads llm", "Worker reads redis",
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if got := slices.Sorted(maps.Keys(c.calls)); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestReaperAloneBringsBackAKilledWorkersJob(t *testing.T) {
	t.Parallel()
	p := newProvider(t)
	p.hangs.Store(true)
	c := deployed(t, map[string]string{"LLM_URL": p.url, "LLM_API_KEY_SECRET": "llm", "SLUICE_LEASE": "3s", "SLUICE_DISPATCHER_FUNCTION": ""})
	api := c.gateway()
	dispatchUntil := func(calls int32) {
		eventually(t, "the provider is called", func() bool {
			c.invoke("Dispatcher", `{"run_for":"1s"}`, &struct{}{})
			return p.calls.Load() >= calls
		})
	}
	var j job
	call(t, http.MethodPost, api+"/v1/jobs", `{"kind":"llm.chat","input":`+chat+`}}`, http.StatusAccepted, &j)
	dispatchUntil(1)

	// No dispatcher runs from here until the job is back.
	for _, s := range c.sandboxesOf("Worker") {
		if err := s.kill(); err != nil {
			t.Fatal(err)
		}
	}
	if call(t, http.MethodGet, api+"/v1/jobs/"+j.ID, "", http.StatusOK, &j); j.State != "running" {
		t.Fatalf("before the reaper, the job is %s", j.State)
	}
	eventually(t, "the reaper reclaims the job", func() bool {
		var swept struct{ Reclaimed int }
		c.invoke("Reaper", "{}", &swept)
		return swept.Reclaimed == 1
	})
	if call(t, http.MethodGet, api+"/v1/jobs/"+j.ID, "", http.StatusOK, &j); j.State != "queued" {
		t.Fatalf("after the reaper, the job is %s", j.State)
	}

	p.hangs.Store(false)
	dispatchUntil(2)
	finished(t, api, j.ID)
	if calls := p.calls.Load(); calls != 2 {
		t.Errorf("the provider was called %d times", calls)
	}
}

func TestReaperReportsWhatTheStackWatches(t *testing.T) {
	t.Parallel()
	c := deployed(t, nil)
	api := c.gateway()
	// Counts start at the first report.
	c.invoke("Reaper", "{}", &struct{}{})
	var j job
	call(t, http.MethodPost, api+"/v1/jobs", `{"kind":"echo","input":{}}`, http.StatusAccepted, &j)
	finished(t, api, j.ID)
	c.invoke("Reaper", "{}", &struct{}{})

	reported := map[string]bool{}
	for line := range strings.Lines(c.sandboxesOf("Reaper")[0].log()) {
		var record struct {
			Deployment string
			AWS        struct {
				CloudWatchMetrics []struct {
					Namespace  string
					Dimensions [][]string
					Metrics    []struct{ Name string }
				}
			} `json:"_aws"`
		}
		if json.Unmarshal([]byte(line), &record) != nil || record.Deployment != c.settings["SLUICE_NAMESPACE"] {
			continue
		}
		for _, directive := range record.AWS.CloudWatchMetrics {
			for _, dimensions := range directive.Dimensions {
				for _, metric := range directive.Metrics {
					reported[directive.Namespace+" "+strings.Join(dimensions, ",")+" "+metric.Name] = true
				}
			}
		}
	}
	source := string(must(os.ReadFile(filepath.Join(root, "infra", "cdk", "monitoring.go"))))
	watched := regexp.MustCompile(`\b(metric|sum|byQueue)\("(\w+)"`).FindAllStringSubmatch(source, -1)
	if len(watched) == 0 {
		t.Fatal("found no metric in monitoring.go")
	}
	for _, use := range watched {
		dimensions := "Deployment"
		if use[1] == "byQueue" {
			dimensions += ",Queue"
		}
		if !reported["Sluice "+dimensions+" "+use[2]] {
			t.Errorf("the reaper does not report %s by %s", use[2], dimensions)
		}
	}
}
