package ui_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
)

func TestFilterAndPageOutliveAVisitToAJob(t *testing.T) {
	t.Parallel()
	kit.Browser(t)
	settings := testapp.Settings(t)
	seed := newSeeder(t, settings, "echo")
	oldest := seed.run("echo", "echo", 30, failure("no_disk", "the disk is full"), "a & b")
	seed.run("echo", "echo", 3, failure("no_disk", "the disk is full"), "other")
	seed.run("echo", "echo", 3, success(0), "a & b")
	server := startKeyed(t, settings)
	b := openTab(t, server.Client)

	// A refresh comes between the typing and the Enter.
	b.goTo("jobs")
	b.fill("input[name=tenant]", "a & b")
	b.see(row(server.Submit(heldJob).ID))
	b.keys("\r")
	b.see("form.filters", "Clear")
	b.choose("state", "failed")
	b.see("form.filters", "Error code")
	b.rows(25)
	b.press("main", "Next page")
	b.rows(5)

	b.press("tbody", oldest)
	b.see(card("Attempts"), "no_disk", "the disk is full", "Lambda request", lambdaRequestID)
	b.see(card("Input"), `"order": 1042`)
	b.shoot("job-failed")
	b.do(chromedp.Reload())
	b.press("main", "← Jobs")
	b.rows(5)
	b.until("document.querySelector('[name=tenant]').value === 'a & b' && document.querySelector('[name=state]').value === 'failed'")
	b.press("main", "Clear")
	b.rows(25)
	b.until("document.querySelector('[name=tenant]').value === '' && document.querySelector('[name=state]').value === ''")
}

func TestTrialJobsShowStreamingTextAndPictures(t *testing.T) {
	t.Parallel()
	goOn := make(chan struct{})
	settings := testapp.Settings(t)
	provider := fakeprovider.ForTest(t, fakeprovider.Always(fakeprovider.Reply{Text: "A sluice is a gate for water.", Pace: goOn}))
	settings.File.Providers = map[string]config.Provider{"llm": {URL: provider.URL()}}
	b := openTab(t, startKeyed(t, settings).Client)

	b.press("main", "Submit a job")
	b.fill("textarea", `{"kind":"eco","input":1}`)
	b.press("dialog", "Submit")
	b.see("dialog [role=alert]", "kind: ")
	b.choose("example", "llm.chat")
	b.shoot("trial")
	b.press("dialog", "Submit")
	b.see(card("Text"), "A")
	goOn <- struct{}{}
	b.see(card("Text"), "A sluice")
	b.see("h1", "running")
	close(goOn)
	b.see(card("Result"), "latency_sec")
	b.until(script("document.querySelector('pre.prose').innerText === %s", "A sluice is a gate for water."))
	b.shoot("job-llm")

	b.press("main", "← Jobs")
	b.press("main", "Submit a job")
	b.choose("example", "image.compose")
	b.press("dialog", "Submit")
	b.until("document.querySelector('img.preview')?.naturalWidth === 640")
	if fromBucket := b.eval("document.querySelector('img.preview').src.includes('X-Amz-Signature')") == "true"; fromBucket != b.onLambda {
		t.Errorf("the picture's link is the bucket's: %t, want %t", fromBucket, b.onLambda)
	}
	b.fits("job-image")
}

func TestNewAttemptReplacesTheTextAndProgressOfTheLast(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	w := newWorker(server.Client, "stutter")
	b := openTab(t, server.Client)
	b.goTo("jobs/" + w.submit())
	w.claim()
	w.say("attempt 1", 0.5)
	b.see(card("Text"), "attempt 1")
	b.see(card("Progress"), "50%")
	w.post("finish", object{"error": object{"code": "cut_off", "message": "the line went dead", "retry_after": "1ms"}})
	w.claim()
	w.say("attempt 2", 0.25)
	b.until("document.querySelector('pre.prose')?.innerText === 'attempt 2'")
	b.see(card("Progress"), "25%")
	b.see(card("Attempts"), "the line went dead", "Running")
}

func TestFailedJobFollowsRetriesFromElsewhereWithoutItsEarlierText(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	w := newWorker(server.Client, "draft")
	id := w.submit()
	w.claim()
	w.say("a first try", 0)
	w.fail("cut_off", "the line went dead")
	b := openTab(t, server.Client)
	b.goTo("jobs/" + id)
	b.see(card("Text"), "a first try", "no answer")

	// The outage keeps the page from seeing the job queued or running.
	unseenRetry := func(attempt func()) {
		b.outage.Store(true)
		b.see(".banner", "Out of date")
		server.Do(http.MethodPost, "/v1/jobs/"+id+"/retry", nil).Want(http.StatusOK)
		w.claim()
		attempt()
		b.outage.Store(false)
	}
	unseenRetry(func() { w.say("a second try", 0); w.fail("cut_again", "it went dead again") })
	b.until("document.querySelector('pre.prose')?.innerText === 'a second try'")
	unseenRetry(func() { w.post("finish", object{"result": "silent"}) })
	b.see(card("Result"), "silent")
	b.wantNone(card("Text"))

	// A done job is read again too seldom for that to explain this.
	server.Do(http.MethodDelete, "/v1/jobs/"+id, nil).Want(http.StatusNoContent)
	b.eval("window.setTimeout = () => 0, [...Array(1000).keys()].forEach(clearTimeout)")
	b.find(id)
	b.see(".empty", "There is no such job")
}

