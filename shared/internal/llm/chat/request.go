// Package chat is OpenAI's chat completions, as its many servers speak it.
package chat

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/job"
)

const path = "chat/completions"

// Protocol is that of llm.chat.
var Protocol = protocol.Protocol{
	Kind: "llm.chat", Path: path, InBatch: true, Parse: parse,
	Input: reflect.TypeFor[inputShape](), Result: reflect.TypeFor[protocol.Result[outputShape]](),
}

type request struct {
	protocol.Input
	stream bool
}

func parse(input json.RawMessage) (_ protocol.Request, err error) {
	var r request
	if r.Input, err = protocol.ParseInput(path, input); err != nil {
		return nil, err
	}
	if r.stream, err = r.Flag("stream"); err != nil {
		return nil, err
	}
	return r, r.checkMessages()
}

func (r request) checkMessages() error {
	var messages []json.RawMessage
	switch {
	case !r.Has("messages"):
		return job.Invalid("messages", `is required, as in [{"role": "user", "content": "Hello"}]`)
	case json.Unmarshal(r.Fields["messages"], &messages) != nil:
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

func (r request) Streams() bool { return r.stream }

func (r request) Body(model string, to config.Provider) ([]byte, error) {
	changes := map[string]any{}
	if _, given := r.Fields["stream_options"]; given && to.OmitStreamOptions {
		changes["stream_options"] = nil
	}
	if options, changed := r.optionsAskingForUsage(); changed && !to.OmitStreamOptions {
		changes["stream_options"] = options
	}
	return r.With(model, changes)
}

// optionsAskingForUsage exists because a stream reports no usage unless asked,
// and token limits and quotas are corrected from it.
func (r request) optionsAskingForUsage() (options loose.Object, changed bool) {
	if !r.stream {
		return nil, false
	}
	options = loose.Object{}
	if r.Has("stream_options") {
		options = loose.AsObject(r.Value("stream_options"))
	}
	if options == nil || options["include_usage"] != nil {
		return nil, false
	}
	options["include_usage"] = true
	return options, true
}

// choices is how many answers the request asks for.
func (r request) choices() int { return max(r.Count("n"), 1) }

func (r request) Read(reply protocol.Reply) (protocol.Answer, error) {
	if reply.Events != nil {
		return r.readStream(reply)
	}
	return r.readWhole(reply)
}
