package e2e

import "github.com/sluiceq/sluice/infra/test/kit"

// stream reads a job's events as a page would show them.
type stream struct{ *kit.Stream }

func eventsPath(id string) string { return "/v1/jobs/" + id + "/events" }

func (c client) events(id string) stream {
	c.T.Helper()
	return stream{c.Follow(eventsPath(id), "")}
}

// until skips to the next event of that name.
func (s stream) until(name string) kit.Event {
	s.T.Helper()
	for {
		e, more := s.Next()
		if !more {
			s.T.Fatalf("the stream ended before a %s", name)
		}
		if e.Name == name {
			return e
		}
	}
}

func (s stream) text(delta kit.Event) string {
	s.T.Helper()
	return kit.Decode[struct{ Text string }](s.T, []byte(delta.Data)).Text
}

// shown is what a reader has on screen when a stream ends.
type shown struct {
	text, state string
	resets      int
}

// rest reads to the end, as a reader who already shows some text.
func (s stream) rest(text string) shown {
	s.T.Helper()
	screen := shown{text: text}
	for e, more := s.Next(); more; e, more = s.Next() {
		switch e.Name {
		case "delta":
			screen.text += s.text(e)
		case "reset":
			screen.text, screen.resets = "", screen.resets+1
		case "state":
			screen.state = kit.Decode[struct{ State string }](s.T, []byte(e.Data)).State
		}
	}
	return screen
}
