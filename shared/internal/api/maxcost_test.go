package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

type agentsTask struct {
	Calls int `json:"calls"`
	// Stubborn goes on whatever becomes of a child.
	Stubborn bool `json:"stubborn"`
}

var asksOnAndOn = job.Kind[agentsTask, int]{Name: "agent", Run: func(ctx context.Context, run job.Run, in agentsTask) (int, error) {
	for i := range in.Calls {
		_, err := job.Call[any](ctx, run, "ask", "llm.chat", map[string]any{"model": "m", "max_tokens": 2, "messages": []any{map[string]any{"content": fmt.Sprint(i)}}})
		if _, failed := errors.AsType[*job.ChildError](err); err != nil && (!failed || !in.Stubborn) {
			return 0, err
		}
	}
	return in.Calls, nil
}}

func TestMaxCostStopsARunawayAgentAndARetryGoesOnFromThere(t *testing.T) {
	t.Parallel()
	provider := fakeprovider.ForTest(t, greet)
	admin := startKeyed(t, func(settings *config.Settings) {
		// An answer costs two cents.
		settings.File.Providers["llm"] = config.Provider{URL: provider.URL(), Prices: map[string]config.Price{"m": {Input: new(0.0), Output: new(10_000.0)}}}
	}, asksOnAndOn).Client
	var stopped job.Job
	for _, task := range []agentsTask{{Calls: 5000, Stubborn: true}, {Calls: 8}} {
		stopped = admin.Await(admin.Submit(job.Request{Kind: "agent", Input: kit.Encode(task), MaxCostUSD: new(0.11)}).ID, job.Failed)
		if stopped.Error.Code != "over_budget" || *stopped.CostUSD != 0.1 || len(stopped.Steps) > 7 {
			t.Errorf("%+v ended with %+v at $%v, after %d steps", task, stopped.Error, *stopped.CostUSD, len(stopped.Steps))
		}
	}
	admin.Do(http.MethodPost, "/v1/jobs/"+stopped.ID+"/retry", `{"max_cost_usd":-1}`).RefusedFor(http.StatusUnprocessableEntity, "max_cost_usd")
	admin.Do(http.MethodPost, "/v1/jobs/"+stopped.ID+"/retry", `{"max_cost_usd":0.16}`).Want(http.StatusOK)
	if done := admin.Await(stopped.ID, job.Done); *done.CostUSD != 0.16 || *done.MaxCostUSD != 0.16 || provider.Count() != 5+8 {
		t.Errorf("it cost $%v, and the provider had %d calls", *done.CostUSD, provider.Count())
	}
}
