// Package httprequest is the http.request kind: one call to a URL, or to an
// endpoint that the configuration names.
package httprequest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/internal/submit/conceal"
	"github.com/sluiceq/sluice/shared/job"
)

const maxHeaderBytes = 32 << 10

var (
	// methods lacks TRACE, whose reply is the request with its secret headers.
	methods           = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
	repeatableMethods = []string{"GET", "HEAD", "PUT", "DELETE", "OPTIONS"}
	readingMethods    = []string{"GET", "HEAD", "OPTIONS"}
	// transportHeaders say where a request goes and how it and its reply are framed.
	transportHeaders = []string{
		"Accept-Encoding", "Connection", "Content-Length", "Host", "Keep-Alive", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade",
	}
)

// method is in any case.
type method string

func (method) Choices() []string { return methods }

type input struct {
	URL      string            `json:"url,omitempty" doc:"A public address. Required, unless endpoint is given. Its redirects are followed, except a 301 or 302 that would drop the body"`
	Endpoint string            `json:"endpoint,omitempty" doc:"One that the configuration names. Its redirects are not followed"`
	Path     string            `json:"path,omitempty" doc:"Under the endpoint's URL, with an optional query. It cannot leave that path, or repeat that URL's parameters"`
	Method   method            `json:"method,omitempty" doc:"POST with a body, else GET"`
	Headers  map[string]string `json:"headers,omitempty" doc:"32 KiB in all, and not the endpoint's own, Host or Content-Length. Those that name a credential follow no redirect to another host or port"`
	Body     json.RawMessage   `json:"body,omitempty" doc:"A string is sent as text/plain, or in the Content-Type and charset of headers. Any other value is sent as JSON"`
	SaveFile bool              `json:"save_file,omitempty" doc:"Makes the reply's body the job's file, whatever its size. A 304 makes none"`
}

func (in input) hasBody() bool { return len(in.Body) > 0 && string(in.Body) != "null" }

func (in input) method() string {
	if in.hasBody() {
		return cmp.Or(strings.ToUpper(string(in.Method)), http.MethodPost)
	}
	return cmp.Or(strings.ToUpper(string(in.Method)), http.MethodGet)
}

type caller struct {
	endpoints        map[string]config.Endpoint
	guarded, trusted *http.Client
	secrets          *secret.Resolver
	// tokens has a holder for each endpoint with OAuth 2.
	tokens map[string]*tokenHolder
}

// New returns the kind. A job's own URL is called with guarded.
func New(endpoints map[string]config.Endpoint, guarded *http.Client, secrets *secret.Resolver) job.Definition {
	c := caller{endpoints: endpoints, guarded: redirectingSafely(guarded), trusted: outbound.Trusted(0), secrets: secrets}
	c.tokens = tokenHolders(endpoints, c.trusted, secrets)
	return job.Kind[input, output]{
		Name:        "http.request",
		Timeout:     time.Minute,
		MaxAttempts: 6,
		Backoff:     job.Exponential(time.Second, time.Minute),
		Validate:    c.validate,
		IfLost:      c.ifLost,
		Run: func(ctx context.Context, run job.Run, in input) (output, error) {
			out, err := c.run(ctx, run, in)
			return out, handler.CertainUnlessUnknown(err)
		},
	}
}

// ifLost repeats only what is known to bear it. A parent's result may be yet to give the method, or the whole input.
func (c caller) ifLost(in input) job.IfLost {
	if c.endpoints[in.Endpoint].Idempotent || in.URL+in.Endpoint != "" && slices.Contains(repeatableMethods, in.method()) {
		return job.RetryIfLost
	}
	return job.FailIfLost
}

// redirectingSafely stops at a 301 or 302 that would turn a POST into a GET: the job would
// be done, with its body never delivered. And it keeps credentials with the origin that they are for.
func redirectingSafely(client *http.Client) *http.Client {
	strict := *client
	strict.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if next.Method != via[len(via)-1].Method && next.Response.StatusCode != http.StatusSeeOther {
			return http.ErrUseLastResponse
		}
		if !sameOrigin(via[0].URL, next.URL) {
			maps.DeleteFunc(next.Header, func(name string, _ []string) bool { return conceal.NamesCredential(name) })
		}
		if client.CheckRedirect == nil {
			return nil
		}
		return client.CheckRedirect(next, via)
	}
	return &strict
}

// sameOrigin allows the usual move from http to https.
func sameOrigin(from, to *url.URL) bool {
	return strings.EqualFold(from.Host, to.Host) && (from.Scheme == to.Scheme || to.Scheme == "https")
}

