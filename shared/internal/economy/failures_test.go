package economy_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

type mishap func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)

// once has a mishap befall the first request of a route.
func (r *rig) once(route string, happen mishap) {
	var happened atomic.Bool
	r.provider.Intercept(func(asked string, w http.ResponseWriter, req *http.Request, serve http.HandlerFunc) {
		if asked == route && !happened.Swap(true) {
			happen(w, req, serve)
		} else {
			serve(w, req)
		}
	})
	r.T.Cleanup(func() { same(r.T, "the mishap", happened.Load(), true) })
}

func loseReply(_ http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	serve(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func loseRequest(http.ResponseWriter, *http.Request, http.HandlerFunc) { panic(http.ErrAbortHandler) }

func answerWith(status int, body string) mishap {
	return func(w http.ResponseWriter, r *http.Request, _ http.HandlerFunc) {
		_, _ = io.Copy(io.Discard, r.Body)
		http.Error(w, body, status)
	}
}

func rewrite(change func([]byte) []byte) mishap {
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		whole := httptest.NewRecorder()
		serve(whole, r)
		_, _ = w.Write(change(whole.Body.Bytes()))
	}
}

func TestNoMishapMakesASecondBatchOrLeavesAFile(t *testing.T) {
	t.Parallel()
	mishaps := map[string]mishap{
		"reply lost": loseReply, "request lost": loseRequest, "429": answerWith(429, ""), "401": answerWith(401, ""), "503": answerWith(503, ""),
		"502 after the work": func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			serve(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		},
		"reply cut": func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			whole := httptest.NewRecorder()
			serve(whole, r)
			w.Header().Set("Content-Length", whole.Header().Get("Content-Length"))
			_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		},
	}
	for _, route := range []string{fakeprovider.Upload, fakeprovider.CreateBatch, fakeprovider.GetBatch, fakeprovider.Download, fakeprovider.DeleteFile} {
		for name, happen := range mishaps {
			t.Run(route+" "+name, func(t *testing.T) {
				t.Parallel()
				r := start(t, usual)
				r.once(route, happen)
				id := r.submit("", chats(6))
				r.awaitEnd(id, queue.Counts{Done: 6})
				r.wantAnswers(id, "bbbbbb")
				r.settled(id, 3, 0)
				same(t, "the batches", r.sizes(), []int{6})
			})
		}
	}
}

func TestCreateThatArrivesLateMakesNoSecondBatch(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	late := make(chan func() int, 1)
	r.once(fakeprovider.CreateBatch, func(_ http.ResponseWriter, req *http.Request, serve http.HandlerFunc) {
		again := httptest.NewRequestWithContext(t.Context(), req.Method, req.URL.String(), bytes.NewReader(kit.Must(io.ReadAll(req.Body))))
		late <- func() int {
			w := httptest.NewRecorder()
			serve(w, again)
			return w.Code
		}
		panic(http.ErrAbortHandler)
	})
	r.holdAt(fakeprovider.Stage{Status: "in_progress"})
	r.awaitStage(r.submit("", chats(3)), "in_progress")
	same(t, "the late request's status", (<-late)(), http.StatusBadRequest)
	same(t, "the batches", r.sizes(), []int{3})
}

func TestLostBatchIsFoundBehindManyNewerOnes(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	others := kit.Client{T: t, URL: r.provider.URL()}
	r.once(fakeprovider.CreateBatch, func(_ http.ResponseWriter, req *http.Request, serve http.HandlerFunc) {
		serve(httptest.NewRecorder(), req)
		form := "--x\r\nContent-Disposition: form-data; name=purpose\r\n\r\nbatch\r\n--x\r\nContent-Disposition: form-data; name=file; filename=a.jsonl\r\n\r\n\r\n--x--"
		var file struct{ ID string }
		others.Do(http.MethodPost, "/files", form, "Content-Type", "multipart/form-data; boundary=x").Want(http.StatusOK).Into(&file)
		for range 150 {
			others.Do(http.MethodPost, "/batches", map[string]string{"input_file_id": file.ID, "endpoint": "/v1/responses", "completion_window": "24h"}).Want(http.StatusOK)
		}
		panic(http.ErrAbortHandler)
	})
	id := r.submit("", chats(3))
	r.awaitEnd(id, queue.Counts{Done: 3})
	same(t, "the batches", len(r.sizes()), 151)
	kit.Eventually(t, "only the other's file is left", func() bool { return len(r.provider.Files()) == 1 })
}

