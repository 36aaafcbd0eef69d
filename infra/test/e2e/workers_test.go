package e2e

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/shared/job"
)

func startWorker(t *testing.T, env []string, args ...string) *kit.Process {
	t.Helper()
	p := kit.Spawn(t, exec.Command(program("sluice"), append([]string{"worker"}, args...)...), env...)
	p.AwaitLog("working")
	return p
}

var functionsBuilt = sync.OnceValue(func() error { return kit.Build(program("functions"), kit.Functions) })

// onLambda deploys the four functions on the stand-in for Lambda.
func onLambda(t *testing.T, s *system, env ...string) (*stack.Stack, client) {
	t.Helper()
	return onLambdaWith(t, s, func(*lambdahost.Function) {}, env...)
}

func onLambdaWith(t *testing.T, s *system, change func(*lambdahost.Function), env ...string) (*stack.Stack, client) {
	t.Helper()
	kit.Check(t, functionsBuilt())
	deployed, err := stack.Deploy(stack.Options{
		Binaries: program("functions"), Dir: t.TempDir(), RedisURL: s.server.URL(),
		Config: fmt.Sprintf("providers: {llm: {url: %q, concurrency: 2}}", s.llm.URL()), Env: env,
	})
	kit.Check(t, err)
	t.Cleanup(deployed.Close)
	for _, function := range deployed.Functions {
		change(&function)
		deployed.Add(function)
	}
	deployed.Schedule(stack.Dispatcher, 10*time.Second)
	api := deployed.Client
	api.T, api.Patient = t, true
	return deployed, client{api}
}

func askFor(prompt string, timeout time.Duration) job.Request {
	return ask(prompt, job.Request{Timeout: job.Duration(timeout), MaxAttempts: 1}, nil)
}

func TestJobTooLongForLambdaWaitsForAStandingWorkerAndHoldsUpNoOther(t *testing.T) {
	answer := make(chan struct{})
	s := newSystem(t, setup{behave: func(call fakeprovider.Call) (reply fakeprovider.Reply) {
		if call.Prompt == "long" {
			reply.Hold = answer
		}
		return reply
	}})
	deployed, api := onLambda(t, s)
	long := api.submitMany(3, func(int) job.Request { return askFor("long", 24*time.Hour) })
	api.done(api.submit(askFor("short", 14*time.Minute)))
	for _, id := range long {
		api.waitsFor(id, job.ReasonNoWorker)
	}
	var queue struct {
		SlotsUsed int     `json:"slots_used"`
		Oldest    float64 `json:"oldest_queued_seconds"`
	}
	api.Get("/v1/queues/llm", &queue)
	equal(t, "it holds no slot, and counts as the oldest", queue.SlotsUsed == 0 && queue.Oldest > 0, true)

	worker := startWorker(t, append(deployed.Env, "SLUICE_IO_SLOTS=1", "SLUICE_DRAIN=1h"), "--kinds", "llm.chat")
	s.awaitActive(1)
	api.done(api.submit(askFor("beside", time.Minute)))
	equal(t, "calls on a worker with one slot", len(s.llm.CallsFor("long")), 1)
	worker.Signal(syscall.SIGTERM)
	worker.AwaitLog("draining")
	close(answer)
	worker.AwaitEnd()
	equal(t, "calls before it ended", len(s.llm.CallsFor("long")), 1)

	startWorker(t, deployed.Env)
	for _, id := range long {
		equal(t, "attempts", len(api.done(id).Attempts), 1)
	}
}

func TestLambdaWorkersGetWhatFitsTheirTimeout(t *testing.T) {
	s := newSystem(t, setup{})
	deployed, api := onLambda(t, s, "SLUICE_WORKER_TIMEOUT=30m")
	tooLong, fits := api.submit(askFor("too long", 30*time.Minute)), api.submit(askFor("fits", 29*time.Minute))
	// The function itself is still the old one, as in a deploy.
	kit.Eventually(t, "it has handed the job back", func() bool { return api.Job(fits).FreeRetries != nil })
	equal(t, "calls", s.llm.Count(), 0)
	raised := deployed.Functions[stack.Worker]
	raised.Timeout = 30 * time.Minute
	deployed.Add(raised)
	equal(t, "attempts", len(api.done(fits).Attempts), 1)
	api.waitsFor(tooLong, job.ReasonNoWorker)
}

func TestPythonWorkerServesADeploymentThroughItsGateway(t *testing.T) {
	kit.NeedsPython(t)
	deployed, api := onLambda(t, newSystem(t, setup{}))
	key := kit.Decode[struct{ Key string }](t, api.ok("POST", "/v1/keys", object{"role": "worker", "kinds": []string{"noop.python"}})).Key
	command := kit.PythonWorker("infra/test/bench/peers/sluice_tasks.py", kit.Serve(t, deployed.ServeHTTP), key, "--wait", "2s")
	kit.Spawn(t, command, command.Env...).AwaitLog("working as")
	equal(t, "the result", string(api.done(api.submit(job.Request{Kind: "noop.python", Input: kit.Encode(object{"text": "hi"})})).Result), `"ok"`)
}

