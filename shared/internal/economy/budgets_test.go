package economy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// With these prices a line reserves, and costs, a cent live and half a cent in a batch.
var exact = strings.Replace(usual, "input: 1000, output: 1000", "input: 0, output: 2000", 1)

func (r *rig) plan(fields string) {
	r.T.Helper()
	r.Do(http.MethodPut, "/v1/tenants/default", "{"+fields+"}").Want(http.StatusOK)
}

func (r *rig) awaitReason(id string, line int, reason job.Reason) {
	r.T.Helper()
	kit.Eventually(r.T, fmt.Sprint("line ", line, " waits for ", reason), func() bool {
		waiting := r.Job(queue.LineID(id, line)).Waiting
		return waiting != nil && waiting.Reason == reason
	})
}

func TestOnlyWhatTheBudgetCanReserveIsSent(t *testing.T) {
	t.Parallel()
	r := start(t, exact)
	r.plan(`"monthly_budget_usd": 0.05`)
	r.holdAt(fakeprovider.Stage{Status: "in_progress"})
	id := r.submit("", chats(25))
	r.awaitStage(id, "in_progress")
	r.awaitReason(id, 11, job.ReasonBudget)
	same(t, "what is sent", []any{r.sizes(), r.account()}, []any{[]int{10}, account{Reserved: 0.05}})

	r.provider.AdvanceBatches(nil)
	kit.Eventually(t, "ten are done", func() bool { return r.batch(id).Counts.Done == 10 })
	same(t, "the account", r.account(), account{Spent: 0.05})
	r.plan(`"monthly_budget_usd": 1`)
	r.awaitEnd(id, queue.Counts{Done: 25})
	r.settled(id, 12.5, 0)
	same(t, "the batches", r.sizes(), []int{10, 15})
}

func TestMaxCostHoldsAtTheBatchsPrice(t *testing.T) {
	t.Parallel()
	r := start(t, exact)
	id := r.submit("&max_cost_usd=0.02", chats(6))
	r.awaitEnd(id, queue.Counts{Done: 4, Failed: 2})
	same(t, "the error", r.results(id)[5].Error.Code, "over_budget")
	r.settled(id, 2, 0)
	r.Do(http.MethodPost, "/v1/batches/"+id+"/retry", `{"max_cost_usd":0.03}`).Want(http.StatusOK)
	r.awaitEnd(id, queue.Counts{Done: 6})
	r.wantAnswers(id, "bbbbbb")
	r.settled(id, 3, 0)
}

func TestLineThatGoesLiveNeedsItsOwnReservation(t *testing.T) {
	t.Parallel()
	r := start(t, exact)
	r.plan(`"monthly_budget_usd": 0.04`)
	r.holdAt(fakeprovider.Stage{Status: "finalizing"})
	id := r.submit("&live_after=3s", chats(4))
	kit.Eventually(t, "two are done", func() bool { return r.batch(id).Counts.Done == 2 })
	r.awaitReason(id, 4, job.ReasonBudget)
	same(t, "the account", r.account(), account{Spent: 0.02, Reserved: 0.02})
	r.provider.AdvanceBatches(nil)
	r.awaitEnd(id, queue.Counts{Done: 4})
	r.wantAnswers(id, "llbb")
	r.settled(id, 4, 1)
}

func TestQuotaCountsWhatIsInAProvidersBatch(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.plan(`"daily_tokens": 1`)
	r.holdAt(fakeprovider.Stage{Status: "in_progress"})
	id := r.submit("", chats(5))
	r.awaitStage(id, "in_progress")
	r.awaitReason(id, 2, job.ReasonTenantLimit)
	same(t, "the batches", r.sizes(), []int{1})
}

func TestPlanIsCheckedAgainBeforeALineIsSent(t *testing.T) {
	t.Parallel()
	r := start(t, usual)
	r.Pause("openai", true)
	id := r.submit("", chats(2))
	r.plan(`"models": ["other"]`)
	r.Pause("openai", false)
	r.awaitEnd(id, queue.Counts{Failed: 2})
	same(t, "the error and the calls", []any{r.results(id)[0].Error.Code, r.calls()}, []any{"model_not_allowed", [2]int{}})
}
