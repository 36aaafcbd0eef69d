package rowbatch

import (
	"encoding/json"
	"testing"

	"github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/job"
)

func TestAnswerIsTheResultsTextAndOneThatIsNotWholeHasAnError(t *testing.T) {
	chat := func(message, reason string) string {
		return `{"output": {"choices": [{"message": ` + message + `, "finish_reason": "` + reason + `"}]}}`
	}
	for _, c := range []struct{ kind, result, answer, code string }{
		{"llm.chat", chat(`{"content": "Hi"}`, "stop"), "Hi", ""},
		{"llm.chat", chat(`{"content": [{"type": "thinking", "text": "Hm"}, {"type": "text", "text": "Hi"}]}`, "eos"), "Hi", ""},
		{"llm.chat", chat(`{"content": null, "tool_calls": [{"id": "1"}]}`, "tool_calls"), `[{"id":"1"}]`, ""},
		{"llm.chat", chat(`{"content": "H"}`, "length"), "H", cutOff},
		{"llm.chat", chat(`{"content": ""}`, "MAX_TOKENS"), "", cutOff},
		{"llm.chat", chat(`{"content": null, "refusal": "No"}`, "stop"), "", refused},
		{"llm.chat", chat(`null`, "content_filter"), "", refused},
		{"llm.chat", chat(`{"content": ""}`, "stop"), "", noAnswer},
		{"llm.respond", `{"output": {"output": [{"type": "reasoning"}, {"type": "message", "content": [{"type": "output_text", "text": "H"}]}],
			"incomplete_details": {"reason": "max_output_tokens"}}}`, "H", cutOff},
		{"llm.respond", `{"output": {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No"}]}]}}`, "", refused},
		{"llm.embed", `{"output": {"data": [{"embedding": [0.6,0.8]}]}}`, "[0.6,0.8]", ""},
		{"http.request", `{"status": 200, "body": "ok"}`, "ok", ""},
		{"lambda.invoke", `{"output": {"n":1}}`, `{"n":1}`, ""},
		{"image.compose", `{"url": "https://example.com/a.png", "bytes": 9}`, "https://example.com/a.png", ""},
		{"echo", `{"url":"a"}`, `{"url":"a"}`, ""},
		{"echo", `"007"`, "007", ""},
	} {
		answer, fault := answerOf(c.kind, client.LineResult{State: job.Done, Result: json.RawMessage(c.result)})
		if answer.Text != c.answer || (fault == nil) != (c.code == "") || fault != nil && fault.Code != c.code {
			t.Errorf("%s gives %q and %v", c.result, answer.Text, fault)
		}
	}
}

func TestEstimateSaysWhatItLeavesOut(t *testing.T) {
	for want, estimate := range map[string]client.Estimate{
		"No cost is estimated: only LLM jobs have a price.":                                                     {Lines: 2},
		"The cost is unknown, since the server has no price for the model. The prompts are about 1,200 tokens.": {LLMLines: 2, UnpricedLines: 2, PromptTokens: 1200},
		"Estimated cost: $0.000012 for the prompts, plus the answers, which have no output limit. --max-tokens sets one.": {
			LLMLines: 2, OpenLines: 2, PromptUSD: new(0.0000123), MostUSD: new(0.0000123),
		},
		"Estimated cost: $0.50 for the prompts, and up to $1,200.00 with the answers. That leaves out 1 row whose model has no price.": {
			LLMLines: 2, UnpricedLines: 1, PromptUSD: new(0.5), MostUSD: new(1200.0),
		},
	} {
		if got := inWords(estimate); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
