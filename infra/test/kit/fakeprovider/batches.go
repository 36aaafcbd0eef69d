package fakeprovider

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// Batch is one that the provider has made.
type Batch struct {
	// Number counts them from 1.
	Number                      int
	ID, Endpoint, Model, Status string
	// Lines is how many it has, of which Ran have been answered or refused.
	Lines, Ran int
	// Cancelled says that it has been asked to stop.
	Cancelled bool
}

// Stage is where a batch has got to. The zero value completes it, or stops one that is cancelled.
type Stage struct {
	Status string
	// Ran is how many lines have been run by then, each as a Call. A Status of completed runs all but Dropped.
	Ran, Dropped int
	// Code is why it has failed.
	Code string
}

// Advance chooses a batch's stage whenever one that is not final is read. It must not call the Server.
type Advance func(Batch) Stage

type requestLine struct {
	CustomID    string `json:"custom_id"`
	Method, URL string
	Body        json.RawMessage
}

type batch struct {
	Batch
	azure                    bool
	created                  time.Time
	input, output, errorFile string
	code                     string
	lines                    []requestLine
	answers, failures        [][]byte
}

// AdvanceBatches replaces how they go on. Nil gives each the zero Stage.
func (s *Server) AdvanceBatches(advance Advance) {
	s.account.mu.Lock()
	defer s.account.mu.Unlock()
	s.account.advance = advance
}

// Batches lists all in order of creation.
func (s *Server) Batches() (all []Batch) {
	s.account.mu.Lock()
	defer s.account.mu.Unlock()
	for _, made := range s.account.batches {
		all = append(all, made.Batch)
	}
	return all
}

func (b *batch) view() object {
	orNull := func(id string) any { return map[bool]any{true: nil, false: id}[id == ""] }
	view := object{
		"id": b.ID, "object": "batch", "endpoint": b.Endpoint, "status": b.Status, "created_at": b.created.Unix(), "errors": nil,
		"input_file_id": b.input, "output_file_id": orNull(b.output), "error_file_id": orNull(b.errorFile),
		"request_counts": object{"total": b.Lines, "completed": len(b.answers), "failed": len(b.failures)},
	}
	if b.code != "" {
		view["errors"] = object{"object": "list", "data": []object{{"code": b.code, "message": "The batch has the fault " + b.code + "."}}}
	}
	if b.azure {
		view["status"], view["created_at"] = strings.ToUpper(b.Status[:1])+b.Status[1:], b.created.Format(time.RFC3339Nano)
		view["request_counts"] = object{"total": nil, "completed": nil, "failed": nil}
	}
	return view
}

func (s *Server) createBatch(r *http.Request) (int, any) {
	a := &s.account
	var asked struct {
		Input    string `json:"input_file_id"`
		Window   string `json:"completion_window"`
		Endpoint string
	}
	endpoints := []string{"/v1/chat/completions", "/v1/embeddings", "/v1/responses"}
	if isAzure(r) {
		endpoints = []string{"/chat/completions", "/v1/responses"}
	}
	if json.NewDecoder(r.Body).Decode(&asked) != nil || asked.Window != "24h" || !slices.Contains(endpoints, asked.Endpoint) {
		return refusal(http.StatusBadRequest, "invalid_request", "The endpoint or the window is not known.")
	}
	input := a.files[asked.Input]
	if input == nil || input.pending {
		return refusal(http.StatusBadRequest, "invalid_file", "The input file is missing, or has yet to be processed.")
	}
	made := &batch{azure: isAzure(r), created: time.Now(), input: input.id}
	made.Batch = Batch{Number: len(a.batches) + 1, ID: a.newID("batch_"), Endpoint: asked.Endpoint, Status: "validating"}
	made.code = made.read(input.content)
	made.Lines, a.batches = len(made.lines), append(a.batches, made)
	return http.StatusOK, made.view()
}

