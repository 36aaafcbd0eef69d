// Package sockets sends a job's events over WebSockets: those that this process
// holds, and those that API Gateway holds for it.
package sockets

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/internal/events"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// messageEvery keeps a reader to four messages a second, since API Gateway bills each.
const messageEvery = 250 * time.Millisecond

// Service is safe for concurrent use.
type Service struct {
	Jobs   submit.Reader
	Access *access.Store
	// Gateway is not used for the sockets that this process holds.
	Gateway Gateway

	// serving is shared by those that it does.
	serving sync.RWMutex
}

// Other spans are counted in leases, so that one setting shortens them all.
func (s *Service) lease() time.Duration        { return s.Jobs.Queue.Lease() }
func (s *Service) followWithin() time.Duration { return 2 * s.lease() }
func (s *Service) keepAliveEvery() time.Duration {
	return min(4*s.lease(), 5*time.Minute) // API Gateway closes a socket that is quiet for ten.
}

// feed sends one reader its events.
type feed struct {
	*Service
	reader access.Reader
	at     events.Position
	sentAt time.Time
	send   func(message []byte) error
	// turns, if set, are shared by all readers. A read takes one, and so does each message after its first.
	turns <-chan time.Time
	// burst is how many messages the last read led to.
	burst int
}

// run goes on until ctx ends or a message cannot be sent, or else reports that there is nothing more to send.
func (f *feed) run(ctx context.Context) (bool, error) {
	for failed := false; ctx.Err() == nil; sleep(ctx, f.lease()/3) {
		for update, err := range f.Jobs.Queue.FollowAtPace(ctx, f.reader.Job, f.at.Cursor, func() { f.awaitTurn(ctx) }) {
			at := f.at
			next, ended, err := f.eventsOf(ctx, &at, update, err)
			if err != nil {
				if !failed && ctx.Err() == nil {
					slog.WarnContext(ctx, "a socket's events are held up", "job", f.reader.Job, "error", err)
				}
				failed = true
				break
			}
			f.at, failed = at, false
			if err := f.sendAll(next...); err != nil || ended {
				return ended, err
			}
		}
	}
	return false, nil
}

func (f *feed) awaitTurn(ctx context.Context) {
	sleep(ctx, time.Until(f.sentAt.Add(time.Duration(f.burst)*messageEvery)))
	for owed := max(f.burst, 1); owed > 0 && f.turns != nil; owed-- {
		select {
		case <-f.turns:
		case <-ctx.Done():
		}
	}
	f.burst = 0
}

// eventsOf moves at on over what was read. After an error, at is of no use.
func (f *feed) eventsOf(ctx context.Context, at *events.Position, update queue.Update, unread error) (next []events.Event, ended bool, err error) {
	switch {
	case f.Access.Ended(ctx, f.reader.KeyID) != nil:
		return []events.Event{refusal(at, "revoked", "the link's key has been revoked or has expired")}, true, nil
	case errors.Is(unread, store.ErrNotFound):
		return []events.Event{at.Deleted(f.reader.Job)}, true, nil
	case unread != nil || at.SawEnd(update.Record):
		return nil, unread == nil, unread
	}
	next, final := at.Advance(update)
	if final != nil {
		err = f.addResult(ctx, final, update.Record)
	}
	if len(next) == 0 && time.Since(f.sentAt) > f.keepAliveEvery() {
		next = append(next, at.Event("keep_alive", struct{}{}))
	}
	return next, final != nil, err
}

// addResult gives a link in place of a result that is large enough for the blob store. Any other fits a frame.
func (f *feed) addResult(ctx context.Context, final *events.State, record queue.Record) (err error) {
	if record.Output.ResultBlob == "" {
		if final.Result, err = f.Jobs.SignedResult(ctx, record, f.reader.BaseURL); len(final.Result) <= maxResultBytes {
			return err
		}
	}
	secret, err := f.Access.LinkSecret(ctx)
	final.Result, final.ResultURL = nil, events.Link{Opens: events.OpensResult, Job: record.ID, KeyID: f.reader.KeyID}.URL(secret, f.reader.BaseURL)
	return err
}

func (f *feed) sendAll(list ...events.Event) error {
	for _, event := range gather(list) {
		if err := f.send(encode(event)); err != nil {
			return err
		}
		f.sentAt, f.burst = time.Now(), f.burst+1
	}
	return nil
}

// refusal is the last event of a socket that is closed before its job's end.
func refusal(at *events.Position, code, format string, args ...any) events.Event {
	return at.Event("error", job.Error{Code: code, Message: fmt.Sprintf(format, args...)})
}

func encode(value any) []byte {
	text, _ := strictjson.Encode(value) // A stored result was encoded before.
	return text
}

func sleep(ctx context.Context, span time.Duration) {
	select {
	case <-time.After(span):
	case <-ctx.Done():
	}
}
