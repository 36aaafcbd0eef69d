package kit

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Event is one server-sent event, or one comment.
type Event struct{ ID, Name, Data, Comment string }

// Stream is an open reply of server-sent events.
type Stream struct {
	io.Closer
	T testing.TB
	// LastID is the id that an EventSource would send on reconnecting.
	LastID string
	lines  *bufio.Scanner
}

// Follow opens a stream, after the event lastID if there is one.
func (c Client) Follow(path, lastID string) *Stream {
	c.T.Helper()
	var headers []string
	if lastID != "" {
		headers = []string{"Last-Event-ID", lastID}
	}
	response, err := c.open(http.MethodGet, path, nil, headers...)
	Check(c.T, err)
	c.T.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != "text/event-stream" {
		c.T.Fatalf("%s answered %s, %s", path, response.Status, response.Header.Get("Content-Type"))
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, 64<<20)
	return &Stream{Closer: response.Body, T: c.T, lines: lines}
}

// Next gives false when the stream has ended cleanly.
func (s *Stream) Next() (e Event, more bool) {
	s.T.Helper()
	for s.lines.Scan() {
		if s.lines.Text() == "" && e != (Event{}) {
			return e, true
		}
		switch field, value, _ := strings.Cut(s.lines.Text(), ": "); field {
		case "id":
			e.ID, s.LastID = value, value
		case "event":
			e.Name = value
		case "data":
			e.Data += value
		case "":
			e.Comment = value
		}
	}
	Check(s.T, s.lines.Err())
	return e, false
}
