package httprequest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

// mirror answers with the request on one line.
func mirror(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header()["X-Seen"] = []string{"a", "b"}
	fmt.Fprintf(w, "%s %s|%s|%s|%s", r.Method, r.RequestURI, r.Header.Get("Idempotency-Key"), r.Header.Get("Content-Type"), body)
}

func withLoopback() job.Definition {
	return New(nil, outbound.Guarded([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}), nil)
}

// withShop allows no private address: an endpoint needs no allowance.
func withShop(shop config.Endpoint) job.Definition {
	return New(map[string]config.Endpoint{"shop": shop}, outbound.Guarded(nil), new(secret.Resolver))
}

// result is a job's, with the content of its file.
type result struct {
	output
	Body, Saved string
	HasBody     bool
}

func run(ctx context.Context, kind job.Definition, input string) (out result, err error) {
	attempt := &jobtest.Run{}
	text, err := kind.Untyped().Run(ctx, attempt, []byte(input))
	if err == nil {
		err = json.Unmarshal(text, &out)
	}
	out.Saved, out.HasBody = string(attempt.Saved), strings.Contains(string(text), `"body`)
	if out.output.Body != nil {
		out.Body = *out.output.Body
	}
	return out, err
}

func get(ctx context.Context, url string) (result, error) {
	return run(ctx, withLoopback(), fmt.Sprintf(`{"url": %q}`, url))
}

func TestMethodAndTypeFollowTheBody(t *testing.T) {
	t.Parallel()
	url := kit.Serve(t, mirror)
	for fields, want := range map[string]string{
		`"body": null`:                          "GET /|ID||",
		`"body": {"n":12345678901234567890}`:    `POST /|ID|application/json|{"n":12345678901234567890}`,
		`"body": "한 \"줄\"", "method": "put"`:    `PUT /|ID|text/plain; charset=utf-8|한 "줄"`,
		`"method": "DELETE"`:                    "DELETE /|ID||",
		`"headers": {"idempotency-key": "own"}`: "GET /|own||",
		`"body": "a=1", "headers": {"content-type": "application/x-www-form-urlencoded"}`: "POST /|ID|application/x-www-form-urlencoded|a=1",
	} {
		out, err := run(t.Context(), withLoopback(), fmt.Sprintf(`{"url": %q, %s}`, url, fields))
		if out.Body != strings.Replace(want, "ID", jobtest.JobID, 1) || out.Status != http.StatusOK || out.Headers["x-seen"] != "a, b" {
			t.Errorf("%s: got %+v, %v", fields, out, err)
		}
	}
}

func TestBadInputIsRefusedAtSubmit(t *testing.T) {
	t.Parallel()
	kind := withShop(config.Endpoint{
		URL: "http://shop.invalid", Headers: map[string]string{"X-Account": "1"}, SecretHeaders: map[string]config.Secret{"X-Key": {Env: "KEY"}},
	})
	const url = `"url": "https://example.com", `
	for fields, field := range map[string]string{
		``: "url", `"url": "ftp://example.com"`: "url", url + `"endpoint": "shop"`: "url", url + `"path": "/a"`: "path",
		url + `"method": "head", "save_file": true`:                             "save_file",
		url + `"method": "TRACE"`:                                               "method",
		url + `"headers": {"a b": "c"}`:                                         "headers",
		url + `"headers": {"A": "b\r\nC: d"}`:                                   "headers.A",
		url + `"headers": {"A": "1", "a": "2"}`:                                 "headers.A",
		url + `"headers": {"host": "other"}`:                                    "headers.host",
		url + `"headers": {"A": "` + strings.Repeat("x", maxHeaderBytes) + `"}`: "headers",
		`"endpoint": "shop", "headers": {"x-key": "mine"}`:                      "headers.x-key",
		`"endpoint": "shop", "headers": {"X-Account": "2"}`:                     "headers.X-Account",
	} {
		testkind.WantInvalid(t, kind, "{"+fields+"}", field)
	}
	if refusal := testkind.WantInvalid(t, withLoopback(), `{"endpoint": "shop"}`, "endpoint"); !strings.Contains(refusal, "endpoints") {
		t.Errorf("%v does not name the configuration's key", refusal)
	}
}

