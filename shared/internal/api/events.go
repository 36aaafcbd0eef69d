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

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	eventsKeepAlive = 10 * time.Second
	// Lambda is not told when a reader leaves, and bills until the stream ends.
	deployedStreamLasts = 5 * time.Minute
)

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
	*web.Call
	jobs     submit.Reader
	cursor   string
	state    string
	progress float64
	pending  bytes.Buffer
	sentAt   time.Time
}

func (s *server) followJob(c *web.Call) error {
	id := c.R.PathValue("id")
	if c.Role == 0 {
		if err := s.checkEventsLink(c, id); err != nil {
			return err
		}
	}
	record, err := s.Queue.Get(c.Ctx, c.Caller.Tenant, id)
	if err != nil {
		return web.Missing("job", err)
	}
	cursor, sawEnd, _ := strings.Cut(cmp.Or(c.R.Header.Get("Last-Event-ID"), c.Query.Get("last_event_id")), "@")
	if record.State.Final() && sawEnd == endMark(record) {
		return c.NoContent() // This alone stops an EventSource from connecting again.
	}
	if c.R.Method == http.MethodHead {
		c.W.Header().Set("Content-Type", "text/event-stream")
		return nil
	}
	// A finished job is replayed at once, and needs no slot.
	if !record.State.Final() {
		tenant := c.Caller.Tenant
		if c.Role == 0 {
			tenant = sharerOf(c, record.Tenant, record.Spec.OwnScope) // Or a link would be a way round a key's share.
		}
		release, err := c.HoldStream(tenant)
		if err != nil {
			return err
		}
		defer release()
	}

	stream := &eventStream{Call: c, jobs: s.jobs}
	if strings.Trim(cursor, "0123456789-") == "" {
		stream.cursor = cursor
	}
	if err := stream.follow(id); err != nil && !c.W.Begun {
		return web.Missing("job", err)
	} else if err != nil && c.Ctx.Err() == nil {
		c.Log(slog.LevelWarn, "an event stream ended early; its reader can resume", "job", id, "error", err)
	}
	return nil
}

func endMark(record queue.Record) string { return strconv.FormatInt(record.FinishedAt.UnixMilli(), 10) }

func (e *eventStream) follow(id string) error {
	ctx := e.Ctx
	if e.Deployed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, deployedStreamLasts)
		defer cancel()
	}
	for update, err := range e.jobs.Queue.Follow(ctx, e.Caller.Tenant, id, e.cursor) {
		if revoked := e.StillAdmitted(); revoked != nil {
			return revoked
		}
		if errors.Is(err, store.ErrNotFound) && e.W.Begun {
			e.add("state", "", stateEvent{ID: id, State: job.Cancelled, Error: &job.Error{Code: "cancelled", Message: "the job was deleted"}})
			return e.flush()
		}
		if err == nil {
			err = e.addUpdate(update)
		}
		if err == nil {
			err = e.flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *eventStream) addUpdate(update queue.Update) error {
	record := update.Record
	if update.Reset {
		e.cursor, e.progress = "", 0
		e.add("reset", "", struct{}{})
	}
	event := stateEvent{ID: record.ID, State: record.State, Attempt: len(record.Attempts), Waiting: record.Waiting, Error: record.Error}
	state := fmt.Sprint(event.State, event.Attempt, cmp.Or(event.Waiting, &job.Waiting{}).Reason)
	if state != e.state && !record.State.Final() {
		e.state = state
		e.add("state", "", event)
	}
	for _, delta := range update.Deltas {
		if e.cursor = delta.Cursor; delta.Text != "" {
			e.add("delta", "", map[string]string{"text": delta.Text})
		}
	}
	if record.Progress != e.progress {
		e.progress = record.Progress
		e.add("progress", "", map[string]float64{"progress": e.progress})
	}
	if !record.State.Final() || update.More {
		return nil
	}
	var err error
	if event.Result, err = e.jobs.SignedResult(e.Ctx, record, e.BaseURL()); err == nil {
		e.add("state", "@"+endMark(record), event)
	}
	return err
}

func (e *eventStream) add(name, idSuffix string, data any) {
	text, _ := strictjson.Encode(data) // A stored result was encoded before.
	fmt.Fprintf(&e.pending, "id: %s%s\nevent: %s\ndata: %s\n\n", cmp.Or(e.cursor, "0"), idSuffix, name, text)
}

func (e *eventStream) flush() error {
	if e.pending.Len() == 0 {
		if time.Since(e.sentAt) < eventsKeepAlive {
			return nil
		}
		e.pending.WriteString(": keep-alive\n\n")
	}
	if !e.W.Begun {
		e.W.Header().Set("Content-Type", "text/event-stream")
		e.W.Header().Set("X-Accel-Buffering", "no")
	}
	if _, err := e.pending.WriteTo(e.W); err != nil {
		return err
	}
	e.W.Flush()
	e.sentAt = time.Now()
	return nil
}
