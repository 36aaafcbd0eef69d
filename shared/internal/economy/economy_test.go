package economy_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

func TestLinesAreAnsweredInOneProviderBatchAtHalfPrice(t *testing.T) {
	onBothRedises(t, func(r *rig) {
		id := r.submit("", chats(250))
		r.awaitEnd(id, queue.Counts{Done: 250})
		r.wantAnswers(id, strings.Repeat("b", 250))
		r.settled(id, 125, 0)
		same(r.T, "the calls", r.calls(), [2]int{250, 0})
		made, shown := r.provider.Batches(), r.batch(id).ProviderBatches
		same(r.T, "the batches", len(made)*len(shown), 1)
		same(r.T, "what is shown", []any{shown[0].ID, shown[0].State, shown[0].Lines, shown[0].Answered, shown[0].Error}, []any{made[0].ID, "completed", 250, 250, nil})
		line := r.Job(queue.LineID(id, 7))
		same(r.T, "a line", []any{len(line.Attempts), cents(line.Attempts[0].CostUSD), line.Attempts[0].ProviderRequestID, line.Deadline}, []any{1, 0.5, "req_7", "48h"})
	})
}

func TestWaitingLinesHoldNoWorkerAndNoBacklog(t *testing.T) {
	t.Parallel()
	r := start(t, usual+"    max_backlog: 2\n    concurrency: 1\n")
	r.holdAt(fakeprovider.Stage{Status: "in_progress"})
	id := r.submit("", chats(20))
	r.awaitStage(id, "in_progress")
	line := r.Job(queue.LineID(id, 20))
	same(t, "the line", []any{line.State, line.Waiting.Reason}, []any{job.Queued, job.ReasonProviderBatch})
	if wait := line.Waiting.Until.Sub(line.CreatedAt); wait < 46*time.Hour || wait > 47*time.Hour {
		t.Errorf("it goes live after %s", wait)
	}
	r.Await(r.Submit(`{"kind":"llm.embed","input":{"model":"m","input":"beside"}}`).ID, job.Done)

	// However often it has polled, a carrier keeps one wait among its steps.
	var carriers struct{ Jobs []job.Job }
	r.Get("/v1/jobs?kind="+queue.CarrierKind, &carriers)
	kit.Eventually(t, "it has polled ten times, and is suspended", func() bool {
		carrier := r.Job(carriers.Jobs[0].ID)
		last := carrier.Steps[len(carrier.Steps)-1].Name
		if len(carrier.Steps) > 6 {
			t.Fatalf("its steps are %+v", carrier.Steps)
		}
		return len(last) > len("pause 9") && carrier.Waiting != nil && carrier.Waiting.Reason == job.ReasonSignal
	})
}

func TestNothingIsSentOutsideAQueuesHours(t *testing.T) {
	t.Parallel()
	opens := time.Now().UTC().Add(2 * time.Hour)
	r := start(t, fmt.Sprintf("%s    hours: {from: %q, to: %q, timezone: UTC}\n", usual, opens.Format("15:04"), opens.Add(time.Hour).Format("15:04")))
	id := r.submit("", chats(3))
	kit.Eventually(t, "the carrier has paused five times", func() bool {
		var carriers struct{ Jobs []job.Job }
		r.Get("/v1/jobs?kind="+queue.CarrierKind, &carriers)
		return len(carriers.Jobs) > 0 && slices.ContainsFunc(r.Job(carriers.Jobs[0].ID).Steps, func(step job.StepRecord) bool {
			pauses, _ := strconv.Atoi(strings.TrimPrefix(step.Name, "pause "))
			return pauses >= 5
		})
	})
	same(t, "why a line waits", r.Job(queue.LineID(id, 1)).Waiting.Reason, job.ReasonHours)
	same(t, "the provider's files, batches and calls", len(r.provider.Files())+len(r.provider.Batches())+r.provider.Count(), 0)

	r.Stop()
	r.serve(t, usual)
	r.awaitEnd(id, queue.Counts{Done: 3})
	r.wantAnswers(id, "bbb")
}

