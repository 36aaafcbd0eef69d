package respond

import (
	"cmp"
	"maps"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
)

// rest makes the events, but for the last, that bring a stream up to a whole response.
func (p *progress) rest(response loose.Object) (events []loose.Object, err error) {
	if !p.opened {
		opening := with(response, loose.Object{"status": "in_progress", "output": []any{}, "usage": nil})
		events = append(events, loose.Object{"type": "response.created", "response": opening})
	}
	for place, value := range loose.AsArray(response["output"]) {
		item := loose.AsObject(value)
		// A server's places need not be those of its last event.
		if own, known := p.places[loose.AsString(item["id"])]; known && item["id"] != nil {
			place = own
		}
		more, err := restOfItem(item, p.items[place])
		if err != nil {
			return nil, err
		}
		for _, event := range more {
			events = append(events, with(event, loose.Object{"output_index": number(place)}))
		}
	}
	return events, nil
}

func with(object, changes loose.Object) loose.Object {
	changed := make(loose.Object, len(object)+len(changes))
	maps.Copy(changed, object)
	maps.Copy(changed, changes)
	return changed
}

// blanks are the fields of an item that later events fill.
var blanks = map[string]loose.Object{"message": {"content": []any{}, "status": "in_progress"}, "function_call": {"arguments": "", "status": "in_progress"}}

func restOfItem(item loose.Object, so *told) (events []loose.Object, err error) {
	kind := loose.AsString(item["type"])
	if so == nil {
		so, events = &told{}, []loose.Object{{"type": itemAdded, "item": with(item, blanks[kind])}}
	}
	if so.done {
		return nil, nil
	}
	var within []loose.Object
	switch kind {
	case "function_call":
		within, err = restOfText("response.function_call_arguments", "arguments", item, so)
	case "message":
		for place, part := range loose.AsArray(item["content"]) {
			more, failed := restOfPart(loose.AsObject(part), so.parts[place])
			for _, event := range more {
				within = append(within, with(event, loose.Object{"content_index": number(place)}))
			}
			err = cmp.Or(err, failed)
		}
	}
	for _, event := range within {
		events = append(events, with(event, loose.Object{"item_id": item["id"]}))
	}
	return append(events, loose.Object{"type": itemDone, "item": item}), err
}

func restOfPart(part loose.Object, so *told) (events []loose.Object, err error) {
	prefix, field := "response.output_text", "text"
	if part["type"] == "refusal" {
		prefix, field = "response.refusal", "refusal"
	}
	if so == nil {
		so, events = &told{}, []loose.Object{{"type": partAdded, "part": with(part, loose.Object{field: ""})}}
	}
	if so.done {
		return nil, nil
	}
	within, err := restOfText(prefix, field, part, so)
	return append(append(events, within...), loose.Object{"type": partDone, "part": part}), err
}

func restOfText(prefix, field string, whole loose.Object, so *told) (events []loose.Object, err error) {
	rest, goesOn := strings.CutPrefix(loose.AsString(whole[field]), so.text.String())
	if !goesOn {
		return nil, protocol.ErrDiverged
	}
	if rest != "" {
		events = append(events, loose.Object{"type": prefix + ".delta", "delta": rest})
	}
	return append(events, loose.Object{"type": prefix + ".done", field: whole[field]}), nil
}
