// Package outbound makes Sluice's HTTP calls: to the URLs that jobs supply,
// which are guarded, and to those that the operator configured.
package outbound

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	defaultConnectTimeout = 10 * time.Second
	maxRedirects          = 5
	maxHeaderBytes        = 64 << 10
	// A NAT gateway forgets a connection that is silent for 350 s, and an LLM
	// call can be silent for longer.
	keepAlive = 30 * time.Second
	// idleTimeout is under the 5 s after which uvicorn, Node, Apache and llama.cpp hang up.
	// A request that crosses with that has an unknown outcome.
	idleTimeout = 4 * time.Second
	// idleConns covers a worker whose every slot calls one host.
	idleConns = 256
)

// Guarded returns the client for URLs that a job supplies. It dials only
// public addresses and those in allow. It uses no proxy, which would dial
// unchecked on its behalf.
func Guarded(allow []netip.Prefix) *http.Client {
	dialer := &net.Dialer{Timeout: defaultConnectTimeout, KeepAlive: keepAlive, Control: newGuard(allow).control}
	noProxy := func(*http.Request) (*url.URL, error) { return nil, nil }
	return &http.Client{Transport: newTransport(dialer, noProxy), CheckRedirect: checkRedirect, Timeout: handler.MaxTimeout}
}

// Trusted returns a client for URLs that the operator configured. It follows
// no redirect, which would carry secret headers elsewhere, and only the
// request's context limits a call. A connectTimeout of zero means 10 s.
func Trusted(connectTimeout time.Duration) *http.Client {
	dialer := &net.Dialer{Timeout: cmp.Or(connectTimeout, defaultConnectTimeout), KeepAlive: keepAlive}
	return &http.Client{
		Transport:     newTransport(dialer, http.ProxyFromEnvironment),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return job.Permanent(job.Errorf("bad_redirect", "%s redirects more than %d times", via[0].URL.Host, maxRedirects))
	}
	if err := CheckURL(next.URL.String()); err != nil {
		return job.Permanent(job.Errorf("bad_redirect", "%s redirects to an address that %v", via[0].URL.Host, err))
	}
	// The previous URL may be a signed link.
	next.Header.Del("Referer")
	return nil
}

type traceKey struct{}

// WithTrace makes the requests of ctx carry a W3C traceparent header.
func WithTrace(ctx context.Context, traceparent string) context.Context {
	return context.WithValue(ctx, traceKey{}, traceparent)
}

// TraceOf gives what WithTrace was last given.
func TraceOf(ctx context.Context) string {
	traceparent, _ := ctx.Value(traceKey{}).(string)
	return traceparent
}

// transport adds Sluice's headers and keeps a request from being sent twice.
type transport struct{ *http.Transport }

// writtenKey holds an *atomic.Bool: whether the request has been written once.
type writtenKey struct{}

var errNotResent = errors.New("the connection was closed")

func newTransport(dialer *net.Dialer, proxy func(*http.Request) (*url.URL, error)) transport {
	return transport{&http.Transport{
		// When a kept-alive connection dies, net/http resends a request that has
		// an Idempotency-Key, though the receiver may ignore that header. Proxy is
		// the one hook that runs before each try and can refuse it.
		Proxy: func(req *http.Request) (*url.URL, error) {
			if written, ok := req.Context().Value(writtenKey{}).(*atomic.Bool); ok && written.Load() {
				return nil, errNotResent
			}
			return proxy(req)
		},
		DialContext:            dialer.DialContext,
		TLSHandshakeTimeout:    dialer.Timeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: keepAlive},
		MaxIdleConns:           2 * idleConns,
		MaxIdleConnsPerHost:    idleConns,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}}
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	if req.Header.Get("Idempotency-Key") != "" || req.Header.Get("X-Idempotency-Key") != "" {
		written := new(atomic.Bool)
		ctx = context.WithValue(watchResend(ctx, written), writtenKey{}, written)
	}
	req = req.Clone(ctx)
	escapeQuery(req.URL)
	if traceparent := TraceOf(ctx); traceparent != "" {
		req.Header.Set("Traceparent", traceparent)
	}
	if req.Header.Get("User-Agent") == "" {
		req.Header.Set("User-Agent", "Sluice")
	}
	resp, err := t.Transport.RoundTrip(req)
	if err == nil && resp.StatusCode/100 == 3 && resp.Header.Get("Location") != "" {
		// A redirect's path is kept for the same reason as in KeepPath. Its query may be signed as it stands.
		location := resp.Header.Get("Location")
		path, _, _ := strings.Cut(location, "?")
		resp.Header.Set("Location", Escape(path, unsafeInPath)+location[len(path):])
	}
	return resp, err
}

// escapeQuery is needed since net/http sends a query as it was typed.
func escapeQuery(address *url.URL) { address.RawQuery = Escape(address.RawQuery, `"<>`) }

// AsSent spells a URL as Do will send it.
func AsSent(address *url.URL) {
	KeepPath(address)
	escapeQuery(address)
}

// KeepPath makes a URL's path go out as it was given. Where one has both an escape
// and a character that needs one, net/url writes it anew, and %2F becomes a slash.
func KeepPath(address *url.URL) { address.RawPath = Escape(address.RawPath, unsafeInPath) }

const unsafeInPath = "\"<>\\^`{|}"

// Escape encodes spaces, non-ASCII text and those characters, as a browser does, and keeps the escapes that part has.
func Escape(part, also string) string {
	var escaped []byte
	for _, b := range []byte(part) {
		if b <= ' ' || b > '~' || strings.IndexByte(also, b) >= 0 {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}

// watchWrite sets written once a request of the returned context may have left.
func watchWrite(ctx context.Context, written *atomic.Bool) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// Not WroteHeaders: the write runs in a goroutine of its own, which may
		// still be under way when a cancelled call returns.
		GotConn: func(httptrace.GotConnInfo) { written.Store(true) },
	})
}

// watchResend sets written once sending a request again could repeat it. net/http asks only after its write has
// ended, and over HTTP/2 only for a request that the server says it has not begun.
func watchResend(ctx context.Context, written *atomic.Bool) context.Context {
	var overHTTP2 atomic.Bool
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			secure, isTLS := got.Conn.(*tls.Conn)
			overHTTP2.Store(isTLS && secure.ConnectionState().NegotiatedProtocol == "h2")
		},
		WroteHeaderField: func(string, []string) { written.Store(!overHTTP2.Load()) },
	})
}
