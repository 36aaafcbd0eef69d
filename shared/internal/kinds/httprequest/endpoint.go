package httprequest

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/httprequest/signing"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/job"
)

const maxPathBytes = 4096

// target is where a request goes, with what the configuration adds to it.
type target struct {
	url     string
	headers map[string]string
	secrets secrets
	outcome *config.Outcome
	tokens  *tokenHolder
	signer  *signing.Scheme
}

// parsePath accepts a path and query that stay under an endpoint's URL,
// however its server decodes them.
func parsePath(path string) (*url.URL, error) {
	if len(path) > maxPathBytes {
		return nil, job.Invalid("path", "is longer than %d bytes", maxPathBytes)
	}
	if strings.HasPrefix(path, "//") || strings.Contains(strings.SplitN(path, "?", 2)[0], "://") {
		return nil, job.Invalid("path", "must be a path such as /orders/7?notify=true, not a whole URL")
	}
	// With a slash in front, "messages:send" is not taken for a scheme.
	parsed, err := url.Parse("/" + strings.TrimPrefix(path, "/"))
	if err != nil || strings.ContainsAny(path, "#\r\n") {
		return nil, job.Invalid("path", "is not a valid path: check it for line breaks, # and stray %% signs")
	}
	// Some servers read \ as /, read "..;" as "..", or decode twice.
	if strings.Contains(parsed.Path, "/..") || strings.ContainsAny(parsed.Path, "\\%\x00\t\r\n") {
		return nil, job.Invalid("path", `must stay under the endpoint: no segment may start with .. or hold \, %%25 or a control character`)
	}
	if path == "" || path[0] == '?' {
		parsed.Path = ""
	}
	return parsed, nil
}

func (c caller) resolve(ctx context.Context, in input) (target, error) {
	endpoint := c.endpoints[in.Endpoint]
	to := target{headers: map[string]string{}, outcome: endpoint.Outcome, tokens: c.tokens[in.Endpoint]}
	maps.Copy(to.headers, endpoint.Headers)
	for name, where := range endpoint.SecretHeaders {
		value, err := c.secrets.Resolve(ctx, where)
		if err != nil {
			return target{}, secretUnavailable(in.Endpoint, err)
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			return target{}, job.Permanent(job.Errorf("endpoint_invalid", "the secret for header %s of endpoint %s is not one line of text", name, in.Endpoint))
		}
		to.headers[name] = value
		to.secrets.addHeader(value)
	}
	if scheme := endpoint.Auth.HMAC; scheme != nil {
		key, err := c.secrets.Resolve(ctx, scheme.Key)
		if err != nil {
			return target{}, secretUnavailable(in.Endpoint, err)
		}
		to.signer = &signing.Scheme{Key: key, Sign: scheme.Sign, Algorithm: scheme.Algorithm, Encoding: scheme.Encoding, Headers: scheme.Headers}
	}
	secretURL, err := c.secrets.Resolve(ctx, endpoint.SecretURL)
	if err != nil {
		return target{}, secretUnavailable(in.Endpoint, err)
	}
	address := cmp.Or(secretURL, endpoint.URL)
	if err := outbound.CheckURL(address); err != nil {
		return target{}, job.Permanent(job.Errorf("endpoint_invalid", "the URL of endpoint %s %v", in.Endpoint, err))
	}
	base, _ := url.Parse(address)
	if secretURL != "" {
		to.secrets.addURL(base)
	}
	to.url, err = join(*base, in.Path)
	return to, err
}

func secretUnavailable(endpoint string, err error) error {
	slog.Warn("an endpoint's secret could not be read", "endpoint", endpoint, "error", err)
	return job.Errorf("secret_unavailable", "a secret of endpoint %s cannot be read; the worker's log says why", endpoint)
}

// join appends a job's path and query to the endpoint's own.
func join(base url.URL, path string) (string, error) {
	extra, _ := parsePath(path) // validated
	outbound.KeepPath(&base)
	outbound.KeepPath(extra)
	if extra.Path != "" {
		base.RawPath = strings.TrimSuffix(base.EscapedPath(), "/") + extra.EscapedPath()
		base.Path, _ = url.PathUnescape(base.RawPath)
	}
	if base.RawQuery != "" && extra.RawQuery != "" {
		fixed := base.Query()
		added, err := url.ParseQuery(extra.RawQuery)
		if err != nil || slices.ContainsFunc(slices.Collect(maps.Keys(added)), fixed.Has) {
			return "", job.Permanent(job.Errorf("invalid_input", "path: its query must be well formed, and cannot repeat a parameter of the endpoint's URL"))
		}
		base.RawQuery += "&"
	}
	base.RawQuery += extra.RawQuery
	return base.String(), nil
}
