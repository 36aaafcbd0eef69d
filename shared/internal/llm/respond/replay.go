package respond

import (
	"cmp"
	"encoding/json"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// Replay turns a job's deltas back into the events of a Responses stream, numbered from 0.
// Redis may lack some deltas, so Finish takes the rest from the job's result.
type Replay struct {
	given progress
	// held are the opening events. Until more comes, another attempt can still take over.
	held         []loose.Object
	deltas, sent int
	gap          bool
}

// Begun reports whether any event has been given.
func (r *Replay) Begun() bool { return r.sent > 0 }

// Add takes a delta, numbered from 1, and gives the events to send now. From a missing delta on, it gives none.
func (r *Replay) Add(number int, text string, stored json.RawMessage) ([]protocol.Event, error) {
	if r.gap = r.gap || number != r.deltas+1; r.gap {
		return nil, nil
	}
	r.deltas++
	event := loose.AsObject(loose.Decode(stored))
	if event == nil {
		event = with(r.given.lastDelta, loose.Object{"delta": text, "logprobs": nil})
		delete(event, "obfuscation")
	}
	r.given.hear(event)
	if r.held = append(r.held, event); !r.given.begun {
		return nil, nil
	}
	return r.release()
}

// Finish gives the events that make the stream equal to a done job's output, and end it.
func (r *Replay) Finish(output json.RawMessage) ([]protocol.Event, error) {
	response := loose.AsObject(loose.Decode(output))
	rest, err := r.given.rest(response)
	if err != nil {
		return nil, err
	}
	last := loose.Object{"type": "response." + cmp.Or(loose.AsString(response["status"]), "completed"), "response": response}
	r.held = append(append(r.held, rest...), last)
	return r.release()
}

// Fail gives the event that ends a stream with an error. That is flat, as the API has it, and under "error" too, where the SDKs look.
func (r *Replay) Fail(cause loose.Object) ([]protocol.Event, error) {
	r.held = []loose.Object{with(cause, loose.Object{"type": "error", "error": cause})}
	return r.release()
}

func (r *Replay) release() (events []protocol.Event, err error) {
	for _, event := range r.held {
		event["sequence_number"] = r.sent
		data, err := strictjson.Encode(event)
		if err != nil {
			return nil, err
		}
		events, r.sent = append(events, protocol.Event{Name: loose.AsString(event["type"]), Data: data}), r.sent+1
	}
	r.held = nil
	return events, nil
}
