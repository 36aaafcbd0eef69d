package chat

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

func (r request) readWhole(reply protocol.Reply) (protocol.Answer, error) {
	text, completion, err := protocol.ReadObject(reply.Body)
	if err != nil {
		return protocol.Answer{}, err
	}
	choices := loose.AsArray(completion["choices"])
	answer := protocol.Answer{Output: text, Counted: protocol.CountedUsage(completion["usage"]), Begun: len(choices) > 0, Tokens: answerTokens(completion)}
	if protocol.ErrorIn(completion) != nil {
		return answer, &protocol.Refusal{Body: text}
	}
	if err := checkChoices(choices, reply); err != nil {
		return answer, err
	}
	if mendWhole(choices) {
		if answer.Output, err = strictjson.Encode(completion); err != nil {
			return answer, err
		}
	}
	if r.stream {
		content, chunk, err := asChunk(completion)
		if err != nil {
			return answer, err
		}
		reply.Chunk(content, chunk)
	}
	return answer, nil
}

func checkChoices(choices []any, reply protocol.Reply) error {
	if len(choices) == 0 {
		return errNoChoices
	}
	if err := brokeOff(choices, reply); err != nil {
		return err
	}
	for _, choice := range choices {
		// Gemini gives a filtered answer no message.
		filtered := strings.HasPrefix(loose.AsString(loose.At(choice, "finish_reason")), "content_filter")
		if loose.AsObject(loose.At(choice, "message")) == nil && !filtered {
			return protocol.Lacking("answered with a choice that has no message")
		}
	}
	return nil
}

var errNoChoices = protocol.Lacking("answered with no choices")

// brokeOff also reads native_finish_reason, since OpenRouter calls a reason that it does not know "stop".
func brokeOff(choices []any, reply protocol.Reply) error {
	for _, choice := range choices {
		for _, field := range []string{"finish_reason", "native_finish_reason"} {
			if reason := loose.AsString(loose.At(choice, field)); reason != "" {
				if err := reply.BrokeOff(reason); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// asChunk turns a whole reply into the one chunk that would have streamed it.
func asChunk(completion loose.Object) (text string, chunk json.RawMessage, err error) {
	fields := maps.Clone(completion)
	var choices []any
	for position, item := range loose.AsArray(completion["choices"]) {
		part := loose.Object{"index": position}
		maps.Copy(part, loose.AsObject(item))
		delta := loose.Object{"role": "assistant"}
		maps.Copy(delta, loose.AsObject(part["message"]))
		if whole := loose.AsArray(delta["tool_calls"]); len(whole) > 0 {
			calls := make([]loose.Object, len(whole))
			for i, call := range whole {
				calls[i] = loose.Object{}
				maps.Copy(calls[i], loose.AsObject(call))
				calls[i]["index"] = i
			}
			delta["tool_calls"] = calls
		}
		if position == 0 {
			text = loose.AsString(delta["content"])
		}
		delete(part, "message")
		part["delta"] = delta
		choices = append(choices, part)
	}
	fields["object"], fields["choices"] = chunkType, choices
	chunk, err = strictjson.Encode(fields)
	return text, chunk, err
}
