package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluiceq/sluice/shared/internal/kinds/httprequest/signing"
)

// Endpoint is a trusted address with the headers that it needs.
type Endpoint struct {
	URL string `yaml:"url"`
	// SecretURL replaces URL where the address itself is the secret, as Slack's is.
	SecretURL     Secret            `yaml:"secret_url"`
	Headers       map[string]string `yaml:"headers"`
	SecretHeaders map[string]Secret `yaml:"secret_headers"`
	// Idempotent says that it honours Idempotency-Key, so a POST or PATCH may be sent again.
	Idempotent bool `yaml:"idempotent"`
	// Queue runs all its calls. Empty leaves the choice to each job.
	Queue   string   `yaml:"queue"`
	Outcome *Outcome `yaml:"outcome"`
	Auth    Auth     `yaml:"auth"`
}

// Outcome reads a code in a reply's JSON, for a server that answers 200 whatever happened.
type Outcome struct {
	// Path is a JSON Pointer to the code.
	Path string `yaml:"path"`
	// OK are the codes of success, and Retry those of a passing failure. An empty one stands for none.
	OK    []string `yaml:"ok"`
	Retry []string `yaml:"retry"`
}

// Auth makes each request's credentials.
type Auth struct {
	OAuth2 *OAuth2 `yaml:"oauth2"`
	HMAC   *HMAC   `yaml:"hmac"`
}

// OAuth2 gets a bearer token with client credentials.
type OAuth2 struct {
	TokenURL     string   `yaml:"token_url"`
	ClientID     string   `yaml:"client_id"`
	ClientSecret Secret   `yaml:"client_secret"`
	Scopes       []string `yaml:"scopes"`
	// Params are more of the token request's form, such as audience.
	Params map[string]string `yaml:"params"`
}

// HMAC signs each request. Sign and the values of Headers are templates, with names such as {unix} in them.
type HMAC struct {
	Key     Secret            `yaml:"key"`
	Sign    string            `yaml:"sign"`
	Headers map[string]string `yaml:"headers"`
	// Algorithm is sha256 by default, and Encoding hex.
	Algorithm string `yaml:"algorithm"`
	Encoding  string `yaml:"encoding"`
}

// Sets reports whether it sets a header, whatever the name's case.
func (e Endpoint) Sets(header string) bool {
	names := slices.AppendSeq(slices.Collect(maps.Keys(e.Headers)), maps.Keys(e.SecretHeaders))
	if e.Auth.OAuth2 != nil {
		names = append(names, "Authorization")
	}
	if e.Auth.HMAC != nil {
		names = slices.AppendSeq(names, maps.Keys(e.Auth.HMAC.Headers))
	}
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, header) })
}

func (r *report) checkEndpoint(key string, e Endpoint, f File) {
	r.checkAddress(key, e.URL, e.SecretURL)
	r.checkHeaders(key+".headers", e.Headers)
	for name, secret := range e.SecretHeaders {
		r.require(httpguts.ValidHeaderFieldName(name), key+".secret_headers."+name, "is not a valid header name")
		r.checkSecret(key+".secret_headers."+name, secret)
	}
	_, listed := f.Queues[e.Queue]
	r.require(e.Queue == "" || listed && !slices.Contains([]string{"webhook", "batch", llmProvider}, e.Queue), key+".queue",
		"must be a name under queues, and not webhook, batch or a provider's")
	if e.Outcome != nil {
		r.checkOutcome(key+".outcome", *e.Outcome)
	}
	r.checkAuth(key+".auth", e)
}

func (r *report) checkAuth(key string, e Endpoint) {
	earlier := Endpoint{Headers: e.Headers, SecretHeaders: e.SecretHeaders}
	requireNew := func(header string) {
		r.require(!earlier.Sets(header), key, "sets the header "+header+", which the endpoint has already")
	}
	if oauth := e.Auth.OAuth2; oauth != nil {
		r.checkOAuth2(key+".oauth2", *oauth)
		requireNew("Authorization")
		earlier.Auth.OAuth2 = oauth
	}
	if hmac := e.Auth.HMAC; hmac != nil {
		r.checkHMAC(key+".hmac", *hmac)
		for header := range hmac.Headers {
			requireNew(header)
		}
	}
}

func (r *report) checkSecret(key string, secret Secret) {
	r.require(secret != Secret{}, key, "needs env or secret")
	r.checkVariableName(key+".env", secret.Env)
}

func (r *report) checkOutcome(key string, o Outcome) {
	r.require(strings.HasPrefix(o.Path, "/"), key+".path", "must be a JSON Pointer, such as /code or /header/resultCode")
	r.require(len(o.OK) > 0, key+".ok", "must list the codes of success")
	for i, code := range o.Retry {
		r.require(!slices.Contains(o.OK, code), itemKey(key+".retry", i), "is under ok too")
	}
}

func (r *report) checkOAuth2(key string, o OAuth2) {
	r.require(isHTTPURL(o.TokenURL), key+".token_url", urlRule)
	r.require(o.ClientID != "", key+".client_id", "is required")
	r.checkSecret(key+".client_secret", o.ClientSecret)
	for _, name := range []string{"client_id", "client_secret", "scope"} {
		_, given := o.Params[name]
		r.require(!given, key+".params."+name, "has a key of its own, beside params")
	}
}

func (r *report) checkHMAC(key string, h HMAC) {
	r.checkSecret(key+".key", h.Key)
	r.checkHeaders(key+".headers", h.Headers)
	r.require(h.Sign != "", key+".sign", `is required, as in "{unix}.{body}"`)
	r.require(!strings.Contains(h.Sign, `\n`), key+".sign", `has a \n, which is a line break only within double quotes`)
	r.checkTemplate(key+".sign", h.Sign, signing.Body)
	for name, template := range h.Headers {
		r.checkTemplate(key+".headers."+name, template, signing.Signature)
	}
	r.require(strings.Contains(strings.Join(slices.Collect(maps.Values(h.Headers)), " "), signing.Signature), key+".headers", "must have one with "+signing.Signature+" in it")
	r.checkChoice(key+".algorithm", h.Algorithm, slices.Sorted(maps.Keys(signing.Algorithms)))
	r.checkChoice(key+".encoding", h.Encoding, slices.Sorted(maps.Keys(signing.Encodings)))
}

func (r *report) checkTemplate(key, template, also string) {
	known := append(signing.Names(), also)
	for _, name := range regexp.MustCompile(`\{\s*[\w-]+\s*\}`).FindAllString(template, -1) {
		r.require(slices.Contains(known, name), key, "has "+name+", which is not one of "+strings.Join(known, ", "))
	}
}

func (r *report) checkChoice(key, chosen string, choices []string) {
	r.require(chosen == "" || slices.Contains(choices, chosen), key, "must be one of "+strings.Join(choices, ", "))
}
