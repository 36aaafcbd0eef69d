package spans

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"time"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
)

const (
	defaultTimeout = 10 * time.Second
	// mostKeptBytes of spans wait for a collector that is away. Later ones are dropped.
	mostKeptBytes            = 2 << 20
	firstPause, longestPause = time.Second, time.Minute
	// pauseFactor keeps the waits for a collector that hangs to a tenth of the time, which Lambda bills.
	pauseFactor = 9
)

// collector is the client of OTLP over HTTP. OpenTelemetry's own links gRPC, which slows
// every cold start, and it retries in place and logs a header that it cannot parse.
type collector struct {
	settings config.Traces
	secrets  *secret.Resolver
	client   *http.Client

	// turn guards the rest, and is held during a request.
	turn *semaphore.Weighted
	// unsent is a request's body. Two of them, joined, are one.
	unsent      []byte
	pause       time.Duration
	pausedUntil time.Time
	retry       *time.Timer
}

func newCollector(settings config.Traces, secrets *secret.Resolver) (*collector, error) {
	secure := &tls.Config{}
	if path := settings.Certificate; path != "" {
		text, err := os.ReadFile(path)
		if secure.RootCAs = x509.NewCertPool(); !secure.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_CERTIFICATE: %w", cmp.Or(err, errors.New(path+" has no PEM certificate")))
		}
	}
	if settings.ClientCertificate != "" {
		own, err := tls.LoadX509KeyPair(settings.ClientCertificate, settings.ClientKey)
		if err != nil {
			return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and its key: %w", err)
		}
		secure.Certificates = []tls.Certificate{own}
	}
	settings.Timeout = cmp.Or(settings.Timeout, defaultTimeout)
	return &collector{settings: settings, secrets: secrets, turn: semaphore.NewWeighted(1), client: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, IdleConnTimeout: time.Minute},
		// A redirect would carry the secret headers elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func (*collector) Start(context.Context) error { return nil }
func (*collector) Stop(context.Context) error  { return nil }

// UploadTraces sends TracesData, which is the same on the wire as the request that comes with the gRPC service.
func (c *collector) UploadTraces(ctx context.Context, spans []*otlp.ResourceSpans) error {
	body, err := proto.Marshal(&otlp.TracesData{ResourceSpans: spans})
	c.send(ctx, body)
	return err
}

// send adds to what is unsent, and sends it all unless a failure is recent.
func (c *collector) send(ctx context.Context, more []byte) {
	if c.turn.Acquire(ctx, 1) != nil {
		return
	}
	defer c.turn.Release(1)
	if len(c.unsent) < mostKeptBytes {
		c.unsent = append(c.unsent, more...)
	}
	began := time.Now()
	if len(c.unsent) == 0 || began.Before(c.pausedUntil) {
		return
	}
	keep, err := c.post(ctx)
	if !keep {
		c.unsent = nil
	}
	if err == nil {
		c.pause = 0
		return
	}
	c.pause = min(max(2*c.pause, firstPause), longestPause)
	pause := max(c.pause, pauseFactor*min(time.Since(began), c.settings.Timeout))
	c.pausedUntil, c.retry = time.Now().Add(pause), time.AfterFunc(pause, func() { c.send(context.Background(), nil) })
	slog.Warn("could not send spans to the collector", "error", err, "pause", pause.Round(time.Second).String())
}

// post says whether spans that it could not send may be taken later. Its error has nothing of the URL, the headers or the reply.
func (c *collector) post(ctx context.Context) (keep bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.settings.Timeout)
	defer cancel()
	req, err := c.request(ctx)
	if err != nil {
		return true, err
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return true, errors.New(outbound.Cause(err))
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // So that the connection is used again.
	if resp.StatusCode/100 == 2 {
		return false, nil
	}
	passing := []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
	return slices.Contains(passing, resp.StatusCode), fmt.Errorf("it answered %d", resp.StatusCode)
}

func (c *collector) request(ctx context.Context) (*http.Request, error) {
	header, err := c.header(ctx)
	if err != nil {
		return nil, err
	}
	body := c.unsent
	if c.settings.Gzip {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, _ = packer.Write(body) // A buffer takes all.
		_ = packer.Close()
		body = packed.Bytes()
		header.Set("Content-Encoding", "gzip")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.settings.URL, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its URL is not valid")
	}
	header.Set("Content-Type", "application/x-protobuf")
	// With this, which is not sent, net/http tries a new connection if the old one was closed while Lambda had the process frozen.
	header["Idempotency-Key"] = nil
	req.Header, req.Host = header, cmp.Or(header.Get("Host"), req.Host)
	return req, nil
}

func (c *collector) header(ctx context.Context) (_ http.Header, err error) {
	text := c.settings.Headers
	if text == "" {
		if text, err = c.secrets.Resolve(ctx, config.Secret{Secret: c.settings.HeadersSecret}); err != nil {
			return nil, err
		}
	}
	header, err := config.ParseTraceHeaders(text)
	if err != nil {
		return nil, fmt.Errorf("the secret that OTEL_EXPORTER_OTLP_HEADERS_SECRET names %w", err)
	}
	return header, nil
}

func (c *collector) close(ctx context.Context) {
	if c.turn.Acquire(ctx, 1) != nil {
		return
	}
	defer c.turn.Release(1)
	if c.retry != nil {
		c.retry.Stop()
	}
	if len(c.unsent) > 0 {
		if _, err := c.post(ctx); err != nil {
			slog.Warn("could not send the last spans to the collector", "error", err)
		}
	}
	c.unsent = nil
	c.client.CloseIdleConnections()
}