func (c caller) validate(in input) error {
	if err := c.validateTarget(in); err != nil {
		return err
	}
	if !slices.Contains(methods, in.method()) {
		return job.Invalid("method", "must be one of %s", strings.Join(methods, ", "))
	}
	if in.SaveFile && in.method() == http.MethodHead {
		return job.Invalid("save_file", "does not go with HEAD, whose reply has no body")
	}
	size, seen := 0, map[string]bool{}
	for name, value := range in.Headers {
		field, canonical := "headers."+name, http.CanonicalHeaderKey(name)
		switch size += len(name) + len(value); {
		case size > maxHeaderBytes:
			return job.Invalid("headers", "are over %d KiB in all", maxHeaderBytes>>10)
		case !httpguts.ValidHeaderFieldName(name):
			return job.Invalid("headers", "%.64q is not a valid header name", name)
		case !httpguts.ValidHeaderFieldValue(value):
			return job.Invalid(field, "must be one line without control characters")
		case seen[canonical]:
			return job.Invalid("headers."+canonical, "is given twice")
		case slices.Contains(transportHeaders, canonical):
			return job.Invalid(field, "is set by Sluice")
		case c.endpoints[in.Endpoint].Sets(name):
			return job.Invalid(field, "is set by the endpoint")
		}
		seen[canonical] = true
	}
	_, _, err := in.content(c.endpoints[in.Endpoint].Headers)
	return err
}

func (c caller) validateTarget(in input) error {
	_, known := c.endpoints[in.Endpoint]
	switch {
	case in.URL == "" && in.Endpoint == "":
		return job.Invalid("url", "is required, unless endpoint is given")
	case in.URL != "" && in.Endpoint != "":
		return job.Invalid("url", "cannot be given with endpoint; use path")
	case in.URL != "" && in.Path != "":
		return job.Invalid("path", "goes with endpoint; put it in the url")
	case in.URL != "":
		if err := outbound.CheckURL(in.URL); err != nil {
			return job.Invalid("url", "%v", err)
		}
		return nil
	case !known:
		return job.Invalid("endpoint", "%.64q is not a name under endpoints in the configuration file", in.Endpoint)
	}
	_, err := parsePath(in.Path)
	return err
}

func (c caller) run(ctx context.Context, run job.Run, in input) (output, error) {
	client, to := c.guarded, target{url: in.URL}
	if in.Endpoint != "" {
		var err error
		if to, err = c.resolve(ctx, in); err != nil {
			return output{}, err
		}
		client = c.trusted
	}
	resp, err := to.send(ctx, client, run.ID(), in)
	if err != nil {
		return output{}, err
	}
	defer resp.Body.Close()
	if in.Endpoint != "" {
		// A session that the endpoint's secrets opened is as secret as they are.
		resp.Header.Del("Set-Cookie")
	}
	if !succeeded(resp) {
		return output{}, refusal(resp, to)
	}
	start, err := io.ReadAll(io.LimitReader(resp.Body, maxBodyBytes+1))
	if err != nil {
		return output{}, afterSuccess(resp, in, cutOff(resp, err))
	}
	code, err := to.codeOf(resp, start, in.SaveFile)
	if err != nil {
		return output{}, afterSuccess(resp, in, err)
	}
	if code != nil && !slices.Contains(to.outcome.OK, *code) {
		return output{}, to.refusalByCode(resp, *code, start)
	}
	out, err := readReply(ctx, run, resp, start, to.secrets, in.SaveFile)
	return out, afterSuccess(resp, in, err)
}

// content gives a request's headers, with those of its endpoint, and its body.
func (in input) content(endpointHeaders map[string]string) (http.Header, []byte, error) {
	var text string
	header, isText := http.Header{}, in.hasBody() && json.Unmarshal(in.Body, &text) == nil
	if isText {
		header.Set("Content-Type", "text/plain; charset=utf-8")
	} else if in.hasBody() {
		header.Set("Content-Type", "application/json")
	}
	for _, headers := range []map[string]string{in.Headers, endpointHeaders} {
		for name, value := range headers {
			header.Set(name, value)
		}
	}
	if !isText && in.hasBody() {
		return header, in.Body, nil
	}
	body, err := inCharset(text, header.Get("Content-Type"))
	if err != nil {
		return nil, nil, job.Invalid("body", "has a character that the charset of its Content-Type lacks")
	}
	return header, body, nil
}
