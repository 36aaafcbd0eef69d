package queue

import (
	"cmp"
	"context"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

const (
	// pollEvery covers for a notice that pub/sub dropped, and for changes that send none.
	pollEvery     = time.Second
	deltasPerRead = 500
	// waitPollEvery is for those who wait for the end alone, of which a notice is always sent.
	waitPollEvery = 10 * time.Second
)

// Update is a job and its new deltas, read at one moment.
type Update struct {
	Record Record
	// Reset says that the deltas given so far were of an attempt that has been given up.
	Reset  bool
	Deltas []Delta
	// More says that further deltas follow at once, even if the job is final.
	More bool
}

var deltaCursor = regexp.MustCompile(`^\d{1,15}-\d{1,15}$`)

// Follow yields an Update at once, at each change, and about every second. It
// ends after a final job's last delta, after an error, or silently with ctx.
// cursor is the last Delta.Cursor that the reader has; anything else means none.
func (s *Store) Follow(ctx context.Context, tenant, id, cursor string) iter.Seq2[Update, error] {
	return s.follow(ctx, tenant, id, cursor, deltasPerRead, pollEvery, func() {})
}

// FollowAtPace is Follow for one of very many readers. It calls pace before each read, and polls seldom.
func (s *Store) FollowAtPace(ctx context.Context, id, cursor string, pace func()) iter.Seq2[Update, error] {
	return s.follow(ctx, store.AnyTenant, id, cursor, deltasPerRead, s.Lease()/3, pace)
}

// Wait gives the job as soon as it is final, or as it is after patience.
func (s *Store) Wait(ctx context.Context, tenant, id string, patience time.Duration) (Record, error) {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for update, err := range s.follow(waiting, tenant, id, "", 0, waitPollEvery, func() {}) {
		if err != nil || update.Record.State.Final() {
			return update.Record, err
		}
	}
	return s.Get(ctx, tenant, id)
}

func (s *Store) follow(ctx context.Context, tenant, id, cursor string, deltas int, poll time.Duration, pace func()) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		if !deltaCursor.MatchString(cursor) {
			cursor = ""
		}
		var changed <-chan struct{}
		channels := []string{s.key("job:" + id)}
		if deltas > 0 {
			channels = append(channels, s.key("events:"+id))
		}
		for {
			pace()
			select {
			case <-changed: // This read covers it.
			default:
			}
			update, err := s.readUpdate(ctx, tenant, id, cursor, deltas)
			if err != nil && ended(ctx) || !yield(update, err) || err != nil || update.Record.State.Final() && !update.More {
				return
			}
			if update.Reset {
				cursor = ""
			}
			if len(update.Deltas) > 0 {
				cursor = update.Deltas[len(update.Deltas)-1].Cursor
			}
			if update.More {
				continue
			}
			if changed == nil {
				var unwatch func()
				changed, unwatch = s.watches.add(s.redis.Client, channels)
				defer unwatch()
			}
			select {
			case <-changed:
			case <-time.After(poll):
			case <-ctx.Done():
				return
			}
		}
	}
}

// ended also covers the instant in which a socket has hit the deadline and ctx has yet to say so.
func ended(ctx context.Context) bool {
	deadline, has := ctx.Deadline()
	return ctx.Err() != nil || has && !time.Now().Before(deadline)
}

func (s *Store) readUpdate(ctx context.Context, tenant, id, cursor string, deltas int) (Update, error) {
	return readingBundles(func(bundles *bundleReader) (Update, error) {
		answer, err := s.run(ctx, followScript, store.Escape(tenant), id, orInboxStart(cursor), deltas)
		if err != nil {
			return Update{}, err
		}
		record, replay := parseView(answer.list(0)), answer.text(3)
		if len(answer.list(0)) == 0 {
			archived, found, err := bundles.find(ctx, s, answer.text(0), id)
			if err != nil || !found {
				return Update{}, cmp.Or(err, store.ErrNotFound)
			}
			record, replay = archived.show(), archived.replay
		}
		if deltas == 0 {
			return Update{Record: record}, nil
		}
		if replay != "" {
			return s.replayAfter(ctx, record, replay, cursor)
		}
		entries := answer.list(2)
		update := Update{Record: record, Reset: isOfAnotherAttempt(cursor, answer.text(1)), More: len(entries) == deltas}
		for i := range entries {
			fields := entries.list(i).list(1)
			update.Deltas = append(update.Deltas, newDelta(entries.list(i).text(0), fields.text(1), fields.text(3)))
		}
		return update, nil
	})
}

// A delta's cursor is its attempt's token, a dash and its number.
func cutCursor(cursor string) (token string, number int) {
	token, digits, _ := strings.Cut(cursor, "-")
	return token, int(integer(digits))
}

// Before is the cursor from which this delta is the next.
func (d Delta) Before() string {
	token, _ := cutCursor(d.Cursor)
	return token + "-" + strconv.Itoa(d.Number-1)
}

func newDelta(cursor, text, chunk string) Delta {
	_, number := cutCursor(cursor)
	return Delta{Number: number, Text: text, Chunk: rawJSON(chunk), Cursor: cursor}
}

func isOfAnotherAttempt(cursor, storedCursor string) bool {
	readToken, _ := cutCursor(cursor)
	storedToken, _ := cutCursor(storedCursor)
	return cursor != "" && readToken != storedToken
}
