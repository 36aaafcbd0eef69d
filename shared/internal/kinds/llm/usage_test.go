package llm

import (
	"strings"
	"testing"

	"github.com/sluiceq/sluice/shared/internal/llm/chat"
)

func TestCachedAndReasoningTokensAreWithinTheirTotals(t *testing.T) {
	t.Parallel()
	for usage, want := range map[string][4]int{
		`"prompt_tokens":100,"completion_tokens":30,"prompt_tokens_details":{"cached_tokens":80},"completion_tokens_details":{"reasoning_tokens":20}`: {100, 80, 30, 20},
		`"input_tokens":100,"output_tokens":30,"input_tokens_details":{"cached_tokens":80},"output_tokens_details":{"reasoning_tokens":20}`:           {100, 80, 30, 20},
		`"prompt_tokens":100,"completion_tokens":30,"prompt_cache_hit_tokens":80,"prompt_cache_miss_tokens":20`:                                       {100, 80, 30, 0},
		`"prompt_tokens":100,"completion_tokens":10,"total_tokens":130,"completion_tokens_details":{"reasoning_tokens":20}`:                           {100, 0, 30, 20},
		`"prompt_tokens":100,"completion_tokens":10,"total_tokens":130`:                                                                               {100, 0, 30, 20},
		`"prompt_tokens":5,"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":80},"completion_tokens_details":null`:                       {5, 5, 1, 0},
	} {
		_, run, err := attempt(t, chat.Protocol, serve(t, answering(200, `{"choices":[{"message":{}}],"usage":{`+usage+`}}`)), hello)
		if u := run.Usage; err != nil || [4]int{u.PromptTokens, u.CachedTokens, u.CompletionTokens, u.ReasoningTokens} != want {
			t.Errorf("%s gives %+v, %v", usage, u, err)
		}
	}
}

func TestProvidersRequestIDIsReportedWhateverItAnswers(t *testing.T) {
	t.Parallel()
	for _, test := range [][3]string{
		{"X-Request-Id", "req_1", "req_1"}, {"Request-Id", "req_2", "req_2"}, {"Apim-Request-Id", "3", "3"}, {"X-Amzn-Requestid", "4", "4"},
		{"X-Request-Id", strings.Repeat("x", 201), ""}, {"X-Request-Id", testKey, "[hidden]"},
	} {
		for _, status := range []int{200, 500} {
			if _, run, _ := attempt(t, chat.Protocol, serve(t, answering(status, goodReply, test[0], test[1])), hello); run.RequestID != test[2] {
				t.Errorf("%s under %d gives %q", test[0], status, run.RequestID)
			}
		}
	}
}
