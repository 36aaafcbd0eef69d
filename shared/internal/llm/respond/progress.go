package respond

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
)

const (
	itemAdded      = "response.output_item.added"
	itemDone       = "response.output_item.done"
	partAdded      = "response.content_part.added"
	partDone       = "response.content_part.done"
	textDelta      = "response.output_text.delta"
	argumentsDelta = "response.function_call_arguments.delta"
)

// progress follows a stream's events. It fills in what a server leaves out and the SDKs need, and knows what is yet to be told.
type progress struct {
	// model is for a server that opens its stream without one.
	model         string
	opened, begun bool
	// items are by their place in the output, and places by their ids.
	items  map[int]*told
	places map[string]int
	// lastDelta is the event before, if it was of text.
	lastDelta loose.Object
	// size is that of all deltas. otherTokens estimates those that no item keeps.
	size, otherTokens int
}

// told is how much of an item, or of one of its parts, has been.
type told struct {
	text  strings.Builder
	parts map[int]*told
	done  bool
}

func opens(event loose.Object) bool {
	return event["type"] == "response.created" || event["type"] == "response.queued" || event["type"] == "response.in_progress"
}

func setDefault(object loose.Object, name string, value any) {
	if object != nil && object[name] == nil {
		object[name] = value
	}
}

func number(value int) json.Number { return json.Number(strconv.Itoa(value)) }

// mendItem gives a call the id by which llama-server's events name it.
func mendItem(item loose.Object) {
	if item["type"] == "function_call" {
		setDefault(item, "id", item["call_id"])
	}
}

// hear mends an event. It reports whether that is a text delta that differs from the one before in its text alone.
func (p *progress) hear(event loose.Object) (goesOn bool) {
	before := p.lastDelta
	p.lastDelta = nil
	if opens(event) {
		response := loose.AsObject(event["response"])
		setDefault(response, "created_at", number(int(time.Now().Unix())))
		setDefault(response, "model", p.model)
		setDefault(response, "output", []any{})
		p.opened = true
		return false
	}
	p.begun = true
	name, delta := loose.AsString(event["type"]), loose.AsString(event["delta"])
	item := p.itemOf(event)
	piece := item
	if strings.Contains(name, "content_part.") || strings.Contains(name, "_text.") && !strings.Contains(name, "summary") || strings.Contains(name, "refusal.") {
		piece = item.partOf(event)
	}
	piece.done = piece.done || name == itemDone || name == partDone
	if p.size += len(delta); name == textDelta || name == argumentsDelta || name == "response.refusal.delta" {
		piece.text.WriteString(delta)
	} else {
		p.otherTokens += protocol.TextTokens(delta)
	}
	if name != textDelta {
		return false
	}
	setDefault(event, "logprobs", []any{})
	p.lastDelta = event
	same := func(field string) bool { return loose.AsText(before[field]) == loose.AsText(event[field]) }
	return before != nil && loose.Blank(event["logprobs"]) && same("item_id") && same("output_index") && same("content_index")
}

func (p *progress) itemOf(event loose.Object) *told {
	if p.items == nil {
		p.items, p.places = map[int]*told{}, map[string]int{}
	}
	mendItem(loose.AsObject(event["item"]))
	id := cmp.Or(loose.AsString(event["item_id"]), loose.AsString(loose.At(event, "item", "id")))
	place, known := p.places[id]
	switch {
	case event["output_index"] != nil:
		place = loose.AsCount(event["output_index"])
	case event["type"] == itemAdded:
		place = len(p.items)
	case !known && event["item"] == nil && id == "":
		return &told{} // It is about the whole response.
	case !known:
		place = max(len(p.items)-1, 0)
	}
	if p.items[place] == nil {
		p.items[place], p.places[id] = &told{}, place
	}
	event["output_index"] = number(place)
	return p.items[place]
}

func (t *told) partOf(event loose.Object) *told {
	if t.parts == nil {
		t.parts = map[int]*told{}
	}
	if event["type"] == partAdded {
		setDefault(event, "content_index", number(len(t.parts)))
	}
	setDefault(event, "content_index", number(max(len(t.parts)-1, 0)))
	if part := loose.AsObject(event["part"]); part["type"] == "output_text" {
		setDefault(part, "annotations", []any{})
	}
	place := loose.AsCount(event["content_index"])
	if t.parts[place] == nil {
		t.parts[place] = &told{}
	}
	return t.parts[place]
}

// tokens estimates what has come.
func (p *progress) tokens() int {
	tokens := p.otherTokens
	for _, item := range p.items {
		tokens += protocol.TextTokens(item.text.String())
		for _, part := range item.parts {
			tokens += protocol.TextTokens(part.text.String())
		}
	}
	return tokens
}