func TestFrozenBatchesLinesFinishLiveAndALateAnswerIsWaste(t *testing.T) {
	t.Parallel()
	for _, status := range []string{"validating", "in_progress", "finalizing", "cancelling"} {
		t.Run(status, func(t *testing.T) {
			t.Parallel()
			r := start(t, usual)
			r.provider.AdvanceBatches(func(fakeprovider.Batch) fakeprovider.Stage { return fakeprovider.Stage{Status: status} })
			id := r.submit("&deadline=6s", chats(4))
			r.awaitEnd(id, queue.Counts{Done: 4})
			r.wantAnswers(id, "llll")
			same(t, "its reservation stands", r.account().Reserved > 0, true)

			r.provider.AdvanceBatches(func(fakeprovider.Batch) fakeprovider.Stage { return fakeprovider.Stage{Status: "cancelled", Ran: 2} })
			r.settled(id, 5, 1)
			attempts := r.Job(queue.LineID(id, 1)).Attempts
			same(t, "a line's attempts", []any{attempts[0].Error.Code, cents(attempts[0].WastedUSD), cents(attempts[1].CostUSD)}, []any{queue.Unanswered, 0.5, 1})
		})
	}
}

func TestSlowBatchIsCancelledInTimeToKeepItsAnswers(t *testing.T) {
	onBothRedises(t, func(r *rig) {
		r.holdAt(fakeprovider.Stage{Status: "in_progress", Ran: 3})
		id := r.submit("&live_after=5s", chats(5))
		r.awaitEnd(id, queue.Counts{Done: 5})
		r.wantAnswers(id, "bbbll")
		r.settled(id, 3.5, 0)
	})
}

func TestLateAnswerIsTakenByALineThatHasYetToRun(t *testing.T) {
	onBothRedises(t, func(r *rig) {
		r.holdAt(fakeprovider.Stage{Status: "finalizing"})
		id := r.submit("&live_after=3s", chats(3))
		r.awaitStage(id, "finalizing")
		r.Pause("openai", true)
		r.awaitReason(id, 3, job.ReasonPaused)
		r.provider.AdvanceBatches(nil)
		r.awaitEnd(id, queue.Counts{Done: 3})
		r.wantAnswers(id, "bbb")
		r.settled(id, 1.5, 0)
		same(r.T, "a line's attempts", len(r.Job(queue.LineID(id, 1)).Attempts), 1)
	})
}

func TestExpiredBatchKeepsItsAnswers(t *testing.T) {
	onBothRedises(t, func(r *rig) {
		r.holdAt(fakeprovider.Stage{Status: "expired", Ran: 6})
		id := r.submit("", chats(10))
		r.awaitEnd(id, queue.Counts{Done: 10})
		r.wantAnswers(id, "bbbbbbllll")
		r.settled(id, 7, 0)
		same(r.T, "the calls", r.calls(), [2]int{6, 4})
	})
}

func TestErrorFileGivesEachLineItsErrorOrALiveTry(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	replies := map[string]fakeprovider.Reply{
		"p1": fakeprovider.BadRequest(), "p2": {Status: 400, Code: "content_filter", Message: "The prompt was filtered."},
		"p3": fakeprovider.ServerError(), "p4": fakeprovider.RateLimited(0), "p5": fakeprovider.BadKey(),
	}
	r.provider.Behave(func(call fakeprovider.Call) fakeprovider.Reply {
		return map[bool]fakeprovider.Reply{true: replies[call.Prompt]}[call.Batch != ""]
	})
	id := r.submit("", chats(5))
	r.awaitEnd(id, queue.Counts{Done: 3, Failed: 2})
	results := r.results(id)
	same(t, "the errors", []string{results[0].Error.Code, results[0].Error.ProviderCode, results[0].Via, results[1].Error.Code}, []string{"bad_request", "invalid_value", "batch", "content_filtered"})
	r.settled(id, 3, 0)
	same(t, "the calls", r.calls(), [2]int{5, 3})
}

func TestUnreadableAnswerIsChargedByEstimateAndRunsLive(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.once(fakeprovider.Download, rewrite(func(file []byte) []byte {
		lines := bytes.Split(file, []byte("\n"))
		return bytes.Join([][]byte{lines[0][:40], lines[1], {}, lines[1], lines[2]}, []byte("\r\n"))
	}))
	id := r.submit("", chats(3))
	r.awaitEnd(id, queue.Counts{Done: 3})
	r.wantAnswers(id, "bbl")
	lost := r.Job(queue.LineID(id, 3)).Attempts[0]
	same(t, "the lost attempt", []bool{lost.Estimated, cents(lost.WastedUSD) > 0}, []bool{true, true})
	r.settled(id, 2+cents(lost.CostUSD), cents(lost.CostUSD))
}

