package batches

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/job"
)

// openAIKinds gives the kind for the url of a line in OpenAI's batch format.
var openAIKinds = map[string]string{"/v1/chat/completions": "llm.chat", "/v1/embeddings": "llm.embed", "/v1/responses": "llm.respond"}

var (
	errNoObject = job.Invalid("", "is not a JSON object: a batch has one job on each line, with no array around them")
	errOnlyCR   = job.Invalid("", "has jobs with only a CR between them: save the file with LF or CRLF line ends")
)

// entry is a line in either format. parseLine fills in Request for both.
type entry struct {
	job.Request
	CustomID string          `json:"custom_id"`
	Method   string          `json:"method"`
	URL      string          `json:"url"`
	Body     json.RawMessage `json:"body"`
}

// parseLine reads a line that is not blank. Its errors are a *job.FieldError.
func parseLine(l line) (entry, error) {
	text := l.text
	if l.tooLong {
		return entry{}, job.Invalid("", "is longer than %d MiB", maxLineBytes>>20)
	}
	if text[0] != '{' {
		return entry{}, errNoObject
	}
	var e entry
	fault := strictjson.Check(text)
	if fault == nil {
		fault = strictjson.Decode(text, &e)
	}
	if fault != nil && bytes.Contains(text, []byte("}\r{")) {
		return entry{}, errOnlyCR
	}
	if fault != nil {
		return entry{}, job.Invalid(strings.TrimPrefix(fault.Field, "Request."), "%s", fault.Message)
	}
	if e.IdempotencyKey != "" {
		return entry{}, job.Invalid("idempotency_key", "belongs to the whole batch: send it as the Idempotency-Key header")
	}
	if e.isOpenAI() {
		if err := e.translate(); err != nil {
			return entry{}, err
		}
	}
	return e, submit.CheckText("custom_id", e.CustomID, submit.MaxKeyBytes)
}

func (e *entry) isOpenAI() bool { return e.Method != "" || e.URL != "" || e.Body != nil }

func (e *entry) translate() error {
	switch {
	case e.Kind != "" || e.Input != nil:
		return job.Invalid("", "has kind or input beside OpenAI's method, url or body: give one form")
	case e.Method != "" && e.Method != http.MethodPost:
		return job.Invalid("method", "must be POST")
	case openAIKinds[e.URL] == "":
		return job.Invalid("url", "must be /v1/chat/completions, /v1/embeddings or /v1/responses")
	}
	e.Kind, e.Input = openAIKinds[e.URL], e.Body
	return nil
}

// inOwnTerms makes a complaint about the job name the field as the line does.
func (e *entry) inOwnTerms(err error) error {
	if fault, ok := errors.AsType[*job.FieldError](err); ok && e.isOpenAI() {
		if rest, isInput := strings.CutPrefix(fault.Field, "input"); isInput {
			return job.Invalid("body"+rest, "%s", fault.Message)
		}
	}
	return err
}