// read gives the code with which the batch is to fail, if any.
func (b *batch) read(content []byte) (code string) {
	seen, items := map[string]bool{}, 0
	for text := range bytes.Lines(content) {
		var line requestLine
		var body struct {
			Model  string
			Stream bool
			Input  json.RawMessage
		}
		if json.Unmarshal(text, &line) != nil || json.Unmarshal(line.Body, &body) != nil {
			return "invalid_json_line"
		}
		var texts []string
		if b.Endpoint == "/v1/embeddings" {
			_ = json.Unmarshal(body.Input, &texts) // Anything else is one input.
		}
		b.Model, items = cmp.Or(b.Model, body.Model), items+max(len(texts), 1)
		switch {
		case line.URL != b.Endpoint || line.Method != http.MethodPost:
			return "url_mismatch"
		case body.Model != b.Model:
			return "model_mismatch"
		case seen[line.CustomID]:
			return "duplicate_custom_id"
		case body.Stream:
			return "invalid_request"
		case items > 50_000:
			return "too_many_tasks"
		}
		seen[line.CustomID], b.lines = true, append(b.lines, line)
	}
	return map[bool]string{true: "empty_file"}[len(b.lines) == 0]
}

func (a *account) listBatches(r *http.Request) (int, any) {
	items := []object{}
	for _, made := range a.batches {
		items = append(items, made.view())
	}
	return page(r, items)
}

func (a *account) find(r *http.Request) *batch {
	if i := slices.IndexFunc(a.batches, func(b *batch) bool { return b.ID == r.PathValue("id") }); i >= 0 {
		return a.batches[i]
	}
	return nil
}

func (b *batch) final() bool {
	return slices.Contains([]string{"completed", "failed", "expired", "cancelled"}, b.Status)
}

func (s *Server) cancelBatch(r *http.Request) (int, any) {
	found := s.account.find(r)
	if found == nil {
		return missing()
	}
	if found.final() || found.Status == "finalizing" {
		return refusal(http.StatusConflict, "conflict", "A batch that is "+found.Status+" cannot be cancelled.")
	}
	found.Cancelled, found.Status = true, "cancelling"
	return http.StatusOK, found.view()
}

func (s *Server) getBatch(r *http.Request) (int, any) {
	a, b := &s.account, s.account.find(r)
	if b == nil {
		return missing()
	}
	if b.final() {
		return http.StatusOK, b.view()
	}
	var stage Stage
	if b.code != "" || b.Status == "validating" && a.files[b.input] == nil {
		stage = Stage{Status: "failed", Code: cmp.Or(b.code, "file_not_found")}
	} else if a.advance != nil {
		stage = a.advance(b.Batch)
	}
	b.Status, b.code = cmp.Or(stage.Status, map[bool]string{true: "cancelled", false: "completed"}[b.Cancelled]), stage.Code
	if b.Status == "completed" {
		stage.Ran = b.Lines - stage.Dropped
	}
	for ; b.Ran < min(stage.Ran, b.Lines); b.Ran++ {
		s.runLine(b, b.lines[b.Ran])
	}
	if b.final() {
		a.publish(b)
	}
	return http.StatusOK, b.view()
}

func (s *Server) runLine(b *batch, line requestLine) {
	r, w := httptest.NewRequest(line.Method, line.URL, bytes.NewReader(line.Body)), httptest.NewRecorder() //nolint:noctx // It is never sent.
	call := kit.Must(readCall(r))
	call.Batch, call.JobID = b.ID, line.CustomID
	s.answer(call, w, r)
	response := object{"status_code": w.Code, "request_id": w.Header().Get("X-Request-Id"), "body": json.RawMessage(w.Body.Bytes())}
	text := kit.Encode(object{"id": "batch_req_" + line.CustomID, "custom_id": line.CustomID, "response": response, "error": nil})
	if w.Code == http.StatusOK {
		b.answers = append(b.answers, text)
	} else {
		b.failures = append(b.failures, text)
	}
}

func (a *account) publish(b *batch) {
	for _, line := range b.lines[b.Ran:] {
		if b.Status == "expired" {
			cause := object{"code": "batch_expired", "message": "The window closed before this request ran."}
			b.failures = append(b.failures, kit.Encode(object{"custom_id": line.CustomID, "response": nil, "error": cause}))
		}
	}
	// The order of a file is not that of the input.
	slices.Reverse(b.answers)
	if len(b.answers) > 0 {
		b.output = a.keep("output.jsonl", "batch_output", bytes.Join(b.answers, []byte("\n"))).id
	}
	if len(b.failures) > 0 || b.azure && b.Status == "completed" {
		b.errorFile = a.keep("errors.jsonl", "batch_output", bytes.Join(b.failures, []byte("\n"))).id
	}
}
