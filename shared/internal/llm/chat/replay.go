package chat

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// Replay turns a chat job's deltas back into the chunks of an OpenAI stream.
// Redis may lack some deltas, so it keeps what it has given, and Finish takes
// the rest from the job's result.
type Replay struct {
	wantsUsage bool
	given      *assembly
	// held are opening chunks that say nothing. Until more comes, another attempt can still take over.
	held                 []loose.Object
	deltas               int
	begun, gap, gotUsage bool
}

// NewReplay begins a stream. Usage is left out unless the client asked for it.
func NewReplay(wantsUsage bool) *Replay { return &Replay{wantsUsage: wantsUsage, given: newAssembly()} }

// Begun reports whether any chunk has been given.
func (r *Replay) Begun() bool { return r.begun }

// Add takes a delta, numbered from 1, and gives the chunks to send now. From a missing delta on, it gives none.
func (r *Replay) Add(number int, text string, stored json.RawMessage) ([]protocol.Event, error) {
	if r.gap = r.gap || number != r.deltas+1; r.gap {
		return nil, nil
	}
	r.deltas++
	chunk := loose.AsObject(loose.Decode(stored))
	if chunk == nil {
		chunk = envelope(r.given.fields, loose.Object{"index": json.Number("0"), "delta": loose.Object{"content": text}, "finish_reason": nil})
	}
	r.given.add(chunk)
	if r.held = append(r.held, chunk); !r.begun && onlyOpens(chunk) {
		return nil, nil
	}
	return r.release()
}

// Finish gives the chunks that make the stream equal to a done job's output, and end it.
func (r *Replay) Finish(output json.RawMessage) ([]protocol.Event, error) {
	whole := loose.AsObject(loose.Decode(output))
	var choices []any
	for position, item := range loose.AsArray(whole["choices"]) {
		rest, err := r.restOfChoice(position, loose.AsObject(item))
		if err != nil {
			return nil, err
		}
		if rest != nil {
			choices = append(choices, rest)
		}
	}
	if len(choices) > 0 {
		r.held = append(r.held, envelope(whole, choices...))
	}
	if !r.gotUsage && !loose.Blank(whole["usage"]) {
		usage := envelope(whole)
		usage["usage"] = whole["usage"]
		r.held = append(r.held, usage)
	}
	chunks, err := r.release()
	return append(chunks, protocol.Event{Data: []byte(done)}), err
}

// Fail gives the chunk that ends a stream with an error.
func (*Replay) Fail(cause loose.Object) ([]protocol.Event, error) {
	text, err := strictjson.Encode(loose.Object{"error": cause})
	return []protocol.Event{{Data: text}}, err
}

func (r *Replay) release() (chunks []protocol.Event, err error) {
	for _, chunk := range r.held {
		hasUsage := !loose.Blank(chunk["usage"])
		// Some servers count up in every chunk, so only a figure that comes last is the total.
		r.gotUsage = hasUsage && r.given.finished(1)
		if !r.wantsUsage {
			if hasUsage && loose.Blank(chunk["choices"]) {
				continue
			}
			delete(chunk, "usage")
		}
		text, err := strictjson.Encode(chunk)
		if err != nil {
			return nil, err
		}
		chunks, r.begun = append(chunks, protocol.Event{Data: text}), true
	}
	r.held = nil
	return chunks, nil
}

// envelope makes a chunk that belongs to the same answer as the fields.
func envelope(fields loose.Object, choices ...any) loose.Object {
	chunk := loose.Object{"object": chunkType, "choices": nonNil(choices)}
	for _, name := range []string{"id", "created", "model", "system_fingerprint", "service_tier"} {
		if value, has := fields[name]; has {
			chunk[name] = value
		}
	}
	return chunk
}

// onlyOpens reports whether a chunk gives no more than a role.
func onlyOpens(chunk loose.Object) bool {
	for _, item := range loose.AsArray(chunk["choices"]) {
		for name, value := range loose.AsObject(loose.AsObject(item)["delta"]) {
			if name != "role" && !loose.Blank(value) {
				return false
			}
		}
		if !loose.Blank(loose.AsObject(item)["finish_reason"]) {
			return false
		}
	}
	return true
}

// restOfChoice gives, as a chunk's choice, what a whole choice has beyond what was given. It is nil if that has ended.
func (r *Replay) restOfChoice(position int, whole loose.Object) (loose.Object, error) {
	index := position
	if _, numbered := whole["index"]; numbered {
		index = loose.AsCount(whole["index"])
	}
	given := r.given.choices[index]
	if given == nil {
		given = &choice{}
	}
	if given.ended() {
		return nil, nil
	}
	message := maps.Clone(loose.AsObject(whole["message"]))
	delete(message, "tool_calls")
	delta, sound := beyond(message, given.message)
	logprobs, soundLogprobs := beyond(whole["logprobs"], given.fields["logprobs"])
	calls, soundCalls := restOfCalls(loose.AsArray(loose.AsObject(whole["message"])["tool_calls"]), given.calls)
	if !sound || !soundLogprobs || !soundCalls {
		return nil, protocol.ErrDiverged
	}
	rest, members := loose.Object{}, loose.Object{}
	maps.Copy(rest, whole)
	maps.Copy(members, loose.AsObject(delta))
	if len(calls) > 0 {
		members["tool_calls"] = calls
	}
	delete(rest, "message")
	rest["index"], rest["delta"], rest["logprobs"] = index, members, logprobs
	return rest, nil
}

func restOfCalls(whole []any, given []loose.Object) (calls []any, sound bool) {
	for i, call := range whole {
		var begun loose.Object
		if i < len(given) {
			begun = given[i]
		}
		rest, sound := beyond(call, begun)
		if !sound {
			return nil, false
		}
		if !loose.Blank(rest) {
			numbered := loose.Object{}
			maps.Copy(numbered, loose.AsObject(rest))
			numbered["index"] = i
			calls = append(calls, numbered)
		}
	}
	return calls, len(whole) >= len(given)
}

// beyond undoes assembly.merge: it gives the piece that makes whole of given, and whether there is such a piece.
func beyond(whole, given any) (piece any, sound bool) {
	if text, isText := given.(*growing); isText {
		given = text.String()
	}
	if loose.Blank(given) {
		return whole, true
	}
	switch whole := whole.(type) {
	case string:
		return strings.CutPrefix(whole, loose.AsString(given))
	case []any:
		return restOfArray(whole, loose.AsArray(given))
	case loose.Object:
		members := loose.Object{}
		for name, value := range whole {
			member, sound := beyond(value, loose.AsObject(given)[name])
			if !sound {
				return nil, false
			}
			if !loose.Blank(member) {
				members[name] = member
			}
		}
		return members, true
	}
	if reflect.DeepEqual(whole, given) {
		return nil, true
	}
	return whole, true
}

// restOfArray also completes the last item that was given, which may be a block.
func restOfArray(whole, given []any) (pieces []any, sound bool) {
	last := len(given) - 1
	if last < 0 || last >= len(whole) {
		return nil, false
	}
	rest, sound := beyond(whole[last], given[last])
	if piece := loose.AsObject(rest); len(piece) > 0 {
		for _, field := range []string{"type", "index"} {
			if value := loose.At(whole[last], field); value != nil {
				piece[field] = value
			}
		}
		pieces = append(pieces, piece)
	}
	return append(pieces, whole[last+1:]...), sound
}
