// Package transport makes one call to a provider, in any protocol, and says what its failure means for the queue.
package transport

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
)

const (
	defaultConnectTimeout = 5 * time.Second
	defaultChunkTimeout   = time.Minute
	// maxQuoteChars is how much of a provider's message a job's error holds.
	maxQuoteChars     = 500
	maxRequestIDBytes = 200
)

// Server is one configured provider.
type Server struct {
	name         string
	settings     config.Provider
	secrets      *secret.Resolver
	client       *http.Client
	chunkTimeout time.Duration
	// speaksHTTP2 says that its last reply came so.
	speaksHTTP2 atomic.Bool
}

// Servers are a configuration's providers, by name.
type Servers map[string]*Server

// NewServers makes no connection yet.
func NewServers(providers map[string]config.Provider, secrets *secret.Resolver) Servers {
	servers := make(Servers, len(providers))
	for name, settings := range providers {
		servers[name] = &Server{
			name:         name,
			settings:     settings,
			secrets:      secrets,
			client:       outbound.Trusted(cmp.Or(time.Duration(settings.ConnectTimeout), defaultConnectTimeout)),
			chunkTimeout: cmp.Or(time.Duration(settings.ChunkTimeout), defaultChunkTimeout),
		}
	}
	return servers
}

func (s *Server) key(ctx context.Context) (string, error) {
	return s.secrets.Resolve(ctx, config.Secret{Env: s.settings.APIKeyEnv, Secret: s.settings.APIKeySecret})
}

func (s *Server) newRequest(ctx context.Context, method, base, path, key string, body io.Reader) (*http.Request, error) {
	address, err := endpoint(base, path)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	for name, value := range s.settings.Headers {
		req.Header.Set(name, value)
	}
	// net/http takes the Host header from here alone.
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	switch {
	case key == "":
	case s.settings.APIKeyHeader != "":
		req.Header.Set(s.settings.APIKeyHeader, key)
	default:
		req.Header.Set("Authorization", "Bearer "+key)
	}
	return req, nil
}

// endpoint derives a protocol's URL from a base, or from the full URL of any,
// and keeps the query. A bare host gets the customary /v1.
func endpoint(configured, below string) (string, error) {
	address, err := url.Parse(configured)
	if err != nil {
		return "", err
	}
	outbound.KeepPath(address)
	path := cmp.Or(strings.TrimRight(address.EscapedPath(), "/"), "/v1")
	for _, known := range []string{"/chat/completions", "/embeddings", "/responses", "/rerank"} {
		path = strings.TrimSuffix(path, known)
	}
	address.RawPath = path + "/" + below
	address.Path, err = url.PathUnescape(address.RawPath)
	return address.String(), err
}

// requestID finds what OpenAI, Anthropic, Azure and Bedrock ask for in a support case.
func (s *Server) requestID(header http.Header, key string) string {
	id := cmp.Or(header.Get("X-Request-Id"), header.Get("Request-Id"), header.Get("Apim-Request-Id"), header.Get("X-Amzn-Requestid"))
	if id == "" || len(id) > maxRequestIDBytes {
		return ""
	}
	return s.quote(id, key)
}

// maskedKey matches the ends of a key, which OpenAI quotes around asterisks.
var maskedKey = regexp.MustCompile(`[\w-]+\*{4,}[\w-]*`)

// quote makes a provider's message fit for a job's error, which tenants read.
func (s *Server) quote(message, key string) string {
	for _, hidden := range s.credentials(key) {
		message = strings.ReplaceAll(message, hidden, "[hidden]")
	}
	// Cut only now, lest half a key be left.
	var short []rune
	for _, char := range message {
		if len(short) == maxQuoteChars {
			short = append(short, '…')
			break
		}
		short = append(short, char)
	}
	return strings.Join(strings.Fields(maskedKey.ReplaceAllString(string(short), "[hidden]")), " ")
}

// credentials lists the key and whatever else in the settings is long enough
// to be one, longest first.
func (s *Server) credentials(key string) []string {
	var values []string
	for _, value := range s.settings.Headers {
		values = append(values, strings.Fields(value)...)
	}
	if address, err := url.Parse(s.settings.URL); err == nil {
		password, _ := address.User.Password()
		values = append(values, password)
		for name, given := range address.Query() {
			if name != "api-version" {
				values = append(values, given...)
			}
		}
	}
	values = slices.DeleteFunc(values, func(value string) bool { return len(value) < 8 })
	// A key such as "x" is a placeholder, and hiding it would garble every word.
	if len(key) > 3 {
		values = append(values, key)
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	return values
}
