package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
)

// A replay is a finished job's deltas, as a pack. That has three texts for each: its cursor, which is
// empty if it follows from the last, its text and its chunk. The job's replay key holds a
// newline and the pack, or else the key of a blob with it.
const (
	parallelPacks = 4
	// smallReplay is less than a blob's key would take.
	smallReplay = 128
)

// PackStreams puts replays in the place of finished jobs' streams, until none is due or ctx ends.
func (s *Store) PackStreams(ctx context.Context) error {
	return s.workOff(ctx, "unpacked", parallelPacks, s.packStream)
}

func (s *Store) packStream(ctx context.Context, id string) error {
	var texts []string
	var last string
	record, err := s.Get(ctx, store.AnyTenant, id)
	if err == nil && record.State.Final() {
		texts, last, err = s.readStream(ctx, id)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	replace := func(replay, folder, reserved string) error {
		_, err := s.run(ctx, replayScript, id, last, replay, folder, reserved)
		return err
	}
	packed := pack(texts)
	if len(packed) <= max(min(len(record.Result), InlineMax), smallReplay) {
		return replace("\n"+string(packed), "", "")
	}
	folder := blob.Folder(record.Tenant, id)
	return s.putAndAdopt(ctx, folder, "replay", packed, func(reserved string) error { return replace(reserved+"replay", folder, reserved) })
}

// readStream gives a stream as a replay's texts, and its last cursor.
func (s *Store) readStream(ctx context.Context, id string) (texts []string, last string, err error) {
	for more := true; more && err == nil; {
		var entries []redis.XMessage
		entries, err = store.Command(ctx, s.redis, func(ctx context.Context) ([]redis.XMessage, error) {
			return s.redis.Client.XRangeN(ctx, s.key("events:"+id), "("+orInboxStart(last), "+", deltasPerRead).Result()
		})
		for _, entry := range entries {
			fields, cursor := reply{entry.Values["text"], entry.Values["chunk"]}, entry.ID
			if cursor == nextCursor(last) {
				cursor = ""
			}
			texts, last = append(texts, cursor, fields.text(0), fields.text(1)), entry.ID
		}
		more = len(entries) == deltasPerRead
	}
	return texts, last, err
}

func nextCursor(cursor string) string {
	token, number := cutCursor(cursor)
	return token + "-" + strconv.Itoa(number+1)
}

// replayAfter gives the deltas after cursor. A replay that is lost has none, and the result still has it all.
func (s *Store) replayAfter(ctx context.Context, record Record, replay, cursor string) (update Update, err error) {
	var texts []string
	if key, packed, _ := strings.Cut(replay, "\n"); key == "" {
		texts, _ = unpack([]byte(packed))
	} else if texts, err = s.readPack(ctx, key); err != nil {
		return Update{}, err
	}
	last := ""
	for delta := range slices.Chunk(texts[:len(texts)/3*3], 3) {
		last = cmp.Or(delta[0], nextCursor(last))
		update.Deltas = append(update.Deltas, newDelta(last, delta[1], delta[2]))
	}
	update.Record, update.Reset = record, isOfAnotherAttempt(cursor, last)
	if _, read := cutCursor(cursor); !update.Reset {
		update.Deltas = slices.DeleteFunc(update.Deltas, func(delta Delta) bool { return delta.Number <= read })
	}
	return update, nil
}
