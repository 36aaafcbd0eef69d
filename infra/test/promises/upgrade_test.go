package promises

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/faultproxy"
	"github.com/sluiceq/sluice/shared/job"
)

func refusedAs(api kit.Client, code string) {
	api.T.Helper()
	for _, reply := range []kit.Reply{api.Do(http.MethodGet, "/healthz", nil), api.Do(http.MethodPost, "/v1/jobs", `{"kind": "echo", "input": 0}`)} {
		if got := reply.Refused(http.StatusServiceUnavailable).Code; got != code {
			api.T.Errorf("got %s, want the code %s", reply.Body, code)
		}
	}
}

func TestAnUpgradeBesideTheRunningReleaseRepeatsNoCall(t *testing.T) {
	t.Parallel()
	server, w, answer := releasedServer(t), newWorld(t), make(chan struct{})
	w.provider.Behave(fakeprovider.Always(fakeprovider.Reply{Hold: answer}))
	env := append(w.env, "REDIS_URL="+kit.StartRedis(t).URL())
	_, old := kit.Launch(t, server, env...)
	old.Patient = true
	ids := []string{old.Submit(chat("in flight", "")).ID}
	kit.Eventually(t, "the provider has the call", func() bool { return w.provider.Active() == 1 })

	process, api := kit.Launch(t, sluice(t, "serve"), env...)
	api.Patient = true
	process.AwaitLog("draining")
	refusedAs(api, "migrating")
	// The release still takes jobs, and starts none.
	ids = append(ids, old.Submit(chat("meanwhile", "")).ID)
	if waiting := old.Job(ids[1]).Waiting; waiting == nil || waiting.Reason != "paused" {
		t.Errorf("a job that came meanwhile waits for %+v", waiting)
	}

	close(answer)
	kit.Eventually(t, "it is healthy", func() bool { return api.Call(http.MethodGet, "/healthz", nil, nil) == nil })
	refusedAs(old, "newer_format")
	for _, id := range append(ids, api.Submit(chat("afterwards", "")).ID) {
		api.Await(id, job.Done)
	}
	var listed struct{ Jobs []job.Job }
	if api.Get("/v1/jobs", &listed); len(listed.Jobs) != 3 || w.provider.Count() != 3 {
		t.Errorf("three jobs became %d, with %d calls", len(listed.Jobs), w.provider.Count())
	}
}

func TestAMigrationSurvivesAKillAtEachStep(t *testing.T) {
	t.Parallel()
	const lines = 700
	server, w, redis := releasedServer(t), newWorld(t), kit.StartRedis(t)
	process, api := kit.Launch(t, server, append(w.env, "REDIS_URL="+redis.URL())...)
	api.Patient = true
	api.Pause("reports", true)
	var file strings.Builder
	for i := range lines {
		fmt.Fprintf(&file, `{"kind": "echo", "input": %d, "queue": %q}`+"\n", i, []string{"echo", "reports"}[i%2])
	}
	var batch struct {
		ID, State string
		Counts    struct{ Done int }
	}
	awaitDone := func(count int) {
		kit.Eventually(t, fmt.Sprint(count, " lines are done"), func() bool {
			return api.Call(http.MethodGet, "/v1/batches/"+batch.ID, nil, &batch) == nil && batch.Counts.Done == count
		})
	}
	kit.Check(t, api.Call(http.MethodPost, "/v1/batches", file.String(), &batch))
	awaitDone(lines / 2)
	process.Kill()

	// Each process gets one step past the draining through to Redis, and never hears of it.
	kills := 0
	for client := kit.Connect(t, redis.URL()); client.HGet(t.Context(), "{sluice}:meta", "format").Val() != "2"; kills++ {
		proxy := faultproxy.ForTest(t, redis.Addr())
		var stepped atomic.Bool
		isStep := func(c faultproxy.Command) bool { return strings.Contains(c.Script, `SCRIPT = "from_1"`) }
		proxy.OnCommand(func(c faultproxy.Command) faultproxy.Action { return hangUpIf(isStep(c) && stepped.Load()) })
		proxy.OnReply(func(c faultproxy.Command, reply faultproxy.Message) faultproxy.Action {
			if isStep(c) && !reply.IsError() && !strings.Contains(string(reply.Raw), "draining") {
				stepped.Store(true)
			}
			return hangUpIf(isStep(c) && stepped.Load())
		})
		process, api = kit.Launch(t, sluice(t, "serve"), append(w.env, "REDIS_URL="+proxy.URL(), "SLUICE_LEASE=3s")...)
		kit.Eventually(t, "a step", stepped.Load)
		if client.HGet(t.Context(), "{sluice}:meta", "format").Val() != "2" {
			api.Patient = true
			refusedAs(api, "migrating")
		}
		process.Kill()
	}
	atLeast(t, 8, kills, "steps")

	_, api = kit.Launch(t, sluice(t, "serve"), append(w.env, "REDIS_URL="+redis.URL())...)
	api.Patient = true
	api.Pause("reports", false)
	awaitDone(lines)
	i := 0
	for line := range strings.Lines(string(api.Do(http.MethodGet, "/v1/batches/"+batch.ID+"/results", nil).Want(http.StatusOK).Body)) {
		if result := kit.Decode[job.Job](t, []byte(line)).Result; string(result) != fmt.Sprint(i) {
			t.Fatalf("line %d has the result %s", i, result)
		}
		i++
	}
	atLeast(t, lines, i, "results")
}

func hangUpIf(so bool) faultproxy.Action {
	if so {
		return faultproxy.HangUp
	}
	return faultproxy.Pass
}
