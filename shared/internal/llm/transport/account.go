package transport

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/sluiceq/sluice/shared/internal/llm/dialect"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/job"
)

// AccountRequest is for what a provider keeps, such as its files, and for no model.
type AccountRequest struct {
	Method, Path string
	Query        url.Values
	// Body, unless it is nil, has Bytes of ContentType.
	Body        io.Reader
	Bytes       int64
	ContentType string
}

// Refused is the provider's answer to an AccountRequest, if that is no success. It wraps a *job.Error.
type Refused struct {
	Status int
	Cause  job.Error
}

func (r *Refused) Error() string { return r.Cause.Error() }
func (r *Refused) Unwrap() error { return &r.Cause }

// An Azure URL may name a deployment, and files and batches lie above those.
var deployment = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`/openai/deployments/[^/?]+`) })

// IsAzure goes by the host, or for one behind a gateway by Azure's way of taking a key or a version.
func (s *Server) IsAzure() bool {
	address, err := url.Parse(s.settings.URL)
	return err == nil && (strings.Contains(address.Hostname(), ".azure.") || address.Query().Has("api-version") || strings.EqualFold(s.settings.APIKeyHeader, "api-key"))
}

// Ask gives the body of a success, which fails if it stalls. Its error is a *Refused or as outbound.Do's.
func (s *Server) Ask(ctx context.Context, asked AccountRequest) (_ io.ReadCloser, err error) {
	key, err := s.key(ctx)
	if err != nil {
		return nil, job.Errorf("provider_auth", "provider %s has no key: %s", s.name, s.quote(err.Error(), ""))
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			hangUp()
		}
	}()
	req, err := s.newRequest(ctx, asked.Method, deployment().ReplaceAllString(s.settings.URL, "/openai"), asked.Path, key, asked.Body)
	if err != nil {
		return nil, job.Errorf("provider_url", "provider %s has a URL that is not valid", s.name)
	}
	req.URL.RawQuery = strings.Trim(req.URL.RawQuery+"&"+asked.Query.Encode(), "&")
	if req.Header.Del("Content-Type"); asked.Body != nil {
		req.ContentLength = asked.Bytes
		req.Header.Set("Content-Type", asked.ContentType)
	}
	resp, err := outbound.Do(s.client, req)
	if err != nil {
		return nil, err
	}
	body := &watchedBody{body: resp.Body, patience: s.chunkTimeout, hangUp: hangUp}
	if resp.StatusCode/100 == 2 {
		return closingBody{body, resp.Body}, nil
	}
	defer resp.Body.Close()
	text, _ := outbound.ReadAll(body, maxRefusalBytes) // The status says enough.
	said := dialect.ParseRefusal(resp.StatusCode, resp.Header, text)
	message := fmt.Sprintf("provider %s answered %d to %s /%s", s.name, resp.StatusCode, asked.Method, asked.Path)
	return nil, &Refused{resp.StatusCode, job.Error{
		Code: "provider_error", Message: strings.TrimSuffix(message+": "+s.quote(said.Message, key), ": "), ProviderCode: s.quote(said.Code, key),
	}}
}

// Quote makes a provider's words fit for a tenant to read.
func (s *Server) Quote(ctx context.Context, message string) string {
	key, _ := s.key(ctx) // It has just been used.
	return s.quote(message, key)
}

type closingBody struct {
	*watchedBody
	closer io.Closer
}

func (b closingBody) Close() error {
	defer b.hangUp()
	return b.closer.Close()
}
