package source

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/job"
)

// Opener reads sources for one job.
type Opener struct {
	// HTTP is the guarded client.
	HTTP *http.Client
	// Stored opens a file that the job may read, or returns blob.ErrNotFound.
	Stored func(ctx context.Context, ref Ref) (io.ReadCloser, blob.Info, error)
}

// Open implements job.Run's Open. No error has an unknown outcome: reading a
// source twice does no harm.
func (o Opener) Open(ctx context.Context, source string, maxBytes int64) (io.ReadCloser, error) {
	body, size, err := o.open(ctx, source)
	if err != nil {
		return nil, err
	}
	if size > maxBytes {
		body.Close()
		return nil, tooLarge(maxBytes)
	}
	return reader{http.MaxBytesReader(nil, body, maxBytes)}, nil
}

// open returns the content and its size, which is -1 if unknown.
func (o Opener) open(ctx context.Context, source string) (io.ReadCloser, int64, error) {
	if schemeOf(source) == "data" {
		content, err := decodeData(source)
		if err != nil {
			return nil, 0, invalid(err)
		}
		return io.NopCloser(bytes.NewReader(content)), int64(len(content)), nil
	}
	ref, err := Parse(source)
	switch {
	case err != nil:
		return nil, 0, invalid(err)
	case ref == Ref{}:
		return o.download(ctx, source)
	}
	body, info, err := o.Stored(ctx, ref)
	if errors.Is(err, blob.ErrNotFound) {
		orElse := "has expired"
		if ref.Store != "" {
			orElse = "the worker may not read it"
		}
		return nil, 0, job.Permanent(job.Errorf("source_not_found", "%s does not exist, or %s", source, orElse))
	}
	if _, coded := errors.AsType[*job.Error](err); err != nil && !coded {
		// The store's own words name buckets and paths, which are the operator's business.
		slog.Warn("a stored source could not be opened", "source", source, "error", err)
		err = job.Errorf("source_unavailable", "%s cannot be read just now", source)
	}
	return body, info.Bytes, err
}

func (o Opener) download(ctx context.Context, source string) (io.ReadCloser, int64, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err != nil {
		return nil, 0, invalid(errors.New("is not a valid URL"))
	}
	resp, err := outbound.Do(o.HTTP, req)
	if handler.IsPermanent(err) {
		return nil, 0, err
	}
	if err != nil {
		return nil, 0, job.Errorf("source_unavailable", "%v", err)
	}
	if resp.StatusCode/100 != 2 {
		resp.Body.Close()
		return nil, 0, refusal(req.URL.Host, resp)
	}
	return resp.Body, resp.ContentLength, nil
}

func refusal(host string, resp *http.Response) error {
	status := resp.StatusCode
	code := "source_unavailable"
	if status == http.StatusNotFound || status == http.StatusGone {
		code = "source_not_found"
	}
	err := job.Errorf(code, "%s answered %d %s for the source", host, status, http.StatusText(status))
	if !outbound.Passing(status) {
		return job.Permanent(err)
	}
	if wait, ok := outbound.RetryAfter(resp.Header); ok {
		return job.RetryAfter(err, wait)
	}
	return err
}

func invalid(err error) error {
	return job.Permanent(job.Errorf("invalid_input", "the source %v", err))
}

func tooLarge(maxBytes int64) error {
	return job.Permanent(job.Errorf("source_too_large", "the source is over the limit of %d bytes", maxBytes))
}

// reader gives read errors their codes, so that a cut download is retried and
// not taken for a truncated file.
type reader struct{ io.ReadCloser }

func (r reader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err == nil || err == io.EOF { // a wrapped EOF is a broken connection, not the end
		return n, err
	}
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return n, tooLarge(over.Limit)
	}
	return n, job.Errorf("source_unavailable", "the source was cut off: %s", outbound.Cause(err))
}
