package chat

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// assembly builds a chat.completion from a stream's mended chunks. It merges by the
// shape of a value, not by a list of fields, so a provider's own fields survive.
type assembly struct {
	fields  loose.Object
	choices map[int]*choice
	chunks  int
	// size is about how many bytes the choices hold.
	size int
}

type choice struct {
	fields  loose.Object
	message loose.Object
	calls   []loose.Object
}

// growing is a string that arrives in pieces.
type growing struct{ strings.Builder }

func (g *growing) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// entryBytes is charged for each choice, tool call and member, however empty.
const entryBytes = 16

func newAssembly() *assembly {
	return &assembly{fields: loose.Object{}, choices: map[int]*choice{}}
}

// add returns the first choice's new text, and whether
// that text is all the news in the chunk.
func (a *assembly) add(chunk loose.Object) (text string, onlyText bool) {
	a.chunks++
	choices := loose.AsArray(chunk["choices"])
	onlyText = a.chunks > 1 && len(choices) == 1
	for name, value := range chunk {
		switch name {
		case "choices", "object", "obfuscation":
		case "id", "created", "model":
			// Azure opens with empty ones, and some servers change them with each chunk.
			if known := a.fields[name]; loose.Blank(known) || known == json.Number("0") {
				onlyText = !a.set(a.fields, name, value) && onlyText
			}
		default:
			onlyText = !a.set(a.fields, name, value) && onlyText && (name != "usage" || loose.Blank(value))
		}
	}
	for _, item := range choices {
		part := loose.AsObject(item)
		index := loose.AsCount(part["index"])
		if index == 0 {
			text += loose.AsString(loose.AsObject(part["delta"])["content"])
		}
		onlyText = a.addChoice(index, part) && onlyText && index == 0
	}
	return text, onlyText
}

func (a *assembly) addChoice(index int, part loose.Object) (onlyText bool) {
	into := a.choices[index]
	if into == nil {
		into = &choice{fields: loose.Object{}, message: loose.Object{}}
		a.choices[index] = into
		a.size += 8 * entryBytes
	}
	onlyText = true
	for name, value := range part {
		switch name {
		case "index", "delta":
		case "logprobs":
			onlyText = onlyText && loose.Blank(value)
			a.merge(into.fields, name, value)
		default:
			onlyText = !a.set(into.fields, name, value) && onlyText
		}
	}
	for name, value := range loose.AsObject(part["delta"]) {
		onlyText = onlyText && (loose.Blank(value) || name == "content" && loose.AsString(value) != "")
		if name != "tool_calls" {
			a.merge(into.message, name, value)
			continue
		}
		for _, call := range loose.AsArray(value) {
			a.addToolCall(into, loose.AsObject(call))
		}
	}
	return onlyText
}

func (a *assembly) addToolCall(into *choice, part loose.Object) {
	if part == nil {
		return
	}
	index := min(loose.AsCount(part["index"]), len(into.calls))
	if index == len(into.calls) {
		into.calls = append(into.calls, loose.Object{})
		a.size += 8 * entryBytes
	}
	for name, value := range part {
		if name != "index" {
			a.merge(into.calls[index], name, value)
		}
	}
}

// set keeps the latest value that says something, and reports whether it is news.
func (a *assembly) set(into loose.Object, name string, value any) bool {
	known, present := into[name]
	if present && (loose.Blank(value) || reflect.DeepEqual(known, value)) {
		return false
	}
	if !present {
		a.size += len(name) + entryBytes
	}
	a.size += sizeOf(value) - sizeOf(known)
	into[name] = value
	return !loose.Blank(value)
}

// merge adds a piece of a delta: strings and arrays grow, objects merge.
func (a *assembly) merge(into loose.Object, name string, piece any) {
	known, present := into[name]
	if !present {
		a.size += len(name) + entryBytes
	}
	switch piece := piece.(type) {
	case string:
		a.mergeString(into, name, piece)
	case []any:
		items := loose.AsArray(known)
		if text, wasText := known.(*growing); wasText && text.Len() > 0 {
			items = []any{loose.Object{"type": "text", "text": text}}
		}
		if len(piece) > 0 || known == nil {
			into[name] = a.extend(name, nonNil(items), piece...)
		}
	case loose.Object:
		members := loose.AsObject(known)
		if members == nil {
			members = loose.Object{}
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

func (a *assembly) mergeString(into loose.Object, name, piece string) {
	known := into[name]
	text, isText := known.(*growing)
	switch {
	case len(loose.AsArray(known)) > 0:
		// Content that began as parts goes on as parts.
		if piece != "" {
			into[name] = a.extend(name, loose.AsArray(known), loose.Object{"type": "text", "text": piece})
		}
		return
	case name == "role" || name == "id" || name == "type":
		// These come whole, and some servers repeat them in every chunk.
		if !loose.Blank(known) {
			return
		}
		into[name] = piece
	default:
		if !isText {
			text = &growing{}
			into[name] = text
		}
		text.WriteString(piece)
	}
	a.size += len(piece)
}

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
	case loose.Object:
		for name, member := range value {
			size += len(name) + 4 + sizeOf(member)
		}
	}
	return size
}

// finished reports whether at least want choices began, and all came to an end.
func (a *assembly) finished(want int) bool {
	for _, choice := range a.choices {
		if !choice.ended() {
			return false
		}
	}
	return len(a.choices) >= want
}

func (c *choice) ended() bool { return loose.AsString(c.fields["finish_reason"]) != "" }

// completion is the reply that the request would have had without "stream".
func (a *assembly) completion() (json.RawMessage, error) {
	choices := make([]any, 0, len(a.choices))
	for _, index := range slices.Sorted(maps.Keys(a.choices)) {
		choices = append(choices, a.choices[index].whole(index))
	}
	reply := maps.Clone(a.fields)
	reply["object"], reply["choices"] = "chat.completion", choices
	if loose.Blank(reply["usage"]) {
		delete(reply, "usage")
	}
	return strictjson.Encode(reply)
}

func (c *choice) whole(index int) loose.Object {
	message := loose.Object{"content": nil}
	maps.Copy(message, c.message)
	if len(c.calls) > 0 {
		message["tool_calls"] = c.calls
	}
	whole := maps.Clone(c.fields)
	whole["index"], whole["message"] = index, message
	return whole
}
