package llm

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/job"
)

func errorBody(kind, code, message string) string {
	text, _ := strictjson.Encode(object{"error": object{"type": kind, "code": code, "param": nil, "message": message}})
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
	{200, `{"error":{"code":"401"}}`, "provider_forbidden unusable"},
}

func TestEachRefusalHasItsDocumentedOutcome(t *testing.T) {
	t.Parallel()
	page := kit.Read("docs/llm.md")
	for _, test := range refusals {
		t.Run(fmt.Sprint(test.status, " ", test.want), func(t *testing.T) {
			settings := serve(t, answering(test.status, test.body))
			for _, input := range []string{hello, helloStream} {
				_, run, err := attempt(t, chat, settings, input)
				wantOutcome(t, err, test.want)
				// Only a call that got no error may have been billed.
				billed := test.status == http.StatusOK && !strings.Contains(test.body, `"error"`)
				if run.Usage.Estimated != billed || (run.Usage != provider.Usage{}) != billed || run.Texts != nil {
					t.Errorf("a refusal reported %+v and %q", run.Usage, run.Texts)
				}
			}
			if code, _, _ := strings.Cut(test.want, " "); !strings.Contains(page, "| `"+code+"`") {
				t.Errorf("docs/llm.md does not list %s", code)
			}
		})
	}
}

func TestEmbeddingAtAChatOnlyProviderDoesNotStopIt(t *testing.T) {
	t.Parallel()
	_, _, err := attempt(t, embed, serve(t, answering(404, `{"detail":"Not Found"}`)), helloEmbed)
	wantOutcome(t, err, "not_supported unusable")
	_, _, err = attempt(t, embed, serve(t, answering(401, errorBody("", "", "Missing scopes"))), helloEmbed)
	wantOutcome(t, err, "provider_forbidden unusable")
}

func TestWaitIsAsLongAsTheProviderSays(t *testing.T) {
	t.Parallel()
	const requests, tokens = "x-ratelimit-reset-requests", "x-ratelimit-reset-tokens"
	for want, header := range map[string][]string{
		"7s":    {"Retry-After", "7", tokens, "1s"},
		"250ms": {"Retry-After", "7", "retry-after-ms", "250"},
		"100ms": {"Retry-After", "0"},
		"15m0s": {"Retry-After", "999999"},
		"6m0s":  {requests, "1s", tokens, "6m0s", "x-ratelimit-remaining-tokens", "0"},
		"1.5s":  {requests, "8h", tokens, "1.5"},
		"2s":    {"Retry-After", "soon", tokens, "-1"},
	} {
		_, _, err := attempt(t, chat, serve(t, answering(429, "", header...)), hello)
		wantOutcome(t, err, "rate_limited throttled "+want)
	}
	_, _, err := attempt(t, chat, serve(t, answering(503, "", "Retry-After", "9")), hello)
	wantOutcome(t, err, "provider_error down 9s")
}

func TestErrorQuotesTheProviderWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	padding := strings.Repeat("가", maxQuoteChars-10)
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
		if _, _, err := attempt(t, chat, settings, hello); err == nil || err.Error() != "provider fake answered 400: "+want {
			t.Errorf("error is %q, want it to end in %q", err, want)
		}
	}
}

func offline(run provider.Run) *call {
	req, _ := parseRequest(chat, []byte(helloStream))
	return &call{server: newServer("fake", config.Provider{}, nil), run: run, request: req, model: req.model, key: testKey}
}

func FuzzRefusalIsAlwaysCodedAndSafe(f *testing.F) {
	for _, test := range refusals {
		f.Add(uint16(test.status-200), test.body, "1")
	}
	f.Add(uint16(201), "bad \xff key "+testKey, "1e99")
	caller := offline(nil)
	f.Fuzz(func(t *testing.T, above200 uint16, body, wait string) {
		status := 200 + int(above200%400)
		header := http.Header{"Retry-After": {wait}, "X-Ratelimit-Reset-Tokens": {wait}}
		err := caller.refused(&http.Response{StatusCode: status, Header: header}, []byte(body))
		coded, ok := errors.AsType[*job.Error](err)
		if !ok || coded.Code == "" || strings.Contains(coded.Message, testKey) || !utf8.ValidString(coded.Message) || len(coded.Message) > 5*maxQuoteChars {
			t.Fatalf("error is %q", err)
		}
		failed, ok := errors.AsType[*provider.Failure](err)
		if ok && failed.Trouble == provider.Throttled && (failed.Wait < minCoolDown || failed.Wait > maxCoolDown) {
			t.Fatalf("the cool-down is %s", failed.Wait)
		}
		if ok && failed.Trouble == provider.Down && status/100 == 4 && status != http.StatusRequestTimeout {
			t.Fatalf("a %d counts towards the circuit", status)
		}
	})
}
