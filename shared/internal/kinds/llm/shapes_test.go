package llm

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/llm/chat"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
)

type streamShape struct {
	who string
	// deltas are the members of one delta each, and message those of the answer. ID stands for an id that Sluice makes.
	deltas  []string
	message string
}

func (s streamShape) stream() (text string) {
	for _, members := range s.deltas {
		text += sse(`{"choices":[{"delta":{` + members + `}}]}`)
	}
	return text + sse(`{"choices":[{"finish_reason":"stop"}]}`)
}

func calling(pieces ...string) (deltas []string) {
	for _, piece := range pieces {
		deltas = append(deltas, `"tool_calls":[`+piece+`]`)
	}
	return deltas
}

// called takes an id, a name and arguments for each call.
func called(parts ...string) string {
	var calls []string
	for ; len(parts) > 0; parts = parts[3:] {
		calls = append(calls, fmt.Sprintf(`{"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}`, parts[0], parts[1], parts[2]))
	}
	return `"content":null,"tool_calls":[` + strings.Join(calls, ",") + `]`
}

const weather, clock = `"function":{"name":"weather","arguments":"{}"}`, `"function":{"name":"clock","arguments":"{}"}`

var streamShapes = []streamShape{
	{"Gemini, no index", calling(`{"id":"a",`+weather+`}`, `{"id":"b",`+clock+`}`), called("a", "weather", "{}", "b", "clock", "{}")},
	{"Gemini, no id either", calling(`{"id":"",`+weather+`},{`+clock+`}`, `{"index":null,`+clock+`}`), called("ID", "weather", "{}", "ID", "clock", "{}", "ID", "clock", "{}")},
	{"no index, in pieces", calling(`{"function":{"name":"f","arguments":"{\"a\":"}}`, `{"function":{"name":"f","arguments":"{}"}}`, `{"function":{"arguments":"}"}}`), called("ID", "f", `{"a":{}}`)},
	{"no index, by id", calling(`{"id":"a","function":{"name":"f"}},{"id":"b","function":{"name":"g"}}`, `{"id":"a","function":{"arguments":"1"}},{"id":"b","function":{"arguments":"2"}}`), called("a", "f", "1", "b", "g", "2")},
	{"Ollama, all index 0", calling(`{"index":0,"id":"a",`+clock+`}`, `{"index":0,"id":"b",`+clock+`}`), called("a", "clock", "{}", "b", "clock", "{}")},
	{"Mistral, the id null", calling(`{"index":0,"id":"null",` + weather + `},{"index":0,"id":"null",` + clock + `}`), called("ID", "weather", "{}", "ID", "clock", "{}")},
	{"LM Studio, new ids", calling(`{"index":0,"id":"a","function":{"name":"f","arguments":"{"}}`, `{"index":0,"id":"b","function":{"name":"","arguments":"}"}}`), called("a", "f", "{}")},
	{"Fireworks, a late name", calling(`{"index":0,"id":"a"}`, `{"index":0,"id":"a",`+clock+`}`), called("a", "clock", "{}")},
	{"a name in pieces", calling(`{"index":0,"id":"a","function":{"name":"clo"}}`, `{"index":0,"function":{"name":"ck","arguments":"{}"}}`), called("a", "clock", "{}")},
	{"Bedrock, from -1", calling(`{"index":-1,"id":"a",`+weather+`}`, `{"index":0,"id":"b",`+clock+`}`), called("a", "weather", "{}", "b", "clock", "{}")},
	{"Anthropic, from 1", calling(`{"index":1,"id":"a","function":{"name":"f"}}`, `{"index":1,"function":{"arguments":"{}"}}`), called("a", "f", "{}")},
	{"TGI, arguments as an object", calling(`{"index":0,"id":"a","function":{"name":"f","arguments":{"n":1.0}}}`), called("a", "f", `{"n":1.0}`)},
	{"OpenRouter, one block", []string{
		`"reasoning_details":[{"type":"reasoning.text","text":"Let ","format":"v1","index":0}]`, `"reasoning_details":[{"type":"reasoning.text","text":"me","format":"v1","index":0}]`,
		`"reasoning_details":[{"type":"reasoning.text","signature":"S","format":"v1","index":0}]`, `"reasoning_details":[{"type":"reasoning.text","text":"Next","index":1}]`,
	}, `"content":null,"reasoning_details":[{"type":"reasoning.text","text":"Let me","signature":"S","format":"v1","index":0},{"type":"reasoning.text","text":"Next","index":1}]`},
	{"OpenRouter, four blocks at one index", []string{
		`"reasoning_details":[{"type":"s","summary":"a","index":0},{"type":"s","summary":"b","index":0}]`, `"reasoning_details":[{"type":"e","data":"1","index":0}]`,
		`"reasoning_details":[{"type":"e","data":"2","index":0}]`, `"reasoning_details":[{"type":"s","summary":"c","index":0}]`,
	}, `"content":null,"reasoning_details":[{"type":"s","summary":"ab","index":0},{"type":"e","data":"1","index":0},{"type":"e","data":"2","index":0},{"type":"s","summary":"c","index":0}]`},
	{"LiteLLM", []string{
		`"thinking_blocks":[{"type":"thinking","thinking":"a","signature":""}]`, `"thinking_blocks":[{"type":"thinking","thinking":"b"}]`,
		`"thinking_blocks":[{"type":"thinking","thinking":"ab","signature":"S"}]`, `"thinking_blocks":[{"type":"thinking","thinking":"c"}]`,
	}, `"content":null,"thinking_blocks":[{"type":"thinking","thinking":"ab","signature":"S"},{"type":"thinking","thinking":"c"}]`},
	{"Mistral, content in parts", []string{
		`"content":""`, `"content":[{"type":"thinking","thinking":[{"type":"text","text":"a"}]}]`,
		`"content":[{"type":"thinking","thinking":[{"type":"text","text":"b"}]}]`, `"content":"H"`, `"content":"i"`,
	}, `"content":[{"type":"thinking","thinking":[{"type":"text","text":"ab"}]},{"type":"text","text":"Hi"}]`},
	{"citations", []string{`"annotations":[{"type":"url","text":"a"}]`, `"annotations":[{"type":"url","text":"b"}]`},
		`"content":null,"annotations":[{"type":"url","text":"a"},{"type":"url","text":"b"}]`},
}

