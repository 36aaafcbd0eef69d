package transport

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
)

const maxEventBytes = 16 << 20

// events reads a provider's stream. An SSE library would drop the "error:"
// lines that older llama.cpp servers send, and a last event with no blank line
// after it.
func events(stream io.Reader) iter.Seq2[protocol.Event, error] {
	return func(yield func(protocol.Event, error) bool) {
		lines := bufio.NewScanner(stream)
		lines.Buffer(nil, maxEventBytes)
		var pending protocol.Event
		flush := func() bool {
			ready := protocol.Event{Name: pending.Name, Data: bytes.TrimSpace(pending.Data)}
			pending = protocol.Event{Data: pending.Data[:0]}
			return len(ready.Data) == 0 || yield(ready, nil)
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
				pending.Name = string(bytes.TrimSpace(value))
			case string(field) == "data":
				pending.Data = append(append(pending.Data, value...), '\n')
			case string(field) == "error":
				if !flush() || !yield(protocol.Event{Name: "error", Data: bytes.TrimSpace(value)}, nil) {
					return
				}
			}
			if len(pending.Data) > maxEventBytes {
				yield(protocol.Event{}, protocol.TooLarge(maxEventBytes))
				return
			}
		}
		switch err := lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(protocol.Event{}, protocol.TooLarge(maxEventBytes))
		case err != nil:
			if !json.Valid(pending.Data) || flush() {
				yield(protocol.Event{}, err)
			}
		// What is pending at the end may be a whole event, or half a line.
		case json.Valid(pending.Data) || string(bytes.TrimSpace(pending.Data)) == "[DONE]":
			flush()
		}
	}
}
