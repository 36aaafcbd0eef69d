// Package respond is OpenAI's Responses API, as its servers speak it.
package respond

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/job"
)

const path = "responses"

// Protocol is that of llm.respond.
var Protocol = protocol.Protocol{
	Kind: "llm.respond", Path: path, Optional: true, InBatch: true, Parse: parse,
	Input: reflect.TypeFor[inputShape](), Result: reflect.TypeFor[protocol.Result[outputShape]](),
}

type request struct {
	protocol.Input
	stream bool
}

func parse(input json.RawMessage) (_ protocol.Request, err error) {
	var r request
	if r.Input, err = protocol.ParseInput(path, input); err != nil {
		return nil, err
	}
	if r.stream, err = r.Flag("stream"); err != nil {
		return nil, err
	}
	background, err := r.Flag("background")
	switch {
	case background:
		return nil, job.Invalid("background", "is not served: leave it out, and submit the request to /v1/jobs as an llm.respond job, which runs in the background")
	case r.Has("input") && !strings.ContainsRune(`"[`, rune(r.Fields["input"][0])):
		return nil, job.Invalid("input", "must be a string or an array")
	case !r.Has("input") && !r.NamesStoredState():
		return nil, job.Invalid("input", "is required: a text, or an array of messages and other items")
	}
	return r, err
}

func (r request) Streams() bool { return r.stream }

// Body spells out the type of an assistant's message, which the API leaves optional and llama-server demands.
func (r request) Body(model string, _ config.Provider) ([]byte, error) {
	var items []json.RawMessage
	_ = json.Unmarshal(r.Fields["input"], &items) // A text has none.
	changes := map[string]any{}
	for i, text := range items {
		var item struct{ Role, Type json.RawMessage }
		if json.Unmarshal(text, &item) == nil && string(item.Role) == `"assistant"` && item.Type == nil {
			items[i], changes["input"] = append([]byte(`{"type":"message",`), text[1:]...), items
		}
	}
	return r.With(model, changes)
}

func (r request) NamesStoredState() bool {
	if slices.ContainsFunc([]string{"previous_response_id", "conversation", "prompt"}, func(field string) bool { return !loose.Blank(r.Value(field)) }) {
		return true
	}
	return slices.ContainsFunc(loose.AsArray(r.Value("input")), isStoredItem) || slices.ContainsFunc(loose.AsArray(r.Value("tools")), usesStore)
}

func isStoredItem(value any) bool {
	item := loose.AsObject(value)
	onlyNamed := item["type"] == "item_reference" || item["role"] == nil && item["type"] == nil || item["type"] == "reasoning" && loose.Blank(item["content"])
	return onlyNamed && item["id"] != nil || !loose.Blank(item["encrypted_content"]) ||
		slices.ContainsFunc(slices.Concat(loose.AsArray(item["content"]), loose.AsArray(item["output"])), func(part any) bool { return !loose.Blank(loose.At(part, "file_id")) })
}

func usesStore(tool any) bool {
	container := loose.At(tool, "container")
	return !loose.Blank(loose.At(tool, "vector_store_ids")) || loose.AsString(container) != "" || !loose.Blank(loose.At(container, "file_ids"))
}

func (r request) Estimate() protocol.Estimate {
	limit := r.Count("max_output_tokens")
	estimate := protocol.Estimate{
		AnswerTokens: cmp.Or(limit, protocol.UsualAnswerTokens),
		PromptTokens: protocol.FramingTokens + itemsTokens(r.Value("input")) + itemsTokens(r.Value("instructions")),
	}
	// Schemas reach the model much as they are written, names and all.
	for _, field := range []string{"tools", "text", "prompt"} {
		estimate.PromptTokens += protocol.TextTokens(string(r.Fields[field]))
	}
	if limit == 0 {
		estimate.OpenAnswers = 1
	}
	return estimate
}

// itemsTokens estimates a text, or a list of a request's or a response's items.
func itemsTokens(items any) int {
	tokens := protocol.TextTokens(loose.AsString(items))
	for _, item := range loose.AsArray(items) {
		tokens += protocol.FramingTokens
		for name, value := range loose.AsObject(item) {
			switch name {
			case "id", "call_id", "type", "status":
			case "content", "output", "summary":
				tokens += protocol.ContentTokens(value)
			case "result": // A picture that the model has made.
				tokens += protocol.MediaTokens
			default:
				tokens += protocol.ValueTokens(value)
			}
		}
	}
	return tokens
}

// inputShape has the fields that Sluice reads.
type inputShape struct {
	protocol.Passed
	Model              string `json:"model"`
	Input              items  `json:"input,omitzero"`
	Instructions       string `json:"instructions,omitempty"`
	Stream             bool   `json:"stream,omitempty" doc:"Sends the answer's text to the job's events as it comes"`
	MaxOutputTokens    int    `json:"max_output_tokens,omitempty"`
	PreviousResponseID string `json:"previous_response_id,omitempty" doc:"A request that has it does not fall back. Nor does one with a conversation, a prompt, an item by its id alone, encrypted content, a file_id, a vector store or a container"`
}

type items struct{}

func (items) Forms() []any { return []any{"", []protocol.Passed{}} }

type outputShape struct {
	protocol.Passed
	ID     string `json:"id,omitempty"`
	Status string `json:"status,omitempty" doc:"completed, or incomplete if a limit or a filter ended it"`
	Output []struct {
		protocol.Passed
		Type    string `json:"type,omitempty"`
		Content []struct {
			protocol.Passed
			Text string `json:"text,omitempty"`
		} `json:"content,omitempty"`
	} `json:"output"`
}
