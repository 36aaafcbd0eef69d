package llm

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/llm/rerank"
)

func TestRankingIsBestFirstWhoeverAnswers(t *testing.T) {
	t.Parallel()
	const request, best = `{"model":"m","query":"lock","documents":["a","b","c"],"top_n":2}`, `[{2 0.9} {0 -0.5}]`
	const results = `"results":[{"index":0,"relevance_score":-0.5},{"index":2,"relevance_score":9e-1,"document":{"text":"c"}},{"index":1,"relevance_score":-3}]`
	for more, want := range map[string]provider.Usage{
		`"usage":{"prompt_tokens":40,"total_tokens":40}`: {Model: "m", PromptTokens: 40},
		`"usage":{"total_tokens":40}`:                    {Model: "m", PromptTokens: 40},
		`"meta":{"tokens":{"input_tokens":40}}`:          {Model: "m", PromptTokens: 40},
		`"meta":{"billed_units":{"search_units":1}}`:     {Model: "m", PromptTokens: 6, Estimated: true},
	} {
		result, run, err := attempt(t, rerank.Protocol, serve(t, answering(200, "{"+results+","+more+"}")), request)
		kit.Check(t, err)
		got := kit.Decode[struct {
			Results []struct {
				Index int
				Score float64 `json:"relevance_score"`
			}
		}](t, result.Output).Results
		if fmt.Sprint(got) != best || run.Usage != want {
			t.Errorf("%s gives %v and %+v", more, got, run.Usage)
		}
	}
	for reply, want := range map[string]string{
		`{"results":[]}`: "bad_reply unknown", `{"results":[{"index":3,"relevance_score":1}]}`: "bad_reply unknown",
		`{"results":[{"index":0,"score":1}]}`: "bad_reply unknown", `{"error":{"message":"busy"}}`: "provider_error down",
		`{"results":[{"index":0,"relevance_score":1},{"index":0,"relevance_score":1}]}`: "bad_reply unknown",
	} {
		_, _, err := attempt(t, rerank.Protocol, serve(t, answering(200, reply)), request)
		wantOutcome(t, err, want)
	}
	_, _, err := attempt(t, rerank.Protocol, serve(t, http.NotFound), request)
	wantOutcome(t, err, "not_supported unusable")
}
