package api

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
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// maxReplyBytes fits a buffered Lambda reply, even in base64.
const maxReplyBytes = 4_600_000

// call is one request.
type call struct {
	*server
	route route
	w     *replyWriter
	r     *http.Request
	ctx   context.Context
	// query holds at most one value for each name, in valid UTF-8.
	query url.Values
	role  roles
	keyID string
	// caller's Tenant is queue.AnyTenant unless the key is a tenant's. Pass it to every read.
	caller submit.Caller
}

// replyWriter knows whether it is too late to send an error.
type replyWriter struct {
	http.ResponseWriter
	begun bool
}

func (w *replyWriter) WriteHeader(status int) {
	w.begun = true
	w.ResponseWriter.WriteHeader(status)
}

func (w *replyWriter) Write(p []byte) (int, error) {
	w.begun = true
	return w.ResponseWriter.Write(p)
}

func (w *replyWriter) Flush() {
	w.begun = true
	_ = http.NewResponseController(w.ResponseWriter).Flush() // The next write reports a client that has left.
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// reply sends value as JSON.
func (c *call) reply(status int, value any) error { return c.send(status, "application/json", value) }

func (c *call) send(status int, mediaType string, value any) error {
	text, err := strictjson.Encode(value)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", mediaType)
	c.w.Header().Set("Content-Length", strconv.Itoa(len(text)+1))
	c.w.WriteHeader(status)
	_, _ = c.w.Write(append(text, '\n')) // Nobody is left to tell of a failure.
	return nil
}

func (c *call) noContent() error {
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

// baseURL is the API's public address, without a final slash.
func (c *call) baseURL() string {
	if configured := c.jobs.Settings.PublicURL; configured != "" {
		return strings.TrimSuffix(configured, "/")
	}
	scheme := "http://"
	if c.r.TLS != nil || c.r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https://"
	}
	return scheme + c.r.Host + strings.TrimSuffix(c.r.Header.Get("X-Forwarded-Prefix"), "/")
}

// log writes one line with the route, the key's id and the caller's trace.
func (c *call) log(level slog.Level, message string, attributes ...any) {
	attributes = append(attributes, "route", c.route.pattern)
	if c.keyID != "" {
		attributes = append(attributes, "key", c.keyID)
	}
	if c.caller.Trace != "" {
		attributes = append(attributes, "traceparent", c.caller.Trace)
	}
	slog.Log(c.ctx, level, message, attributes...)
}

func (c *call) readQuery() (err error) {
	if c.r.URL.RawQuery == "" {
		return nil
	}
	// Clients leave a semicolon unescaped, and net/url refuses it as a separator of old.
	if c.query, err = url.ParseQuery(strings.ReplaceAll(c.r.URL.RawQuery, ";", "%3B")); err != nil {
		return refuse(http.StatusBadRequest, "the query string is malformed: %v", err)
	}
	if c.route.anyQuery || c.route.pattern == "" {
		return nil
	}
	for name, values := range c.query {
		switch {
		case !slices.ContainsFunc(c.route.query, func(known parameter) bool { return known.name == name }):
			return job.Invalid(name, "is not a query parameter of this route")
		case slices.ContainsFunc(values, func(value string) bool { return value != values[0] }):
			return job.Invalid(name, "is given more than once")
		case !utf8.ValidString(values[0]):
			return job.Invalid(name, "is not valid UTF-8")
		}
	}
	return nil
}

// intQuery reads a whole number from least to most.
func (c *call) intQuery(name string, byDefault, least, most int) (int, error) {
	text := c.query.Get(name)
	if text == "" {
		return byDefault, nil
	}
	number, err := strconv.Atoi(text)
	if err != nil || number < least || number > most {
		return 0, job.Invalid(name, "must be a whole number from %d to %d", least, most)
	}
	return number, nil
}

// durationQuery reads a duration that is not negative. It is zero if absent.
func (c *call) durationQuery(name string) (time.Duration, error) {
	var span job.Duration
	if err := span.UnmarshalText([]byte(cmp.Or(c.query.Get(name), "0"))); err != nil {
		return 0, job.Invalid(name, "%v", err)
	}
	if span < 0 {
		return 0, job.Invalid(name, "must not be negative")
	}
	return time.Duration(span), nil
}

// tenantFilter gives the tenant that a read is narrowed to, or queue.AnyTenant.
// To a tenant's key, no other tenant exists.
func (c *call) tenantFilter(named string) (string, error) {
	if c.caller.Tenant != queue.AnyTenant && named != "" && named != c.caller.Tenant {
		return "", refuse(http.StatusNotFound, "there is no such tenant")
	}
	return cmp.Or(c.caller.Tenant, named), submit.CheckText("tenant", named, submit.MaxTenantBytes)
}

// idempotencyKey gives the Idempotency-Key header or the body's field. They must not differ.
func (c *call) idempotencyKey(inBody string) (string, error) {
	header := c.r.Header.Get("Idempotency-Key")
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
