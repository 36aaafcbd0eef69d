// Package client calls a Sluice's HTTP API.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

const (
	defaultURL      = "http://127.0.0.1:8000"
	defaultPatience = time.Minute
	// callTimeout outlasts a wait of 25 s, and API Gateway's own limit.
	callTimeout = 40 * time.Second
)

var backoff = job.Exponential(100*time.Millisecond, 5*time.Second)

// Client is safe for concurrent use.
type Client struct {
	// URL is the API's address. Key may be empty where authentication is off.
	URL, Key string
	// HTTP makes the requests. Nil means http.DefaultClient.
	HTTP *http.Client
	// Patience is how long a call that is safe to repeat is tried again while the
	// API is away or busy. Zero means a minute, and a negative one not at all.
	Patience time.Duration
}

// New gives a client for SLUICE_URL and SLUICE_KEY. Without the first, it calls a sluice serve on this machine.
func New() *Client {
	return &Client{URL: cmp.Or(strings.TrimSpace(os.Getenv("SLUICE_URL")), defaultURL), Key: strings.TrimSpace(os.Getenv("SLUICE_KEY"))}
}

// Do calls any route, once. in is sent as JSON and the reply is decoded into out, unless they are nil.
func (c *Client) Do(ctx context.Context, method, path string, in, out any) error {
	return c.do(ctx, method, path, nil, in, out)
}

// DoWithKey is Do with an Idempotency-Key, for the routes on which that makes a repeat harmless.
func (c *Client) DoWithKey(ctx context.Context, method, path, idempotencyKey string, in, out any) error {
	return c.do(ctx, method, path, http.Header{"Idempotency-Key": {idempotencyKey}}, in, out)
}

// Path joins the parts of a route, so that an id or a name among them stays one part.
func Path(parts ...string) (path string) {
	for _, part := range parts {
		if part == "." || part == ".." {
			path += "/" + strings.Repeat("%2E", len(part))
		} else {
			path += "/" + url.PathEscape(cmp.Or(part, "-"))
		}
	}
	return path
}

func (c *Client) do(ctx context.Context, method, path string, header http.Header, in, out any) error {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	return c.exchange(ctx, method, path, header, body, out)
}

func (c *Client) exchange(ctx context.Context, method, path string, header http.Header, body []byte, out any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := c.open(ctx, method, path, body, header)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return unreachable{err}
	}
	if out == nil || response.StatusCode == http.StatusNoContent {
		return nil
	}
	if !json.Valid(text) {
		return fmt.Errorf("%w: %s does not answer as a Sluice does", ErrAddress, c.URL)
	}
	return json.Unmarshal(text, out)
}

// insist is Do for a call that is safe to repeat.
func (c *Client) insist(ctx context.Context, method, path string, in, out any) error {
	return c.retry(ctx, func() error { return c.Do(ctx, method, path, in, out) })
}

func (c *Client) retry(ctx context.Context, call func() error) error {
	giveUp := time.Now().Add(cmp.Or(c.Patience, defaultPatience))
	for try := 0; ; try++ {
		err := call()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		wait := backoff(try)
		if refusal, ok := errors.AsType[*Error](err); ok {
			wait = max(wait, refusal.RetryAfter)
		}
		if !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrBusy) || time.Until(giveUp) < wait {
			return err
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) open(ctx context.Context, method, path string, body []byte, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.URL, "/")+path, bytes.NewReader(body))
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, fmt.Errorf("%w: it must begin with http:// or https://, and is %q", ErrAddress, c.URL)
	}
	maps.Copy(request.Header, header)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.Key != "" {
		request.Header.Set("Authorization", "Bearer "+c.Key)
	}
	return c.send(request)
}

// send gives a response only if it is a success.
func (c *Client) send(request *http.Request) (*http.Response, error) {
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		// Its text has the whole URL, which may be a signed link.
		return nil, unreachable{fmt.Errorf("%s: %w", request.URL.Host, failure.Err)}
	}
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, refusalOf(response)
	}
	return response, err
}
