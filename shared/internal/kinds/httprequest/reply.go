package httprequest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/internal/platform/scratch"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// maxBodyBytes is the longest reply that the result holds. A longer one is the job's file.
	maxBodyBytes = 1 << 20
	// maxFileBytes leaves a worker's temporary folder room for several at once.
	maxFileBytes = 100 << 20
	// maxRefusalBytes is read of a failure's body, of which the error quotes the start.
	maxRefusalBytes = 16 << 10
)

// output has File or Body, so that a dependant cannot take a part of a reply for the whole.
type output struct {
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers" doc:"By their names in lower case, with each cookie on a line. An endpoint's Set-Cookie is dropped"`
	Body    *string           `json:"body,omitempty" doc:"Read in the reply's charset, or as UTF-8. Absent if it is the job's file, as one over 1 MiB is. An endpoint's secrets, and the job's own credentials of 12 bytes or more, read [secret]"`
	Binary  []byte            `json:"body_base64,omitempty" doc:"A body that is not text. body is then empty"`
	*job.File
}

// succeeded counts a 304, which is the answer to a conditional request.
func succeeded(resp *http.Response) bool {
	return resp.StatusCode/100 == 2 || resp.StatusCode == http.StatusNotModified
}

// readReply takes as much of the body as a result can hold, and one byte more.
func readReply(ctx context.Context, run job.Run, resp *http.Response, start []byte, hidden secrets, asFile bool) (out output, err error) {
	out = output{Status: resp.StatusCode, Headers: map[string]string{}}
	for name, values := range resp.Header {
		separator := ", "
		if name == "Set-Cookie" {
			separator = "\n" // A cookie's date has a comma.
		}
		out.Headers[strings.ToLower(name)] = hidden.redact(strings.Join(values, separator))
	}
	// A 304 has no body, and an empty file must not replace the one that it says is current.
	if len(start) > maxBodyBytes || asFile && resp.StatusCode != http.StatusNotModified {
		out.File, err = saveReply(ctx, run, resp, start, hidden)
		return out, err
	}
	body := hidden.redact(string(start))
	if text, isText := asText(body, resp.Header.Get("Content-Type"), hidden); isText {
		out.Body = &text
	} else {
		out.Body, out.Binary = new(""), []byte(body)
	}
	return out, nil
}

func saveReply(ctx context.Context, run job.Run, resp *http.Response, start []byte, hidden secrets) (*job.File, error) {
	unstored := job.OutcomeUnknown(job.Errorf("storage_unavailable", "the reply from %s could not be stored", resp.Request.URL.Host))
	spool, err := scratch.New()
	if err != nil {
		return nil, unstored
	}
	defer spool.Close()

	whole := http.MaxBytesReader(nil, io.NopCloser(io.MultiReader(bytes.NewReader(start), resp.Body)), maxFileBytes)
	err = hidden.copy(spool, whole)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	_, unwritten := errors.AsType[*fs.PathError](err)
	switch {
	case tooLarge:
		return nil, job.Permanent(job.Errorf("reply_too_large", "%s answered %d, but with over %d MiB", resp.Request.URL.Host, resp.StatusCode, maxFileBytes>>20))
	case unwritten:
		return nil, unstored
	case err != nil:
		return nil, cutOff(resp, err)
	}
	file, err := run.Save(ctx, fmt.Sprintf("%.255s", hidden.redact(resp.Header.Get("Content-Type"))), spool)
	if err != nil {
		return nil, unstored
	}
	return &file, nil
}

// afterSuccess is for a failure after a 2xx, when a call has had its effect. The code keeps a redrive from it too.
func afterSuccess(resp *http.Response, in input, err error) error {
	if coded, ok := errors.AsType[*job.Error](err); !ok || coded.Code == "reply_too_large" || slices.Contains(readingMethods, in.method()) {
		return err
	}
	return job.Permanent(job.Errorf("outcome_unknown", "the call got %d and is not made again, but %v", resp.StatusCode, err))
}

func cutOff(resp *http.Response, err error) error {
	if outbound.IsBadGzip(err) {
		return job.Permanent(job.Errorf("bad_reply", "the reply from %s cannot be read: %s", resp.Request.URL.Host, outbound.Cause(err)))
	}
	return job.OutcomeUnknown(job.Errorf("connection_lost", "the reply from %s was cut off: %s", resp.Request.URL.Host, outbound.Cause(err)))
}

// quote gives the start of a body, to go on from a message. The body may be cut.
func quote(resp *http.Response, body []byte, hidden secrets) string {
	var start strings.Builder
	if _ = hidden.copy(&start, http.MaxBytesReader(nil, io.NopCloser(bytes.NewReader(body)), maxRefusalBytes)); start.Len() == 0 {
		return ""
	}
	text, _ := asText(start.String(), resp.Header.Get("Content-Type"), hidden)
	return fmt.Sprintf(": %.300s", strings.Join(strings.Fields(strings.ToValidUTF8(text, "")), " "))
}

func refusal(resp *http.Response, to target) error {
	status := resp.StatusCode
	message := fmt.Sprintf("%s answered %d %s", resp.Request.URL.Host, status, http.StatusText(status))
	if status/100 == 3 {
		return job.Permanent(job.Errorf("bad_redirect", "%s, which is not followed; use the address that it leads to", message))
	}
	var body bytes.Buffer
	// The status says enough if the body is cut or overlong.
	_ = to.secrets.copy(&body, http.MaxBytesReader(nil, resp.Body, maxRefusalBytes))
	if to.outcome != nil && !outbound.Passing(status) {
		if code, _ := to.codeIn(resp, body.Bytes()); code != "" && slices.Contains(to.outcome.Retry, code) {
			return to.refusalByCode(resp, code, body.Bytes())
		}
	}
	message += quote(resp, body.Bytes(), to.secrets)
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
