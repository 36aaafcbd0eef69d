package llm

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/llm/chat"
	"github.com/sluiceq/sluice/shared/internal/llm/embed"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

// quoted is how many characters of a provider's message an error holds.
const quoted = 500

func errorBody(kind, code, message string) string {
	text, _ := strictjson.Encode(loose.Object{"error": loose.Object{"type": kind, "code": code, "param": nil, "message": message}})
	return string(text)
}

var refusals = []struct {
	status     int
	body, want string
}{
	{429, errorBody("tokens", "rate_limit_exceeded", "Rate limit reached for gpt-x"), "rate_limited throttled 2s"},
	{429, `[{"error":{"code":429,"status":"RESOURCE_EXHAUSTED","message":"You exceeded your current quota"}}]`, "rate_limited throttled 2s"},
	{429, errorBody("insufficient_quota", "", "Pay"), "no_credit unusable"},
	{429, errorBody("", "insufficient_quota", "Pay"), "no_credit unusable"},
	{429, errorBody("", "credit_balance_exhausted", "Pay"), "no_credit unusable"},
	{429, errorBody("", "project_spend_limit_exceeded", "Pay"), "no_credit unusable"},
	{429, errorBody("", "organization_usage_limit_exceeded", "Pay"), "no_credit unusable"},
	{402, ``, "no_credit unusable"},
	{429, errorBody("tokens", "rate_limit_exceeded", "Request too large for gpt-x"), "request_too_large unusable"},
	{413, `<html>too big</html>`, "request_too_large unusable"},

	{401, errorBody("invalid_request_error", "invalid_api_key", "Incorrect API key provided"), "provider_auth misconfigured"},
	{401, errorBody("invalid_request_error", "", "Missing scopes: model.request"), "provider_auth misconfigured"},
	{401, ``, "provider_auth misconfigured"},
	{403, `{"error":"Invalid API key"}`, "provider_auth misconfigured"},
	{400, `[{"error":{"code":400,"message":"No.","details":[{"reason":"API_KEY_INVALID"}]}}]`, "provider_auth misconfigured"},
	{404, `{"detail":"Not Found"}`, "provider_url misconfigured"},
	{404, `404 page not found`, "provider_url misconfigured"},
	{308, ``, "provider_url misconfigured"},

	{404, errorBody("invalid_request_error", "model_not_found", "No"), "model_not_found unusable"},
	{404, `{"object":"error","message":"The model gpt-x does not exist.","code":404}`, "model_not_found unusable"},
	{404, `{"error":{"code":"DeploymentNotFound"}}`, "model_not_found unusable"},
	{404, `{"error":"gpt-x is unknown"}`, "model_not_found unusable"},
	{403, errorBody("", "", "This API key does not have access to model gpt-x"), "model_not_found unusable"},
	{401, errorBody("key_model_access_denied", "401", "No"), "model_not_found unusable"},
	{404, `{"error":{"code":404,"message":"No endpoints found that support tool use."}}`, "not_supported unusable"},
	{500, `{"error":{"code":500,"message":"image input is not supported"}}`, "not_supported unusable"},
	{501, ``, "not_supported unusable"},
	{403, `<html>Blocked. Check your credentials.</html>`, "provider_forbidden unusable"},
	{403, `{"error":{"code":403,"message":"Your input was flagged by moderation"}}`, "content_filtered permanent"},
	{400, errorBody("", "content_filter", "No"), "content_filtered permanent"},
	{400, errorBody("invalid_request_error", "context_length_exceeded", "No"), "context_too_long permanent"},
	{400, `{"object":"error","message":"This model's maximum context length is 4096 tokens"}`, "context_too_long permanent"},
	{500, `{"error":{"code":500,"message":"the request exceeds the available context size"}}`, "context_too_long permanent"},
	{400, errorBody("invalid_request_error", "unsupported_value", "temperature must be 1"), "bad_request permanent"},
	{400, errorBody("invalid_request_error", "", "Unknown argument: incorrect api key"), "bad_request permanent"},
	{404, `{"error":{"message":"No such thing","param":"messages[0].content"}}`, "bad_request permanent"},
	{422, `{"detail":[{"loc":["body","n"],"msg":"must be 1"}]}`, "bad_request permanent"},
	{500, errorBody("BadRequestError", "", "No"), "bad_request permanent"},

	{400, `{"type":"error","error":{"type":"invalid_request_error","message":"You have reached your specified API usage limits. You will regain access on 2027-02-01"}}`, "no_credit unusable"},
	{429, `{"error":{"type":"rate_limit_error","message":"No","details":{"error_code":"enforced_spend_limit_reached"}}}`, "no_credit unusable"},
	{429, `[{"error":{"code":429,"message":"Quota","details":[{"violations":[{"quotaId":"RequestsPerMinute"},{"quotaId":"RequestsPerDayPerProject"}]},{"retryDelay":"28s"}]}}]`, "no_credit unusable"},
	{429, `[{"error":{"code":429,"message":"You exceeded your current quota, please check your plan and billing details.","details":[{"violations":[{"quotaId":"RequestsPerMinute"}]},{"retryDelay":"40.25s"}]}}]`, "rate_limited throttled 40.25s"},
	{429, errorBody("insufficient_quota", "insufficient_quota", "Allocated quota exceeded: see error-code#token-limit"), "rate_limited throttled 2s"},
	{429, errorBody("tokens", "rate_limit_exceeded", "Limit on tokens per minute (TPM). Please try again in 1.5s. Upgrade at /settings/billing"), "rate_limited throttled 1.5s"},
	{429, errorBody("tokens", "rate_limit_exceeded", "Limit on tokens per day (TPD). Please try again in 9m38.016s."), "rate_limited put_off 9m38.016s"},
	{429, errorBody("", "429", "Requests have exceeded token rate limit. Please retry after 86400 seconds."), "rate_limited put_off 15m0s"},
	{429, errorBody("", "", "Please try again in 644ms."), "rate_limited throttled 644ms"},
	{429, errorBody("", "", "Rate limit is exceeded. Try again in 2 minutes."), "rate_limited throttled 2m0s"},
	{429, `{"error":{"message":"Provider returned error","code":429,"metadata":{"raw":"Rate-limited upstream","retry_after_seconds":26}}}`, "rate_limited throttled 26s"},
	{429, `{"error":{"message":"Slow down","metadata":{"headers":{"X-RateLimit-Remaining":"0","X-RateLimit-Reset":"4102444800000"}}}}`, "rate_limited put_off 15m0s"},
	{429, `{"message":"Tokens per day limit exceeded - too many tokens processed.","code":"token_quota_exceeded"}`, "no_credit unusable"},
	{429, `{"message":"Tokens per minute limit exceeded - too many tokens processed.","code":"token_quota_exceeded"}`, "rate_limited throttled 2s"},
	{498, errorBody("", "capacity_exceeded", ""), "rate_limited throttled 2s"},
	{403, `{"error":{"code":403,"message":"Key limit exceeded (total limit). Manage it with your API key"}}`, "no_credit unusable"},
	{400, `{"code":"Client specified an invalid argument","error":"Incorrect API key provided: xa***ey."}`, "provider_auth misconfigured"},
	{400, errorBody("api_error", "", "registry.ollama.ai/library/phi3:latest does not support tools"), "not_supported unusable"},
	{400, `{"object":"error","message":"\"auto\" tool choice requires --enable-auto-tool-choice to be set","type":"BadRequestError","code":400}`, "not_supported unusable"},
	{404, errorBody("invalid_request_error", "", "This is not a chat model and thus not supported in this endpoint"), "not_supported unusable"},
	{400, `{"error":{"message":"Provider returned error","code":400,"metadata":{"raw":"{\"error\":{\"code\":\"context_length_exceeded\",\"message\":\"No\"}}"}}}`, "context_too_long permanent"},
	{400, `{"error":{"message":"No","innererror":{"code":"ResponsibleAIPolicyViolation"}}}`, "content_filtered permanent"},
	{500, errorBody("server_error", "", "input (992 tokens) is too large to process. increase the physical batch size"), "request_too_large unusable"},
	{500, errorBody("server_error", "", "Failed to parse tool call arguments as JSON: parse error"), "bad_request permanent"},
	{500, errorBody("server_error", "", "Failed to parse input at pos 22: the context size is unsupported"), "bad_reply unknown"},
	{500, errorBody("server_error", "", "Context size has been exceeded."), "overloaded crowded"},
	{424, `{"error":"Request failed during generation","error_type":"generation"}`, "provider_error down"},

	{409, ``, "provider_conflict"},
	{408, ``, "provider_error down"},
	{500, errorBody("server_error", "", "The model had an error"), "provider_error down"},
	{503, `{"error":{"code":503,"message":"Loading model"}}`, "provider_error down"},
	{502, `<html>Bad Gateway</html>`, "provider_error down unknown"},
	{504, ``, "provider_error down unknown"},

	{200, `<html>Welcome</html>`, "bad_reply down unknown"},
	{200, ``, "bad_reply down unknown"},
	{200, `null`, "bad_reply down unknown"},
	{200, `{"choices":[{"mess`, "bad_reply down unknown"},
	{200, `{"id":"1"}`, "bad_reply unknown"},
	{200, `{"choices":[{"finish_reason":"abort"}]}`, "reply_cut down unknown"},
	{200, `{"error":"Unexpected endpoint"}`, "provider_error down"},
	{200, `{"error":{"code":429}}`, "rate_limited throttled 2s"},
	{200, `{"choices":[]}`, "bad_reply unknown"},
	{200, `{"choices":[{"index":0,"finish_reason":"stop"}]}`, "bad_reply unknown"},
	{200, `{"choices":null,"base_resp":{"status_code":1008,"status_msg":"insufficient balance"}}`, "no_credit unusable"},
	{200, `{"error":{"code":"401"}}`, "provider_forbidden unusable"},
}

