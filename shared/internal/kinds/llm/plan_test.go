package llm

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/llm/chat"
	"github.com/sluiceq/sluice/shared/internal/llm/embed"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/llm/rerank"
	"github.com/sluiceq/sluice/shared/internal/llm/respond"
	"github.com/sluiceq/sluice/shared/job"
)

func TestBadInputNamesItsField(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		op           protocol.Protocol
		input, field string
	}{
		{chat.Protocol, `[]`, ""}, {chat.Protocol, `null`, ""}, {chat.Protocol, `{}`, "model"}, {chat.Protocol, `{"model":4}`, "model"},
		{chat.Protocol, `{"model":" "}`, "model"}, {chat.Protocol, `{"model":"` + strings.Repeat("m", 513) + `"}`, "model"},
		{chat.Protocol, `{"model":"m"}`, "messages"}, {chat.Protocol, `{"model":"m","messages":"hi"}`, "messages"},
		{chat.Protocol, `{"model":"m","messages":[ ]}`, "messages"}, {chat.Protocol, `{"model":"m","messages":[ {}, "hi"]}`, "messages[1]"},
		{chat.Protocol, `{"model":"m","messages":[null]}`, "messages[0]"}, {chat.Protocol, `{"model":"m","messages":[{}],"stream":"true"}`, "stream"},
		{embed.Protocol, `{"model":"m"}`, "input"}, {embed.Protocol, `{"model":"m","input": [ ]}`, "input"},
		{embed.Protocol, `{"model":"m","input":""}`, "input"}, {embed.Protocol, `{"model":"m","input":7}`, "input"},
		{chat.Protocol, `{"model":"m","Model":"dear"}`, "Model"}, {chat.Protocol, `{"model":"m","max_tokens":1,"max_tokenſ":9}`, "max_tokenſ"},
		{respond.Protocol, `{"model":"m"}`, "input"}, {respond.Protocol, `{"model":"m","input":{}}`, "input"},
		{respond.Protocol, `{"model":"m","input":"a","background":true}`, "background"}, {respond.Protocol, `{"model":"m","input":"a","stream":1}`, "stream"},
		{rerank.Protocol, `{"model":"m","documents":["a"]}`, "query"}, {rerank.Protocol, `{"model":"m","query":"q","documents":[]}`, "documents"},
		{rerank.Protocol, `{"model":"m","query":"q","documents":"a"}`, "documents"}, {rerank.Protocol, `{"model":"m","query":"q","documents":["a"],"top_n":-1}`, "top_n"},
	} {
		kind := kindOf(test.op, only(config.Provider{}))
		if fault, ok := errors.AsType[*job.FieldError](kind.Untyped().Validate([]byte(test.input))); !ok || fault.Field != test.field {
			t.Errorf("%.60s gives %v, want a fault in %q", test.input, fault, test.field)
		}
		_, err := kind.Plan([]byte(test.input), "")
		if fault, ok := errors.AsType[*job.FieldError](err); !ok || fault.Field != strings.TrimSuffix("input."+test.field, ".") {
			t.Errorf("planning %.60s gives %v", test.input, err)
		}
	}
}

func TestPlanTakesTheFirstRuleThatApplies(t *testing.T) {
	t.Parallel()
	routed := config.File{
		Providers: map[string]config.Provider{"local": {Timeout: job.Duration(time.Minute), MaxAttempts: 2}, "openai": {}},
		Models: map[string][]config.ModelStep{
			"smart": {{Provider: "local", Model: "qwen", MaxWait: job.Duration(time.Second)}, {Provider: "openai"}},
		},
	}
	withDefault := config.File{Providers: map[string]config.Provider{"a": {}, "llm": {}, "z": {}}}
	withAny := config.File{Providers: withDefault.Providers, Models: map[string][]config.ModelStep{"*": {{Provider: "a"}, {Provider: "z"}}, "own": {{Provider: "z"}}}}
	route := []provider.Step{{Provider: "local", Model: "qwen", MaxWait: time.Second, Timeout: time.Minute, MaxAttempts: 2}, {Provider: "openai"}}
	for _, test := range []struct {
		file         config.File
		model, queue string
		steps        []provider.Step
		field, hint  string
	}{
		{file: routed, model: "smart", steps: route},
		{file: routed, model: "smart", queue: "local", steps: route},
		{file: routed, model: "other", queue: "openai", steps: []provider.Step{{Provider: "openai"}}},
		{file: withDefault, model: "other", queue: "z", steps: []provider.Step{{Provider: "z"}}},
		{file: withDefault, model: "other", steps: []provider.Step{{Provider: "llm"}}},
		{file: only(config.Provider{}), model: "other", steps: []provider.Step{{Provider: "fake"}}},
		{file: withAny, model: "other", steps: []provider.Step{{Provider: "a"}, {Provider: "z"}}},
		{file: withAny, model: "own", steps: []provider.Step{{Provider: "z"}}},
		{file: withAny, model: "other", queue: "llm", steps: []provider.Step{{Provider: "llm"}}},
		{file: routed, model: "smart", queue: "openai", field: "queue", hint: `starts at "local"`},
		{file: routed, model: "smart", queue: "image", field: "queue", hint: "local, openai"},
		{file: routed, model: "other", field: "input.model", hint: "models smart, or set queue to one of the providers local, openai"},
		{model: "other", field: "kind", hint: "LLM_URL"},
	} {
		got, err := kindOf(chat.Protocol, test.file).Plan(fmt.Appendf(nil, `{"model":%q,"messages":[{}]}`, test.model), test.queue)
		fault, refused := errors.AsType[*job.FieldError](err)
		if !reflect.DeepEqual(got.Steps, test.steps) || refused != (test.field != "") ||
			refused && (fault.Field != test.field || !strings.Contains(fault.Message, test.hint)) {
			t.Errorf("model %q on queue %q gives %+v, %v", test.model, test.queue, got, err)
		}
	}
}