func TestEachSortOfLineGetsItsOwnBatchOrRunsLive(t *testing.T) {
	t.Parallel()
	r := start(t, usual+"  local: {url: URL}\nmodels:\n  m: [{provider: openai}]\n  smart: [{provider: openai, model: big}, {provider: local}]\n  own: [{provider: local}]\n")
	parent := r.Submit(`{"kind":"echo","input":1}`).ID
	long := strings.Repeat("word ", 5000)
	id := r.submit("", chat("plain", "")+
		strings.Replace(chat("streamed", ""), `"model"`, `"stream":true,"stream_options":{"include_usage":true},"model"`, 1)+
		strings.Replace(chat("long", ""), `"content":"long"`, `"content":"`+long+`"`, 1)+
		strings.Replace(chat("routed", ""), `"m"`, `"smart"`, 1)+
		`{"method":"POST","url":"/v1/embeddings","body":{"model":"m","input":["a","b"]}}`+"\n"+
		`{"kind":"llm.respond","input":{"model":"m","input":"hello"}}`+"\n"+
		`{"kind":"llm.rerank","input":{"model":"m","query":"q","documents":["a"]}}`+"\n"+
		strings.Replace(chat("elsewhere", ""), `"m"`, `"own"`, 1)+
		chat("delayed", `"delay":"1ms",`)+chat("ordered", `"order_key":"k",`)+chat("after", `"after":["`+parent+`"],`)+
		`{"kind":"echo","input":1}`)
	r.awaitEnd(id, queue.Counts{Done: 12})
	r.awaitCarriers()
	var ways, made []string
	for _, line := range r.results(id) {
		ways = append(ways, line.Via)
	}
	same(t, "the ways", strings.Join(ways, " "), "batch batch batch batch batch batch live live live live live ")
	for _, b := range r.provider.Batches() {
		made = append(made, fmt.Sprint(b.Endpoint, " ", b.Model, " ", b.Lines))
	}
	slices.Sort(made)
	same(t, "the batches", made, []string{"/v1/chat/completions big 1", "/v1/chat/completions m 3", "/v1/embeddings m 1", "/v1/responses m 1"})
	if result := r.Job(queue.LineID(id, 3)).Result; !strings.Contains(string(result), long) {
		t.Errorf("the long line's result is %.200s", result)
	}
}

func TestPartsKeepToTheProvidersLimits(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	texts := `"a"` + strings.Repeat(`,"a"`, 1999)
	id := r.submit("", strings.Repeat(`{"kind":"llm.embed","input":{"model":"m","dimensions":2,"input":[`+texts+"]}}\n", 26))
	r.awaitEnd(id, queue.Counts{Done: 26})
	same(t, "the batches of 2,000 texts a line", r.sizes(), []int{25, 1})
	same(t, "the calls", r.calls(), [2]int{26, 0})
}

func TestPartsShrinkToTheCapOnEnqueuedTokens(t *testing.T) {
	onBothRedises(t, func(r *rig) {
		// It holds 30 lines at a time, each for three polls.
		enqueued, polls := map[string]int{}, map[string]int{}
		r.provider.AdvanceBatches(func(b fakeprovider.Batch) fakeprovider.Stage {
			total := b.Lines
			for id, lines := range enqueued {
				total += map[bool]int{true: lines}[id != b.ID]
			}
			if total > 30 {
				return fakeprovider.Stage{Status: "failed", Code: "token_limit_exceeded"}
			}
			if polls[b.ID]++; polls[b.ID] < 3 {
				enqueued[b.ID] = b.Lines
				return fakeprovider.Stage{Status: "in_progress"}
			}
			delete(enqueued, b.ID)
			return fakeprovider.Stage{}
		})
		id := r.submit("", chats(100))
		r.awaitEnd(id, queue.Counts{Done: 100})
		r.wantAnswers(id, strings.Repeat("b", 100))
		r.settled(id, 50, 0)
		for _, part := range r.batch(id).ProviderBatches {
			same(r.T, "a batch that is shown", []any{part.State, part.Error}, []any{"completed", nil})
		}
	})
}

