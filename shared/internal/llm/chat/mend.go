package chat

import (
	"crypto/rand"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// mender gives one stream's chunks the shape that OpenAI's have. The official SDKs
// drop what lacks an index, and join a role, an id or a name that comes twice.
type mender map[int]*choiceSoFar

type choiceSoFar struct {
	hadDelta bool
	calls    []*callSoFar
	// labelled gives the call that a provider's index stands for now.
	labelled map[string]*callSoFar
}

type callSoFar struct {
	index int
	// id is the provider's own, or empty.
	id, name  string
	arguments []byte
}

func (m mender) mend(chunk loose.Object) {
	choices := []any{}
	for _, item := range loose.AsArray(chunk["choices"]) {
		part := loose.AsObject(item)
		if part == nil {
			continue
		}
		// Moonshot counts in the choice.
		liftUsage(chunk, part["usage"])
		m.mendChoice(part)
		choices = append(choices, part)
	}
	liftUsage(chunk, loose.At(chunk, "x_groq", "usage"))
	chunk["object"], chunk["choices"] = chunkType, choices
}

func liftUsage(chunk loose.Object, usage any) {
	if loose.Blank(chunk["usage"]) && !loose.Blank(usage) {
		chunk["usage"] = usage
	}
}

func number(n int) json.Number { return json.Number(strconv.Itoa(n)) }

func (m mender) mendChoice(part loose.Object) {
	index := loose.AsCount(part["index"])
	soFar, begun := m[index]
	if !begun {
		soFar = &choiceSoFar{labelled: map[string]*callSoFar{}}
		m[index] = soFar
	}
	delta := loose.AsObject(part["delta"])
	soFar.hadDelta = soFar.hadDelta || len(delta) > 0
	// Beside deltas, a message is all the text so far. Without them, it is the only text.
	if !soFar.hadDelta {
		delta = loose.AsObject(part["message"])
	}
	if delta == nil {
		delta = loose.Object{}
	}
	delete(part, "message")
	part["index"], part["delta"] = number(index), delta
	if reason := part["finish_reason"]; reason == "" || reason == "null" {
		part["finish_reason"] = nil
	}
	if begun {
		delete(delta, "role")
	} else if loose.AsString(delta["role"]) == "" {
		delta["role"] = "assistant"
	}
	for _, call := range loose.AsArray(delta["tool_calls"]) {
		if piece := loose.AsObject(call); piece != nil {
			soFar.mendCall(piece)
		}
	}
}

// mendCall numbers the calls from 0 as they open. Servers give no index, one for all, or count from 1 or -1.
func (c *choiceSoFar) mendCall(piece loose.Object) {
	function := loose.AsObject(piece["function"])
	argumentsAsText(function)
	label, id, name, arguments := loose.AsText(piece["index"]), idOf(piece), loose.AsString(function["name"]), loose.AsString(function["arguments"])
	call := c.labelled[label]
	for _, earlier := range c.calls {
		if label == "" && id != "" && earlier.id == id {
			call = earlier
		}
	}
	if call == nil || call.endsBefore(id, name, arguments, label != "") {
		call = &callSoFar{index: len(c.calls), id: id}
		c.calls = append(c.calls, call)
		completeCall(piece)
	} else {
		delete(piece, "id")
		delete(piece, "type")
	}
	c.labelled[label], c.labelled[""] = call, call
	piece["index"] = number(call.index)
	if name == "" || name == call.name {
		delete(function, "name")
	} else {
		call.name += name
	}
	call.arguments = append(call.arguments, arguments...)
}

// endsBefore reports whether a piece in this call's place opens another. Only one with a name can:
// some servers give each piece a new id. Others repeat the name, or send it in pieces.
func (c *callSoFar) endsBefore(id, name, arguments string, labelled bool) bool {
	if name == "" || c.name == "" {
		return false
	}
	newID := id != "" && c.id != "" && id != c.id
	if len(c.arguments) == 0 {
		return newID || name != c.name && !labelled
	}
	mayOpen := newID || name != c.name || strings.HasPrefix(strings.TrimSpace(arguments), "{")
	return mayOpen && json.Valid(c.arguments) || newID && name != c.name
}

// idOf knows that Mistral's name for no id is "null".
func idOf(call loose.Object) string {
	if id := loose.AsString(call["id"]); id != "null" {
		return id
	}
	return ""
}

// completeCall adds what the next turn needs to answer a call, and reports whether any of it was missing.
func completeCall(call loose.Object) (changed bool) {
	if idOf(call) == "" {
		// Mistral takes only nine letters and digits.
		call["id"], changed = rand.Text()[:9], true
	}
	if loose.AsString(call["type"]) == "" {
		call["type"], changed = "function", true
	}
	return changed
}

func argumentsAsText(function loose.Object) (changed bool) {
	arguments := loose.AsObject(function["arguments"])
	if arguments != nil {
		text, _ := strictjson.Encode(arguments) // It came from JSON.
		function["arguments"] = string(text)
	}
	return arguments != nil
}

// mendWhole does the same for choices that came in one piece, and reports whether it changed any.
func mendWhole(choices []any) (changed bool) {
	for _, item := range choices {
		choice := loose.AsObject(item)
		if loose.AsObject(choice["message"]) == nil {
			choice["message"], changed = loose.Object{"role": "assistant", "content": nil}, true
		}
		for _, item := range loose.AsArray(loose.At(choice, "message", "tool_calls")) {
			if call := loose.AsObject(item); call != nil {
				changed = completeCall(call) || changed
				changed = argumentsAsText(loose.AsObject(call["function"])) || changed
			}
		}
	}
	return changed
}
