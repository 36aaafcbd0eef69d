package llm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/job"
)

// maxStreamBytes is far above maxReplyBytes because each token comes in an
// envelope of some 300 bytes.
const maxStreamBytes = 128 << 20

func (c *call) readStream(resp *http.Response, body io.Reader) (json.RawMessage, error) {
	answer := newAssembly()
	err := c.relay(resp, body, answer)
	c.reportCounted(answer.fields["usage"])
	output, unwritable := answer.completion()
	if !c.reported {
		c.reportEstimate(asObject(decode(output)))
	}
	if err = cmp.Or(err, unwritable); err != nil {
		return nil, err
	}
	return output, nil
}

// relay passes each chunk on as it arrives. It returns nil once the answer is whole.
func (c *call) relay(resp *http.Response, body io.Reader, answer *assembly) error {
	// Without [DONE], a choice that has not begun may be one that was cut off.
	wanted := c.request.choices()
	received := 0
	for event, err := range events(body) {
		if err != nil {
			return c.interrupted(answer, wanted, err)
		}
		if string(event.data) == done {
			wanted = 1
			break
		}
		data := validUTF8(event.data)
		chunk := asObject(decode(data))
		switch {
		case event.name == "error" || errorIn(chunk) != nil:
			c.reportCounted(chunk["usage"])
			c.mayBeBilled = len(answer.choices) > 0
			return afterOutput(answer, c.refused(resp, data))
		case event.name != "" && event.name != "message" && chunk["choices"] == nil:
			continue // a ping, or a gateway's own news
		case chunk == nil:
			return c.lost("bad_reply", "sent a chunk that is not a JSON object")
		}
		text, onlyText := answer.add(chunk)
		if received += len(data); received > maxStreamBytes || answer.size > maxReplyBytes {
			return c.unread(outbound.ErrTooLarge)
		}
		if onlyText {
			c.run.Chunk(text, nil)
			continue
		}
		var line bytes.Buffer
		if err := json.Compact(&line, data); err != nil {
			return err
		}
		c.run.Chunk(text, line.Bytes())
	}
	switch {
	case answer.chunks == 0:
		return c.lost("bad_reply", "answered %d with neither a stream nor JSON: check its URL", resp.StatusCode)
	case !answer.finished(wanted):
		return c.lost("reply_cut", "ended its stream in mid-answer")
	}
	return nil
}

// interrupted forgives a stream that broke after its last finish_reason: all
// that is missing is the usage, and that is not worth paying again for.
func (c *call) interrupted(answer *assembly, wanted int, err error) error {
	if answer.finished(wanted) && !errors.Is(err, outbound.ErrTooLarge) {
		return nil
	}
	return c.unread(err)
}

// afterOutput makes a passing error cost an attempt once the model has begun
// to answer. A free retry could be billed without end.
func afterOutput(answer *assembly, err error) error {
	failed, ok := errors.AsType[*provider.Failure](err)
	if !ok || len(answer.choices) == 0 || failed.Trouble != provider.Throttled && failed.Trouble != provider.Down {
		return err
	}
	coded, _ := errors.AsType[*job.Error](err)
	return failure(provider.Down, job.OutcomeUnknown(coded))
}
