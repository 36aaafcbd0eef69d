package e2e

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

// printedCurl runs the greeting's command as a user who pastes it would, and gives the job's id.
func (p *process) printedCurl(env ...string) string {
	p.T.Helper()
	command := exec.Command("sh", "-c", regexp.MustCompile(`curl .*`).FindString(p.Log()))
	command.Env = append(command.Environ(), append(env, "no_proxy=*")...)
	output, err := command.Output()
	kit.Check(p.T, err)
	id := kit.Decode[job.Job](p.T, output).ID
	if id == "" {
		p.T.Fatalf("curl printed %s", output)
	}
	return id
}

func TestMakeRunServesWithNothingElseSetUp(t *testing.T) {
	kit.Needs(t, "make", "make")
	kit.Needs(t, "curl", "curl")
	takeTurn(t, ordinary)
	data := t.TempDir()
	p := launch(t, exec.Command("make", "-C", kit.Path("."), "run"), "SLUICE_DATA="+data, "SLUICE_ACCEPT_LOSS=")
	if !strings.Contains(p.Log(), "are kept in "+data) {
		t.Error("it does not say where it keeps the jobs")
	}
	equal(t, "the result of the printed curl", string(p.done(p.printedCurl()).Result), `{"hello":"world"}`)
	id := p.submit(streamedChat("anyone there?"))
	if answer := p.events(id).rest("").text; !strings.Contains(answer, "anyone there?") || !strings.Contains(answer, "echo") {
		t.Errorf("the built-in provider answered %q", answer)
	}
	if stream := string(p.ok("POST", "/openai/v1/responses", response("any", "and here?", object{"stream": true}))); !strings.Contains(stream, `You said: and here?","item_id"`) {
		t.Errorf("its response is %s", stream)
	}
	if ranking := string(p.ok("POST", "/openai/v1/rerank", object{"model": "any", "query": "q", "documents": []string{"a"}})); !strings.Contains(ranking, "mean nothing") {
		t.Errorf("its ranking is %s", ranking)
	}
	p.Interrupt()
	if _, err := p.Try("GET", "/healthz", nil); err == nil {
		t.Error("the server outlived make")
	}
}

func TestEmbeddedRedisRunsJobsAgainstLLMURL(t *testing.T) {
	takeTurn(t, ordinary)
	provider := fakeprovider.ForTest(t, firstTry(fakeprovider.ServerError()))
	p := launch(t, exec.Command(program("sluice"), "serve"), "SLUICE_DATA="+t.TempDir(), "LLM_URL="+provider.URL()+"/chat/completions", "LLM_API_KEY=sesame")
	retried := p.done(p.submit(chat("hello")))
	equal(t, "the answer", answerOf(t, retried), "hello")
	equal(t, "attempts", len(retried.Attempts), 2)
	equal(t, "the key", provider.Calls()[0].Header.Get("Authorization"), "Bearer sesame")
}

func TestPrintedCurlWorksWithARealRedisAndAKey(t *testing.T) {
	kit.Needs(t, "curl", "curl")
	const key = "an-admin-key-for-this-test-only"
	p := newSystem(t, setup{}).start("SLUICE_ADMIN_KEY=" + key)
	id := p.printedCurl("SLUICE_ADMIN_KEY=" + key)
	equal(t, "the state", kit.Decode[job.Job](t, p.ok("GET", "/v1/jobs/"+id+"?wait=25s", nil, "Authorization", "Bearer "+key)).State, job.Done)
	if strings.Contains(p.Log(), "embedded") || strings.Contains(p.Log(), key) {
		t.Error("the log calls a real Redis embedded, or holds the key")
	}
}

func TestCtrlCHandsRunningJobsBack(t *testing.T) {
	// No lease runs out within the test, so nothing else can bring the jobs back.
	s := newSystem(t, setup{lease: 10 * time.Minute, behave: firstTry(fakeprovider.Hang())})
	a := s.start()
	ids := a.submitMany(10, func(i int) job.Request { return ask(string(rune('a'+i)), job.Request{MaxAttempts: 1}, nil) })
	s.awaitActive(10)
	a.events(ids[0]) // An open stream must not keep the process.
	b := s.start()

	pressed := time.Now()
	a.Interrupt()
	t.Logf("the process ended after %s", rounded(time.Since(pressed)))
	equal(t, "the exit code", a.Command.ProcessState.ExitCode(), 0)
	equal(t, "counts", b.drained("llm"), counts{Done: 10})
	t.Logf("all ran again within %s", rounded(s.llm.Calls()[19].Start.Sub(pressed)))
}
