package ui_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

func TestGraphShowsWhichJobBrokeAndLeadsToIt(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	w := newWorker(server.Client, "render")
	var made submit.SubmittedGraph
	server.Do(http.MethodPost, "/v1/graphs", `{"jobs":[
		{"name":"announce","kind":"echo","input":1,"after":["publish","fetch"]},
		{"name":"fetch","kind":"echo","input":1},
		{"name":"poster","kind":"render","input":1,"after":["fetch"]},
		{"name":"a-caption-with-a-very-long-name","kind":"echo","input":1,"after":["fetch"]},
		{"name":"publish","kind":"echo","input":1,"after":["poster","a-caption-with-a-very-long-name"]}]}`).Want(http.StatusAccepted).Into(&made)
	node := func(name, tone string) string {
		return fmt.Sprintf("document.querySelector('.graph a.%s[data-key=%s]')", tone, name)
	}
	b := openTab(t, server.Client)
	b.goTo("jobs/" + made.Jobs["publish"])
	b.see(card("Graph"), "5 jobs", "3 queued", "2 done")
	b.see(".banner", "It comes after "+made.Jobs["poster"]+".")
	b.until("document.querySelectorAll('.graph path').length === 6")
	b.until(node("announce", "plain") + ".getBBox().x > " + node("publish", "plain") + ".getBBox().x")

	w.claim()
	w.fail("no_font", "the font is missing")
	b.until(node("announce", "warn") + " && " + node("poster", "bad") + "?.textContent.includes('no_font')")
	b.fits("graph")
	b.eval(node("poster", "bad") + ".focus()")
	b.keys("\r")
	b.see("h1", made.Jobs["poster"]) // The page before may quote its error too.
	b.see(".banner", "the font is missing")
	b.press(card("Graph"), "5 jobs")
	b.rows(5)
}

func TestJobShowsItsStepsChildrenAndCostAndTakesASignal(t *testing.T) {
	t.Parallel()
	server, _ := startPriced(t)
	w := newWorker(server.Client, "agent")
	id := w.submit()
	chat := func(model string) object { return kit.Decode[object](t, []byte(chatLines(model, "", 1))) }
	w.claim()
	w.post("step", object{"name": "plan", "value": 1})
	w.post("step", object{"name": "think", "call": []object{chat("m"), chat("refused")}})
	w.claim()
	w.say("May I publish this?", 0)
	w.post("step", object{"name": "ask", "signal": "approval", "timeout": "1h"})
	children := server.Job(id).Steps[1].Children

	b := openTab(t, server.Client)
	b.goTo("jobs/" + id)
	b.see(".banner", "Waiting: signal", "approval")
	b.see(card("Text"), "May I publish this?")
	b.see(card("Steps"), "plan: a stored value", "think: a call of "+children[0], "ask: a wait for approval", "runs out in")
	b.see(row(children[1]), "failed", "not today")
	b.see(card("Details"), "$0.01")
	b.see(card("Attempts"), "ends at a step")
	b.fits("job-steps")

	b.press("main", "Send a signal")
	b.fill("textarea", `{"order":`)
	b.press("dialog", "Send")
	b.see("dialog [role=alert]", "JSON")
	b.fill("textarea", `{"order":9007199254740993}`)
	b.press("dialog", "Send")
	b.see(".notice", "The signal is sent")
	w.claim()
	stepped := server.Do(http.MethodPost, "/v1/worker/step", object{"lease": w.lease, "name": "ask", "signal": "approval"}).Want(http.StatusOK)
	if value := kit.Decode[struct {
		Value struct{ Payload struct{ Order int64 } }
	}](t, stepped.Body).Value; value.Payload.Order != 9007199254740993 {
		t.Errorf("the job got %s", stepped.Body)
	}

	// Only its parent's retry can make a child run again.
	b.press(row(children[1]), children[1])
	b.see(card("Details"), "Called by", id)
	b.wantNone("main button")
}

func TestKeyIsOfferedNoRetryOrSignalOfAKindThatItMayNotRun(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	w := newWorker(server.Client, "agent")
	failed, waiting, own := w.submit(), w.submit(), server.Submit(heldJob).ID
	w.claim()
	w.fail("broke", "it broke")
	w.claim()
	w.post("step", object{"name": "ask", "signal": "approval"})
	server.Do(http.MethodPost, "/v1/jobs/"+own+"/cancel", nil).Want(http.StatusOK)
	server.Await(failed, job.Failed)

	b := openTab(t, keyOf(server.Client, `{"role":"service","kinds":["echo"]}`))
	for id, buttons := range map[string]string{failed: "", waiting: "Cancel job", own: "Retry"} {
		b.goTo("jobs/" + id)
		b.see("h1", id)
		if got := b.eval("[...document.querySelectorAll('main button')].map(e => e.innerText)"); got != buttons {
			t.Errorf("the buttons are %q, want %q", got, buttons)
		}
	}
}

func TestWaitingJobLeadsToTheJobAheadAndNamesItsLimit(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	w := newWorker(server.Client, "render")
	server.Do(http.MethodPatch, "/v1/queues/render", `{"tenant_concurrency":1}`).Want(http.StatusOK)
	const ordered = `{"kind":"render","input":1,"order_key":"a"}`
	first, second, third := server.Submit(ordered).ID, server.Submit(ordered).ID, w.submit()
	b := openTab(t, server.Client)
	w.claim()
	b.goTo("jobs/" + third)
	b.see(".banner", "Waiting: tenant limit", "tenant_concurrency")
	b.shoot("job-limit")
	b.goTo("jobs/" + second)
	b.press(".banner", first)
	b.see("h1", first)
}
