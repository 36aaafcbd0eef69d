package queue

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// refusalKept outlasts the longest Retry-After that OpenAI's SDKs obey.
const refusalKept = 2 * time.Minute

// AddWaiter says that a request will wait this long for a job, and moves the job's deadline there if that is later.
func (s *Store) AddWaiter(ctx context.Context, id, request string, lifetime time.Duration) error {
	_, err := s.run(ctx, waiterScript, id, request, ceilMillis(lifetime), "")
	return err
}

// RemoveWaiter says that a request has left. Its job is cancelled after grace, unless another request waits for it by then.
func (s *Store) RemoveWaiter(ctx context.Context, id, request string, grace time.Duration) error {
	_, err := s.run(ctx, waiterScript, id, request, ceilMillis(grace), "1")
	return err
}

// NoteRefusal remembers that a request with a Dedupe.Key made no job.
func (s *Store) NoteRefusal(ctx context.Context, dedupeKey string) error {
	key := s.key("refused:" + Digest(dedupeKey))
	_, err := store.Command(ctx, s.redis, func(ctx context.Context) ([]redis.Cmder, error) {
		return s.redis.Client.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.RPush(ctx, key, 0)
			pipe.PExpire(ctx, key, refusalKept)
			return nil
		})
	})
	return err
}

// TakeRefusal forgets one noted refusal, and reports whether there was any.
func (s *Store) TakeRefusal(ctx context.Context, dedupeKey string) (bool, error) {
	left, err := store.Command(ctx, s.redis, func(ctx context.Context) (string, error) {
		return s.redis.Client.LPop(ctx, s.key("refused:"+Digest(dedupeKey))).Result()
	})
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return left != "", err
}
