package httprequest

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/config"
)

func TestPathGoesOutAsItWasGiven(t *testing.T) {
	t.Parallel()
	server := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusFound)
			return
		}
		_, _ = io.WriteString(w, r.RequestURI)
	})
	for path, want := range map[string]string{
		"/a%2Fb/c d": "/a%2Fb/c%20d", "/a%2fb/한": "/a%2fb/%ED%95%9C", "/a%3Fb/{c}|d;e=1": "/a%3Fb/%7Bc%7D%7Cd;e=1", "/a%2Fb?q=한 %26": "/a%2Fb?q=%ED%95%9C%20%26",
		"/a?signed={b}|c": "/a?signed={b}|c",
	} {
		for _, c := range []struct{ base, input, prefix string }{
			{"", fmt.Sprintf(`{"url":%q}`, server+path), ""},
			{"", fmt.Sprintf(`{"url":%q}`, server+"/x%2F가/y?to="+url.QueryEscape(path[1:])), "/x%2F%EA%B0%80"},
			{server + "/x%2F가", fmt.Sprintf(`{"endpoint":"shop","path":%q}`, path), "/x%2F%EA%B0%80"},
		} {
			kind := withLoopback()
			if c.base != "" {
				kind = withShop(config.Endpoint{URL: c.base})
			}
			if out, err := run(t.Context(), kind, c.input); err != nil || out.Body != c.prefix+want {
				t.Errorf("%s asked for %s (%v), want %s", c.input, out.Body, err, c.prefix+want)
			}
		}
	}
}

func TestCallThatGotItsSuccessIsNeverRepeated(t *testing.T) {
	t.Parallel()
	server := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(r.URL.Query().Get("name"), r.URL.Query().Get("value"))
		_, _ = io.WriteString(w, "plain text, and not much")
	})
	kind := withShop(config.Endpoint{URL: server, Idempotent: true})
	for query, c := range map[string][2]string{
		"?name=Content-Encoding&value=gzip": {"bad_reply permanent", "not the gzip"},
		"?name=Content-Length&value=999":    {"connection_lost unknown", "cut off"},
	} {
		for _, method := range []string{"POST", "PUT", "PATCH", "DELETE"} {
			_, err := run(t.Context(), kind, fmt.Sprintf(`{"endpoint":"shop","method":%q,"path":%q}`, method, query))
			testkind.WantPermanent(t, err, "outcome_unknown", "got 200", c[1])
		}
		_, err := run(t.Context(), kind, fmt.Sprintf(`{"endpoint":"shop","path":%q}`, query))
		testkind.Want(t, err, c[0])
	}
}

func TestTextIsReadAndWrittenInItsStatedCharset(t *testing.T) {
	t.Parallel()
	// These two bytes are also UTF-8, for the letter å.
	const korean, inEUCKR = "책", "\xc3\xa5"
	serve := func(status int, contentType, body string) string {
		return fmt.Sprintf(`{"url":%q}`, kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}))
	}
	for _, c := range []struct{ contentType, body, text, binary string }{
		{"text/html; charset=euc-kr", inEUCKR, korean, ""},
		{`application/problem+json;Charset="KS_C_5601-1987"`, inEUCKR, korean, ""},
		{"text/plain; charset=iso-8859-1", "caf\xe9", "café", ""},
		{"text/plain; charset=utf-16le", "h\x00i\x00", "hi", ""},
		{"text/plain; charset=unheard-of", "å", "å", ""},
		{"text/plain; charset=euc-kr", "\xff\xff", "", "\xff\xff"},
		{"image/png; charset=iso-8859-1", "\x89PNG", "", "\x89PNG"},
	} {
		if out, err := run(t.Context(), withLoopback(), serve(200, c.contentType, c.body)); err != nil || out.Body != c.text || string(out.Binary) != c.binary {
			t.Errorf("%s gives %q and %q, %v", c.contentType, out.Body, out.Binary, err)
		}
	}
	_, err := run(t.Context(), withLoopback(), serve(400, "text/plain; charset=euc-kr", inEUCKR))
	testkind.WantPermanent(t, err, "request_rejected", korean)

	input := fmt.Sprintf(`{"url":%q,"headers":{"content-type":"text/plain; charset=euc-kr"},"body":%%q}`, kit.Serve(t, mirror))
	if out, err := run(t.Context(), withLoopback(), fmt.Sprintf(input, korean)); err != nil || !strings.HasSuffix(out.Body, "|"+inEUCKR) {
		t.Errorf("the server got %q, %v", out.Body, err)
	}
	testkind.WantInvalid(t, withLoopback(), fmt.Sprintf(input, "🌊"), "body")
}

func TestSecretThatIsQuotedBackIsHiddenWhateverTheCharset(t *testing.T) {
	t.Parallel()
	const key = "clé-de-la-boutique"
	for charset, quoted := range map[string]string{"as it was sent": key, "in its charset": "cl\xe9-de-la-boutique"} {
		server := kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/plain; charset=iso-8859-1")
			_, _ = io.WriteString(w, "saw "+quoted)
		})
		out, err := run(t.Context(), withLoopback(), fmt.Sprintf(`{"url":%q,"headers":{"X-Api-Key":%q}}`, server, key))
		if err != nil || out.Body != "saw [secret]" {
			t.Errorf("%s: got %q, %v", charset, out.Body, err)
		}
	}
}

func TestNotModifiedIsDoneAndCookiesStayApart(t *testing.T) {
	t.Parallel()
	cookies := []string{"a=1; Expires=Fri, 01 Jan 2027 00:00:00 GMT", "b=2"}
	server := kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Set-Cookie"] = cookies
		w.WriteHeader(http.StatusNotModified)
	})
	out, err := run(t.Context(), withLoopback(), fmt.Sprintf(`{"url":%q,"headers":{"If-None-Match":"\"1\""}}`, server))
	if err != nil || out.Status != http.StatusNotModified || out.Headers["set-cookie"] != strings.Join(cookies, "\n") {
		t.Errorf("got %+v, %v", out, err)
	}
}

func TestCredentialsDoNotFollowARedirectToAnotherOrigin(t *testing.T) {
	t.Parallel()
	tell := func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		fmt.Fprint(w, r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"), r.Header.Get("Accept"), r.Header.Get("Idempotency-Key") != "")
	}
	first, other := kit.Serve(t, tell), kit.Serve(t, tell)
	for to, want := range map[string]string{first: "abctrue", other: "ctrue"} {
		out, err := run(t.Context(), withLoopback(), fmt.Sprintf(`{"url":%q,"headers":{"Authorization":"a","X-Api-Key":"b","Accept":"c"}}`, first+"?to="+to))
		if err != nil || out.Body != want {
			t.Errorf("got %q, %v; want %q", out.Body, err, want)
		}
	}
}
