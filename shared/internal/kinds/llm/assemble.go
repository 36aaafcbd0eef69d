package llm

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// assembly builds a chat.completion from a stream's chunks. It merges by the
// shape of a value, not by a list of fields, so a provider's own fields survive.
type assembly struct {
	fields  object
	choices map[int]*choice
	chunks  int
	// size is about how many bytes the choices hold.
	size int
}

type choice struct {
	fields  object
	message object
	calls   []object
	// callAt gives the tool call that an index stands for now.
	callAt map[int]object
}

// growing is a string that arrives in pieces.
type growing struct{ strings.Builder }

func (g *growing) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// entryBytes is charged for each choice, tool call and member, however empty.
const entryBytes = 16

func newAssembly() *assembly {
	return &assembly{fields: object{}, choices: map[int]*choice{}}
}

// add takes a chunk over. It returns the first choice's new text, and whether
// that text is all the news in the chunk.
func (a *assembly) add(chunk object) (text string, onlyText bool) {
	a.chunks++
	choices := asArray(chunk["choices"])
	onlyText = a.chunks > 1 && len(choices) == 1
	for name, value := range chunk {
		switch name {
		case "choices", "object", "obfuscation":
		case "id", "created", "model":
			// Azure opens with empty ones, and some servers change them with each chunk.
			if known := a.fields[name]; blank(known) || known == json.Number("0") {
				onlyText = !a.set(a.fields, name, value) && onlyText
			}
		default:
			onlyText = !a.set(a.fields, name, value) && onlyText && (name != "usage" || blank(value))
		}
	}
	for _, item := range choices {
		part := asObject(item)
		if part == nil {
			onlyText = false
			continue
		}
		index := asCount(part["index"])
		if index == 0 {
			text += asString(asObject(part["delta"])["content"])
		}
		onlyText = a.addChoice(index, part) && onlyText && index == 0
	}
	return text, onlyText
}

func (a *assembly) addChoice(index int, part object) (onlyText bool) {
	into := a.choices[index]
	if into == nil {
		into = &choice{fields: object{}, message: object{}, callAt: map[int]object{}}
		a.choices[index] = into
		a.size += 8 * entryBytes
	}
	onlyText = true
	for name, value := range part {
		switch name {
		case "index", "delta":
		case "logprobs":
			onlyText = onlyText && blank(value)
			a.merge(into.fields, name, value)
		default:
			onlyText = !a.set(into.fields, name, value) && onlyText
		}
	}
	for name, value := range asObject(part["delta"]) {
		onlyText = onlyText && (blank(value) || name == "content" && asString(value) != "")
		if name != "tool_calls" {
			a.merge(into.message, name, value)
			continue
		}
		for _, call := range asArray(value) {
			a.addToolCall(into, asObject(call))
		}
	}
	return onlyText
}

func (a *assembly) addToolCall(into *choice, part object) {
	if part == nil {
		return
	}
	index := asCount(part["index"])
	call := into.callAt[index]
	// Some servers give every call index 0, or none: a new id with a name starts a call.
	id, knownID := asString(part["id"]), asString(call["id"])
	another := id != "" && knownID != "" && id != knownID && !blank(asObject(part["function"])["name"])
	if call == nil || another {
		call = object{"index": index}
		into.callAt[index] = call
		into.calls = append(into.calls, call)
		a.size += 8 * entryBytes
	}
	for name, value := range part {
		if name != "index" {
			a.merge(call, name, value)
		}
	}
}

// set keeps the latest value that says something, and reports whether it is news.
func (a *assembly) set(into object, name string, value any) bool {
	known, present := into[name]
	if present && (blank(value) || reflect.DeepEqual(known, value)) {
		return false
	}
	if !present {
		a.size += len(name) + entryBytes
	}
	a.size += sizeOf(value) - sizeOf(known)
	into[name] = value
	return !blank(value)
}

// merge adds a piece of a delta: strings and arrays grow, objects merge.
func (a *assembly) merge(into object, name string, piece any) {
	known, present := into[name]
	if !present {
		a.size += len(name) + entryBytes
	}
	switch piece := piece.(type) {
	case string:
		a.mergeString(into, name, piece)
	case []any:
		items := asArray(known)
		if text, wasText := known.(*growing); wasText && text.Len() > 0 {
			items = []any{textPart(text.String())}
		}
		if len(piece) > 0 || known == nil {
			into[name] = append(nonNil(items), piece...)
		}
		a.size += sizeOf(piece)
	case object:
		members := asObject(known)
		if members == nil {
			members = object{}
			into[name] = members
		}
		for member, value := range piece {
			a.merge(members, member, value)
		}
	default:
		if piece != nil || !present {
			into[name] = piece
			a.size += sizeOf(piece)
		}
	}
}

