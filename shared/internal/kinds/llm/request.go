package llm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

// maxModelBytes keeps usage records, which are kept by model, small.
const maxModelBytes = 512

// request is an OpenAI request. Its fields stay JSON text, so that large
// numbers and the order of a schema's properties reach the provider as written.
type request struct {
	op     operation
	text   json.RawMessage
	fields map[string]json.RawMessage
	model  string
	stream bool
}

// parseRequest checks only what makes the input a request. Providers differ in
// the rest, so they judge it.
func parseRequest(op operation, input json.RawMessage) (request, error) {
	req := request{op: op, text: input}
	if json.Unmarshal(input, &req.fields) != nil || req.fields == nil {
		return req, job.Invalid("", "must be an object: an OpenAI request to /v1/%s", op)
	}
	switch model := req.fields["model"]; {
	case absent(model):
		return req, job.Invalid("model", "is required")
	case json.Unmarshal(model, &req.model) != nil:
		return req, job.Invalid("model", "must be a string")
	case strings.TrimSpace(req.model) == "":
		return req, job.Invalid("model", "must not be empty")
	case len(req.model) > maxModelBytes:
		return req, job.Invalid("model", "must be at most %d bytes long", maxModelBytes)
	}
	if op == embed {
		return req, checkEmbeddingInput(req.fields["input"])
	}
	if stream := req.fields["stream"]; !absent(stream) && json.Unmarshal(stream, &req.stream) != nil {
		return req, job.Invalid("stream", "must be true or false")
	}
	return req, checkMessages(req.fields["messages"])
}

func absent(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

func checkMessages(value json.RawMessage) error {
	var messages []json.RawMessage
	switch {
	case absent(value):
		return job.Invalid("messages", `is required, as in [{"role": "user", "content": "Hello"}]`)
	case json.Unmarshal(value, &messages) != nil:
		return job.Invalid("messages", "must be an array")
	case len(messages) == 0:
		return job.Invalid("messages", "must not be empty")
	}
	for i, message := range messages {
		if message[0] != '{' {
			return job.Invalid(fmt.Sprintf("messages[%d]", i), `must be an object, such as {"role": "user", "content": "Hello"}`)
		}
	}
	return nil
}

func checkEmbeddingInput(value json.RawMessage) error {
	switch {
	case absent(value):
		return job.Invalid("input", "is required: the text to embed, or an array of texts")
	case value[0] != '"' && value[0] != '[':
		return job.Invalid("input", "must be a string or an array")
	case string(value) == `""` || value[0] == '[' && bytes.TrimSpace(value[1:])[0] == ']':
		return job.Invalid("input", "must not be empty")
	}
	return nil
}

// body is the request as it goes to a provider that knows the model by this name.
func (r request) body(model string, omitStreamOptions bool) ([]byte, error) {
	changes := map[string]any{}
	if model != r.model {
		changes["model"] = model
	}
	if options, changed := r.optionsAskingForUsage(); changed && !omitStreamOptions {
		changes["stream_options"] = options
	}
	_, hasOptions := r.fields["stream_options"]
	if len(changes) == 0 && (!hasOptions || !omitStreamOptions) {
		return r.text, nil
	}
	fields := make(map[string]any, len(r.fields)+1)
	for name, value := range r.fields {
		fields[name] = value
	}
	maps.Copy(fields, changes)
	if omitStreamOptions {
		delete(fields, "stream_options")
	}
	return strictjson.Encode(fields)
}

// optionsAskingForUsage exists because a stream reports no usage unless asked,
// and token limits and quotas are corrected from it.
func (r request) optionsAskingForUsage() (options map[string]json.RawMessage, changed bool) {
	if !r.stream {
		return nil, false
	}
	options = map[string]json.RawMessage{}
	if given := r.fields["stream_options"]; !absent(given) && json.Unmarshal(given, &options) != nil {
		return nil, false
	}
	if !absent(options["include_usage"]) {
		return nil, false
	}
	options["include_usage"] = json.RawMessage("true")
	return options, true
}

// count reads a field that should be a positive number, and gives 0 for anything else.
func (r request) count(field string) int {
	var number json.Number
	if json.Unmarshal(r.fields[field], &number) != nil {
		return 0
	}
	return asCount(number)
}

// choices is how many answers the request asks for.
func (r request) choices() int { return max(r.count("n"), 1) }
