package e2e

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/shared/job"
)

// tally counts what a test's server is asked.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string, more int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[what] += more
	return t.counts[what]
}

// searchesNineTimes is a model that asks for a search of the next number, until it has seen nine.
func searchesNineTimes(call fakeprovider.Call) fakeprovider.Reply {
	seen, _ := strconv.Atoi(strings.TrimPrefix(call.Prompt, "found "))
	if seen == 9 {
		return fakeprovider.Reply{Text: "Oolong"}
	}
	return fakeprovider.Reply{ByHand: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		search := object{"id": fmt.Sprint("call-", seen), "type": "function", "function": object{"name": "search", "arguments": fmt.Sprintf(`{"query": "%d"}`, seen+1)}}
		message := object{"role": "assistant", "content": nil, "tool_calls": []object{search}}
		_, _ = w.Write(kit.Encode(object{"choices": []object{{"index": 0, "message": message, "finish_reason": "tool_calls"}}}))
	}}
}

func TestDocumentedAgentIsKilledThreeTimesAndPaysForTenCalls(t *testing.T) {
	kit.NeedsPython(t)
	s := newSystem(t, setup{load: mostlyWaiting, lease: 3 * time.Second, behave: searchesNineTimes})
	p, asked, reached := s.start(), &tally{}, make(chan string)
	wiki := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		what := r.URL.Query().Get("q") + string(kit.Must(io.ReadAll(r.Body)))
		if asked.add(what, 1) == 1 && slices.Contains([]string{"3", "9", "Oolong"}, what) {
			reached <- what
			<-r.Context().Done()
		}
		fmt.Fprint(w, "found ", what)
	})
	file := kit.Write(t, filepath.Join(t.TempDir(), "agent.py"), kit.Blocks(kit.Read("docs/guides/steps.md"), "python")[0])
	key := kit.Decode[struct{ Key string }](t, p.ok("POST", "/v1/keys", object{"role": "worker", "kinds": []string{"agent.research", "llm.chat"}})).Key
	startAgent := func() *kit.Process {
		command := kit.PythonWorker(file, p.URL, key)
		worker := kit.Spawn(t, command, append(command.Env, "WIKI_URL="+wiki)...)
		worker.AwaitLog("working as")
		return worker
	}
	worker := startAgent()
	killInAStep := func() {
		kit.Receive(t, "the next step to be cut off", reached)
		worker.Kill()
		worker = startAgent()
	}

	id := p.submit(job.Request{Kind: "agent.research", Input: kit.Encode(object{"question": "Which tea keeps best?"})})
	killInAStep()
	killInAStep()
	p.waitsFor(id, job.ReasonSignal)
	equal(t, "slots in use during the wait", p.queue("agent").SlotsUsed, 0)
	p.ok("POST", "/v1/jobs/"+id+"/signals/approval", object{"approved": true}, "Idempotency-Key", "review")
	killInAStep()

	done := p.done(id)
	equal(t, "the result", string(done.Result), `"published"`)
	equal(t, "the provider's calls", s.llm.Count(), 10)
	equal(t, "attempts", len(done.Attempts), 4)
	equal(t, "steps", len(done.Steps), 10+9+2)
	equal(t, "the tools' calls", fmt.Sprint(asked.counts), "map[1:1 2:1 3:2 4:1 5:1 6:1 7:1 8:1 9:2 Oolong:2]")
}

func TestGoKindOutlivesThreeInvocationsByItsSteps(t *testing.T) {
	const life, steps = 10 * time.Second, 31
	s, begun := newSystem(t, setup{}), &tally{}
	kit.Check(t, kit.Build(programsDir, "./infra/test/e2e/testdata/stepper"))
	_, api := onLambdaWith(t, s, func(function *lambdahost.Function) {
		if function.Binary = program("stepper"); function.Name == stack.Worker {
			function.Timeout = life
		}
	}, "SLUICE_WORKER_TIMEOUT="+life.String())
	url := kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) { begun.add(r.URL.Path, 1) })
	id := api.submit(job.Request{Kind: "stepper", Input: kit.Encode(object{"URL": url, "Steps": steps})})
	kit.Within(t, 2*kit.Patience, "its last step", func() bool { return len(api.Job(id).Steps) > steps })

	invocations := slices.Compact(kit.Decode[[]string](t, api.done(id).Result))
	t.Logf("its steps ran in %d invocations", len(invocations))
	equal(t, "it outlived three", len(invocations) > 3, true)
	for i := range steps {
		equal(t, fmt.Sprint("runs of step ", i), begun.add(fmt.Sprint("/", i), 0), 1)
	}
	equal(t, "the provider's calls", s.llm.Count(), 1)
}