func (a *assembly) mergeString(into object, name, piece string) {
	known := into[name]
	text, isText := known.(*growing)
	switch {
	case name == "role" || name == "id" || name == "type":
		// These come whole, and some servers repeat them in every chunk.
		if !blank(known) {
			return
		}
		into[name] = piece
	case name == "name" && isText && text.String() == piece:
		return
	case len(asArray(known)) > 0:
		// Content that began as parts goes on as parts.
		if piece != "" {
			into[name] = append(asArray(known), textPart(piece))
			a.size += 2 * entryBytes
		}
	default:
		if !isText {
			text = &growing{}
			into[name] = text
		}
		text.WriteString(piece)
	}
	a.size += len(piece)
}

func textPart(text string) object { return object{"type": "text", "text": text} }

func nonNil(items []any) []any {
	if items == nil {
		return []any{}
	}
	return items
}

func sizeOf(value any) int {
	size := 0
	switch value := value.(type) {
	case string:
		size = len(value)
	case json.Number:
		size = len(value)
	case []any:
		for _, item := range value {
			size += 2 + sizeOf(item)
		}
	case object:
		for name, member := range value {
			size += len(name) + 4 + sizeOf(member)
		}
	}
	return size
}

// finished reports whether at least want choices began, and all came to an end.
func (a *assembly) finished(want int) bool {
	for _, choice := range a.choices {
		if !ended(choice.fields["finish_reason"]) {
			return false
		}
	}
	return len(a.choices) >= want
}

func ended(finishReason any) bool { return asString(finishReason) != "" && !brokeOff(finishReason) }

// brokeOff knows the finish reasons with which servers say that they gave up.
func brokeOff(finishReason any) bool {
	reason := asString(finishReason)
	return reason == "error" || reason == "abort"
}

// completion is the reply that the request would have had without "stream".
func (a *assembly) completion() (json.RawMessage, error) {
	choices := make([]any, 0, len(a.choices))
	for _, index := range slices.Sorted(maps.Keys(a.choices)) {
		choices = append(choices, a.choices[index].whole(index))
	}
	reply := maps.Clone(a.fields)
	reply["object"], reply["choices"] = "chat.completion", choices
	if blank(reply["usage"]) {
		delete(reply, "usage")
	}
	return strictjson.Encode(reply)
}

func (c *choice) whole(index int) object {
	message := object{"content": nil}
	maps.Copy(message, c.message)
	if blank(message["role"]) {
		message["role"] = "assistant"
	}
	if len(c.calls) > 0 {
		byIndex := slices.SortedStableFunc(slices.Values(c.calls), func(a, b object) int { return a["index"].(int) - b["index"].(int) })
		calls := make([]object, len(byIndex))
		for i, call := range byIndex {
			calls[i] = object{"type": "function"}
			maps.Copy(calls[i], call)
			delete(calls[i], "index")
		}
		message["tool_calls"] = calls
	}
	whole := maps.Clone(c.fields)
	whole["index"], whole["message"] = index, message
	return whole
}

// asChunk turns a whole reply into the one chunk that would have streamed it.
func asChunk(reply object) (text string, chunk json.RawMessage, err error) {
	fields := maps.Clone(reply)
	choices := []any{}
	for position, item := range asArray(reply["choices"]) {
		part := object{"index": position}
		maps.Copy(part, asObject(item))
		delta := object{}
		maps.Copy(delta, asObject(part["message"]))
		if whole := asArray(delta["tool_calls"]); len(whole) > 0 {
			calls := make([]object, len(whole))
			for i, call := range whole {
				calls[i] = object{"index": i}
				maps.Copy(calls[i], asObject(call))
			}
			delta["tool_calls"] = calls
		}
		if position == 0 {
			text = asString(delta["content"])
		}
		delete(part, "message")
		part["delta"] = delta
		choices = append(choices, part)
	}
	fields["object"], fields["choices"] = "chat.completion.chunk", choices
	chunk, err = strictjson.Encode(fields)
	return text, chunk, err
}
