package llm

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// Replay turns a chat job's deltas back into the chunks of an OpenAI stream.
// Redis may lack some deltas, so it keeps what it has given, and Finish takes
// the rest from the job's result.
type Replay struct {
	wantsUsage bool
	given      *assembly
	// held are opening chunks that say nothing. Until more comes, another attempt can still take over.
	held                 []object
	deltas               int
	begun, gap, gotUsage bool
}

// ErrDiverged means that a result does not go on from the chunks that were given.
var ErrDiverged = errors.New("the answer does not continue what was streamed")

// NewReplay begins a stream. Usage is left out unless the client asked for it.
func NewReplay(wantsUsage bool) *Replay { return &Replay{wantsUsage: wantsUsage, given: newAssembly()} }

// Begun reports whether any chunk has been given.
func (r *Replay) Begun() bool { return r.begun }

// Add takes a delta, numbered from 1, and gives the chunks to send now. From a missing delta on, it gives none.
func (r *Replay) Add(number int, text string, stored json.RawMessage) ([][]byte, error) {
	if r.gap = r.gap || number != r.deltas+1; r.gap {
		return nil, nil
	}
	r.deltas++
	chunk := asObject(decode(stored))
	if chunk == nil {
		chunk = envelope(r.given.fields, object{"index": json.Number("0"), "delta": object{"content": text}, "finish_reason": nil})
	}
	r.given.add(chunk)
	if r.held = append(r.held, chunk); !r.begun && onlyOpens(chunk) {
		return nil, nil
	}
	return r.release()
}

// Finish gives the chunks that make the stream equal to a done job's output.
func (r *Replay) Finish(output json.RawMessage) ([][]byte, error) {
	whole := asObject(decode(output))
	var choices []any
	for position, item := range asArray(whole["choices"]) {
		rest, err := r.restOfChoice(position, asObject(item))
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
	if !r.gotUsage && !blank(whole["usage"]) {
		usage := envelope(whole)
		usage["usage"] = whole["usage"]
		r.held = append(r.held, usage)
	}
	return r.release()
}

func (r *Replay) release() (chunks [][]byte, err error) {
	for _, chunk := range r.held {
		hasUsage := !blank(chunk["usage"])
		// Some servers count up in every chunk, so only a figure that comes last is the total.
		r.gotUsage = hasUsage && r.given.finished(1)
		if !r.wantsUsage {
			if hasUsage && blank(chunk["choices"]) {
				continue
			}
			delete(chunk, "usage")
		}
		text, err := strictjson.Encode(chunk)
		if err != nil {
			return nil, err
		}
		chunks, r.begun = append(chunks, text), true
	}
	r.held = nil
	return chunks, nil
}

// envelope makes a chunk that belongs to the same answer as the fields.
func envelope(fields object, choices ...any) object {
	chunk := object{"object": "chat.completion.chunk", "choices": nonNil(choices)}
	for _, name := range []string{"id", "created", "model", "system_fingerprint", "service_tier"} {
		if value, has := fields[name]; has {
			chunk[name] = value
		}
	}
	return chunk
}

// onlyOpens reports whether a chunk gives no more than a role.
func onlyOpens(chunk object) bool {
	for _, item := range asArray(chunk["choices"]) {
		for name, value := range asObject(asObject(item)["delta"]) {
			if name != "role" && !blank(value) {
				return false
			}
		}
		if !blank(asObject(item)["finish_reason"]) {
			return false
		}
	}
	return true
}

// restOfChoice gives, as a chunk's choice, what a whole choice has beyond what was given. It is nil if that has ended.
func (r *Replay) restOfChoice(position int, whole object) (object, error) {
	index := position
	if _, numbered := whole["index"]; numbered {
		index = asCount(whole["index"])
	}
	given := r.given.choices[index]
	if given == nil {
		given = &choice{}
	}
	if ended(given.fields["finish_reason"]) {
		return nil, nil
	}
	message := maps.Clone(asObject(whole["message"]))
	delete(message, "tool_calls")
	delta, sound := beyond(message, given.message)
	logprobs, soundLogprobs := beyond(whole["logprobs"], given.fields["logprobs"])
	calls, soundCalls := restOfCalls(asArray(asObject(whole["message"])["tool_calls"]), given.calls)
	if !sound || !soundLogprobs || !soundCalls {
		return nil, ErrDiverged
	}
	rest, members := object{}, object{}
	maps.Copy(rest, whole)
	maps.Copy(members, asObject(delta))
	if len(calls) > 0 {
		members["tool_calls"] = calls
	}
	delete(rest, "message")
	rest["index"], rest["delta"], rest["logprobs"] = index, members, logprobs
	return rest, nil
}

func restOfCalls(whole []any, given []object) (calls []any, sound bool) {
	for i, call := range whole {
		var begun object
		if i < len(given) {
			// A whole answer has no indexes, so its calls can be continued only where they were numbered in order.
			if begun = given[i]; begun["index"] != i {
				return nil, false
			}
		}
		rest, sound := beyond(call, begun)
		if !sound {
			return nil, false
		}
		if !blank(rest) {
			numbered := object{}
			maps.Copy(numbered, asObject(rest))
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
	if blank(given) {
		return whole, true
	}
	switch whole := whole.(type) {
	case string:
		return strings.CutPrefix(whole, asString(given))
	case []any:
		count := len(asArray(given))
		return whole[min(count, len(whole)):], count > 0 && count <= len(whole)
	case object:
		members := object{}
		for name, value := range whole {
			member, sound := beyond(value, asObject(given)[name])
			if !sound {
				return nil, false
			}
			if !blank(member) {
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