func TestStreamedTextShowsItsEndUntilItsReaderScrollsBack(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	w := newWorker(server.Client, "poet")
	b := openTab(t, server.Client)
	b.goTo("jobs/" + w.submit())
	w.claim()
	const text = "document.querySelector('pre.prose')"
	verse := func(last string) {
		w.say(strings.Repeat("a line\n", 40)+last+"\n", 0)
		b.see(card("Text"), last)
	}
	for _, last := range []string{"first", "second"} {
		verse(last)
		b.until("(e => e.scrollTop > 0 && e.scrollHeight - e.scrollTop - e.clientHeight < 2)(" + text + ")")
	}
	b.eval(text + ".scrollTop = 100")
	if verse("third"); b.eval(text+".scrollTop") != "100" {
		t.Error("new text took the reader from where they had scrolled to")
	}
}

func TestJobSaysWhyItsTextCannotBeFollowedAndThenFollowsIt(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	settings.File.MaxStreams = 1
	server := startKeyed(t, settings)
	w := newWorker(server.Client, "poet")
	id, other := w.submit(), server.Submit(heldJob).ID
	request := kit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/v1/jobs/"+other+"/events", nil))
	request.Header.Set("Authorization", "Bearer "+server.Key)
	onlyStream, err := http.DefaultClient.Do(request)
	kit.Check(t, err)
	defer onlyStream.Body.Close()

	b := openTab(t, server.Client)
	w.claim()
	w.say("a verse", 0)
	b.goTo("jobs/" + id)
	b.see(card("Text"), "cannot be followed", "max_streams")
	b.shoot("job-no-stream")
	server.Do(http.MethodPost, "/v1/jobs/"+other+"/cancel", nil).Want(http.StatusOK)
	b.see(card("Text"), "a verse")
	b.wantNone(".banner")
}

func TestNumbersAreShownAsTheyWereWritten(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	numbers := []string{"9007199254740993", "-12345678901234567890123", "0.12345678901234567890123", "19.90", "1e400", "1e-400"}
	id := server.Submit(`{"kind":"echo","input":[` + strings.Join(numbers, ",") + `]}`).ID
	// Another scope is shown the input without its credentials.
	b := openTab(t, keyOf(server.Client, `{"tenant":"default"}`))
	b.goTo("jobs/" + id)
	b.see(card("Input"), numbers...)
	b.see(card("Result"), numbers...)
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=alert(1)></pre><b>&amp; 한글 #?%2F`
	server := startKeyed(t, testapp.Settings(t))
	w := newWorker(server.Client, "shout")
	failed := server.Submit(map[string]string{"kind": "shout", "input": markup, "tenant": markup, "order_key": markup, "idempotency_key": markup})
	w.claim()
	w.say(markup, 0)
	w.fail("shouted", markup)
	server.Do(http.MethodPost, "/v1/batches?tenant="+url.QueryEscape(markup), heldJob, "Content-Type", "application/x-ndjson").Want(http.StatusAccepted)
	schedule := map[string]any{"cron": "@yearly", "job": map[string]any{"kind": "echo", "input": 1, "tenant": markup}}
	server.Do(http.MethodPut, "/v1/schedules/yearly", schedule).Want(http.StatusOK)

	b := openTab(t, server.Client)
	for _, page := range []string{"Jobs", "Failures", "Batches", "Schedules", "Tenants"} {
		b.press("#top nav", page)
		b.see("h1", page)
		b.see("tbody tr", markup)
		b.wantNone("main :is(img, b)")
	}
	b.press("tbody", markup)
	b.see("main:not(:has(.gauge))", markup)
	b.wantNone("main :is(img, b)")
	b.find(failed.ID)
	for _, place := range []string{".banner", card("Text"), card("Input"), card("Attempts"), card("Details")} {
		b.see(place, markup)
	}
	b.wantNone("main :is(img, b)")

	for _, link := range []string{"javascript:alert(1)//?a", "https://elsewhere.invalid/a.png?a", "data:image/png,?a"} {
		claimed := server.Submit(map[string]any{"kind": "echo", "input": map[string]string{"url": link, "content_type": "image/png"}})
		b.goTo("jobs/" + claimed.ID)
		b.see(card("Result"), link)
		b.wantNone(card("File"))
	}

	large := server.Submit(`{"kind":"echo","input":{"id":9007199254740993,"text":"` + strings.Repeat("x", 300_000) + `"}}`)
	b.resize(360, 760)
	b.goTo("jobs/" + large.ID)
	b.see(card("Result"), "9007199254740993", "The first 100,000 of")
	b.wantNoSidewaysScroll()
}
