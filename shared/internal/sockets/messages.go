package sockets

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/events"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

const (
	// maxTextBytes, as JSON, leaves room for the rest of a delta in API Gateway's frame of 32 KB.
	maxTextBytes = 31_000
	// maxResultBytes leaves room for the rest of a final state.
	maxResultBytes = 24_000
	maxFollowBytes = 1000
)

// gather joins deltas that follow each other, as far as they fit a frame.
func gather(list []events.Event) (gathered []events.Event) {
	var text strings.Builder
	size := 0
	for _, event := range list {
		delta, isDelta := event.Data.(events.Delta)
		if !isDelta {
			gathered, size = append(gathered, event), 0
			continue
		}
		more := len(encode(delta.Text))
		if size > 0 && size+more <= maxTextBytes {
			gathered = gathered[:len(gathered)-1]
		} else {
			text.Reset()
			size = 0
		}
		text.WriteString(delta.Text)
		event.Data = events.Delta{Text: text.String()}
		gathered, size = append(gathered, event), size+more
	}
	return gathered
}

const followExample = `{"follow": {}}`

var (
	errFollowsAlready = errors.New("a socket takes one message, and has had it")
	errSilent         = errors.New("a socket must be sent " + followExample + " once it is open")
)

// readFollow reads the one message that a reader sends.
func readFollow(message []byte) (events.Position, error) {
	var asked struct {
		Follow *struct {
			LastEventID string `json:"last_event_id"`
		} `json:"follow"`
	}
	if len(message) > maxFollowBytes {
		return events.Position{}, fmt.Errorf("a message may have %d bytes", maxFollowBytes)
	}
	if fault := strictjson.Decode(message, &asked); fault != nil {
		return events.Position{}, fmt.Errorf("%s %s: send %s", cmp.Or(fault.Field, "the message"), fault.Message, followExample)
	}
	if asked.Follow == nil {
		return events.Position{}, errSilent
	}
	return events.After(asked.Follow.LastEventID), nil
}

// badMessage answers a reader who breaks the protocol.
func badMessage(at events.Position, fault error) events.Event {
	return refusal(&at, "bad_message", "%v", fault)
}
