package webhooks_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/job"
)

// wantEndings reads one message for each id, whose type and error code must be as given, and no more.
func (r *receiver) wantEndings(client kit.Client, want map[string]string) {
	r.t.Helper()
	for len(want) > 0 {
		m := r.next(client)
		got := strings.TrimSpace(m.Type + " " + m.Data.Error.Code)
		if got != want[m.Data.ID] || m.id() != firstMessageOf(m.Data.ID) || !strings.HasSuffix(m.Type, "."+m.Data.State) {
			r.t.Fatalf("got %s %s, want %q", m.id(), m.body, want[m.Data.ID])
		}
		delete(want, m.Data.ID)
	}
	r.wantNoMore(client)
}

func TestJobThatNeverRanSendsOneMessage(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t, nil)
	server, _ := start(t)
	for _, queue := range []string{"test", "image"} {
		server.Pause(queue, true)
	}
	late := do("succeed", hook.url)
	late.Deadline = job.Duration(time.Second)
	var file struct{ ID, Source string }
	server.Do(http.MethodPost, "/v1/files", "a picture").Want(http.StatusCreated).Into(&file)
	bereft := server.Submit(job.Request{Kind: "image.thumbnail", Input: json.RawMessage(`{"width":9,"image":"` + file.Source + `"}`), CallbackURL: hook.url})
	server.Do(http.MethodDelete, "/v1/files/"+file.ID, nil).Want(http.StatusNoContent)

	hook.wantEndings(server.Client, map[string]string{server.Submit(late).ID: "job.failed deadline_exceeded", bereft.ID: "job.cancelled source_deleted"})
}

func TestCancelledAndRejectedBatchesSendOneMessageEach(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t, nil)
	server, work := start(t)
	var cancelled, rejected struct{ ID string }
	const line = `{"kind":"test.do","input":"hang"}` + "\n"
	server.Do(http.MethodPost, "/v1/batches?callback_url="+hook.url, line+line, "Content-Type", "application/x-ndjson").Into(&cancelled)
	kit.Eventually(t, "a line runs", func() bool { return work.runs.Load() > 0 })
	server.Do(http.MethodPost, "/v1/batches/"+cancelled.ID+"/cancel", nil).Want(http.StatusOK)

	source := server.Upload(line + "not JSON\n")
	server.Do(http.MethodPost, "/v1/batches", map[string]string{"source": source, "callback_url": hook.url}).Want(http.StatusAccepted).Into(&rejected)

	hook.wantEndings(server.Client, map[string]string{cancelled.ID: "batch.cancelled cancelled", rejected.ID: "batch.rejected invalid_line"})
}

func TestLostProcessLosesNoMessage(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	hook := newReceiver(t, func(_ http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			<-r.Context().Done()
		}
	})
	settings, work := testapp.Settings(t), new(worker)
	lost := testapp.Start(t, settings, work.kind())
	unsafe := do("hang", hook.url)
	unsafe.IfLost = "fail"
	running := lost.Await(lost.Submit(unsafe).ID, job.Running)
	done := lost.Submit(do("succeed", hook.url))
	hook.next(lost.Client)
	// Without its connections it can neither renew a lease nor hand a job back.
	_ = lost.App.Close()

	heir := testapp.Start(t, settings, work.kind())
	hook.wantEndings(heir.Client, map[string]string{done.ID: "job.done", running.ID: "job.failed outcome_unknown"})
	if work.runs.Load() != 2 {
		t.Errorf("two jobs ran %d times", work.runs.Load())
	}
}
