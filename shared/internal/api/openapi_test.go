package api_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

type openAPIContent struct {
	Content map[string]struct{ Schema jsonschema.Schema }
}

func TestOpenAPIDocumentDescribesWhatIsReallySent(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	var document struct {
		Paths map[string]map[string]struct {
			OperationID string
			Description string
			RequestBody openAPIContent
			Responses   map[string]openAPIContent
		}
		Components struct{ Schemas map[string]*jsonschema.Schema }
	}
	text := server.As("").Do(http.MethodGet, "/openapi.json", nil).Want(http.StatusOK)
	text.Into(&document)
	for _, ref := range regexp.MustCompile(`#/components/schemas/(\w+)`).FindAllSubmatch(text.Body, -1) {
		if document.Components.Schemas[string(ref[1])] == nil {
			t.Errorf("%s leads nowhere", ref[0])
		}
	}
	ids := map[string]bool{}
	for path, operations := range document.Paths {
		for _, operation := range operations {
			if ids[operation.OperationID] {
				t.Errorf("%s repeats the id %s", path, operation.OperationID)
			}
			ids[operation.OperationID] = true
		}
	}

	validate := func(described openAPIContent, mediaType string, sent []byte) error {
		t.Helper()
		schema := document.Components.Schemas[strings.TrimPrefix(described.Content[mediaType].Schema.Ref, "#/components/schemas/")]
		var value any
		if schema == nil || json.Unmarshal(sent, &value) != nil {
			t.Fatalf("no schema for %s", sent)
		}
		resolved, err := schema.Resolve(nil)
		kit.Check(t, err)
		return resolved.Validate(value)
	}
	failed := server.Await(server.Submit(refusedChatJob).ID, job.Failed).ID
	const keyedJob, keyedGraph = `{"kind":"echo","input":1,"idempotency_key":"a"}`, `{"jobs":[{"name":"a","kind":"echo","input":1}],"idempotency_key":"b"}`
	for _, sample := range []struct{ method, path, body string }{
		{"POST", "/v1/jobs", `{"kind":"echo","input":null,"delay":"1h","priority":"low"}`}, {"GET", "/v1/jobs/{id}", ""}, {"GET", "/v1/jobs", ""},
		{"GET", "/v1/queues", ""}, {"PATCH", "/v1/queues/{name}", `{"concurrency":null,"paused":false}`}, {"POST", "/v1/keys", `{"tenant":"a"}`},
		{"GET", "/v1/keys", ""}, {"GET", "/v1/me", ""}, {"POST", "/v1/uploads", `{"bytes":1}`}, {"GET", "/healthz", ""}, {"GET", "/v1/files/{id}", ""},
		{"POST", "/llm/submit", `{"model":"m","prompt":"p","user_id":"u"}`}, {"GET", "/openai/v1/models/{model}", ""}, {"POST", "/openai/v1/embeddings", ""},
		{"POST", "/v1/jobs", keyedJob}, {"POST", "/v1/jobs", keyedJob}, {"POST", "/v1/graphs", keyedGraph}, {"POST", "/v1/graphs", keyedGraph},
	} {
		operation := document.Paths[sample.path][strings.ToLower(sample.method)]
		if sample.body != "" {
			if err := validate(operation.RequestBody, "application/json", []byte(sample.body)); err != nil {
				t.Errorf("%v: the request: %v", sample, err)
			}
		}
		reply := server.Do(sample.method, strings.NewReplacer("{id}", failed, "{name}", "echo").Replace(sample.path), sample.body)
		described, listed := operation.Responses[strconv.Itoa(reply.Status)]
		if !listed && reply.Status >= http.StatusBadRequest {
			described = operation.Responses["default"]
		}
		if err := validate(described, reply.Header.Get("Content-Type"), reply.Body); err != nil {
			t.Errorf("%v: the reply: %v", sample, err)
		}
	}
	if _, streams := document.Paths[openAIPath]["post"].Responses["200"].Content["text/event-stream"]; !streams {
		t.Error("a chat completion's stream is not described")
	}
	if described := document.Paths["/v1/jobs/{id}/cancel"]["post"].Description; !strings.Contains(described, "409") {
		t.Errorf("a cancel is described as %q", described)
	}
	for _, bad := range []string{`{"kind":"echo"}`, `{"kind":"echo","input":1,"priority":"urgent"}`, `{"kind":"echo","input":1,"delay":5}`} {
		if validate(document.Paths["/v1/jobs"]["post"].RequestBody, "application/json", []byte(bad)) == nil {
			t.Errorf("the schema allows %s", bad)
		}
	}
}