func TestStatusDecidesWhatFollows(t *testing.T) {
	t.Parallel()
	url := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Retry-After", "7")
		http.Error(w, "the\nreason", status)
	})
	for status, outcome := range map[string]string{
		"400": "request_rejected permanent", "404": "request_rejected permanent", "408": "service_unavailable retry",
		"429": "rate_limited retry", "500": "service_unavailable retry", "503": "service_unavailable retry",
		"502": "service_unavailable unknown", "504": "service_unavailable unknown",
	} {
		_, err := get(t.Context(), url+"/"+status)
		testkind.Want(t, err, outcome)
		verdict, _ := errors.AsType[*handler.Verdict](err)
		if !verdict.Permanent && verdict.Wait != 7*time.Second || !strings.Contains(err.Error(), status) || !strings.HasSuffix(err.Error(), "the reason") {
			t.Errorf("%s: got %+v", status, verdict)
		}
	}
	_, err := run(t.Context(), withShop(config.Endpoint{}), fmt.Sprintf(`{"url": %q}`, url))
	testkind.Want(t, err, "address_refused permanent")
}

func TestRedirectNeverDropsTheBodySilently(t *testing.T) {
	t.Parallel()
	url := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if status, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
			http.Redirect(w, r, "/"+r.URL.RawQuery, status)
		} else if r.URL.Path == "/down" {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			mirror(w, r)
		}
	})
	for path, outcome := range map[string]string{
		"/301?up": "bad_redirect permanent", "/302?up": "bad_redirect permanent", "/303?up": "done", "/307?up": "done",
		"/303?down": "service_unavailable unknown",
	} {
		out, err := run(t.Context(), withLoopback(), fmt.Sprintf(`{"url": %q, "body": "kept"}`, url+path))
		if testkind.Want(t, err, outcome); strings.HasSuffix(out.Body, "kept") != (path == "/307?up") {
			t.Errorf("%s: got %q", path, out.Body)
		}
	}
	_, err := get(t.Context(), url+"/301?up")
	testkind.Want(t, err, "done")
}

func TestReplyIsWholeInTheResultOrWholeInTheFile(t *testing.T) {
	t.Parallel()
	long, longest := strings.Repeat("한", maxBodyBytes), strings.Repeat("x", maxBodyBytes)
	url := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/csv")
		if r.URL.Query().Has("cut") {
			w.Header().Set("Content-Length", "10000000")
		}
		_, _ = io.WriteString(w, map[string]string{"/long": long, "/longest": longest, "/binary": "\x89PNG", "/short": "half"}[r.URL.Path])
		for r.URL.Path == "/endless" && r.Context().Err() == nil {
			_, _ = io.WriteString(w, long)
		}
	})
	if out, err := get(t.Context(), url+"/long"); out.HasBody || out.Saved != long || out.Bytes != int64(len(long)) || out.ContentType != "text/csv" {
		t.Errorf("long: %d bytes in the body and %d in the file, %v", len(out.Body), len(out.Saved), err)
	}
	if out, err := get(t.Context(), url+"/longest"); out.Body != longest || out.File != nil {
		t.Errorf("longest: %d bytes, %v", len(out.Body), err)
	}
	if out, err := get(t.Context(), url+"/binary"); string(out.Binary) != "\x89PNG" || out.Body != "" {
		t.Errorf("binary: %+v, %v", out, err)
	}
	for path, outcome := range map[string]string{"/short?cut": "connection_lost unknown", "/long?cut": "connection_lost unknown", "/endless": "reply_too_large permanent"} {
		_, err := get(t.Context(), url+path)
		testkind.Want(t, err, outcome)
	}
}

func TestOnlyWhatBearsRepeatingIsRepeatedByDefault(t *testing.T) {
	t.Parallel()
	kind := New(map[string]config.Endpoint{"plain": {}, "careful": {Idempotent: true}}, outbound.Guarded(nil), nil).Untyped()
	for input, want := range map[string]job.IfLost{
		`{"url": "u"}`: "retry", `{"url": "u", "method": "put", "body": 1}`: "retry", `{"endpoint": "plain", "method": "DELETE"}`: "retry",
		`{"url": "u", "body": 1}`: "fail", `{"url": "u", "method": "patch"}`: "fail", `{"endpoint": "plain", "method": "POST"}`: "fail",
		`{"endpoint": "careful", "method": "POST"}`: "retry", `{"url": "u", "method": "(from a parent)"}`: "fail", `"(from a parent)"`: "fail",
	} {
		if got := kind.IfLost([]byte(input)); got != want {
			t.Errorf("%s: if_lost is %s, want %s", input, got, want)
		}
	}
}

func TestCancelStopsTheCall(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	_, err := get(ctx, kit.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	testkind.Want(t, err, "connection_lost unknown")
}
