package ui_test

import (
	"maps"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluiceq/sluice/infra/test/kit/testapp"
)

// interfere has the page's next request that is not a read go through a function of that request's send.
func (b *tab) interfere(function string) {
	b.t.Helper()
	b.eval(`(real => { window.fetch = (path, options) => {
		if ((options?.method ?? 'GET') === 'GET') return real(path, options);
		window.fetch = real;
		return (` + function + `)(() => real(path, options));
	} })(fetch.bind(window))`)
}

func TestFailureIsShownEvenIfItsDialogWasClosed(t *testing.T) {
	t.Parallel()
	b := openTab(t, startKeyed(t, testapp.Settings(t)).Client)
	b.press(row("echo"), "Pause")
	b.interfere("send => new Promise(go => { window.letGo = go }).then(send)")
	b.press("dialog", "Pause")
	b.keys(kb.Escape)
	b.until("window.letGo && !document.querySelector('dialog')")
	b.outage.Store(true)
	b.eval("letGo()")
	b.see(".notice.bad", "Pause echo", "Redis is unavailable", "Dismiss")
}

func TestTrialJobWhoseAnswerWasLostIsMadeOnce(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	b := openTab(t, server.Client)
	submitAndWant := func(jobs int) {
		t.Helper()
		b.press("main", "Submit a job")
		b.press("dialog", "Submit")
		b.see("h1 .id")
		var listed struct{ Jobs []struct{} }
		if server.Get("/v1/jobs", &listed); len(listed.Jobs) != jobs {
			t.Fatalf("there are %d jobs, want %d", len(listed.Jobs), jobs)
		}
		b.goTo("")
	}
	b.press("main", "Submit a job")
	b.interfere("send => send().then(() => Promise.reject(new TypeError('lost')))")
	b.press("dialog", "Submit")
	b.see("dialog [role=alert]", "does not answer", "may have been done")
	b.press("dialog", "Back")
	submitAndWant(1)
	submitAndWant(2)
}

func TestLimitsSaveOnlyWhatWasTypedAndAsItWasMeant(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	b := openTab(t, server.Client)
	elsewhere := func(patch string) { server.Do(http.MethodPatch, "/v1/queues/echo", patch).Want(http.StatusOK) }
	want := func(overrides map[string]int) {
		t.Helper()
		b.until("!document.querySelector('dialog')")
		var got struct{ Overrides map[string]int }
		if server.Get("/v1/queues/echo", &got); !maps.Equal(got.Overrides, overrides) {
			t.Fatalf("the overrides are %v, want %v", got.Overrides, overrides)
		}
	}

	b.press(row("echo"), "Limits")
	elsewhere(`{"tenant_concurrency":4}`)
	for _, unclear := range []string{"1.500", "1,5", "20x", "-3", "1e3"} {
		b.fill("input[name=tokens_per_minute]", unclear+"\r")
		b.see("dialog [role=alert]", "tokens_per_minute", unclear)
	}
	b.fill("input[name=requests_per_minute]", " 12,345 ")
	b.fill("input[name=concurrency]", "100")
	b.fill("input[name=tokens_per_minute]", "200k\r")
	want(map[string]int{"tenant_concurrency": 4, "requests_per_minute": 12_345, "tokens_per_minute": 200_000})
	b.see(row("echo"), "12,345 req/min", "200K tok/min")

	b.press(row("echo"), "Limits")
	elsewhere(`{"tenant_concurrency":9}`)
	b.fill("input[name=requests_per_minute]", "")
	b.fill("input[name=tokens_per_minute]", "")
	b.fill("input[name=tenant_concurrency]", "\r")
	b.see("dialog [role=alert]", "tenant_concurrency to 9")
	b.press("dialog", "Save")
	want(nil)
	b.until(script("!document.querySelector(%s).innerText.includes('overridden')", row("echo")))

	elsewhere(`{"concurrency":100}`)
	b.see(row("echo"), "of 100 slots", "overridden")
}
