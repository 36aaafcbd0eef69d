package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/client"
)

const (
	connectTimeout = 5 * time.Second
	readTimeout    = 15 * time.Second
	maxInputBytes  = 4 << 20
	// maxParts ends a redrive whose jobs fail again as fast as they are retried.
	maxParts = 20
)

// call is one run of an action.
type call struct {
	ctx     context.Context
	api     *client.Client
	args    []string
	options []option
	// given has the options' values, by the API's names.
	given map[string]any
	json  bool
}

func newAPIClient() *client.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext, transport.TLSHandshakeTimeout = (&net.Dialer{Timeout: connectTimeout}).DialContext, connectTimeout
	api := client.New()
	// A redirect would turn a POST or a DELETE into a GET, which then seems to succeed.
	api.HTTP = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return api
}

func v1(parts ...string) string { return "/v1" + client.Path(parts...) }

// query has the options that were given.
func (c *call) query() string {
	query := url.Values{}
	for field, value := range c.given {
		if number, isNumber := value.(float64); isNumber {
			value = strconv.FormatFloat(number, 'f', -1, 64)
		}
		query.Set(field, fmt.Sprint(value))
	}
	if len(query) == 0 {
		return ""
	}
	return "?" + query.Encode()
}

// send makes a request, and makes it again only while the API says that part of it is done.
func (c *call) send(method, path string, body any) (reply json.RawMessage, err error) {
	for range maxParts {
		err = c.api.Do(c.ctx, method, path, body, &reply)
		refusal, refused := errors.AsType[*client.Error](err)
		if !refused || refusal.Code != "unfinished" {
			break
		}
		note("A part is done. Going on with the rest: any counts are of the last part alone.")
		time.Sleep(refusal.RetryAfter)
	}
	return reply, err
}

var onlyOnce = option{"idempotency_key", aText, "makes a repeat of this command harmless"}

// post is for a command with the option onlyOnce. Without it, the key is random.
func (c *call) post(path string, body any) (reply json.RawMessage, err error) {
	key, given := take[string](c, onlyOnce.field)
	if !given {
		key = rand.Text()
	} else if key != printable(key) || key != strings.TrimSpace(key) {
		return nil, errors.New("--idempotency-key must be one line, with no space around it")
	}
	err = c.api.DoWithKey(c.ctx, http.MethodPost, path, key, body, &reply)
	if failure, ofNetwork := errors.AsType[*net.OpError](err); errors.Is(err, client.ErrUnavailable) && (!ofNetwork || failure.Op != "dial") {
		err = fmt.Errorf("%w\nIn case it took effect, repeat this with --idempotency-key %q", c.explain(err), key)
	}
	return reply, err
}

func (c *call) get(path string) (reply json.RawMessage, err error) {
	ctx, cancel := context.WithTimeoutCause(c.ctx, readTimeout, fmt.Errorf("silent for %s", readTimeout))
	defer cancel()
	err = c.api.Do(ctx, http.MethodGet, path, nil, &reply)
	return reply, err
}

// readText gives the same text with or without a byte order mark. what names the source in an error.
func readText(source io.Reader, what string) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(source, maxInputBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxInputBytes:
		return nil, fmt.Errorf("%s is over the API's limit of %d MiB", what, maxInputBytes>>20)
	case !utf8.Valid(text) || bytes.ContainsRune(text, 0):
		return nil, fmt.Errorf("%s is not UTF-8: save it as that", what)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}

// readJSON takes the text itself, @FILE, or - for standard input.
func readJSON(arg string) (json.RawMessage, error) {
	source, what := io.Reader(strings.NewReader(arg)), "the argument"
	if name, isFile := strings.CutPrefix(arg, "@"); isFile {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source, what = file, name
	} else if arg == "-" {
		source, what = os.Stdin, "standard input"
	}
	text, err := readText(source, what)
	if err != nil {
		return nil, err
	}
	var value json.RawMessage
	if bad, isBad := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &value)); isBad {
		if what == "the argument" {
			return nil, fmt.Errorf(`the argument is not JSON: %w. Give '{"name": "value"}' in single quotes, @FILE, or - for standard input`, bad)
		}
		return nil, fmt.Errorf("%s is not JSON: line %d: %w", what, 1+bytes.Count(text[:max(0, bad.Offset-1)], []byte("\n")), bad)
	}
	return value, nil
}

var whereToLook = map[string]string{
	"job": "It may have expired, or be another tenant's: see sluice jobs", "batch": "It may have expired, or be another tenant's: see sluice batches",
	"queue": "See sluice queues", "key": "See sluice keys", "schedule": "See sluice schedules. One that a tenant's own key put needs --scope",
}

// explain puts a failed request in the command's words, with the next step. It wraps nothing, so it is not explained twice.
func (c *call) explain(err error) error {
	refusal, refused := errors.AsType[*client.Error](err)
	if !refused {
		if errors.Is(err, client.ErrUnavailable) || errors.Is(err, client.ErrAddress) {
			return errors.New(err.Error() + "\nSet SLUICE_URL to the API's address, or start sluice serve")
		}
		return err
	}
	cause := refusal.Detail
	for _, o := range c.options {
		if rest, atFault := strings.CutPrefix(cause, o.field+":"); atFault && c.given[o.field] != nil {
			cause = "--" + flagOf(o.field) + ":" + rest
		}
	}
	cause = printable(cause) + " (" + strings.TrimSpace(fmt.Sprint(refusal.Status, " ", printable(refusal.Code))) + ")"
	switch {
	case refusal.Status == http.StatusUnauthorized && c.api.Key == "":
		cause = "this needs a key: set SLUICE_KEY"
	case refusal.Status == http.StatusUnauthorized:
		cause += "\nSet SLUICE_KEY to a valid key"
	case refusal.Status == http.StatusForbidden:
		cause += "\nsluice whoami shows what the key in SLUICE_KEY may do"
	case refusal.Status < http.StatusBadRequest, refusal.Detail == http.StatusText(refusal.Status):
		cause += "\nThat is no answer of Sluice's: check that SLUICE_URL is the API's own address"
	case refusal.Status == http.StatusNotFound:
		cause += "\n" + cmp.Or(whereToLook[strings.TrimPrefix(refusal.Detail, "there is no such ")], "Check that SLUICE_URL is the API's address, and that its release has this route")
	case refusal.RetryAfter > 0:
		cause += "\nTry again in " + refusal.RetryAfter.String()
	}
	return errors.New(cause)
}
