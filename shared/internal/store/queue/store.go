// Package queue is the jobs' stored format and their state machine, whose
// every transition is one of the scripts in lua/.
package queue

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
)

// Options are what is configured for the queue.
type Options struct {
	Lease  time.Duration
	Queues []Config
	Quotas Quotas
	// Prices are in the same order in every process.
	Prices []Price
	// Digest is the same in processes that can run the same jobs.
	Digest string
	// AlertsEvery is the least time between dead-letter alerts. Zero sends no alert of any sort.
	AlertsEvery time.Duration
	// Blobs has the jobs' folders, the archive and the long replays.
	Blobs blob.Store
}

// Store is the queue of one namespace. It is safe for concurrent use.
type Store struct {
	redis   *store.Redis
	options Options
	// keys are those that every script is given.
	keys       []string
	configured atomic.Bool
	submits    submitPile
	memory     memoryGauge
	rest       atomic.Pointer[archiveRest]
	watches    watchSet
}

// New makes no connection until the first call.
func New(redis *store.Redis, options Options) *Store {
	return &Store{redis: redis, options: options, keys: []string{redis.Prefix + "meta"}}
}

// Close ends the Store's subscriptions.
func (s *Store) Close() { s.watches.close() }

// Lease is how long a silent worker keeps its jobs.
func (s *Store) Lease() time.Duration { return s.options.Lease }

// Now reads Redis's clock, the only one that the queue goes by.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	return store.Command(ctx, s.redis, func(ctx context.Context) (time.Time, error) {
		node, err := s.redis.Primary(ctx)
		if err != nil {
			return time.Time{}, err
		}
		return node.Time(ctx).Result()
	})
}

func (s *Store) key(name string) string { return s.redis.Prefix + name }
