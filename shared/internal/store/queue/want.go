package queue

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// refusalKept outlasts the longest Retry-After that OpenAI's SDKs obey.
const refusalKept = 2 * time.Minute

var wantScript = load("want", runsWhenFull, stateMachine)

// Want says that a request will wait this long for a job, and moves the job's deadline there if that is later.
func (s *Store) Want(ctx context.Context, id, request string, lifetime time.Duration) error {
	_, err := s.run(ctx, wantScript, id, request, ceilMillis(lifetime), "")
	return err
}

// Unwant says that a request has left. Its job is cancelled after grace, unless another request wants it by then.
func (s *Store) Unwant(ctx context.Context, id, request string, grace time.Duration) error {
	_, err := s.run(ctx, wantScript, id, request, ceilMillis(grace), "1")
	return err
}

// NoteRefusal remembers that a request with a Dedupe.Key made no job.
func (s *Store) NoteRefusal(ctx context.Context, dedupeKey string) error {
	key := s.key("refused:" + Digest(dedupeKey))
	_, err := command(ctx, s, func(ctx context.Context) ([]redis.Cmder, error) {
		return s.client.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.RPush(ctx, key, 0)
			pipe.PExpire(ctx, key, refusalKept)
			return nil
		})
	})
	return err
}

// TakeRefusal forgets one noted refusal, and reports whether there was any.
func (s *Store) TakeRefusal(ctx context.Context, dedupeKey string) (bool, error) {
	left, err := command(ctx, s, func(ctx context.Context) (string, error) {
		return s.client.LPop(ctx, s.key("refused:"+Digest(dedupeKey))).Result()
	})
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return left != "", err
}
