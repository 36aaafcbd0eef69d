package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

func (c client) concurrency(queue string) int {
	c.T.Helper()
	return kit.Decode[struct{ Concurrency int }](c.T, c.ok("GET", "/v1/queues/"+queue, nil)).Concurrency
}

func (c client) allJobs() []job.Job {
	c.T.Helper()
	return kit.Decode[struct{ Jobs []job.Job }](c.T, c.ok("GET", "/v1/jobs?limit=100", nil)).Jobs
}

func TestProcessWithoutTheFileNeitherAnswersNorFailsNorUnlimitsTheOthersJobs(t *testing.T) {
	site := kit.Serve(t, func(http.ResponseWriter, *http.Request) {})
	s := newSystem(t, setup{llm: "concurrency: 2", config: fmt.Sprintf("endpoints: {shop: {url: %q}}", site)})
	first := s.start()
	for _, queue := range []string{"llm", "backup", "http", "batch"} {
		first.Pause(queue, true)
	}
	shop := `{"kind": "http.request", "max_attempts": 1, "input": {"endpoint": "shop", "method": "POST"}}`
	once := job.Request{MaxAttempts: 1}
	waiting := []string{first.submit(ask("direct", once, nil)), first.submit(ask("other", job.Request{MaxAttempts: 1, Queue: "backup"}, nil)), first.Submit(shop).ID}
	// So many keep a worker from ever falling idle.
	waiting = append(waiting, first.submitMany(60, numberedChat)...)
	for _, line := range []string{string(kit.Encode(ask("line", once, nil))), shop} {
		batch := kit.Decode[struct{ ID string }](t, first.ok("POST", "/v1/batches", object{"source": first.Upload(line)})).ID
		waiting = append(waiting, strings.TrimPrefix(batch, "batch_"))
	}
	first.ok("PUT", "/v1/schedules/chat", object{"cron": "0 0 29 2 *", "job": ask("tick", once, nil)})
	first.ok("PUT", "/v1/schedules/shop", `{"cron": "0 0 29 2 *", "job": `+shop+`}`)
	first.Interrupt()

	stray := s.start("SLUICE_CONFIG=")
	kit.TickAt(t, s.redis, time.Now())
	for _, queue := range []string{"llm", "backup", "http", "batch"} {
		stray.Pause(queue, false)
	}
	kit.Eventually(t, "it has handed each job back twice", func() bool {
		return !slices.ContainsFunc(waiting, func(id string) bool { return strings.Count(stray.Log(), "job="+id+" kind") < 2 })
	})
	stray.AwaitLog("could not fire schedules")
	equal(t, "the limit", stray.concurrency("llm"), 2)
	equal(t, "jobs", len(stray.allJobs()), len(waiting))
	for _, j := range stray.allJobs() {
		equal(t, j.Kind+" has ended", j.State.Final(), false)
	}
	if answer := answerOf(t, stray.done(stray.submit(chat("its own")))); !strings.Contains(answer, "echo provider") {
		t.Errorf("its own job got %q", answer)
	}

	first = s.start()
	kit.Eventually(t, "both lines and both ticks are jobs", func() bool { return len(first.allJobs()) == len(waiting)+5 })
	for _, j := range first.allJobs() {
		if result := first.done(j.ID).Result; strings.Contains(string(result), "echo provider") != strings.Contains(string(j.Input), "its own") {
			t.Errorf("%s gives %s", j.Input, result)
		}
	}
}

func TestRestartWithOrWithoutAModelDoesNotMixItsAnswersWithTheEchos(t *testing.T) {
	e, model := newEmbedded(t), fakeprovider.ForTest(t, nil)
	prompt := func(p *process) string {
		var submitted struct {
			TaskID string `json:"task_id"`
		}
		p.Do("POST", "/llm/submit?model=m&prompt=hello&user_id=u", nil).Want(http.StatusOK).Into(&submitted)
		return submitted.TaskID
	}
	p := e.start()
	p.done(prompt(p))
	p.Interrupt()

	withoutModel := e.env
	withModel := append(slices.Clone(e.env), "LLM_URL="+model.URL())
	e.env = withModel
	p = e.start()
	equal(t, "the answer to the same prompt", answerOf(t, p.done(prompt(p))), "hello")
	p.Pause("llm", true)
	id := p.submit(chat("for the model"))
	p.Kill()

	e.env = withoutModel
	p = e.start()
	p.Pause("llm", false)
	p.AwaitLog("outcome=not_configured")
	p.Interrupt()
	e.env = withModel
	equal(t, "the answer", answerOf(t, e.start().done(id)), "for the model")
}

func TestServerWithAFileSetsTheLimitsAndTheLaterOneStands(t *testing.T) {
	s := newSystem(t, setup{llm: "concurrency: 2"})
	bare := s.start("SLUICE_CONFIG=", "LLM_URL="+s.llm.URL())
	equal(t, "the default", bare.concurrency("llm"), 32)
	s.start()
	equal(t, "the file's limit", bare.concurrency("llm"), 2)
	s.start("SLUICE_CONFIG="+kit.TempFile(t, "later.yaml", "queues: {llm: {concurrency: 5}}"), "LLM_URL="+s.llm.URL())
	s.start("SLUICE_CONFIG=", "LLM_URL="+s.llm.URL())
	equal(t, "the later file's limit", bare.concurrency("llm"), 5)
}

func TestWithoutAKeyAnotherUserOfTheMachineIsNoAdmin(t *testing.T) {
	curl := kit.Needs(t, "curl", "curl")
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("needs root on Linux, to act as another user")
	}
	const key = "an-admin-key-for-this-test-only"
	s := newSystem(t, setup{})
	for adminKey, want := range map[string]string{"": "only the user who started Sluice", key: `"role":"admin"`} {
		p := s.start("SLUICE_ADMIN_KEY=" + adminKey)
		command := exec.Command(curl, "-qs", "--noproxy", "*", "-H", "Authorization: Bearer "+key, p.URL+"/v1/me")
		command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		if reply, err := command.Output(); !strings.Contains(string(reply), want) {
			t.Errorf("got %s, %v; want %s", reply, err, want)
		}
	}
}
