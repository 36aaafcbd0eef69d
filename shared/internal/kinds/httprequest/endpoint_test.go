package httprequest

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

const token = "hush/hush+hush"

func shopAt(t *testing.T, url string) config.Endpoint {
	t.Setenv("SHOP_AUTHORIZATION", "Bearer "+token)
	return config.Endpoint{URL: url, SecretHeaders: map[string]config.Secret{"Authorization": {Env: "SHOP_AUTHORIZATION"}}}
}

func TestDocumentedExampleCallsTheEndpoint(t *testing.T) {
	url := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer "+token {
			mirror(w, r)
		}
	})
	out, err := run(t.Context(), withShop(shopAt(t, url+"/api")), string(kit.ExampleInput(t, "reference/kinds-messaging.md", "http.request")))
	if want := "POST /api/orders/1042/ship?notify=true|" + jobtest.JobID + `|application/json|{"carrier": "CJ대한통운"}`; out.Body != want {
		t.Errorf("got %q, %v", out.Body, err)
	}
}

func TestPathGoesUnderTheEndpoint(t *testing.T) {
	t.Parallel()
	url := kit.Serve(t, mirror)
	for _, c := range []struct{ base, path, want string }{
		{"/api", "", "/api"},
		{"/api/", "/a/", "/api/a/"},
		{"/api", "messages:send", "/api/messages:send"},
		{"", "@other.invalid/a", "/@other.invalid/a"},
		{"/a%2Fb", "/c%2Fd e", "/a%2Fb/c%2Fd%20e"},
		{"/api?v=1", "?next=http://a/b", "/api?v=1&next=http://a/b"},
	} {
		out, err := run(t.Context(), withShop(config.Endpoint{URL: url + c.base}), fmt.Sprintf(`{"endpoint": "shop", "path": %q}`, c.path))
		if !strings.HasPrefix(out.Body, "GET "+c.want+"|") {
			t.Errorf("%+v: got %q, %v", c, out.Body, err)
		}
	}
}

var escapes = []string{"..", "/a/../..", "/%2e%2E/a", "/a%2f..%2f..", "/..;/a", `/a\..\..`, "/%252e%252e", "//other.invalid", "http://other.invalid", "/a#b", "/a\nb"}

func TestPathCannotLeaveTheEndpoint(t *testing.T) {
	t.Parallel()
	kind := withShop(config.Endpoint{URL: kit.Serve(t, mirror) + "/api?account=1"})
	for _, escape := range escapes {
		testkind.WantInvalid(t, kind, fmt.Sprintf(`{"endpoint": "shop", "path": %q}`, escape), "path")
	}
	for _, query := range []string{"?account=2", "?%61ccount=2", "?a=1;account=2"} {
		_, err := run(t.Context(), kind, fmt.Sprintf(`{"endpoint": "shop", "path": %q}`, query))
		testkind.Want(t, err, "invalid_input permanent")
	}
}

func FuzzPath(f *testing.F) {
	for _, seed := range append(escapes, "a/./b?c=d") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		if _, err := parsePath(given); err != nil {
			return
		}
		joined, _ := join(url.URL{Scheme: "https", Host: "shop.invalid", Path: "/api"}, given)
		if got, err := url.Parse(joined); err != nil || got.Host != "shop.invalid" || !strings.HasPrefix(path.Clean(got.Path)+"/", "/api/") {
			t.Errorf("%q leads to %s, %v", given, joined, err)
		}
	})
}

func TestSecretsStayOutOfResultsAndErrors(t *testing.T) {
	base := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		quoted := fmt.Sprint(r.Header["Authorization"], r.RequestURI, " ", path.Base(r.URL.Path), " ", url.QueryEscape(token), " ", strings.ReplaceAll(token, "/", `\/`))
		w.Header().Set("X-Echo", quoted)
		w.Header().Set("Set-Cookie", "session=hush")
		status, _ := strconv.Atoi(r.Header.Get("X-Status"))
		if status == http.StatusPartialContent { // the limit falls inside the token
			quoted = strings.Repeat("x", maxBodyBytes-6) + token
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, quoted)
	})
	shop := shopAt(t, "")
	shop.SecretURL.Env = "SHOP_URL"
	t.Setenv("SHOP_URL", base+"/services/hush0123456789")
	for _, status := range []string{"200", "206", "401", "503"} {
		out, err := run(t.Context(), withShop(shop), `{"endpoint": "shop", "headers": {"X-Status": "`+status+`"}}`)
		if got := fmt.Sprint(out.Headers, out.Body, out.Saved, err); strings.Contains(got, "hush") || !strings.Contains(got, "[secret]") {
			t.Errorf("%s: got …%s", status, got[max(len(got)-300, 0):])
		}
	}
}

func TestSecretsAreFoundWhereverAStreamIsDivided(t *testing.T) {
	t.Parallel()
	var hidden secrets
	hidden.addHeader("Bearer hush-hush/0123")
	hidden.add("0123-and-more")
	pieces := []string{"Bearer ", "hush-hush/0123", `hush-hush\/0123`, "-and-more", "hush", " ", "0123"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var text string
		for range 12 {
			text += pieces[random.IntN(len(pieces))]
		}
		var whole, cut strings.Builder
		kit.Check(t, hidden.copy(&whole, iotest.OneByteReader(strings.NewReader(text))))
		err := hidden.copy(&cut, io.MultiReader(strings.NewReader(text[:random.IntN(len(text))]), iotest.ErrReader(io.ErrUnexpectedEOF)))
		if want := hidden.redact(text); whole.String() != want || !strings.HasPrefix(want, cut.String()) || err == nil {
			t.Fatalf("%q gives %q, and %q (%v) when cut; want %q", text, &whole, &cut, err, want)
		}
	}
}

func TestJobsOwnCredentialsStayOutOfItsResultAndError(t *testing.T) {
	t.Parallel()
	url := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		http.Error(w, fmt.Sprint(r.Header["Authorization"], r.Header["X-Api-Key"], r.Header["X-Order"], r.URL.RawQuery), status)
	})
	for _, status := range []string{"200", "401"} {
		out, err := run(t.Context(), withLoopback(), `{"url": "`+url+`/`+status+`?access_token=hush-in-the-query",
			"headers": {"authorization": "Bearer hush-in-a-header", "X-API-Key": "hush-in-another", "X-Order": "order-number-1042"}}`)
		if got := fmt.Sprint(out.Body, err); strings.Contains(got, "hush") || !strings.Contains(got, "order-number-1042") {
			t.Errorf("%s: got %s", status, got)
		}
	}
}

func TestEndpointsRedirectIsNotFollowed(t *testing.T) {
	elsewhere := kit.Serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the secret header went elsewhere") })
	url := kit.Serve(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP)
	_, err := run(t.Context(), withShop(shopAt(t, url)), `{"endpoint": "shop"}`)
	testkind.Want(t, err, "bad_redirect permanent")
}

func TestMissingOrMalformedSecretFailsBeforeTheCall(t *testing.T) {
	kind := withShop(config.Endpoint{SecretURL: config.Secret{Env: "SHOP_URL"}})
	for value, outcome := range map[string]string{"": "secret_unavailable retry", "hush": "endpoint_invalid permanent"} {
		t.Setenv("SHOP_URL", value)
		_, err := run(t.Context(), kind, `{"endpoint": "shop"}`)
		if testkind.Want(t, err, outcome); strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v", err)
		}
	}
}
