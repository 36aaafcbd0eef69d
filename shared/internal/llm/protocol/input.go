package protocol

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

// StandIn takes the place of a reference to a parent's result while an input is checked at submit.
const StandIn = "(a parent's result)"

// maxModelBytes keeps usage records, which are kept by model, small.
const maxModelBytes = 512

// Input is what all requests share: a JSON object that names a model. Its fields stay JSON
// text, so that large numbers and the order of a schema's properties reach the provider as written.
type Input struct {
	Fields map[string]json.RawMessage
	text   json.RawMessage
	model  string
}

// ParseInput reads a request to the endpoint at path.
func ParseInput(path string, text json.RawMessage) (Input, error) {
	in := Input{text: text}
	if json.Unmarshal(text, &in.Fields) != nil || in.Fields == nil {
		return in, job.Invalid("", "must be an object: a request to /v1/%s", path)
	}
	// A server that ignores case would heed "MODEL", which no plan or price has seen.
	for name := range in.Fields {
		if usual := strings.ToLower(strings.ToUpper(name)); usual != name && in.Has(usual) {
			return in, job.Invalid(name, "is given twice, in two cases")
		}
	}
	switch {
	case !in.Has("model"):
		return in, job.Invalid("model", "is required")
	case json.Unmarshal(in.Fields["model"], &in.model) != nil:
		return in, job.Invalid("model", "must be a string")
	case strings.TrimSpace(in.model) == "":
		return in, job.Invalid("model", "must not be empty")
	case len(in.model) > maxModelBytes:
		return in, job.Invalid("model", "must be at most %d bytes long", maxModelBytes)
	}
	return in, nil
}

// Model is the one that the input names.
func (in Input) Model() string { return in.model }

// Has reports whether a field is given, and not null.
func (in Input) Has(field string) bool {
	return len(in.Fields[field]) > 0 && string(in.Fields[field]) != "null"
}

// Value gives a field as package loose reads it.
func (in Input) Value(field string) any { return loose.Decode(in.Fields[field]) }

// Count reads a field that should be a positive number, and gives 0 for anything else.
func (in Input) Count(field string) int { return loose.AsCount(in.Value(field)) }

// Flag reads a field that must be true or false, if it is given.
func (in Input) Flag(field string) (set bool, err error) {
	if in.Has(field) && json.Unmarshal(in.Fields[field], &set) != nil {
		return false, job.Invalid(field, "must be true or false")
	}
	return set, nil
}

// NamesStoredState is false unless a protocol says otherwise.
func (Input) NamesStoredState() bool { return false }

// With gives the input with that model and those changes. A nil value removes its field.
func (in Input) With(model string, changes map[string]any) ([]byte, error) {
	if model == in.model && len(changes) == 0 {
		return in.text, nil
	}
	fields := make(map[string]any, len(in.Fields)+len(changes))
	for name, value := range in.Fields {
		fields[name] = value
	}
	fields["model"] = model
	maps.Copy(fields, changes)
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
	return strictjson.Encode(fields)
}
