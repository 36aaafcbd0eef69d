package e2e

import (
	"bufio"
	"net/http"
	"strings"
	"testing"
)

type event struct{ id, name, data string }

// stream is an open reply of server-sent events.
type stream struct {
	t     *testing.T
	lines *bufio.Scanner
	close func() error
}

// follow opens a stream, after the event lastID if there is one.
func (c client) follow(url, lastID string) *stream {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, url, nil)
	must(c.t, err)
	if lastID != "" {
		request.Header.Set("Last-Event-ID", lastID)
	}
	answer, err := c.http.Do(request)
	must(c.t, err)
	c.t.Cleanup(func() { _ = answer.Body.Close() })
	if answer.StatusCode != http.StatusOK || !strings.HasPrefix(answer.Header.Get("Content-Type"), "text/event-stream") {
		c.t.Fatalf("%s answered %s, %s", url, answer.Status, answer.Header.Get("Content-Type"))
	}
	return &stream{t: c.t, lines: bufio.NewScanner(answer.Body), close: answer.Body.Close}
}

func (c client) eventsURL(id string) string { return c.url + "/v1/jobs/" + id + "/events" }

func (c client) events(id string) *stream {
	c.t.Helper()
	return c.follow(c.eventsURL(id), "")
}

// next gives false when the stream has ended cleanly.
func (s *stream) next() (e event, more bool) {
	s.t.Helper()
	for s.lines.Scan() {
		field, value, _ := strings.Cut(s.lines.Text(), ":")
		switch value = strings.TrimPrefix(value, " "); {
		case field == "id":
			e.id = value
		case field == "event":
			e.name = value
		case field == "data":
			e.data += value
		case s.lines.Text() == "" && e.data != "":
			return e, true
		}
	}
	must(s.t, s.lines.Err())
	return e, false
}

// until skips to the next event of that name.
func (s *stream) until(name string) event {
	s.t.Helper()
	for {
		e, more := s.next()
		if !more {
			s.t.Fatalf("the stream ended before a %s", name)
		}
		if e.name == name {
			return e
		}
	}
}

func (s *stream) text(delta event) string {
	s.t.Helper()
	return decode[struct{ Text string }](s.t, []byte(delta.data)).Text
}

// shown is what a reader has on screen when a stream ends.
type shown struct {
	text, state string
	resets      int
}

// rest reads to the end, as a reader who already shows some text.
func (s *stream) rest(text string) shown {
	s.t.Helper()
	screen := shown{text: text}
	for e, more := s.next(); more; e, more = s.next() {
		switch e.name {
		case "delta":
			screen.text += s.text(e)
		case "reset":
			screen.text, screen.resets = "", screen.resets+1
		case "state":
			screen.state = decode[struct{ State string }](s.t, []byte(e.data)).State
		}
	}
	return screen
}