func TestEstimateFollowsTheDocumentedWeights(t *testing.T) {
	t.Parallel()
	const envelope = 3 + 1 // a message, and the word "user"
	asking := func(content, more string) string {
		return `{"model":"m","messages":[{"role":"user","content":` + content + `}]` + more + `}`
	}
	image := `{"type":"image_url","image_url":{"url":"data:image/png;base64,` + strings.Repeat("A", 400_000) + `"}}`
	for _, test := range []struct {
		op    protocol.Protocol
		input string
		want  int
	}{
		{chat.Protocol, asking(`"12345678"`, ``), envelope + 2 + 512},
		{chat.Protocol, asking(`"안녕하세요"`, `,"max_tokens":10`), envelope + 5 + 10},
		{chat.Protocol, asking(`"\uc548\ub155"`, `,"max_tokens":10`), envelope + 2 + 10},
		{chat.Protocol, asking(`"река🌊"`, `,"max_tokens":10,"max_completion_tokens":20,"n":3`), envelope + 4 + 60},
		{chat.Protocol, asking(`[{"type":"text","text":"1234"},`+image+`]`, `,"max_tokens":1e1`), envelope + 1 + 1000 + 10},
		{chat.Protocol, asking(`null`, `,"max_tokens":-1,"n":null,"tools":[{"a":"bc"}]`), envelope + 3 + 512},
		{chat.Protocol, asking(`""`, `,"max_tokens":1e400,"n":99999999999999999999`), loose.MaxCount},
		{embed.Protocol, `{"model":"m","input":["12345678","水門"]}`, 4},
		{embed.Protocol, `{"model":"m","input":[[100,200],[300]]}`, 3},
		{respond.Protocol, `{"model":"m","instructions":"1234","input":"12345678","max_output_tokens":16}`, 3 + 1 + 2 + 16},
		{respond.Protocol, `{"model":"m","input":[{"role":"user","content":[{"type":"input_text","text":""},{"type":"input_image"}]}]}`, 3 + envelope + 1000 + 512},
		{rerank.Protocol, `{"model":"m","query":"1234","documents":["12345678",{"text":"1234"}]}`, 2 + 2 + 1},
	} {
		if got, err := kindOf(test.op, only(config.Provider{})).Plan([]byte(test.input), ""); err != nil || got.Tokens != test.want {
			t.Errorf("%.120s is estimated at %d (%v), want %d", test.input, got.Tokens, err, test.want)
		}
	}
}

func TestAnswerHasALimitOnlyIfEveryServerWouldHeedIt(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string][2]int{
		`"max_tokens":10,"n":2`: {20, 0}, `"max_completion_tokens":1,"max_tokens":900`: {900, 0}, `"max_tokens":1,"n_predict":900`: {900, 0},
		`"n":3`: {1536, 3}, `"max_completion_tokens":5,"max_tokens":-1`: {512, 1}, `"max_tokens":"5"`: {512, 1}, `"n_predict":5`: {512, 1},
		`"max_tokens":5,"n":"100"`: {5, loose.MaxCount},
	} {
		got := kit.Must(kindOf(chat.Protocol, only(config.Provider{})).Plan([]byte(`{"model":"m","messages":[{}],`+fields+`}`), ""))
		if [2]int{got.Tokens - got.PromptTokens, got.OpenAnswers} != want {
			t.Errorf("%s gives %+v, want the tokens and open answers %v", fields, got, want)
		}
	}
}

func TestRequestThatNamesStoredStateHasOneProvider(t *testing.T) {
	t.Parallel()
	kind := kindOf(respond.Protocol, config.File{
		Providers: map[string]config.Provider{"a": {}, "b": {}}, Models: map[string][]config.ModelStep{"m": {{Provider: "a"}, {Provider: "b", Model: "n"}}},
	})
	for fields, steps := range map[string]int{
		`"input":"hi","previous_response_id":null,"store":true,"prompt_cache_key":"k"`:                                                                       2,
		`"input":[{"id":"msg_1","role":"assistant","content":"Hi"},{"id":"fc_1","type":"function_call"},{"type":"function_call_output","output":"file_id"}]`: 2,
		`"input":"hi","tools":[{"type":"function","parameters":{"properties":{"file_id":{}}}},{"container":{"type":"auto"}}]`:                                2,
		`"previous_response_id":"resp_1"`: 1, `"conversation":{"id":"c"}`: 1, `"prompt":{"id":"p"}`: 1,
		`"input":[{"type":"item_reference","id":"msg_1"}]`: 1, `"input":[{"id":"msg_1"}]`: 1,
		`"input":[{"type":"reasoning","id":"rs_1","summary":[]}]`: 1, `"input":[{"type":"compaction","encrypted_content":"x"}]`: 1,
		`"input":[{"role":"user","content":[{"type":"input_file","file_id":"f"}]}]`: 1,
		`"input":"hi","tools":[{"type":"file_search","vector_store_ids":["v"]}]`:    1, `"input":"hi","tools":[{"container":"c"}]`: 1,
	} {
		input := []byte(`{"model":"m",` + fields + `}`)
		second, err := kind.Plan(input, "b")
		if got := kit.Must(kind.Plan(input, "")); len(got.Steps) != steps || (err == nil && second.Steps[0].Model == "n") != (steps == 1) {
			t.Errorf("%s has the steps %+v, and at b %+v, %v", fields, got.Steps, second.Steps, err)
		}
	}
}
