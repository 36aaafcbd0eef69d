package httprequest

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxReplyBytes = 1 << 20
	// maxRefusalBytes is read of a failure's body, of which the error quotes the start.
	maxRefusalBytes = 16 << 10
)

type output struct {
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
	// Binary replaces Body where that is not UTF-8, which JSON cannot hold.
	Binary    []byte `json:"body_base64,omitempty"`
	Truncated bool   `json:"truncated,omitempty"`
}

func readReply(resp *http.Response, hidden secrets) (output, error) {
	if resp.StatusCode/100 != 2 {
		return output{}, refusal(resp, hidden)
	}
	// A reply that is too long is still a success: the call had its effect.
	body, err := readBody(resp, maxReplyBytes, hidden)
	out := output{Status: resp.StatusCode, Headers: map[string]string{}, Truncated: errors.Is(err, outbound.ErrTooLarge)}
	if err != nil && !out.Truncated {
		return output{}, job.OutcomeUnknown(job.Errorf("connection_lost",
			"the reply from %s was cut off: %s", resp.Request.URL.Host, outbound.Cause(err)))
	}
	for name, values := range resp.Header {
		out.Headers[strings.ToLower(name)] = hidden.redact(strings.Join(values, ", "))
	}
	if whole := strings.ToValidUTF8(body, ""); whole == body ||
		out.Truncated && len(body)-len(whole) < utf8.UTFMax && strings.HasPrefix(body, whole) { // cut inside a character
		out.Body = whole
	} else {
		out.Binary = []byte(body)
	}
	return out, nil
}

func readBody(resp *http.Response, maxBytes int64, hidden secrets) (string, error) {
	body, err := outbound.ReadAll(resp.Body, maxBytes)
	if err != nil {
		return hidden.redactCut(string(body)), err
	}
	return hidden.redact(string(body)), nil
}

func refusal(resp *http.Response, hidden secrets) error {
	status := resp.StatusCode
	message := fmt.Sprintf("%s answered %d %s", resp.Request.URL.Host, status, http.StatusText(status))
	if status/100 == 3 {
		return job.Permanent(job.Errorf("bad_redirect", "%s, which is not followed; use the address that it leads to", message))
	}
	if body, _ := readBody(resp, maxRefusalBytes, hidden); body != "" {
		message += fmt.Sprintf(": %.300s", strings.Join(strings.Fields(strings.ToValidUTF8(body, "")), " "))
	}
	if !outbound.Passing(status) {
		return job.Permanent(job.Errorf("request_rejected", "%s", message))
	}
	code := "service_unavailable"
	if status == http.StatusTooManyRequests {
		code = "rate_limited"
	}
	wait, _ := outbound.RetryAfter(resp.Header)
	// A gateway that gave up does not know what the server behind it did.
	unknown := status == http.StatusBadGateway || status == http.StatusGatewayTimeout
	// After a 303 the call had its effect, and only its reply is missing.
	if redirect := resp.Request.Response; redirect != nil && redirect.StatusCode == http.StatusSeeOther {
		unknown = true
	}
	return &handler.Verdict{Err: job.Errorf(code, "%s", message), Wait: wait, Unknown: unknown}
}
