package client

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

// longestSilence is far past the API's keep-alives.
const longestSilence = 45 * time.Second

// Event is one of a job's events. Type says which of its other fields are set.
type Event struct {
	// Type is "state", "delta", "progress", or "reset": the text so far was of an attempt that has been given up.
	Type string `json:"-"`
	// Data is the event as the API sent it.
	Data json.RawMessage `json:"-"`

	State   job.State       `json:"state"`
	Attempt int             `json:"attempt"`
	Waiting *job.Waiting    `json:"waiting"`
	Result  json.RawMessage `json:"result"`
	Error   *job.Error      `json:"error"`

	Text     string  `json:"text"`
	Progress float64 `json:"progress"`
}

// Follow yields a job's events from its first delta to its final state, or to an
// error. When a connection ends, the text goes on with no gap and no repeat.
func (c *Client) Follow(ctx context.Context, id string) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		reader := &follower{Client: c, id: id, yield: yield}
		for !reader.over {
			if err := c.retry(ctx, func() error { return reader.connect(ctx) }); err != nil && !reader.over {
				yield(Event{}, err)
				return
			}
			if !reader.over {
				_ = sleep(ctx, backoff(0)) // The next call sees if ctx has ended.
			}
		}
	}
}

type follower struct {
	*Client
	id, lastID string
	yield      func(Event, error) bool
	over       bool
}

// connect gives no error for a connection that ends after it has brought an event.
func (f *follower) connect(ctx context.Context) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	silence := time.AfterFunc(longestSilence, hangUp)
	defer silence.Stop()
	response, err := f.open(ctx, http.MethodGet, jobPath(f.id)+"/events", nil, http.Header{"Last-Event-Id": {f.lastID}})
	if err != nil {
		return err
	}
	defer response.Body.Close()

	var event Event
	var id string
	heard, lines := false, bufio.NewReader(response.Body)
	for !f.over {
		silence.Reset(longestSilence)
		line, err := lines.ReadString('\n')
		if silence.Stop(); err != nil && heard {
			return nil
		} else if err != nil {
			return unreachable{fmt.Errorf("the job's events: %w", err)}
		}
		switch name, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), ": "); name {
		case "id":
			id = value
		case "event":
			event = Event{Type: value}
		case "data":
			event.Data = json.RawMessage(value)
			if err := json.Unmarshal(event.Data, &event); err != nil {
				return err
			}
			heard, f.lastID, f.over = true, id, !f.yield(event, nil) || event.State.Final()
		}
	}
	return nil
}
