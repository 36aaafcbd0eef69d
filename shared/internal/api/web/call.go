package web

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// MaxReplyBytes fits a buffered Lambda reply, even in base64.
const MaxReplyBytes = 4_600_000

// Call is one request.
type Call struct {
	*server
	route Route
	W     *replyWriter
	R     *http.Request
	Ctx   context.Context
	// Query holds at most one value for each name, in valid UTF-8.
	Query url.Values
	Role  Roles
	KeyID string
	// Caller's Tenant is store.AnyTenant unless the key is a tenant's. Pass it to every read.
	Caller submit.Caller
}

// Reply sends value as JSON.
func (c *Call) Reply(status int, value any) error { return c.send(status, "application/json", value) }

func (c *Call) send(status int, mediaType string, value any) error {
	text, err := strictjson.Encode(value)
	if err != nil {
		return err
	}
	c.W.Header().Set("Content-Type", mediaType)
	c.W.Header().Set("Content-Length", strconv.Itoa(len(text)+1))
	c.W.WriteHeader(status)
	_, _ = c.W.Write(append(text, '\n')) // Nobody is left to tell of a failure.
	return nil
}

// NoContent sends a 204.
func (c *Call) NoContent() error {
	c.W.WriteHeader(http.StatusNoContent)
	return nil
}

// BaseURL is the API's public address, without a final slash.
func (c *Call) BaseURL() string { return c.baseURL(c.R) }

func (s *server) baseURL(r *http.Request) string {
	if configured := s.PublicURL; configured != "" {
		return strings.TrimSuffix(configured, "/")
	}
	scheme := "http://"
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https://"
	}
	return scheme + r.Host + strings.TrimSuffix(r.Header.Get("X-Forwarded-Prefix"), "/")
}

// Log writes one line with the route, the key's id and the caller's trace.
func (c *Call) Log(level slog.Level, message string, attributes ...any) {
	attributes = append(attributes, "route", c.route.Pattern)
	if c.KeyID != "" {
		attributes = append(attributes, "key", c.KeyID)
	}
	if c.Caller.Trace != "" {
		attributes = append(attributes, "traceparent", c.Caller.Trace)
	}
	slog.Log(c.Ctx, level, message, attributes...)
}

func (c *Call) readQuery() (err error) {
	if c.R.URL.RawQuery == "" {
		return nil
	}
	// Clients leave a semicolon unescaped, and net/url refuses it as a separator of old.
	if c.Query, err = url.ParseQuery(strings.ReplaceAll(c.R.URL.RawQuery, ";", "%3B")); err != nil {
		return Refuse(http.StatusBadRequest, "the query string is malformed: %v", err)
	}
	if c.route.AnyQuery || c.route.Pattern == "" {
		return nil
	}
	for name, values := range c.Query {
		switch {
		case !slices.ContainsFunc(c.route.Query, func(known Parameter) bool { return known.Name == name }):
			return job.Invalid(name, "is not a query parameter of this route")
		case slices.ContainsFunc(values, func(value string) bool { return value != values[0] }):
			return job.Invalid(name, "is given more than once")
		case !utf8.ValidString(values[0]):
			return job.Invalid(name, "is not valid UTF-8")
		}
	}
	return nil
}

// IntQuery reads a whole number from least to most.
func (c *Call) IntQuery(name string, byDefault, least, most int) (int, error) {
	text := c.Query.Get(name)
	if text == "" {
		return byDefault, nil
	}
	number, err := strconv.Atoi(text)
	if err != nil || number < least || number > most {
		return 0, job.Invalid(name, "must be a whole number from %d to %d", least, most)
	}
	return number, nil
}

// FlagQuery reads true or false, in any case, since Python writes True.
func (c *Call) FlagQuery(name string) (bool, error) {
	text := strings.ToLower(c.Query.Get(name))
	if c.Query.Has(name) && text != "true" && text != "false" {
		return false, job.Invalid(name, "must be true or false")
	}
	return text == "true", nil
}

// NumberQuery reads a number, or gives nil if it is absent.
func (c *Call) NumberQuery(name string) (*float64, error) {
	if !c.Query.Has(name) {
		return nil, nil
	}
	number, err := strconv.ParseFloat(c.Query.Get(name), 64)
	if err != nil {
		return nil, job.Invalid(name, "must be a number such as 2.50")
	}
	return &number, nil
}

// DurationQuery reads a duration that is not negative. It is zero if absent.
func (c *Call) DurationQuery(name string) (time.Duration, error) {
	var span job.Duration
	if err := span.UnmarshalText([]byte(cmp.Or(c.Query.Get(name), "0"))); err != nil {
		return 0, job.Invalid(name, "%v", err)
	}
	if span < 0 {
		return 0, job.Invalid(name, "must not be negative")
	}
	return time.Duration(span), nil
}

// TenantFilter gives the tenant that a read is narrowed to, or store.AnyTenant.
// To a tenant's key, no other tenant exists.
func (c *Call) TenantFilter(named string) (string, error) {
	if c.Caller.Tenant != store.AnyTenant && named != "" && named != c.Caller.Tenant {
		return "", Refuse(http.StatusNotFound, "there is no such tenant")
	}
	return cmp.Or(c.Caller.Tenant, named), submit.CheckText("tenant", named, submit.MaxTenantBytes)
}

// InScope reports whether a job or batch that the caller can see came from the caller's
// scope. byTenant says that a tenant's key submitted it.
func (c *Call) InScope(byTenant bool) bool { return byTenant == (c.Caller.Tenant != store.AnyTenant) }

// IdempotencyKey gives the Idempotency-Key header or the body's field. They must not differ.
func (c *Call) IdempotencyKey(inBody string) (string, error) {
	header := c.R.Header.Get("Idempotency-Key")
	if header != "" && inBody != "" && header != inBody {
		return "", job.Invalid("idempotency_key", "differs from the Idempotency-Key header")
	}
	key := cmp.Or(inBody, header)
	return key, submit.CheckText("idempotency_key", key, submit.MaxKeyBytes)
}

// traceparent gives a W3C traceparent header if it is valid, and else nothing.
func traceparent(header string) string {
	parts := strings.Split(header, "-")
	if len(parts) != 4 || parts[0] == "ff" {
		return ""
	}
	for i, digits := range []int{2, 32, 16, 2} {
		allZero := digits > 2 && strings.Trim(parts[i], "0") == ""
		if len(parts[i]) != digits || strings.Trim(parts[i], "0123456789abcdef") != "" || allZero {
			return ""
		}
	}
	return header
}

// LogSubmit writes the line by which a job is traced to its request.
func (c *Call) LogSubmit(submitted queue.Submitted, sent queue.NewJob) {
	c.Log(slog.LevelInfo, "job submitted", "job", submitted.ID, "kind", sent.Kind, "queue", sent.Queue, "tenant", sent.Tenant, "repeated", submitted.Repeated)
}
