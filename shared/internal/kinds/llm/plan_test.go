package llm

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/llm/chat"
	"github.com/sluiceq/sluice/shared/internal/llm/embed"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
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
	} {
		if got, err := kindOf(test.op, only(config.Provider{})).Plan([]byte(test.input), ""); err != nil || got.Tokens != test.want {
			t.Errorf("%.120s is estimated at %d (%v), want %d", test.input, got.Tokens, err, test.want)
		}
	}
}
