package traces_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakecollector"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	traceID, callersSpan = "0af7651916cd43dd8448eb211c803100", "b7ad6b7169203300"
	sampled              = "00-" + traceID + "-" + callersSpan + "-01"
	unsampled            = "00-" + traceID + "-" + callersSpan + "-00"
	echo                 = `{"kind": "echo", "input": 1}`
)

func TestMain(m *testing.M) {
	os.Setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
	m.Run()
}

type rig struct {
	*testapp.Server
	collector *fakecollector.Server
	provider  *fakeprovider.Server
	settings  config.Settings
}

// start has a provider named ai. file goes on from that one's URL in the configuration.
func start(t *testing.T, file string, change func(*config.Settings), kinds ...job.Definition) *rig {
	r := &rig{collector: fakecollector.Start(t), provider: fakeprovider.ForTest(t, nil), settings: testapp.Settings(t)}
	r.settings.Traces.URL = r.collector.URL + "/v1/traces"
	r.settings.File = kit.Must(config.ReadFile(kit.TempFile(t, "sluice.yaml", "providers:\n  ai:\n    url: "+r.provider.URL()+"\n"+file)))
	if change != nil {
		change(&r.settings)
	}
	r.Server = testapp.Start(t, r.settings, kinds...)
	return r
}

func onBothRedises(t *testing.T, file string, test func(*testing.T, *rig), kinds ...job.Definition) {
	t.Parallel()
	t.Run("real", func(t *testing.T) { test(t, start(t, file, nil, kinds...)) })
	t.Run("embedded", func(t *testing.T) {
		url, stop, err := app.MemoryRedis()
		kit.Check(t, err)
		t.Cleanup(stop)
		test(t, start(t, file, func(s *config.Settings) { s.RedisURL = url }, kinds...))
	})
}

// post sends a request of the caller's trace, and gives the id that it makes.
func (r *rig) post(path string, body any, headers ...string) string {
	r.T.Helper()
	var made struct{ ID string }
	reply := r.Do(http.MethodPost, path, body, append([]string{"traceparent", sampled}, headers...)...)
	if reply.Status/100 != 2 || json.Unmarshal(reply.Body, &made) != nil {
		r.T.Fatalf("%s gives %d %s", path, reply.Status, reply.Body)
	}
	return made.ID
}

// tick lets Redis's clock, which is this machine's, pass a millisecond. A shorter wait has no span.
func (r *rig) tick() {
	then := time.Now().UnixMilli()
	kit.Eventually(r.T, "the next millisecond", func() bool { return time.Now().UnixMilli() > then })
}

// wantTree waits until the caller's trace is so. Siblings may be in any order.
func (r *rig) wantTree(want ...string) {
	r.T.Helper()
	var got string
	defer func() {
		if r.T.Failed() {
			r.T.Logf("the trace is\n%s\nwant\n%s", got, strings.Join(want, "\n"))
		}
	}()
	kit.Eventually(r.T, "the whole trace", func() bool {
		got = r.collector.Tree(callersSpan)
		return slices.Equal(paths(strings.Split(got, "\n")), paths(want))
	})
}

func paths(lines []string) (all []string) {
	var path []string
	for _, line := range lines {
		name := strings.TrimLeft(line, " ")
		path = append(path[:(len(line)-len(name))/2], name)
		all = append(all, strings.Join(path, "/"))
	}
	slices.Sort(all)
	return all
}

func wantAttributes(t *testing.T, span fakecollector.Span, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if got := span.Attributes[name]; got != value {
			t.Errorf("%s has %s = %q, want %q", span.Name, name, got, value)
		}
	}
}

func chat(prompt, more string) string {
	return fmt.Sprintf(`{%s"kind":"llm.chat","queue":"ai","input":{"model":"m","max_tokens":5,"messages":[{"role":"user","content":%q}]}}`, more, prompt)
}

type claimed struct{ Lease, Traceparent string }

func (r *rig) declareRemote() { r.Do(http.MethodPut, "/v1/kinds/far.task", `{}`) }

func (r *rig) claim() claimed {
	var reply struct{ Jobs []claimed }
	kit.Eventually(r.T, "a claim gets a job", func() bool {
		kit.Check(r.T, json.Unmarshal(r.Do(http.MethodPost, "/v1/worker/claim", `{"kinds": ["far.task"], "wait": "1s"}`).Want(http.StatusOK).Body, &reply))
		return len(reply.Jobs) > 0
	})
	return reply.Jobs[0]
}

// as makes a remote worker's call. fields are JSON.
func (r *rig) as(c claimed, route, fields string) kit.Reply {
	return r.Do(http.MethodPost, "/v1/worker/"+route, fmt.Sprintf(`{"lease": %q, %s}`, c.Lease, fields))
}
