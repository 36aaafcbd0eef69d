package httprequest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/submit/refs"
	"github.com/sluiceq/sluice/shared/job"
)

// codeIn gives what is at the path of the endpoint's outcome, as text. That is empty if the JSON has nothing there.
// The body may be cut anywhere after the code.
func (to target) codeIn(resp *http.Response, body []byte) (code string, isJSON bool) {
	text, _ := asText(string(body), resp.Header.Get("Content-Type"), nil)
	body = []byte(strings.TrimPrefix(text, "\ufeff"))
	found := refs.PickOne(body, to.outcome.Path)
	if json.Unmarshal(found, &code) != nil {
		code = string(found)
	}
	return code, found != nil || json.Valid(body)
}

// codeOf reads a 2xx reply. It gives no code where the status is all there is to go by.
func (to target) codeOf(resp *http.Response, body []byte, wantsFile bool) (*string, error) {
	if to.outcome == nil || resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified || resp.Request.Method == http.MethodHead {
		return nil, nil
	}
	switch code, isJSON := to.codeIn(resp, body); {
	case code != "" || isJSON && slices.Contains(slices.Concat(to.outcome.OK, to.outcome.Retry), ""):
		return &code, nil
	case !isJSON && (wantsFile || len(body) > maxBodyBytes):
		return nil, nil
	}
	return nil, job.Permanent(job.Errorf("bad_reply", "the reply from %s has no code at %s%s", resp.Request.URL.Host, to.outcome.Path, quote(resp, body, to.secrets)))
}

// refusalByCode is for a vendor that says it has not done the work.
func (to target) refusalByCode(resp *http.Response, code string, body []byte) error {
	coded := func(ours string) error {
		return job.Errorf(ours, "%s answered %d with the code %.100q%s", resp.Request.URL.Host, resp.StatusCode, to.secrets.redact(code), quote(resp, body, to.secrets))
	}
	if !slices.Contains(to.outcome.Retry, code) {
		return job.Permanent(coded("request_rejected"))
	}
	wait, _ := outbound.RetryAfter(resp.Header)
	return job.RetryAfter(coded("service_unavailable"), wait)
}
