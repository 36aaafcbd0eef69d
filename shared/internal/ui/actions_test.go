package ui_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/job"
)

const heldJob = `{"kind":"echo","input":1,"delay":"1h"}`

func TestOperatorPausesLimitsAndResumesAQueue(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	b := openTab(t, server.Client)
	type settings struct {
		Paused      bool
		Concurrency int
	}
	want := func(wanted settings) {
		t.Helper()
		var got settings
		if server.Do(http.MethodGet, "/v1/queues/echo", nil).Into(&got); got != wanted {
			t.Fatalf("the queue is %+v, want %+v", got, wanted)
		}
	}

	// A second Enter must not do what the question is there to prevent.
	for _, wayOut := range []string{"\r", kb.Escape} {
		b.press(row("echo"), "Pause")
		b.see("dialog", "Pause echo?")
		b.keys(wayOut)
		b.until("!document.querySelector('dialog') && document.activeElement.innerText === 'Pause'")
		want(settings{false, 100})
	}
	b.keys("\r")
	b.press("dialog", "Pause")
	b.see(row("echo"), "Paused")

	b.press(row("echo"), "Limits")
	b.fill("input[name=concurrency]", "9999999999\r")
	b.see("dialog [role=alert]", "concurrency: must be")
	b.shoot("limits")
	b.fill("input[name=concurrency]", "3\r")
	b.see(row("echo"), "0 of 3 slots", "overridden")
	want(settings{true, 3})
	b.press(row("echo"), "Limits")
	b.fill("input[name=concurrency]", "\r")
	b.see(row("echo"), "0 of 100 slots")

	held := server.Submit(`{"kind":"echo","input":1}`)
	b.goTo("jobs/" + held.ID)
	b.see(".banner", "Waiting: paused")
	b.press("#top nav", "Overview")
	b.press(row("echo"), "Resume")
	server.Await(held.ID, job.Done)
}

func TestRedriveRunsOneGroupAndRetryOneJob(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	fragile := job.Kind[string, string]{Name: "fragile", Run: func(_ context.Context, _ job.Run, code string) (string, error) {
		if !mended.Load() {
			return "", job.Permanent(job.Errorf(code, "it broke with %s", code))
		}
		return "fine", nil
	}}
	server := startKeyed(t, testapp.Settings(t), fragile)
	var ids []string
	for _, code := range []string{"no_disk", "no_disk", "no_paper"} {
		ids = append(ids, server.Await(server.Submit(map[string]string{"kind": "fragile", "input": code}).ID, job.Failed).ID)
	}
	mended.Store(true)

	b := openTab(t, server.Client)
	b.press("#top nav", "Failures")
	b.press(row("fragile no_disk"), "Redrive")
	b.see("dialog", "Redrive 2 jobs?")
	b.press("dialog", "Redrive")
	b.see(".notice", "Queued 2 jobs again")
	server.Await(ids[0], job.Done)
	server.Await(ids[1], job.Done)
	server.Await(ids[2], job.Failed)

	b.press(row("fragile no_paper"), ids[2])
	b.see(".banner", "no_paper", "it broke with no_paper")
	b.press("main", "Retry")
	b.press("dialog", "Retry")
	b.see(card("Result"), "fine")
}

func TestJobAndBatchAreFoundByIDAndCancelled(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	held := server.Submit(heldJob)
	var batch struct{ ID string }
	lines := strings.Repeat(`{"kind":"echo","input":1}`+"\n", 3) + heldJob
	server.Do(http.MethodPost, "/v1/batches", lines, "Content-Type", "application/x-ndjson").Want(http.StatusAccepted).Into(&batch)

	b := openTab(t, server.Client)
	b.see(row("echo"))
	b.find(held.ID)
	b.see(".banner", "Waiting: scheduled", "Next chance in")
	b.press("main", "Cancel job")
	b.press("dialog", "Cancel job")
	b.see("h1", held.ID, "cancelled")
	server.Await(held.ID, job.Cancelled)

	b.find(batch.ID)
	b.see("main", batch.ID, "3 of 4 finished")
	b.see(`main:has([aria-valuenow="75"])`)
	b.press("main", "Cancel batch")
	b.press("dialog", "Cancel batch")
	b.see("main", "4 of 4 finished", "1 cancelled")
}

func TestLocalServerWithoutAKeyNeedsNoSignIn(t *testing.T) {
	t.Parallel()
	b := &tab{t: t, base: testapp.Start(t, testapp.Settings(t)).URL}
	b.open()
	b.press(row("echo"), "Pause")
	b.press("dialog", "Pause")
	b.see(row("echo"), "Paused")
}

func TestEachRoleIsOfferedOnlyWhatItMayDo(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, testapp.Settings(t))
	var viewer, tenant struct{ ID, Key string }
	server.Do(http.MethodPost, "/v1/keys", `{"role":"viewer"}`).Want(http.StatusCreated).Into(&viewer)
	server.Do(http.MethodPost, "/v1/keys", `{"tenant":"acme"}`).Want(http.StatusCreated).Into(&tenant)
	own, foreign := server.As(tenant.Key).Submit(heldJob), server.Submit(heldJob)

	b := openTab(t, server.As(""))
	b.fill("input[name=key]", "a-guess\r")
	b.see("[role=alert]", "The key is wrong")
	b.shoot("sign-in")

	var monitor struct{ Key string }
	server.Do(http.MethodPost, "/v1/keys", `{"role":"monitor"}`).Want(http.StatusCreated).Into(&monitor)
	b.signIn(monitor.Key)
	b.see(card("Dispatcher"))
	b.wantNone(`main button, #find, #top a[href="#/jobs"]`)
	b.press("#top", "Sign out")

	b.signIn(viewer.Key)
	b.see(card("Dispatcher"))
	b.wantNone("main button")
	b.goTo("jobs/" + foreign.ID)
	b.see("h1", foreign.ID)
	b.wantNone("main button")
	b.press("#top", "Sign out")
	b.until("sessionStorage.length + localStorage.length + document.cookie.length === 0")

	b.signIn(tenant.Key)
	b.see(".empty", "There is no such job")
	b.press("#top nav", "Overview")
	b.see(card("Queued"), "1")
	b.wantNone(`.banner, .chart, tbody button, a[href="#/failures"]`)
	b.press("#top nav", "Jobs")
	b.do(chromedp.Reload())
	b.see(row(own.ID))
	b.wantNone(row(foreign.ID))

	server.Do(http.MethodDelete, "/v1/keys/"+tenant.ID, nil).Want(http.StatusNoContent)
	b.see(".sign-in", "revoked")
}