func TestProviderThatTakesNoBatchHasTheLinesRunLiveAndSaysWhy(t *testing.T) {
	t.Parallel()
	for cause, prepare := range map[string]func(*rig){
		"404 to POST /files": func(r *rig) { r.once(fakeprovider.Upload, answerWith(404, "")) },
		"[hidden] has hit its limit": func(r *rig) {
			r.once(fakeprovider.CreateBatch, answerWith(400, `{"error":{"message":"sk-very-secret has hit its limit"}}`))
		},
		"model_not_found": func(r *rig) { r.holdAt(fakeprovider.Stage{Status: "failed", Code: "model_not_found"}) },
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			r := start(t, usual+"    headers: {X-Key: sk-very-secret}\n")
			prepare(r)
			id := r.submit("", chats(2))
			r.awaitEnd(id, queue.Counts{Done: 2})
			r.wantAnswers(id, "ll")
			r.settled(id, 2, 0)
			if shown := r.batch(id).ProviderBatches[0].Error; shown.Code != "batch_refused" || !strings.Contains(shown.Message, cause) {
				t.Errorf("it shows %+v", shown)
			}
		})
	}
}

func TestBatchAPIThatIsDownMakesNoLineLate(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.provider.Intercept(func(_ string, w http.ResponseWriter, req *http.Request, _ http.HandlerFunc) {
		answerWith(500, "")(w, req, nil)
	})
	id := r.submit("&deadline=6s", chats(3))
	kit.Eventually(t, "the batch says why it waits", func() bool {
		shown := r.batch(id).ProviderBatches[0]
		return shown.State == "preparing" && shown.Error != nil
	})
	r.awaitEnd(id, queue.Counts{Done: 3})
	r.provider.Intercept(nil)
	r.settled(id, 3, 0)
}

func TestLineThatMustNotBeRepeatedWaitsForTheProvidersWord(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.provider.AdvanceBatches(func(fakeprovider.Batch) fakeprovider.Stage { return fakeprovider.Stage{Status: "cancelling"} })
	id := r.submit("&deadline=5s", chat("once", `"if_lost":"fail",`)+chat("any", ""))
	r.awaitEnd(id, queue.Counts{Done: 1, Failed: 1})
	same(t, "the line", []any{r.results(id)[0].Error.Code, len(r.provider.CallsFor("once"))}, []any{queue.OutcomeUnknown, 0})
}

func TestLinesOutliveTheirProvidersBatchSetting(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.holdAt(fakeprovider.Stage{Status: "in_progress"})
	sent := r.submit("", chats(2))
	r.awaitStage(sent, "in_progress")
	r.Pause("openai", true)
	unsent := r.submit("", chats(2))
	r.Stop()
	r.provider.AdvanceBatches(nil)
	r.settings.Lease = time.Second
	r.serve(t, strings.Replace(usual, "    batch: {poll: 20ms}\n", "", 1))
	r.Pause("openai", false)
	r.awaitEnd(sent, queue.Counts{Done: 2})
	r.awaitEnd(unsent, queue.Counts{Done: 2})
	r.wantAnswers(sent, "bb")
	r.wantAnswers(unsent, "ll")
}

func TestProcessWithAnOlderConfigurationSendsNoLineLive(t *testing.T) {
	t.Parallel()
	old := start(t, strings.Replace(usual, "    batch: {poll: 20ms}\n", "", 1))
	r := &rig{provider: old.provider, settings: old.settings}
	r.serve(t, usual)
	for range 8 { // Either process may be given a carrier.
		id := r.submit("", chats(1))
		r.awaitEnd(id, queue.Counts{Done: 1})
		r.wantAnswers(id, "b")
	}
}

func TestProviderThatNeverEndsABatchIsGivenUp(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.provider.AdvanceBatches(func(fakeprovider.Batch) fakeprovider.Stage { return fakeprovider.Stage{Status: "cancelling"} })
	id := r.submit("&live_after=2s", chats(2))
	r.awaitEnd(id, queue.Counts{Done: 2})
	// In one script, since the carrier writes there too.
	kit.Check(t, kit.Connect(t, r.settings.RedisURL).Eval(t.Context(), `
		local id, text = unpack(redis.call('HGETALL', KEYS[1]))
		return redis.call('HSET', KEYS[1], id, (string.gsub(text, '"live_at":%d+', '"live_at":' .. ARGV[1])))`,
		[]string{"{sluice}:parts:" + id}, time.Now().Add(-27*time.Hour).UnixMilli()).Err())
	r.awaitCarriers()
	lost := r.Job(queue.LineID(id, 1)).Attempts[0]
	same(t, "the lost attempt", []bool{lost.Estimated, cents(lost.WastedUSD) > 0}, []bool{true, true})
	r.settled(id, 2+2*cents(lost.CostUSD), 2*cents(lost.CostUSD))
}
