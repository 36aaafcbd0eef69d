package outbound

import (
	"compress/flate"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/job"
)

const maxURLBytes = 8192

// CheckURL checks syntax only: where a URL leads is known when it is dialled.
// Its errors read on from a field's name, and never quote the URL.
func CheckURL(raw string) error {
	if len(raw) > maxURLBytes {
		return fmt.Errorf("is longer than %d bytes", maxURLBytes)
	}
	parsed, err := url.Parse(raw)
	if err != nil {
		return errors.New("is not a valid URL: check it for spaces, line breaks and stray % signs")
	}
	if parsed.Scheme != "http" && parsed.Scheme != "https" {
		return errors.New("must start with http:// or https://")
	}
	if parsed.Hostname() == "" {
		return errors.New("has no host")
	}
	if _, err := strconv.ParseUint(parsed.Port(), 10, 16); parsed.Port() != "" && err != nil {
		return errors.New("has a port above 65535")
	}
	return nil
}

// Do sends req. Its error is fit to return from a handler: "unreachable" if
// nothing was sent, "connection_lost" with an unknown outcome if something may
// have been, or the guard's permanent refusal. It never quotes the URL's path
// or query, which can be secret.
func Do(client *http.Client, req *http.Request) (*http.Response, error) {
	var written atomic.Bool
	KeepPath(req.URL)
	resp, err := client.Do(req.WithContext(watchWrite(req.Context(), &written)))
	if err == nil {
		return resp, nil
	}
	if refusal, ok := errors.AsType[*handler.Verdict](err); ok && refusal.Permanent {
		return nil, refusal
	}
	if written.Load() {
		return nil, job.OutcomeUnknown(failure(req, "connection_lost", "no reply from %s: %s", err))
	}
	return nil, failure(req, "unreachable", "cannot reach %s: %s", err)
}

func failure(req *http.Request, code, format string, err error) error {
	coded := job.Errorf(code, format, req.URL.Host, Cause(err))
	if ended := req.Context().Err(); ended != nil {
		// %.0w keeps errors.Is true of the context's error and adds no text.
		return fmt.Errorf("%w%.0w", coded, ended)
	}
	return coded
}

// Cause says in a few words why a call or a read failed. It passes on only
// text that is known to be safe: net/http's own errors quote URLs and headers.
func Cause(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return "DNS lookup failed: " + dns.Err
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate.Err.Error()
	}
	if errors.Is(err, context.Canceled) {
		return "the call was cancelled"
	}
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() || errors.Is(err, context.DeadlineExceeded) {
		return "timed out"
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Err.Error()
	}
	if IsBadGzip(err) {
		return "it is not the gzip that it claims to be"
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return "the server speaks http, not https"
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errNotResent) {
		return "the connection was closed"
	}
	return "the exchange broke off or was not valid HTTP"
}

// IsBadGzip reports whether a body could not be unpacked.
func IsBadGzip(err error) bool {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	return corrupt || errors.Is(err, gzip.ErrHeader) || errors.Is(err, gzip.ErrChecksum)
}

// ErrTooLarge means that a body is over its limit.
var ErrTooLarge = errors.New("the body is too large")

// ReadAll reads a body of at most maxBytes. With ErrTooLarge it returns the
// first maxBytes.
func ReadAll(body io.Reader, maxBytes int64) ([]byte, error) {
	content, err := io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(body), maxBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return content, ErrTooLarge
	}
	return content, err
}
