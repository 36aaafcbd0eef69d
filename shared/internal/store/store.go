// Package store is the connection to one namespace of one Redis. The packages
// below it are all that know its keys.
//
// Where their methods take a tenant, they see only that tenant's things, and
// others are ErrNotFound. AnyTenant sees all.
package store

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/store/script"
)

// AnyTenant is the tenant of a caller who may see every tenant.
const AnyTenant = ""

var (
	// ErrNotFound means no such thing, or one of another tenant.
	ErrNotFound = errors.New("not found")
	// ErrUnavailable means that Redis did not answer. The call may have taken effect.
	ErrUnavailable = errors.New("the queue's Redis is unavailable")
	// ErrScript means that a script failed, and would again. It may have done part of its work.
	ErrScript = errors.New("a script failed in Redis")
	// ErrFull means that Redis has no memory to spare for new work.
	ErrFull = errors.New("the queue's Redis is full")
	// ErrNewerFormat means that a later release has written to this namespace, or a move has closed it.
	ErrNewerFormat = errors.New("the data in Redis has a newer format than this release can read, or is being moved")
	// ErrMigrating means that an earlier release's data has yet to be brought to Format.
	ErrMigrating = errors.New("the data in Redis is being migrated to this release's format")
	// ErrBlobStore wraps a failure of the blob store, which may pass.
	ErrBlobStore = errors.New("the blob store is unavailable")
)

// Options say where the namespace is.
type Options struct {
	URL string
	// Password replaces the URL's, if set. It is asked for each new connection.
	Password  func(ctx context.Context) (string, error)
	Cluster   bool
	Namespace string
}

// Redis is safe for concurrent use. Call its Client through Command.
type Redis struct {
	Client redis.UniversalClient
	// Prefix begins every key. Its hash tag keeps them in one slot, as scripts need in cluster mode.
	Prefix string
	conns  *connSet
}

// Open makes no connection until the first call.
func Open(options Options) (*Redis, error) {
	conns := &connSet{}
	client, err := newClient(options, conns)
	if err != nil {
		return nil, err
	}
	return &Redis{Client: client, Prefix: "{" + options.Namespace + "}:", conns: conns}, nil
}

// Close ends the connections.
func (r *Redis) Close() error { return r.Client.Close() }

// Primary is the server that holds the namespace, for commands that name no key.
func (r *Redis) Primary(ctx context.Context) (redis.Cmdable, error) {
	if cluster, ok := r.Client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, r.Prefix)
	}
	return r.Client, nil
}

// Command runs plain Redis commands within the time limit, and gives this package's errors.
func Command[T any](ctx context.Context, r *Redis, do func(ctx context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	value, err := do(ctx)
	return value, r.Translate(err)
}

// Translate gives the error of this package that err comes to.
func (r *Redis) Translate(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	switch {
	case errors.Is(err, redis.Nil):
		return ErrNotFound
	case strings.HasPrefix(text, "OOM "):
		return ErrFull
	case refusedFormat.MatchString(text):
		return formatError(refusedFormat.FindStringSubmatch(text)[1])
	case strings.HasPrefix(text, "READONLY "), strings.HasPrefix(text, "UNBLOCKED "):
		r.conns.generation.Add(1)
	case script.IsFault(err):
		return fmt.Errorf("%w: %w", ErrScript, err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// BlobFailure tells a failure of the blob store from one of Redis.
func BlobFailure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrBlobStore, err)
}

// Escape makes a tenant's name, which is the user's own text, safe in keys and records.
func Escape(tenant string) string { return url.QueryEscape(tenant) }

// Unescape undoes Escape.
func Unescape(stored string) string {
	tenant, _ := url.QueryUnescape(stored)
	return tenant
}
