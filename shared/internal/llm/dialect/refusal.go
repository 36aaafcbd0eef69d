// Package dialect knows how providers word their refusals, and what each means for a job and its queue.
package dialect

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
)

// Refusal is what a provider said in place of an answer.
type Refusal struct {
	Message string
	// Param and Code are the provider's own, or empty.
	Param, Code string
	// MidReply is set for an error under HTTP 200, whose status is inferred.
	MidReply bool

	status int
	header http.Header
	// fields is the error object.
	fields loose.Object
	// labels holds the error's code, type and the like, in lower case.
	labels []string
}

// ParseRefusal reads an error body of any of the shapes in use: the error as
// an object or a string under "error", at the top level, or in an array.
func ParseRefusal(status int, header http.Header, body []byte) Refusal {
	r := parseBody(body)
	// OpenRouter says "Provider returned error", and quotes that provider's reply.
	if cause := parseBody([]byte(loose.AsString(loose.At(r.fields, "metadata", "raw")))); cause.Message != "" {
		r.Message = strings.TrimPrefix(r.Message+": "+cause.Message, ": ")
		r.Param, r.Code = cmp.Or(cause.Param, r.Param), cmp.Or(cause.Code, r.Code)
		r.labels = append(r.labels, cause.labels...)
	}
	r.status, r.header, r.MidReply = status, header, status/100 == 2
	if r.MidReply {
		r.status = r.impliedStatus()
	}
	return r
}

func parseBody(body []byte) (r Refusal) {
	value := loose.Decode(body)
	if items := loose.AsArray(value); len(items) > 0 {
		value = items[0]
	}
	r.fields = loose.AsObject(value)
	given := protocol.ErrorIn(r.fields)
	if inner := loose.AsObject(given); inner != nil {
		r.fields = inner
	}
	r.Param = loose.AsString(r.fields["param"])
	r.Message = cmp.Or(loose.AsString(r.fields["message"]), loose.AsString(given), detailOf(r.fields["detail"]),
		detailOf(loose.At(r.fields, "message", "detail")), loose.AsString(value))
	// A page of HTML tells a reader nothing, and its words would mislead the table.
	if text := strings.TrimSpace(string(body)); value == nil && !strings.HasPrefix(text, "<") {
		r.Message = text
	}
	if code := loose.AsText(r.fields["code"]); asStatus(code) == 0 {
		r.Code = code
	}
	r.labels = labelsOf(r.fields)
	return r
}

func labelsOf(fields loose.Object) (labels []string) {
	values := []any{
		fields["code"], fields["type"], fields["status"], fields["error_type"],
		loose.At(fields, "innererror", "code"), loose.At(fields, "details", "error_code"),
	}
	for _, detail := range loose.AsArray(fields["details"]) {
		values = append(values, loose.At(detail, "reason"))
		for _, violation := range loose.AsArray(loose.At(detail, "violations")) {
			values = append(values, loose.At(violation, "quotaId"))
		}
	}
	for _, value := range values {
		if label := loose.AsText(value); label != "" {
			labels = append(labels, strings.ToLower(label))
		}
	}
	return labels
}

// detailOf reads FastAPI's errors, and leaves out the input that they quote.
func detailOf(detail any) string {
	faults := loose.AsArray(detail)
	if len(faults) == 0 {
		return loose.AsString(detail)
	}
	var path []string
	for _, step := range loose.AsArray(loose.At(faults[0], "loc")) {
		path = append(path, loose.AsText(step))
	}
	return strings.TrimPrefix(strings.Join(path, ".")+": "+loose.AsString(loose.At(faults[0], "msg")), ": ")
}

// asStatus gives zero for a code that is not the HTTP status of an error.
func asStatus(code string) int {
	if status, _ := strconv.Atoi(code); status >= 400 && status <= 599 {
		return status
	}
	return 0
}

func (r Refusal) impliedStatus() int {
	labelled := func(parts ...string) bool { return slices.ContainsFunc(parts, r.labelHas) }
	switch status := asStatus(loose.AsText(r.fields["code"])); {
	case status != 0:
		return status
	case labelled("rate_limit", "slow_down", "too_many_requests"):
		return http.StatusTooManyRequests
	case labelled("overloaded", "unavailable"):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func (r Refusal) labelHas(part string) bool {
	return slices.ContainsFunc(r.labels, func(label string) bool { return strings.Contains(label, part) })
}

func (r Refusal) says(phrases ...string) bool {
	message := strings.ToLower(r.Message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}