var madeID = regexp.MustCompile(`"id":"[A-Z2-7]{9}"`)

func TestEveryShapeOfStreamGivesOpenAIsAnswerAndChunks(t *testing.T) {
	t.Parallel()
	for _, shape := range streamShapes {
		t.Run(shape.who, func(t *testing.T) {
			result, run, err := attempt(t, chat.Protocol, serve(t, answering(200, shape.stream())), helloStream)
			kit.Check(t, err)
			wantJSON(t, madeID.ReplaceAll(result.Output, []byte(`"id":"ID"`)),
				`{"object":"chat.completion","choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant",`+shape.message+`}}]}`)
			// This is what the SDKs need: each call opens once, under the next index, and the role comes once.
			opened, roles := 0, 0
			for _, stored := range run.Chunks {
				var chunk struct {
					Object  string
					Choices []struct {
						Index *int
						Delta *struct {
							Role      string
							ToolCalls []struct {
								Index    *int
								ID, Type string
							} `json:"tool_calls"`
						}
					}
				}
				if stored == nil {
					continue
				}
				if json.Unmarshal(stored, &chunk) != nil || chunk.Object != "chat.completion.chunk" || chunk.Choices[0].Index == nil || chunk.Choices[0].Delta == nil {
					t.Fatalf("a chunk is %s", stored)
				}
				roles += strings.Count(chunk.Choices[0].Delta.Role, "assistant")
				for _, call := range chunk.Choices[0].Delta.ToolCalls {
					opens := call.Index != nil && *call.Index == opened
					if call.Index == nil || *call.Index > opened || opens != (call.ID != "") || opens != (call.Type != "") {
						t.Fatalf("after %d calls, a chunk is %s", opened, stored)
					}
					opened = max(opened, *call.Index+1)
				}
			}
			if roles != 1 || opened != strings.Count(shape.message, `"function":`) {
				t.Errorf("%d roles and %d calls in %s", roles, opened, run.Chunks)
			}
		})
	}
}

