// Package fakeprovider is an OpenAI-compatible server on loopback that records
// its calls and behaves as a test says.
package fakeprovider

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Call is one request, as the provider saw it.
type Call struct {
	// Number counts all calls from 1, and Try those with the same prompt.
	Number, Try int
	// Prompt is the last message's text, an embedding's or a response's input, or a ranking's query.
	Prompt, Model string
	// JobID is the Idempotency-Key header.
	JobID string
	// Batch is the id of the one that it is a line of. JobID is then its custom_id.
	Batch         string
	Stream, Embed bool
	Path          string
	Header        http.Header
	Body          []byte
	Start         time.Time
	// End is zero while the call lasts. It is set before the caller can have the whole reply.
	End time.Time
	// Status is zero until a reply begins.
	Status int
	// Abandoned says that the caller hung up while the provider waited.
	Abandoned bool
}

// Behaviour chooses the reply to a call. It runs concurrently, and must not block: use Hold.
type Behaviour func(Call) Reply

// Server is a running provider. It is safe for concurrent use.
type Server struct {
	server  *httptest.Server
	account account

	mu           sync.Mutex
	behave       Behaviour
	calls        []Call
	byPrompt     map[string][]int
	active, peak int
}

// Start serves until Close. A nil behaviour echoes every prompt.
func Start(behave Behaviour) *Server {
	s := &Server{behave: behave, byPrompt: map[string][]int{}}
	s.server = httptest.NewServer(s.routes())
	return s
}

// ForTest starts a provider that stops with the test.
func ForTest(t testing.TB, behave Behaviour) *Server {
	s := Start(behave)
	t.Cleanup(s.Close)
	return s
}

// Close hangs up on the calls in flight, and stops.
func (s *Server) Close() {
	_ = s.server.Config.Close()
	s.server.Close()
}

// URL is a value for LLM_URL or a provider's url.
func (s *Server) URL() string { return s.server.URL + "/v1" }

// Behave replaces the behaviour for the calls to come.
func (s *Server) Behave(behave Behaviour) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.behave = behave
}

// Calls lists all calls in order of arrival.
func (s *Server) Calls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// CallsFor lists the calls with one prompt.
func (s *Server) CallsFor(prompt string) []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	var calls []Call
	for _, i := range s.byPrompt[prompt] {
		calls = append(calls, s.calls[i])
	}
	return calls
}

// Count is the number of calls so far.
func (s *Server) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.calls)
}

// Active is the number of calls in flight.
func (s *Server) Active() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.active
}

// Peak is the most calls that were in flight at once.
func (s *Server) Peak() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peak
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	call, err := readCall(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.answer(call, w, r)
}

func (s *Server) answer(call Call, w http.ResponseWriter, r *http.Request) {
	call, behave := s.begin(call)
	reply := Reply{}
	if behave != nil {
		reply = behave(call)
	}
	answer := &answer{server: s, call: call, reply: reply, w: w, request: r}
	defer answer.end()
	answer.send()
}

func readCall(r *http.Request) (Call, error) {
	var request struct {
		Model        string
		Stream       bool
		Input, Query json.RawMessage
		Messages     []struct{ Content json.RawMessage }
	}
	// The server notices a caller who hangs up only once the body is read to its end.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return Call{}, err
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return Call{}, err
	}
	call := Call{
		Model: request.Model, Stream: request.Stream, Embed: strings.HasSuffix(r.URL.Path, "/embeddings"),
		JobID: r.Header.Get("Idempotency-Key"), Path: r.URL.Path, Header: r.Header, Body: body,
	}
	prompt := request.Input
	if request.Query != nil {
		prompt = request.Query
	}
	if len(request.Messages) > 0 {
		prompt = request.Messages[len(request.Messages)-1].Content
	}
	if json.Unmarshal(prompt, &call.Prompt) != nil {
		call.Prompt = string(prompt)
	}
	return call, nil
}

func (s *Server) begin(call Call) (Call, Behaviour) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byPrompt[call.Prompt] = append(s.byPrompt[call.Prompt], len(s.calls))
	call.Number, call.Try, call.Start = len(s.calls)+1, len(s.byPrompt[call.Prompt]), time.Now()
	s.calls = append(s.calls, call)
	s.active++
	s.peak = max(s.peak, s.active)
	return call, s.behave
}

func (s *Server) record(call Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls[call.Number-1].End.IsZero() && !call.End.IsZero() {
		s.active--
	}
	s.calls[call.Number-1] = call
}
