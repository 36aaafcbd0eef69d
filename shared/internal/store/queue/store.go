// Package queue is all that knows Redis: the keys, the stored format and the
// state machine, whose every transition is one of the scripts in lua/.
//
// Where a method takes a tenant, it sees only that tenant's things, and others
// are ErrNotFound. AnyTenant sees all.
package queue

import (
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// AnyTenant is the tenant of a caller who may see every tenant.
const AnyTenant = ""

var (
	// ErrNotFound means no such thing, or one of another tenant.
	ErrNotFound = errors.New("not found")
	// ErrUnavailable means that Redis did not answer. The call may have taken effect.
	ErrUnavailable = errors.New("the queue's Redis is unavailable")
	// ErrFull means that Redis has no memory to spare for new work.
	ErrFull = errors.New("the queue's Redis is full")
	// ErrNewerFormat means that a later release has written to this namespace.
	ErrNewerFormat = errors.New("the data in Redis has a newer format than this release can read")
)

// Options say where the queue lives and what is configured for it.
type Options struct {
	URL string
	// Password replaces the URL's, if set. It is asked for each new connection.
	Password  func(ctx context.Context) (string, error)
	Cluster   bool
	Namespace string
	Lease     time.Duration
	Queues    []Config
	// AlertsEvery is the least time between dead-letter alerts. Zero sends none.
	AlertsEvery time.Duration
}

// Store is one namespace of one Redis. It is safe for concurrent use.
type Store struct {
	client     redis.UniversalClient
	conns      *connSet
	options    Options
	prefix     string
	configured atomic.Bool
	submits    submitPile
	memory     memoryGauge
	watches    watchSet
}

// Open prepares a Store. It makes no connection until the first call.
func Open(options Options) (*Store, error) {
	conns := &connSet{}
	client, err := newClient(options, conns)
	if err != nil {
		return nil, err
	}
	// One hash tag keeps the namespace in one slot, as scripts need in cluster mode.
	return &Store{client: client, conns: conns, options: options, prefix: "{" + options.Namespace + "}:"}, nil
}

// Close ends the Store's connections.
func (s *Store) Close() error {
	s.watches.close()
	return s.client.Close()
}

// Lease is how long a silent worker keeps its jobs.
func (s *Store) Lease() time.Duration { return s.options.Lease }

// Now reads Redis's clock, the only one that the queue goes by.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	return command(ctx, s, func(ctx context.Context) (time.Time, error) {
		node, err := s.primary(ctx)
		if err != nil {
			return time.Time{}, err
		}
		return node.Time(ctx).Result()
	})
}

func (s *Store) key(name string) string { return s.prefix + name }

// escape makes a tenant's name, which is the user's own text, safe in keys and records.
func escape(tenant string) string { return url.QueryEscape(tenant) }

func unescape(stored string) string {
	tenant, _ := url.QueryUnescape(stored)
	return tenant
}
