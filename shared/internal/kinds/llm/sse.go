package llm

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
)

// done is the data of a stream's last event.
const done = "[DONE]"

// event is one server-sent event.
type event struct {
	name string
	data []byte
}

// events reads a provider's stream. An SSE library would drop the "error:"
// lines that older llama.cpp servers send, and a last event with no blank line
// after it. An event's data is good until the next one is read.
func events(stream io.Reader) iter.Seq2[event, error] {
	return func(yield func(event, error) bool) {
		lines := bufio.NewScanner(stream)
		lines.Buffer(nil, maxReplyBytes)
		var pending event
		flush := func() bool {
			ready := event{name: pending.name, data: bytes.TrimSpace(pending.data)}
			pending = event{data: pending.data[:0]}
			return len(ready.data) == 0 || yield(ready, nil)
		}
		for lines.Scan() {
			line := bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF"))
			field, value, _ := bytes.Cut(line, []byte(":"))
			switch {
			case len(line) == 0:
				if !flush() {
					return
				}
			case string(field) == "event":
				pending.name = string(bytes.TrimSpace(value))
			case string(field) == "data":
				pending.data = append(append(pending.data, value...), '\n')
			case string(field) == "error":
				if !flush() || !yield(event{name: "error", data: bytes.TrimSpace(value)}, nil) {
					return
				}
			}
			if len(pending.data) > maxReplyBytes {
				yield(event{}, outbound.ErrTooLarge)
				return
			}
		}
		switch err := lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(event{}, outbound.ErrTooLarge)
		case err != nil:
			if !json.Valid(pending.data) || flush() {
				yield(event{}, err)
			}
		// What is pending at the end may be a whole event, or half a line.
		case json.Valid(pending.data) || string(bytes.TrimSpace(pending.data)) == done:
			flush()
		}
	}
}
