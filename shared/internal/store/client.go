package store

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	// CallTimeout bounds a call with all its resends, so the API can refuse within 3 s.
	CallTimeout  = 2500 * time.Millisecond
	replyTimeout = 2 * time.Second
)

// clientLog takes go-redis's lines, one for each failed dial. Callers report the errors that matter.
type clientLog struct{}

func (clientLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}

func init() { redis.SetLogger(clientLog{}) }

func newClient(options Options, conns *connSet) (redis.UniversalClient, error) {
	parsed, err := ParseURL(options.URL)
	if err != nil {
		return nil, fmt.Errorf("REDIS_URL: %w", err)
	}
	universal := &redis.UniversalOptions{
		Addrs: []string{parsed.Addr}, DB: parsed.DB, Username: parsed.Username, Password: parsed.Password,
		IsClusterMode: options.Cluster,
		// The Dialer does the TLS. This tells a cluster client to ask for the TLS ports.
		TLSConfig: parsed.TLSConfig,
		Protocol:  2,
		Dialer: func(ctx context.Context, _, addr string) (net.Conn, error) {
			return conns.dial(ctx, parsed.Network, addr, parsed.TLSConfig)
		},
		DialerRetries: 1, ReadTimeout: replyTimeout, WriteTimeout: replyTimeout, ContextTimeoutEnabled: true,
		MaxRetries: 2, MaxRetryBackoff: 100 * time.Millisecond,
		// Each worker and dispatcher of a process holds a connection in a blocking read.
		PoolSize: 1000,
		// Under the 350 s after which AWS networks forget an idle connection.
		ConnMaxIdleTime:          5 * time.Minute,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if options.Password != nil {
		universal.CredentialsProviderContext = func(ctx context.Context) (string, string, error) {
			password, err := options.Password(ctx)
			return parsed.Username, password, err
		}
	}
	return redis.NewUniversalClient(universal), nil
}

// connSet lets every connection be retired at once, when one shows that the
// primary has moved. The others would fail one by one or, worse, go on reading
// from the old primary.
type connSet struct{ generation atomic.Int64 }

type retirableConn struct {
	net.Conn
	set        *connSet
	generation int64
}

// Write answers EOF once retired, which go-redis takes as a reason to redial and resend.
func (c *retirableConn) Write(p []byte) (int, error) {
	if c.generation != c.set.generation.Load() {
		return 0, io.EOF
	}
	return c.Conn.Write(p)
}

// SyscallConn is how the pool asks whether an idle connection is sound. Without it, each retired one would cost a call a try.
func (c *retirableConn) SyscallConn() (syscall.RawConn, error) {
	if c.generation != c.set.generation.Load() {
		return nil, io.EOF
	}
	return unprobed{}, nil
}

// unprobed spares each call the pool's look at the socket.
type unprobed struct{ syscall.RawConn }

func (unprobed) Read(func(uintptr) bool) error { return nil }

func (set *connSet) dial(ctx context.Context, network, addr string, secure *tls.Config) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: replyTimeout, KeepAlive: 30 * time.Second}
	dial := dialer.DialContext
	if secure != nil {
		config := secure.Clone()
		config.ServerName = "" // A cluster's nodes each have their own name.
		dial = (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext
	}
	conn, err := dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &retirableConn{Conn: conn, set: set, generation: set.generation.Load()}, nil
}
