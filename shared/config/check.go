package config

import (
	"errors"
	"fmt"
	"math"
	"net/mail"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/stores/storekey"
	"github.com/sluiceq/sluice/shared/internal/platform/wallclock"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	nameRule    = "must be 1 to 64 lower-case letters, digits, - or _, and start with a letter or digit"
	patternRule = `a name is no pattern: write it out, or use "*" alone for every other`
	urlRule     = "must be an http:// or https:// URL, with any special characters of a password percent-encoded"

	lowerCase = "abcdefghijklmnopqrstuvwxyz"
	upperCase = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits    = "0123456789"
)

// builtInQueues hold jobs other than LLM calls, so no provider can have their names.
var builtInQueues = []string{"echo", "image", "video", "email", "http", "lambda", "webhook", "batch"}

func madeOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }

func isName(name string) bool {
	return len(name) <= 64 && madeOf(name, lowerCase+digits+"_-") && madeOf(name[:1], lowerCase+digits)
}

func isHTTPURL(text string) bool {
	parsed, err := url.Parse(text)
	// With a bare # in its password, a URL can parse and lead to another host.
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Hostname() != "" && !strings.Contains(parsed.Fragment, "@")
}

// isOrigin accepts only what a browser sends, since origins are compared as text.
func isOrigin(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || strings.Contains(text, "*") {
		return false
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme]
	return text == parsed.Scheme+"://"+strings.TrimSuffix(strings.ToLower(parsed.Host), defaultPort)
}

// checkFile checks what a value's type does not. No message quotes a URL or a
// header's value, which may be a secret that was pasted in by mistake.
func (r *report) checkFile(f File, hasLLMURL bool) {
	for i, origin := range f.CORSOrigins {
		r.require(origin == "*" || isOrigin(origin), itemKey("cors_origins", i),
			"must be an origin such as https://app.example.com: in lower case, with no path, final slash, wildcard or default port")
	}
	for name, limits := range f.Queues {
		r.checkHours("queues."+name+".hours", limits.Hours)
		_, isProvider := f.Providers[name]
		r.require(isName(name), "queues."+name, "the name "+nameRule)
		r.require(!isProvider, "queues."+name, "is also a provider; set its limits under providers."+name)
	}
	for name, provider := range f.Providers {
		r.checkProvider(name, provider)
	}
	for name, steps := range f.Models {
		r.require(len(steps) > 0, "models."+name, "must list at least one provider")
		for i, step := range steps {
			key := itemKey("models."+name, i) + ".provider"
			if _, defined := f.Providers[step.Provider]; step.Provider == llmProvider {
				r.require(defined || hasLLMURL, key, "names llm, but LLM_URL is not set and providers has no llm")
			} else if !defined {
				r.add(key, "must name one of providers, not %q", step.Provider)
			}
		}
	}
	for name, endpoint := range f.Endpoints {
		r.checkEndpoint("endpoints."+name, endpoint, f)
	}
	for name, store := range f.Stores {
		r.checkStore(name, store)
	}
	for name, function := range f.Functions {
		r.require(madeOf(function, lowerCase+upperCase+digits+"-_.:$"), "functions."+name, "must be a Lambda function's name or ARN")
	}
	r.checkEmail(f.Email)
	if f.Alerts != (Alerts{}) {
		r.checkAddress("alerts", f.Alerts.URL, f.Alerts.SecretURL)
	}
}

func (r *report) checkProvider(name string, p Provider) {
	key := "providers." + name
	r.require(isName(name), key, "the name "+nameRule)
	r.require(!slices.Contains(builtInQueues, name), key, "is the name of a built-in queue; choose another")
	r.require(isHTTPURL(p.URL), key+".url", urlRule)
	r.checkVariableName(key+".api_key_env", p.APIKeyEnv)
	r.require(p.APIKeyHeader == "" || httpguts.ValidHeaderFieldName(p.APIKeyHeader), key+".api_key_header", "is not a valid header name")
	r.checkHeaders(key+".headers", p.Headers)
	r.checkHours(key+".hours", p.Hours)
	for model, price := range p.Prices {
		r.checkPrice(key+".prices."+model, model, price)
	}
	if p.Batch != nil {
		r.require(p.Batch.Share() > 0 && p.Batch.Share() <= 1, key+".batch.discount", "must be from 0 to under 1, such as 0.5 for half price")
		r.require(time.Duration(p.Batch.Poll) <= time.Hour, key+".batch.poll", "must be at most 1h")
	}
	for i, wording := range p.Wordings {
		r.checkWording(itemKey(key+".wordings", i), wording)
	}
	for field, timeout := range map[string]job.Duration{
		"timeout": p.Timeout, "connect_timeout": p.ConnectTimeout, "chunk_timeout": p.ChunkTimeout,
	} {
		r.require(time.Duration(timeout) <= handler.MaxTimeout, key+"."+field, "must be at most "+job.Duration(handler.MaxTimeout).String())
	}
}

const (
	// maxPricedName is under the length to which usage cuts a model's name.
	maxPricedName = 190
	// minPrice keeps out the prices for one token that some lists give.
	minPrice, maxPrice = 0.001, 100_000
)