func TestStandingWorkerGoesOnWithoutADispatcherAndThroughARestartOfRedis(t *testing.T) {
	s := newSystem(t, setup{lease: shortLease, redisArgs: []string{"--appendonly", "yes", "--appendfsync", "always"}})
	p := s.start()
	ids := p.submitMany(20, func(i int) job.Request { return ask(fmt.Sprint(i), job.Request{Delay: seconds(10)}, nil) })
	p.Kill()
	worker := startWorker(t, s.env)
	s.server.Kill()
	kit.Check(t, s.server.Restart())
	kit.Eventually(t, "all are done", func() bool { return s.redis.ZCount(t.Context(), "{sluice}:jobs:llm", "6e13", "(7e13").Val() == 20 })
	worker.Interrupt()
	equal(t, "calls", s.llm.Count(), 20)
	equal(t, "an attempt names its worker", s.start().done(ids[0]).Attempts[0].RequestID != "", true)
}

func TestInARollingDeployAJobGoesOnlyToAProcessWithItsKind(t *testing.T) {
	s := newSystem(t, setup{})
	old := s.start()
	s.program = "puppet"
	orders := kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"result": "done"}`) })
	newer, request := s.start(), job.Request{Kind: "puppet", Input: kit.Encode(object{"url": orders}), MaxAttempts: 1}
	newer.Pause("puppet", true)
	ids := newer.submitMany(20, func(int) job.Request { return request })
	newer.Kill()
	old.ok("PATCH", "/v1/queues/puppet", object{"paused": false})
	old.waitsFor(ids[0], job.ReasonNoWorker)
	newer = s.start()
	for range 20 {
		ids = append(ids, newer.submit(request))
	}
	for _, id := range ids {
		j := old.done(id)
		equal(t, "runs", len(j.Attempts) == 1 && j.FreeRetries == nil, true)
	}
}

func TestFloodOfSubmitsCostsARemoteWorkerNoLease(t *testing.T) {
	const lease = 2 * time.Second
	p := newSystem(t, setup{lease: lease, load: heavy}).start()
	p.ok("PUT", "/v1/kinds/gpu.train", nil)
	id := p.submit(job.Request{Kind: "gpu.train", Input: kit.Encode(1), Timeout: job.Duration(time.Hour), IfLost: job.FailIfLost})
	claimed := kit.Decode[struct{ Jobs []struct{ Lease string } }](t, p.ok("POST", "/v1/worker/claim", `{"kinds": ["gpu.train"]}`)).Jobs[0]

	flood, ebb := context.WithCancel(t.Context())
	var flooders sync.WaitGroup
	var accepted atomic.Int64
	for range 64 {
		flooders.Go(func() {
			for flood.Err() == nil {
				if p.Once().Call("POST", "/v1/jobs", `{"kind": "gpu.train", "input": 1}`, nil) == nil {
					accepted.Add(1)
				}
			}
		})
	}
	throughout(5*lease, func() { p.ok("POST", "/v1/worker/heartbeat", object{"jobs": []object{{"lease": claimed.Lease}}}) })
	ebb()
	flooders.Wait()
	p.ok("POST", "/v1/worker/finish", object{"lease": claimed.Lease, "result": 1})
	equal(t, "attempts", len(p.done(id).Attempts), 1)
	t.Logf("%d submits came meanwhile", accepted.Load())
}

func TestWorkerThatCannotWorkSaysWhy(t *testing.T) {
	s := newSystem(t, setup{})
	for cause, env := range map[string][]string{"REDIS_URL is not set": nil, `cannot run the kind "llm.caht"`: s.env} {
		worker := kit.Spawn(t, exec.Command(program("sluice"), "worker", "--kinds", "llm.caht"), slices.Concat(env, []string{"SLUICE_DATA=" + s.data})...)
		worker.AwaitLog(cause)
		worker.AwaitEnd()
		equal(t, "the exit code", worker.Command.ProcessState.ExitCode(), 1)
	}
}

func TestCallbackOfAStandingWorkersJobHasALinkThatWorks(t *testing.T) {
	s, links := newSystem(t, setup{}), make(chan string, 10)
	receiver := kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		links <- kit.Decode[struct{ Data struct{ Result job.File } }](t, kit.Must(io.ReadAll(r.Body))).Data.Result.URL
	})
	s.env = append(s.env, "SLUICE_ALLOW_NETS=127.0.0.1")
	p := s.start()
	startWorker(t, s.env)
	kit.Eventually(t, "the worker is on the books", func() bool { return s.redis.ZCard(t.Context(), "{sluice}:open:standing").Val() == 2 })
	var picture bytes.Buffer
	kit.Check(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 40, 20))))
	id := p.submit(job.Request{Kind: "image.thumbnail", Input: kit.Encode(object{"image": p.Upload(picture.Bytes()), "width": 10}), CallbackURL: receiver})
	link := kit.Receive(t, "the callback", links)
	equal(t, "a standing worker ran it, and the link is whole", p.done(id).Attempts[0].RequestID != "" && strings.HasPrefix(link, p.URL), true)
	p.ok("GET", link, nil)
}
