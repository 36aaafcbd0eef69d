package ui_test

import (
	"net/http"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit/testapp"
)

func TestRowsUnderThePointerKeepTheirPlacesAndStayTrue(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	var key struct{ ID, Key string }
	server.Do(http.MethodPost, "/v1/keys", `{"role":"service"}`).Want(http.StatusCreated).Into(&key)
	first := submitBatch(server.Client, "", heldJob)
	b := openTab(t, server.As(key.Key))
	b.goTo("batches")
	b.point(row(first))
	top := script("document.querySelector(%s).getBoundingClientRect().top", row(first))
	before := b.eval(top)

	second := submitBatch(server.Client, "", heldJob)
	server.Do(http.MethodPost, "/v1/batches/"+first+"/cancel", nil).Want(http.StatusOK)
	b.see(row(first), "cancelled")
	b.see(".marks", "Rows held in place")
	b.wantNone(row(second))
	b.outage.Store(true)
	b.see(".marks", "Out of date")
	if after := b.eval(top); after != before {
		t.Errorf("the row moved from %s to %s", before, after)
	}
	b.shoot("held")
	b.outage.Store(false)
	b.point("h1")
	b.see(row(second))
	b.until("!document.querySelector('.marks .banner')")

	// The keyboard holds rows too, and one that has gone offers nothing.
	b.eval(script("document.querySelector(%s).focus({focusVisible: true})", row(first)+" a"))
	server.Do(http.MethodDelete, "/v1/batches/"+second, nil).Want(http.StatusNoContent)
	b.see(row(second)+".gone button:disabled", "Cancel batch")
	server.Do(http.MethodDelete, "/v1/keys/"+key.ID, nil).Want(http.StatusNoContent)
	b.see(".sign-in", "revoked")
}

func TestListIsPagedBothWaysAndComesBackWhereItWasLeft(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	var ids []string
	for range 76 {
		ids = append(ids, server.Submit(heldJob).ID)
	}
	b := openTab(t, server.Client)
	b.resize(1440, 500)
	b.goTo("jobs")
	for _, newest := range []int{50, 25, 0} {
		b.press("main", "Next page")
		b.see(row(ids[newest]))
	}
	b.press("main", "Previous page")
	b.see(row(ids[25]))
	b.until("scrollY === 0")

	for _, back := range []func(){func() { b.eval("history.back()") }, func() { b.press("main", "← Jobs") }} {
		b.eval("scrollTo(0, 600)")
		b.eval(script("document.querySelector(%s).click()", row(ids[8])+" a"))
		b.see("h1", ids[8])
		b.until("scrollY === 0")
		back()
		b.see(row(ids[8]))
		b.until("scrollY === 600")
	}
	for _, newest := range []int{50, 75} {
		b.press("main", "Previous page")
		b.see(row(ids[newest]))
	}
	b.wantNone(`a[data-key="Previous page"]`)
	b.fits("jobs")
}

func TestSlowPageLeavesWhatIsBeingTyped(t *testing.T) {
	t.Parallel()
	b := openTab(t, startKeyed(t, testapp.Settings(t)).Client)
	b.goTo("jobs")
	b.see(".empty", "No jobs yet")
	b.eval("((whole, gate) => window.fetch = (...args) => gate.then(() => whole(...args)))(fetch, new Promise(resolve => window.goOn = resolve))")
	b.fill("input[name=tenant]", "acme\r")
	b.until("location.hash.includes('acme')")
	b.fill("input[name=tenant]", "glo")
	b.eval("goOn()")
	b.see(".empty", "No job matches")
	if typed := b.eval("document.activeElement.value"); typed != "glo" {
		t.Errorf("the field holds %q", typed)
	}
}

func TestWorkersPageNamesTheKindsThatWaitWithNone(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	w := newWorker(server.Client, "transcribe")
	waiting := w.submit()
	w.submit()
	other := server.Submit(heldJob)
	b := openTab(t, server.Client)
	b.press("#top nav", "Workers")
	b.see(".banner", "No worker", "transcribe")
	b.see(row("transcribe"), "Waits with no worker")
	b.see(row("echo"), "Has a worker")
	b.fits("workers")
	b.press(row("transcribe"), "2")
	b.see(row(waiting))
	b.wantNone(row(other.ID))

	w.claim()
	b.press("#top nav", "Workers")
	b.see(row("bench-1"), "transcribe")
	b.see(row("transcribe"), "Has a worker")
	b.wantNone(".banner")
}
