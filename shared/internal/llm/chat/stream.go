package chat

import (
	"cmp"
	"errors"
	"slices"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

const (
	chunkType = "chat.completion.chunk"
	// done is the data of a stream's last event.
	done = "[DONE]"
)

func (r request) readStream(reply protocol.Reply) (protocol.Answer, error) {
	gathered := newAssembly()
	err := r.relay(reply, gathered)
	output, unwritable := gathered.completion()
	answer := protocol.Answer{Output: output, Counted: protocol.CountedUsage(gathered.fields["usage"]), Begun: len(gathered.choices) > 0}
	if answer.Counted.PromptTokens+answer.Counted.CompletionTokens == 0 {
		answer.Tokens = answerTokens(loose.Decode(output))
	}
	return answer, cmp.Or(err, unwritable)
}

// relay passes each chunk on as it arrives. It returns nil once the answer is whole.
func (r request) relay(reply protocol.Reply, gathered *assembly) error {
	// Without [DONE], a choice that has not begun may be one that was cut off.
	wanted, received, saidDone, mended := r.choices(), 0, false, mender{}
	for event, err := range reply.Events {
		if _, tooLarge := errors.AsType[protocol.TooLarge](err); err != nil && !tooLarge && gathered.finished(wanted) {
			return nil // All that is missing is the usage, and that is not worth paying again for.
		}
		if err != nil {
			return err
		}
		if saidDone = string(event.Data) == done; saidDone {
			wanted = 1
			break
		}
		if received += len(event.Data); received > protocol.MaxStreamBytes {
			return protocol.TooLarge(protocol.MaxStreamBytes)
		}
		data := protocol.ValidUTF8(event.Data)
		chunk := loose.AsObject(loose.Decode(data))
		switch {
		case event.Name == "error" || protocol.ErrorIn(chunk) != nil:
			gathered.set(gathered.fields, "usage", chunk["usage"])
			return &protocol.Refusal{Body: slices.Clone(data)}
		case event.Name != "" && event.Name != "message" && chunk["choices"] == nil:
			continue // a ping, or a gateway's own news
		case chunk == nil:
			return protocol.Garbled("sent a chunk that is not a JSON object")
		}
		mended.mend(chunk)
		if err := pass(chunk, gathered, reply); err != nil {
			return err
		}
	}
	switch {
	case gathered.chunks == 0:
		return protocol.Garbled("answered with neither a stream nor JSON: check its URL")
	case saidDone && len(gathered.choices) == 0:
		return errNoChoices
	case !gathered.finished(wanted):
		return protocol.Cut("ended its stream in mid-answer")
	}
	return nil
}

// pass keeps back a chunk that gives up, which a client would take for the answer's end.
func pass(chunk loose.Object, gathered *assembly, reply protocol.Reply) error {
	text, onlyText := gathered.add(chunk)
	if gathered.size > protocol.MaxReplyBytes {
		return protocol.TooLarge(protocol.MaxReplyBytes)
	}
	if err := brokeOff(loose.AsArray(chunk["choices"]), reply); err != nil {
		return err
	}
	if onlyText {
		reply.Chunk(text, nil)
		return nil
	}
	line, err := strictjson.Encode(chunk)
	if err == nil {
		reply.Chunk(text, line)
	}
	return err
}
