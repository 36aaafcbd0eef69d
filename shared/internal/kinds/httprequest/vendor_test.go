package httprequest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/text/encoding/korean"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

const post = `{"endpoint": "shop", "body": {}}`

func TestCodeInTheBodyDecidesTheOutcome(t *testing.T) {
	t.Parallel()
	inEUCKR := kit.Must(korean.EUCKR.NewEncoder().String(`{"head": {"code": "성공"}}`))
	padding := `, "list": "` + strings.Repeat("x", maxBodyBytes) + `"}`
	for _, c := range []struct {
		status            int
		body, input, want string
	}{
		{200, `{"head": {"code": "0000"}}`, post, "done"},
		{200, "\ufeff{\r\n \"head\": {\"code\": 0}\r\n}", post, "done"},
		{200, `{"head": {"code": true}}`, post, "done"},
		{201, inEUCKR, post, "done"},
		{204, ``, post, "done"},
		{200, `{"head": {"code": "9999"}}`, post, "service_unavailable retry"},
		{400, `{"head": {"code": "9999"}}`, post, "service_unavailable retry"},
		{502, `{"head": {"code": "9999"}}`, post, "service_unavailable unknown"},
		{400, `{"head": {"code": "0000"}}`, post, "request_rejected permanent"},
		{200, `{"head": {"code": "3018"}}`, post, "request_rejected permanent"},
		{200, `{"head": {"code": false}}`, post, "request_rejected permanent"},
		{200, `{"head": {"code": "3018"}` + padding, post, "request_rejected permanent"},
		{200, `{"head": {}}`, post, "outcome_unknown permanent"},
		{200, ``, post, "outcome_unknown permanent"},
		{200, `<html>Back soon</html>`, post, "outcome_unknown permanent"},
		{200, `<html>Back soon</html>`, `{"endpoint": "shop"}`, "bad_reply permanent"},
		{200, `%PDF-1.7`, `{"endpoint": "shop", "save_file": true}`, "done"},
		{200, `{"head": {"code": "3018"}}`, `{"endpoint": "shop", "save_file": true}`, "request_rejected permanent"},
	} {
		url := kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if c.body == inEUCKR {
				w.Header().Set("Content-Type", "application/json; charset=euc-kr")
			}
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})
		outcome := &config.Outcome{Path: "/head/code", OK: []string{"0000", "0", "true", "성공"}, Retry: []string{"9999"}}
		if _, err := run(t.Context(), withShop(config.Endpoint{URL: url, Outcome: outcome}), c.input); jobtest.Outcome(err) != c.want {
			t.Errorf("%d %.50s: got %s (%v), want %s", c.status, c.body, jobtest.Outcome(err), err, c.want)
		}
	}
}

func TestVendorMayNameOnlyItsFailures(t *testing.T) {
	shop := shopAt(t, kit.Serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	shop.Outcome = &config.Outcome{Path: "/error", OK: []string{""}}
	for _, body := range []string{`{"id": 1}`, `{"error": null}`} {
		kit.Must(run(t.Context(), withShop(shop), `{"endpoint": "shop", "body": `+body+`}`))
	}
	_, err := run(t.Context(), withShop(shop), `{"endpoint": "shop", "body": {"error": "bad `+token+`", "why": "잔액 부족"}}`)
	if testkind.WantPermanent(t, err, "request_rejected", `"bad [secret]"`, "잔액 부족"); strings.Contains(err.Error(), "hush") {
		t.Error(err)
	}
}

func TestSaveFileMakesAnyBodyTheFile(t *testing.T) {
	t.Parallel()
	out := kit.Must(run(t.Context(), withLoopback(), fmt.Sprintf(`{"url": %q, "save_file": true}`, kit.Serve(t, mirror))))
	if out.HasBody || !strings.HasPrefix(out.Saved, "GET /|") || out.Bytes != int64(len(out.Saved)) {
		t.Errorf("got %+v", out)
	}
}

// documented gives the kind with the endpoints of docs/reference/endpoints.md, all at one test server.
func documented(t *testing.T, url string) job.Definition {
	endpoints := map[string]config.Endpoint{}
	for _, block := range kit.Blocks(kit.Read("docs/reference/endpoints.md"), "yaml") {
		text := regexp.MustCompile(`https://[a-z.]+`).ReplaceAllString(block, url)
		for name, endpoint := range kit.Must(config.ReadFile(kit.TempFile(t, "sluice.yaml", text))).Endpoints {
			endpoints[name] = endpoint
		}
	}
	t.Setenv("PUSH_SECRET", "hush+hush")
	t.Setenv("ALIMTALK_SECRET", "hush+hush")
	return New(endpoints, outbound.Guarded(nil), new(secret.Resolver))
}

// issuer is a vendor with OAuth 2, whose API quotes the token. Only its latest is valid.
type issuer struct {
	life                   int
	issued, valid, refused atomic.Int32
}

func (v *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.URL.Path != "/oauth/token" && r.Header.Get("Authorization") == fmt.Sprint("Bearer token-", v.valid.Load()):
		fmt.Fprintf(w, "%q", r.Header.Get("Authorization"))
	case r.URL.Path != "/oauth/token":
		v.refused.Add(1)
		w.WriteHeader(http.StatusUnauthorized)
	case r.FormValue("client_secret") != "hush+hush" || r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "push.send":
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error": "invalid_client", "error_description": "%s is wrong"}`, r.FormValue("client_secret"))
	default:
		v.valid.Store(v.issued.Add(1))
		fmt.Fprintf(w, `{"access_token": "token-%d", "token_type": "bearer", "expires_in": %d}`, v.issued.Load(), v.life)
	}
}