func TestAzureGetsItsOwnPathsAndDeployment(t *testing.T) {
	t.Parallel()
	r := start(t, `
providers:
  azure:
    url: AZURE
    prices: {m: {input: 1000, output: 1000}}
    batch: {poll: 20ms, discount: 0.25, models: {m: m-global-batch}}
`)
	r.provider.AdvanceBatches(func(fakeprovider.Batch) fakeprovider.Stage { return fakeprovider.Stage{Dropped: 1} })
	r.provider.Intercept(func(_ string, w http.ResponseWriter, req *http.Request, serve http.HandlerFunc) {
		if req.URL.Query().Get("api-version") == "" {
			t.Errorf("%s has no api-version", req.URL)
		}
		serve(w, req)
	})
	id := r.submit("", chats(5))
	r.awaitEnd(id, queue.Counts{Done: 5})
	r.wantAnswers(id, "bbbbl")
	r.settled(id, 4, 0)
	same(t, "the models", []string{r.provider.Batches()[0].Model, r.provider.CallsFor("p5")[0].Model}, []string{"m-global-batch", "m"})
}

func TestBareBatchKeyMeansTheDefaults(t *testing.T) {
	t.Parallel()
	r := start(t, strings.Replace(usual, " {poll: 20ms}", "", 1))
	id := r.submit("", chats(2))
	r.awaitEnd(id, queue.Counts{Done: 2})
	r.settled(id, 1, 0)
}

func TestEstimateHasTheDiscount(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	estimate := func(query string) (found batches.Estimate) {
		r.Do(http.MethodPost, "/v1/batches/estimate"+query, chats(3)+chat("p4", `"delay":"1s",`)).Want(http.StatusOK).Into(&found)
		return found
	}
	live, economy := estimate(""), estimate("?economy=True")
	same(t, "the lines", []int{live.EconomyLines, economy.EconomyLines}, []int{0, 3})
	same(t, "the most", cents(economy.MostUSD), cents(live.MostUSD)*2.5/4)
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	for query, field := range map[string]string{
		"economy=yes": "economy", "economy=": "economy", "live_after=1h": "live_after", "economy=true&live_after=48h": "live_after",
		"economy=true&live_after=2h&deadline=1h": "live_after", "economy=true&live_after=soon": "live_after",
	} {
		if reply := r.Do(http.MethodPost, "/v1/batches?"+query, chats(1)); kit.Decode[kit.Problem](t, reply.Body).Field != field {
			t.Errorf("%s gives %s", query, reply.Body)
		}
	}
}

func TestScheduledBatchRetriesAtHalfPriceAndFeedsASummary(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.provider.Behave(func(call fakeprovider.Call) fakeprovider.Reply {
		return map[bool]fakeprovider.Reply{true: fakeprovider.BadRequest()}[call.Prompt == "p2" && call.Try == 1]
	})
	lines := strings.ReplaceAll(strings.TrimSpace(chats(3)), "\n", ",")
	r.Do(http.MethodPut, "/v1/schedules/nightly", `{"cron":"@yearly","batch":{"economy":true,"lines":[`+lines+`]}}`)
	var made batch
	r.Do(http.MethodPost, "/v1/schedules/nightly/fire", nil).Want(http.StatusAccepted).Into(&made)
	summary := r.Submit(`{"kind":"echo","after":["` + made.ID + `"],"input":{"$result":"` + made.ID + `","path":"/via","skip_failed":true}}`)
	same(t, "the summary", string(r.Await(summary.ID, job.Done).Result), `["batch","batch"]`)

	r.Do(http.MethodPost, "/v1/batches/"+made.ID+"/retry", nil).Want(http.StatusOK)
	r.awaitEnd(made.ID, queue.Counts{Done: 3})
	r.wantAnswers(made.ID, "bbb")
	r.settled(made.ID, 1.5, 0)
	same(t, "the batches", r.sizes(), []int{3, 1})
}

func TestPausedQueueSendsNothing(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.Pause("openai", true)
	id := r.submit("", chats(2))
	r.awaitReason(id, 1, job.ReasonPaused)
	same(t, "the files", len(r.provider.Files()), 0)
	r.Pause("openai", false)
	r.awaitEnd(id, queue.Counts{Done: 2})
	r.wantAnswers(id, "bb")
}
