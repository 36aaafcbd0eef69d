// Package events turns a job's changes into what its readers are sent, be that over
// server-sent events or a WebSocket.
package events

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// pieceBytes of text fit a socket's frame, even if JSON spells every byte with six.
const pieceBytes = 5000

// Event is one message. Its Data is a Delta, a *State, or as the docs have it.
type Event struct {
	Name string `json:"event"`
	ID   string `json:"id"`
	Data any    `json:"data"`
}

// Delta is more of the job's text.
type Delta struct {
	Text string `json:"text"`
}

// State leaves out the request: a link to the events may go to an end user.
type State struct {
	ID      string          `json:"id"`
	State   job.State       `json:"state"`
	Attempt int             `json:"attempt"`
	Waiting *job.Waiting    `json:"waiting,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	// ResultURL stands in for a result that is too large for a socket.
	ResultURL string     `json:"result_url,omitempty"`
	Error     *job.Error `json:"error,omitempty"`
}

// Position is what a reader has been sent.
type Position struct {
	// Cursor is that of the last whole delta, and Pieces how much of the next has gone.
	Cursor string `json:"cursor,omitempty"`
	Pieces int    `json:"pieces,omitempty"`
	// End is when the job ended, if the reader knows that it has.
	End      string  `json:"end,omitempty"`
	State    string  `json:"state,omitempty"`
	Progress float64 `json:"progress,omitempty"`
}

// An event's id is the cursor, then the pieces if any, and for a final state the end.
var eventID = regexp.MustCompile(`^(?:0|(\d{1,15}-\d{1,15})(?:\.(\d{1,9}))?)(?:@(\d{1,15}))?$`)

// After is the position of a reader whose last event had this id. Any other text is the start.
func After(id string) Position {
	parts := eventID.FindStringSubmatch(id)
	if parts == nil {
		return Position{}
	}
	pieces, _ := strconv.Atoi(parts[2])
	return Position{Cursor: parts[1], Pieces: pieces, End: parts[3]}
}

// Event makes one that a reader would resume here from.
func (p *Position) Event(name string, data any) Event {
	id := cmp.Or(p.Cursor, "0")
	if p.Pieces > 0 {
		id += "." + strconv.Itoa(p.Pieces)
	}
	return Event{Name: name, ID: id, Data: data}
}

// SawEnd reports whether the reader has all there is. A job that is retried ends a second time.
func (p *Position) SawEnd(record queue.Record) bool {
	return record.State.Final() && p.End == endOf(record)
}

func endOf(record queue.Record) string { return strconv.FormatInt(record.FinishedAt.UnixMilli(), 10) }

// Reset tells the reader to drop its text, and goes back to the start of that.
func (p *Position) Reset() Event {
	*p = Position{State: p.State}
	return p.Event("reset", struct{}{})
}

// Deleted is the last event of a job that is gone.
func (p *Position) Deleted(id string) Event {
	return p.Event("state", &State{ID: id, State: job.Cancelled, Error: &job.Error{Code: "cancelled", Message: "the job was deleted"}})
}

// Advance moves on over an update. If that ends the job, final is the last event's data, which still lacks the result.
func (p *Position) Advance(update queue.Update) (events []Event, final *State) {
	record := update.Record
	if update.Reset {
		events = append(events, p.Reset())
	}
	state := &State{ID: record.ID, State: record.State, Attempt: len(record.Attempts), Waiting: record.Waiting, Error: record.Error}
	if now := fmt.Sprint(state.State, state.Attempt, cmp.Or(state.Waiting, &job.Waiting{}).Reason); now != p.State && !record.State.Final() {
		p.State, events = now, append(events, p.Event("state", state))
	}
	for _, delta := range update.Deltas {
		events = p.appendPieces(events, delta)
	}
	if record.Progress != p.Progress {
		p.Progress, events = record.Progress, append(events, p.Event("progress", map[string]float64{"progress": record.Progress}))
	}
	if !record.State.Final() || update.More {
		return events, nil
	}
	last := p.Event("state", state)
	last.ID += "@" + endOf(record)
	return append(events, last), state
}

func (p *Position) appendPieces(events []Event, delta queue.Delta) []Event {
	text, sent := delta.Text, p.Pieces
	for piece := 1; len(text) > pieceBytes; piece++ {
		end := pieceBytes
		for end > pieceBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end--
		}
		if piece > sent {
			p.Cursor, p.Pieces = delta.Before(), piece
			events = append(events, p.Event("delta", Delta{text[:end]}))
		}
		text = text[end:]
	}
	if p.Cursor, p.Pieces = delta.Cursor, 0; text == "" {
		return events
	}
	return append(events, p.Event("delta", Delta{text}))
}
