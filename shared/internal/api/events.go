package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/events"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
)

const (
	eventsKeepAlive = 10 * time.Second
	// Lambda is not told when a reader leaves, and bills until the stream ends.
	deployedStreamLasts = 5 * time.Minute
)

// eventStream is one reader's server-sent events.
type eventStream struct {
	*web.Call
	jobs    submit.Reader
	at      events.Position
	pending bytes.Buffer
	sentAt  time.Time
}

func (s *server) followJob(c *web.Call) error {
	record, sharer, err := s.followedJob(c, events.OpensEvents)
	if err != nil {
		return err
	}
	stream := &eventStream{Call: c, jobs: s.jobs, at: events.After(cmp.Or(c.R.Header.Get("Last-Event-ID"), c.Query.Get("last_event_id")))}
	if stream.at.SawEnd(record) {
		return c.NoContent() // This alone stops an EventSource from connecting again.
	}
	if c.R.Method == http.MethodHead {
		c.W.Header().Set("Content-Type", "text/event-stream")
		return nil
	}
	// A finished job is replayed at once, and needs no slot.
	if !record.State.Final() {
		release, err := c.HoldStream(sharer)
		if err != nil {
			return err
		}
		defer release()
	}

	if err := stream.follow(record.ID); err != nil && !c.W.Begun {
		return web.Missing("job", err)
	} else if err != nil && c.Ctx.Err() == nil {
		c.Log(slog.LevelWarn, "an event stream ended early; its reader can resume", "job", record.ID, "error", err)
	}
	return nil
}

func (e *eventStream) follow(id string) error {
	ctx := e.Ctx
	if e.Deployed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, deployedStreamLasts)
		defer cancel()
	}
	for update, err := range e.jobs.Queue.Follow(ctx, e.Caller.Tenant, id, e.at.Cursor) {
		if revoked := e.StillAdmitted(); revoked != nil {
			return revoked
		}
		if errors.Is(err, store.ErrNotFound) && e.W.Begun {
			e.add(e.at.Deleted(id))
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

func (e *eventStream) addUpdate(update queue.Update) (err error) {
	next, final := e.at.Advance(update)
	if final != nil {
		final.Result, err = e.jobs.SignedResult(e.Ctx, update.Record, e.BaseURL())
	}
	e.add(next...)
	return err
}

func (e *eventStream) add(list ...events.Event) {
	for _, event := range list {
		text, _ := strictjson.Encode(event.Data) // A stored result was encoded before.
		fmt.Fprintf(&e.pending, "id: %s\nevent: %s\ndata: %s\n\n", event.ID, event.Name, text)
	}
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
