package respond

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

func (r request) Read(reply protocol.Reply) (protocol.Answer, error) {
	if reply.Events != nil {
		return r.readStream(reply)
	}
	_, response, err := protocol.ReadObject(reply.Body)
	if err != nil {
		return protocol.Answer{}, err
	}
	answer, err := answerOf(response)
	if err != nil || !r.stream {
		return answer, err
	}
	// The server has ignored "stream".
	told := &progress{}
	events, err := told.rest(response)
	for i := 0; i < len(events) && err == nil; i++ {
		err = pass(events[i], false, reply)
	}
	return answer, err
}

// answerOf takes a whole response. One that is incomplete is the answer: a limit or a filter would end the next as well.
func answerOf(response loose.Object) (answer protocol.Answer, err error) {
	output, hasOutput := response["output"].([]any)
	for _, item := range output {
		mendItem(loose.AsObject(item))
	}
	answer = protocol.Answer{Counted: protocol.CountedUsage(response["usage"]), Begun: len(output) > 0, Tokens: itemsTokens(output)}
	if answer.Output, err = strictjson.Encode(response); err != nil {
		return answer, err
	}
	switch status := loose.AsString(response["status"]); {
	case protocol.ErrorIn(response) != nil:
		return answer, &protocol.Refusal{Body: answer.Output}
	case !slices.Contains([]string{"", "completed", "incomplete"}, status):
		return answer, protocol.Cut(fmt.Sprintf("left its response with the status %.32q", status))
	case !hasOutput:
		return answer, protocol.Lacking("answered with no output")
	}
	return answer, nil
}

// readStream passes on each event but the last, whose response is the answer.
func (r request) readStream(reply protocol.Reply) (protocol.Answer, error) {
	told := &progress{model: r.Model()}
	response, err := relay(reply, told)
	var answer protocol.Answer
	if err == nil {
		answer, err = answerOf(response)
	}
	answer.Begun, answer.Tokens = answer.Begun || told.begun, max(answer.Tokens, told.tokens())
	return answer, err
}

func relay(reply protocol.Reply, told *progress) (response loose.Object, err error) {
	received := 0
	// Some gateways leave the items out of the last event.
	var finished []any
	for sent, err := range reply.Events {
		if err != nil {
			return nil, err
		}
		if received += len(sent.Data); received > protocol.MaxStreamBytes {
			return nil, protocol.TooLarge(protocol.MaxStreamBytes)
		}
		if string(sent.Data) == "[DONE]" {
			break
		}
		data := protocol.ValidUTF8(sent.Data)
		event := loose.AsObject(loose.Decode(data))
		switch name := cmp.Or(loose.AsString(event["type"]), sent.Name); {
		case name == "error" || name == "response.error" || protocol.ErrorIn(event) != nil:
			return nil, &protocol.Refusal{Body: slices.Clone(data)}
		case name != "" && !strings.HasPrefix(name, "response."):
			continue // a keep-alive, or a gateway's own news
		case event == nil || name == "" || strings.ContainsAny(name, "\r\n"):
			return nil, protocol.Garbled("sent a chunk that is no event of the Responses API")
		case endings[name] != "":
			return lastResponse(event, endings[name], finished), nil
		case name == itemDone:
			finished = append(finished, event["item"])
			fallthrough
		default:
			event["type"] = name
		}
		if err := pass(event, told.hear(event), reply); err != nil {
			return nil, err
		}
		if told.size > protocol.MaxReplyBytes {
			return nil, protocol.TooLarge(protocol.MaxReplyBytes)
		}
	}
	if received == 0 {
		return nil, protocol.Garbled("answered with neither a stream nor JSON: check its URL")
	}
	return nil, protocol.Cut("ended its stream in mid-answer")
}

// endings gives the status of each event that can be the last.
var endings = map[string]string{"response.completed": "completed", "response.incomplete": "incomplete", "response.failed": "failed"}

func lastResponse(event loose.Object, status string, finished []any) loose.Object {
	response := loose.Object{"status": status}
	maps.Copy(response, loose.AsObject(event["response"]))
	if loose.Blank(response["output"]) && len(finished) > 0 {
		response["output"] = finished
	}
	return response
}

// pass stores only the text of a delta that goes on from the one before, which keeps a long stream small.
func pass(event loose.Object, goesOn bool, reply protocol.Reply) error {
	text := ""
	if event["type"] == textDelta {
		text = loose.AsString(event["delta"])
	}
	if goesOn {
		reply.Chunk(text, nil)
		return nil
	}
	line, err := strictjson.Encode(event)
	if err == nil {
		reply.Chunk(text, line)
	}
	return err
}