const push = `{"endpoint": "push", "body": {}}`

func TestJobsShareATokenUntilItIsRefused(t *testing.T) {
	vendor := &issuer{life: 3600}
	kind := documented(t, kit.Serve(t, vendor.ServeHTTP))
	for round := range int32(2) {
		var all sync.WaitGroup
		for range 50 {
			all.Go(func() {
				if out, err := run(t.Context(), kind, push); out.Body != `"Bearer [secret]"` {
					t.Errorf("got %q, %v", out.Body, err)
				}
			})
		}
		if all.Wait(); vendor.issued.Load() != round+1 {
			t.Errorf("%d tokens after round %d", vendor.issued.Load(), round)
		}
		vendor.valid.Store(0)
	}
	testkind.WantInvalid(t, kind, `{"endpoint": "push", "headers": {"authorization": "mine"}}`, "headers.authorization")
}

func TestTokenIsRenewedBeforeAnyoneRefusesIt(t *testing.T) {
	vendor, calls := &issuer{life: 1}, 0
	kind := documented(t, kit.Serve(t, vendor.ServeHTTP))
	kit.Eventually(t, "a second token", func() bool {
		kit.Must(run(t.Context(), kind, push))
		calls++
		return vendor.issued.Load() > 1
	})
	if vendor.refused.Load() > 0 {
		t.Errorf("%d of %d calls were refused", vendor.refused.Load(), calls)
	}
}

func TestFailureToGetATokenSendsNothingAndNamesNoSecret(t *testing.T) {
	answering := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/oauth/token" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	for _, c := range []struct {
		server     http.HandlerFunc
		want, says string
	}{
		{new(issuer).ServeHTTP, "token_refused permanent", "401 invalid_client"},
		{answering(503, `hush`), "token_unavailable retry", "503"},
		{answering(200, `{"token": "hush"}`), "token_unavailable retry", "no usable access_token"},
		{answering(200, `{"access_token": "hush\nhush"}`), "token_unavailable retry", "no usable access_token"},
		{func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "token_unavailable retry", "cannot reach"},
		{answering(200, `{"access_token": "hush"}`), "token_unavailable retry", "two tokens"},
	} {
		kind := documented(t, kit.Serve(t, c.server))
		t.Setenv("PUSH_SECRET", "hush-wrong")
		_, err := run(t.Context(), kind, push)
		if testkind.Want(t, err, c.want); !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %q in it", err, c.says)
		}
	}
}

func macOf(text string) []byte {
	mac := hmac.New(sha256.New, []byte("hush+hush"))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func TestSignatureCoversTheTargetAsItArrives(t *testing.T) {
	kind := documented(t, kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		stamp := r.Header.Get("X-Timestamp")
		want := base64.StdEncoding.EncodeToString(macOf(r.Method + " " + r.RequestURI + "\n" + stamp + "\n" + r.Header.Get("X-Access-Key")))
		if at, _ := strconv.ParseInt(stamp, 10, 64); r.Header.Get("X-Signature") != want || time.Since(time.UnixMilli(at)).Abs() > kit.Patience {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	for _, path := range []string{"", "/messages", "/a%2Fb/한 글|?to=김 \"a\"&x=%41"} {
		_, err := run(t.Context(), kind, fmt.Sprintf(`{"endpoint": "alimtalk", "path": %q, "body": {}}`, path))
		testkind.Want(t, err, "done")
	}
	testkind.WantInvalid(t, kind, `{"endpoint": "alimtalk", "headers": {"x-timestamp": "1"}}`, "headers.x-timestamp")
}

func TestEachAttemptHasASignatureOfItsOwn(t *testing.T) {
	t.Setenv("KEY", "hush+hush")
	kind := withShop(config.Endpoint{
		URL: kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if parts := strings.Fields(r.Header.Get("Authorization")); parts[2] == hex.EncodeToString(macOf(parts[0]+parts[1]+string(body))) {
				_ = json.NewEncoder(w).Encode(parts[1:])
			}
		}),
		Auth: config.Auth{HMAC: &config.HMAC{
			Key: config.Secret{Env: "KEY"}, Sign: "{date}{nonce}{body}", Headers: map[string]string{"Authorization": "{date} {nonce} {signature}"},
		}},
	})
	const input = `{"endpoint": "shop", "body": "{unix} and {nonce} stay text"}`
	first, second := kit.Must(run(t.Context(), kind, input)).Body, kit.Must(run(t.Context(), kind, input)).Body
	if first == second || !strings.Contains(first, redacted) || !strings.Contains(second, redacted) {
		t.Errorf("got %q and %q", first, second)
	}
}
