package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	eventsKeepAlive = 10 * time.Second
	// Lambda is not told when a reader leaves, and bills until the stream ends.
	deployedStreamLasts = 5 * time.Minute
	// stalledReaderLasts is how long a reader that takes nothing keeps its place.
	stalledReaderLasts = 30 * time.Second
)

func init() {
	register(route{
		pattern: "GET /v1/jobs/{id}/events", summary: "Follow a job's state, progress and deltas", allow: readers | signedLink,
		handle: (*call).followJob, replyMedia: "text/event-stream",
		query: []parameter{
			{"expires", "Part of events_url"},
			{"signature", "Part of events_url, which needs no key"},
			{"last_event_id", "For a client that cannot set Last-Event-ID"},
		},
		headers: []parameter{{"Last-Event-ID", "Resume after this event"}},
	})
}

// stateEvent leaves out the request: a link to the events may go to an end user.
type stateEvent struct {
	ID      string          `json:"id"`
	State   job.State       `json:"state"`
	Attempt int             `json:"attempt"`
	Waiting *job.Waiting    `json:"waiting,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *job.Error      `json:"error,omitempty"`
}

// eventStream is one reader's view of a job. An event's id is the cursor of the
// last delta so far. The final state's id adds "@" and the time at which the job ended.
type eventStream struct {
	*call
	cursor   string
	state    string
	progress float64
	pending  bytes.Buffer
	sentAt   time.Time
}

func (c *call) followJob() error {
	id := c.r.PathValue("id")
	if c.role == 0 {
		if err := c.checkEventsLink(id); err != nil {
			return err
		}
	}
	record, err := c.jobs.Queue.Get(c.ctx, c.caller.Tenant, id)
	if err != nil {
		return missing("job", err)
	}
	cursor, sawEnd, _ := strings.Cut(cmp.Or(c.r.Header.Get("Last-Event-ID"), c.query.Get("last_event_id")), "@")
	if record.State.Final() && sawEnd == endMark(record) {
		return c.noContent() // This alone stops an EventSource from connecting again.
	}
	if c.r.Method == http.MethodHead {
		c.w.Header().Set("Content-Type", "text/event-stream")
		return nil
	}
	// A finished job is replayed at once, and needs no place.
	if !record.State.Final() {
		release, err := c.holdStream()
		if err != nil {
			return err
		}
		defer release()
	}

	stream := &eventStream{call: c}
	if strings.Trim(cursor, "0123456789-") == "" {
		stream.cursor = cursor
	}
	if err := stream.follow(id); err != nil && !c.w.begun {
		return missing("job", err)
	} else if err != nil && c.ctx.Err() == nil {
		c.log(slog.LevelWarn, "an event stream ended early; its reader can resume", "job", id, "error", err)
	}
	return nil
}

func endMark(record queue.Record) string { return strconv.FormatInt(record.FinishedAt.UnixMilli(), 10) }

func (s *eventStream) follow(id string) error {
	ctx := s.ctx
	if s.options.Deployed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, deployedStreamLasts)
		defer cancel()
	}
	for update, err := range s.jobs.Queue.Follow(ctx, s.caller.Tenant, id, s.cursor) {
		if errors.Is(err, queue.ErrNotFound) && s.w.begun {
			s.add("state", "", stateEvent{ID: id, State: job.Cancelled, Error: &job.Error{Code: "cancelled", Message: "the job was deleted"}})
			return s.flush()
		}
		if err == nil {
			err = s.addUpdate(update)
		}
		if err == nil {
			err = s.flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *eventStream) addUpdate(update queue.Update) error {
	record := update.Record
	if update.Reset {
		s.cursor, s.progress = "", 0
		s.add("reset", "", struct{}{})
	}
	event := stateEvent{ID: record.ID, State: record.State, Attempt: len(record.Attempts), Waiting: record.Waiting, Error: record.Error}
	state := fmt.Sprint(event.State, event.Attempt, cmp.Or(event.Waiting, &job.Waiting{}).Reason)
	if state != s.state && !record.State.Final() {
		s.state = state
		s.add("state", "", event)
	}
	for _, delta := range update.Deltas {
		if s.cursor = delta.Cursor; delta.Text != "" {
			s.add("delta", "", map[string]string{"text": delta.Text})
		}
	}
	if record.Progress != s.progress {
		s.progress = record.Progress
		s.add("progress", "", map[string]float64{"progress": s.progress})
	}
	if !record.State.Final() || update.More {
		return nil
	}
	var err error
	if event.Result, err = s.jobs.SignedResult(s.ctx, record, s.baseURL()); err == nil {
		s.add("state", "@"+endMark(record), event)
	}
	return err
}

func (s *eventStream) add(name, idSuffix string, data any) {
	text, _ := strictjson.Encode(data) // A stored result was encoded before.
	fmt.Fprintf(&s.pending, "id: %s%s\nevent: %s\ndata: %s\n\n", cmp.Or(s.cursor, "0"), idSuffix, name, text)
}

func (s *eventStream) flush() error {
	if s.pending.Len() == 0 {
		if time.Since(s.sentAt) < eventsKeepAlive {
			return nil
		}
		s.pending.WriteString(": keep-alive\n\n")
	}
	if !s.w.begun {
		s.w.Header().Set("Content-Type", "text/event-stream")
		s.w.Header().Set("X-Accel-Buffering", "no")
	}
	for s.pending.Len() > 0 {
		// Behind API Gateway there is no deadline to set, and the invocation's own holds.
		_ = http.NewResponseController(s.w).SetWriteDeadline(time.Now().Add(stalledReaderLasts))
		if _, err := s.w.Write(s.pending.Next(64 << 10)); err != nil {
			return err
		}
	}
	s.w.Flush()
	s.sentAt = time.Now()
	return nil
}