func (r *report) checkPrice(key, model string, p Price) {
	r.require(len(model) <= maxPricedName, key, fmt.Sprintf("the name must be at most %d bytes long", maxPricedName))
	r.require(model == AnyModel || !strings.Contains(model, AnyModel), key, patternRule)
	r.require(p.Input != nil, key+".input", "is required: US dollars for a million tokens, or 0 if they are free")
	for field, price := range map[string]*float64{"input": p.Input, "cached_input": p.CachedInput, "output": p.Output} {
		r.require(price == nil || *price >= 0 && *price <= maxPrice && math.Round(*price*1e6)/1e6 == *price && (*price == 0 || *price >= minPrice), key+"."+field,
			fmt.Sprintf("must be US dollars for a million tokens: 0, or from %v to %d with at most six decimals", minPrice, maxPrice))
	}
}

// What a Wording may mean. Only the first few have a wait.
var (
	waitingMeanings = []string{"rate_limited", "put_off", "overloaded", "provider_error"}
	finishMeanings  = []string{"reply_cut", "bad_reply"}
	refusalMeanings = slices.Concat(waitingMeanings, finishMeanings, []string{
		"no_credit", "request_too_large", "model_not_found", "not_supported", "provider_forbidden",
		"bad_request", "context_too_long", "content_filtered", "provider_auth",
	})
)

func (r *report) checkWording(key string, w Wording) {
	ofRefusal, meanings := w.Status != 0 || w.Code != "" || w.Says != "", refusalMeanings
	r.require(ofRefusal != (w.FinishReason != ""), key, "needs either some of status, code and says, or finish_reason")
	if w.FinishReason != "" {
		meanings = finishMeanings
	}
	r.require(slices.Contains(meanings, w.Means), key+".means", "must be one of "+strings.Join(meanings, ", "))
	r.require(w.Status == 0 || w.Status >= 300 && w.Status <= 599, key+".status", "must be from 300 to 599; for an error within a 200, leave it out")
	r.require(w.Wait == 0 || slices.Contains(waitingMeanings, w.Means), key+".wait", "goes only with "+strings.Join(waitingMeanings, ", "))
}

func (r *report) checkHours(key string, h Hours) {
	if h == (Hours{}) {
		return
	}
	_, err := wallclock.ReadHours(h.From, h.To, h.Timezone)
	if fault, ok := errors.AsType[*job.FieldError](err); ok {
		r.add(key+"."+fault.Field, "%s", fault.Message)
	}
}

func (r *report) checkStore(name string, s Store) {
	key := "stores." + name
	r.require(isName(name), key, "the name "+nameRule)
	r.require((s.Bucket == "") != (s.Folder == ""), key, "needs either bucket or folder")
	r.require(s.Bucket == "" || madeOf(s.Bucket, lowerCase+upperCase+digits+"-_."), key+".bucket", "must be a bucket's name, not its URL or ARN")
	r.require(s.Region == "" || s.Bucket != "" && madeOf(s.Region, lowerCase+digits+"-"), key+".region", "must be a bucket's region, such as ap-northeast-2")
	r.require(!strings.HasPrefix(s.Folder, "~"), key+".folder", "has a ~, which is not expanded: write the path out")
	r.require(s.PublicURL == "" || isHTTPURL(s.PublicURL) && !strings.ContainsAny(s.PublicURL, "?#"), key+".public_url", urlRule+", without a query")
	// IAM would read these as patterns, and grant more than the prefix.
	r.require(len(s.Prefix) <= storekey.MaxPrefixBytes && !strings.ContainsAny(s.Prefix, "*?$"), key+".prefix",
		fmt.Sprintf("must be at most %d bytes, with no *, ? or $", storekey.MaxPrefixBytes))
	if prefix := s.Root(); prefix != "" {
		if err := storekey.Check(strings.TrimSuffix(prefix, "/")); err != nil {
			r.add(key+".prefix", "%v", err)
		}
	}
}

func (r *report) checkAddress(key, plain string, secret Secret) {
	r.require((plain == "") != (secret == Secret{}), key, "needs either url or secret_url")
	r.require(plain == "" || isHTTPURL(plain), key+".url", urlRule)
	r.checkVariableName(key+".secret_url.env", secret.Env)
}

func (r *report) checkHeaders(key string, headers map[string]string) {
	for name, value := range headers {
		r.require(httpguts.ValidHeaderFieldName(name), key+"."+name, "is not a valid header name")
		r.require(httpguts.ValidHeaderFieldValue(value), key+"."+name, "must be one line without control characters")
	}
}

func (r *report) checkVariableName(key, name string) {
	r.require(name == "" || madeOf(name, upperCase+lowerCase+digits+"_"), key,
		"must be the name of an environment variable, such as MY_API_KEY, without $ and not its value")
}

func (r *report) checkEmail(e Email) {
	for i, sender := range e.Senders {
		if strings.HasPrefix(sender, "@") {
			sender = "anyone" + sender
		}
		parsed, err := mail.ParseAddress(sender)
		r.require(err == nil && parsed.Address == sender, itemKey("email.senders", i),
			`must be a bare address such as news@example.com, or a domain such as "@example.com"`)
	}
	smtp := e.SMTP
	if smtp == (SMTP{}) {
		return
	}
	_, err := netip.ParseAddr(smtp.Host)
	r.require(err == nil || madeOf(smtp.Host, lowerCase+upperCase+digits+"-_."), "email.smtp.host", "must be a host's name or address, without a port")
	r.require(smtp.Port <= 65535, "email.smtp.port", "must be at most 65535")
	r.require(slices.Contains([]string{"", "starttls", "implicit", "none"}, smtp.TLS), "email.smtp.tls", "must be starttls, implicit or none")
	r.require((smtp.Username == "") == (smtp.Password == Secret{}), "email.smtp", "needs both username and password, or neither")
	r.checkVariableName("email.smtp.password.env", smtp.Password.Env)
}