func TestEachRefusalHasItsDocumentedOutcome(t *testing.T) {
	t.Parallel()
	page := kit.Read("docs/guides/llm.md")
	for _, test := range refusals {
		t.Run(fmt.Sprint(test.status, " ", test.want), func(t *testing.T) {
			settings := serve(t, answering(test.status, test.body))
			for _, input := range []string{hello, helloStream} {
				_, run, err := attempt(t, chat.Protocol, settings, input)
				wantOutcome(t, err, test.want)
				// Only a call in which the model may have answered is billed.
				billed := strings.HasPrefix(test.want, "bad_reply") || strings.HasPrefix(test.want, "reply_cut")
				if run.Usage.Estimated != billed || (run.Usage != provider.Usage{}) != billed || run.Texts != nil {
					t.Errorf("a refusal reported %+v and %q", run.Usage, run.Texts)
				}
			}
			if code, _, _ := strings.Cut(test.want, " "); !regexp.MustCompile("(?m)^\\|[^|]*`" + code + "`").MatchString(page) {
				t.Errorf("docs/guides/llm.md does not list %s", code)
			}
		})
	}
}

func TestEmbeddingAtAChatOnlyProviderDoesNotStopIt(t *testing.T) {
	t.Parallel()
	_, _, err := attempt(t, embed.Protocol, serve(t, answering(404, `{"detail":"Not Found"}`)), helloEmbed)
	wantOutcome(t, err, "not_supported unusable")
	_, _, err = attempt(t, embed.Protocol, serve(t, answering(401, errorBody("", "", "Missing scopes"))), helloEmbed)
	wantOutcome(t, err, "provider_forbidden unusable")
}