func TestUsageIsFoundWhereverItIsAndTextComesOnce(t *testing.T) {
	t.Parallel()
	const usage = `"usage":{"prompt_tokens":7,"completion_tokens":2}`
	for who, last := range map[string]string{
		"Groq":       `{"choices":[{"finish_reason":"stop"}],"x_groq":{` + usage + `}}`,
		"Moonshot":   `{"choices":[{"finish_reason":"stop",` + usage + `}]}`,
		"Perplexity": `{"object":"chat.completion.done",` + usage + `,"choices":[{"finish_reason":"stop","delta":{"content":""},"message":{"content":"Hi"}}]}`,
	} {
		result, run, err := attempt(t, chat.Protocol, serve(t, answering(200, sse(opening, saying("Hi"), last))), helloStream)
		if err != nil || run.Usage.PromptTokens != 7 || run.Usage.Estimated || firstContent(loose.AsObject(loose.Decode(result.Output))) != "Hi" {
			t.Errorf("%s gives %s and %+v, %v", who, result.Output, run.Usage, err)
		}
	}
}

func TestWholeAnswerHasWhatTheNextTurnNeeds(t *testing.T) {
	t.Parallel()
	for choice, want := range map[string]string{
		`"message":{"content":null,"tool_calls":[{"id":"","function":{"name":"f","arguments":{"a":1}}}]}`: `"message":{` + called("ID", "f", `{"a":1}`) + `}`,
		`"finish_reason":"content_filter: PROHIBITED_CONTENT"`:                                            `"finish_reason":"content_filter: PROHIBITED_CONTENT","message":{"role":"assistant","content":null}`,
	} {
		result, _, err := attempt(t, chat.Protocol, serve(t, answering(200, `{"choices":[{`+choice+`}]}`)), hello)
		kit.Check(t, err)
		wantJSON(t, madeID.ReplaceAll(result.Output, []byte(`"id":"ID"`)), `{"choices":[{`+want+`}]}`)
	}
}

func TestFinishReasonSaysWhetherTheAnswerIsWhole(t *testing.T) {
	t.Parallel()
	for want, reasons := range map[string]string{
		"<nil>":                  "stop,length,tool_calls,content_filter,model_length,eos,eos_token,end_turn,sensitive,repetition,ERROR_TOXIC,model_context_window_exceeded",
		"reply_cut down unknown": `network_error,error,ERROR,abort,aborted,insufficient_system_resource,TIMEOUT,failed,engine_overloaded,stop","native_finish_reason":"network_error`,
		"bad_reply unknown":      "function_call_filter: MALFORMED_FUNCTION_CALL,malformed_response,UNEXPECTED_TOOL_CALL",
	} {
		for _, reason := range regexp.MustCompile(`(?:[^,]|,")+`).FindAllString(reasons, -1) {
			for input, reply := range map[string]string{
				hello:       `{"choices":[{"message":{"content":"Hel"},"finish_reason":"` + reason + `"}]}`,
				helloStream: sse(opening, saying("Hel"), `{"choices":[{"finish_reason":"`+reason+`"}]}`, done),
			} {
				_, run, err := attempt(t, chat.Protocol, serve(t, answering(200, reply)), input)
				if outcome(err) != want || run.Usage.CompletionTokens == 0 || err != nil && strings.Contains(fmt.Sprintf("%s", run.Chunks), reason) {
					t.Errorf("%s gives %s, %+v and %s; want %s", reason, outcome(err), run.Usage, run.Chunks, want)
				}
			}
		}
	}
}