func TestWaitIsAsLongAsTheProviderSays(t *testing.T) {
	t.Parallel()
	const requests, tokens = "x-ratelimit-reset-requests", "x-ratelimit-reset-tokens"
	for want, header := range map[string][]string{
		"7s":    {"Retry-After", "7", tokens, "1s"},
		"250ms": {"Retry-After", "7", "retry-after-ms", "250"},
		"100ms": {"Retry-After", "0"},
		"15m0s": {"Retry-After", "900"},
		"300ms": {"x-ms-retry-after-ms", "300"},
		"11.5s": {"x-ratelimit-reset-tokens-minute", "11.5", "x-ratelimit-reset-requests-day", "33011"},
		"30s":   {"Date", "Fri, 01 Jan 2027 00:00:00 GMT", "anthropic-ratelimit-input-tokens-reset", "2027-01-01T00:00:30Z"},
		"20s":   {"Date", "Fri, 01 Jan 2027 00:00:00 GMT", "x-ratelimit-reset", "1798761620"},
		"6m0s":  {requests, "1s", tokens, "6m0s", "x-ratelimit-remaining-tokens", "0"},
		"1.5s":  {requests, "8h", tokens, "1.5"},
		"2s":    {"Retry-After", "soon", tokens, "-1"},
	} {
		_, _, err := attempt(t, chat.Protocol, serve(t, answering(429, "", header...)), hello)
		wantOutcome(t, err, "rate_limited throttled "+want)
	}
	for want, header := range map[string][]string{"15m0s": {"Retry-After", "86400"}, "7s": {"Retry-After", "7", "x-ratelimit-limit-tokens", "4"}} {
		_, _, err := attempt(t, chat.Protocol, serve(t, answering(429, "", header...)), hello)
		wantOutcome(t, err, "rate_limited put_off "+want)
	}
	_, _, err := attempt(t, chat.Protocol, serve(t, answering(503, "", "Retry-After", "9")), hello)
	wantOutcome(t, err, "provider_error down 9s")
}

func TestErrorQuotesTheProviderWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	padding := strings.Repeat("가", quoted-10)
	for body, want := range map[string]string{
		errorBody("", "", "Bad key "+testKey+" or\nsk-te********cdef."):        "Bad key [hidden] or [hidden].",
		errorBody("", "", "Saw gateway-secret and query-secret"):               "Saw [hidden] and [hidden]",
		errorBody("", "", padding+testKey+"and more"):                          padding + "[hidden]an…",
		`{"detail":[{"loc":["messages",0],"msg":"bad","input":"private"}]}`:    "messages.0: bad",
		`{"message":{"detail":[{"loc":["n"],"msg":"bad","input":"private"}]}}`: "n: bad",
	} {
		settings := serve(t, answering(400, body))
		settings.URL += "?key=query-secret"
		settings.Headers = map[string]string{"X-Gateway": "Bearer gateway-secret"}
		if _, _, err := attempt(t, chat.Protocol, settings, hello); err == nil || err.Error() != "provider fake answered 400: "+want {
			t.Errorf("error is %q, want it to end in %q", err, want)
		}
	}
}

func TestErrorHasTheProvidersOwnCause(t *testing.T) {
	t.Parallel()
	inner := `{"error":{"message":"At most 1 image","param":"messages[0]","code":"too_many_images"}}`
	for body, message := range map[string]string{
		inner: "At most 1 image",
		fmt.Sprintf(`{"error":{"message":"Provider returned error","code":400,"metadata":{"raw":%q}}}`, inner): "Provider returned error: At most 1 image",
	} {
		_, _, err := attempt(t, chat.Protocol, serve(t, answering(400, body)), hello)
		want := job.Error{Code: "bad_request", Message: "provider fake answered 400: " + message, Param: "messages[0]", ProviderCode: "too_many_images"}
		if got, _ := errors.AsType[*job.Error](err); got == nil || *got != want {
			t.Errorf("got %+v", got)
		}
	}
}

func FuzzRefusalIsAlwaysCodedAndSafe(f *testing.F) {
	for _, test := range refusals {
		f.Add(uint16(max(test.status, 400)-400), test.body, "1")
	}
	f.Add(uint16(1), "bad \xff key "+testKey, "1e99")
	f.Add(uint16(0), `{"error":{"param":"`+testKey+`","code":"`+testKey+`"}}`, "")
	f.Fuzz(func(t *testing.T, above400 uint16, body, wait string) {
		status := 400 + int(above400%200)
		wait = url.QueryEscape(wait)
		_, _, err := attempt(t, chat.Protocol, serve(t, answering(status, body, "Retry-After", wait, "X-Ratelimit-Reset-Tokens", wait)), hello)
		coded, ok := errors.AsType[*job.Error](err)
		if !ok || coded.Code == "" || strings.Contains(fmt.Sprint(*coded), testKey) || !utf8.ValidString(coded.Message) || len(coded.Message) > 5*quoted {
			t.Fatalf("error is %q", err)
		}
		failed, ok := errors.AsType[*provider.Failure](err)
		if ok && failed.Trouble == provider.Throttled && (failed.Wait < 100*time.Millisecond || failed.Wait > 15*time.Minute) {
			t.Fatalf("the cool-down is %s", failed.Wait)
		}
		if ok && failed.Trouble == provider.Down && status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusFailedDependency {
			t.Fatalf("a %d counts towards the circuit", status)
		}
	})
}
