// Package fakecollector takes OTLP over HTTP on loopback, and keeps the spans.
package fakecollector

import (
	"cmp"
	"compress/gzip"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// Span has its resource's attributes among its own, all as text.
type Span struct {
	Name, Trace, ID, Parent string
	Kind                    otlp.Span_SpanKind
	Start, End              time.Time
	Failed                  bool
	Attributes              map[string]string
}

// Traceparent names the span as a sampled parent.
func (s Span) Traceparent() string { return "00-" + s.Trace + "-" + s.ID + "-01" }

// Server is a running collector. It is safe for concurrent use.
type Server struct {
	// URL is a value for OTEL_EXPORTER_OTLP_ENDPOINT.
	URL string

	mu       sync.Mutex
	fault    http.HandlerFunc
	requests []http.Header
	raw      []byte
	spans    []Span
}

// Start serves until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/traces", s)
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		_ = server.Config.Close()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Break has fault answer the requests to come, whose spans are not kept. Nil mends it.
func (s *Server) Break(fault http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// Hang is a fault that never answers.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := read(r)
	var data otlp.TracesData
	if err = cmp.Or(err, proto.Unmarshal(body, &data)); err != nil || r.Header.Get("Content-Type") != "application/x-protobuf" {
		http.Error(w, "not OTLP", http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	fault := s.fault
	if s.requests = append(s.requests, r.Header); fault == nil {
		s.raw, s.spans = append(s.raw, body...), append(s.spans, spansOf(&data)...)
	}
	s.mu.Unlock()
	if fault != nil {
		fault(w, r)
	}
}

func read(r *http.Request) (_ []byte, err error) {
	body := r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	return io.ReadAll(body)
}

func spansOf(data *otlp.TracesData) (spans []Span) {
	for _, resource := range data.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				span := Span{
					Name: s.Name, Trace: hex.EncodeToString(s.TraceId), ID: hex.EncodeToString(s.SpanId), Parent: hex.EncodeToString(s.ParentSpanId), Kind: s.Kind,
					Start: time.Unix(0, int64(s.StartTimeUnixNano)), End: time.Unix(0, int64(s.EndTimeUnixNano)),
					Failed: s.Status.GetCode() == otlp.Status_STATUS_CODE_ERROR, Attributes: map[string]string{},
				}
				for _, pair := range slices.Concat(resource.Resource.Attributes, s.Attributes) {
					span.Attributes[pair.Key] = textOf(pair.Value)
				}
				spans = append(spans, span)
			}
		}
	}
	return spans
}

func textOf(value *common.AnyValue) string {
	switch value := value.Value.(type) {
	case *common.AnyValue_IntValue:
		return fmt.Sprint(value.IntValue)
	case *common.AnyValue_BoolValue:
		return fmt.Sprint(value.BoolValue)
	case *common.AnyValue_ArrayValue:
		var items []string
		for _, item := range value.ArrayValue.Values {
			items = append(items, textOf(item))
		}
		return strings.Join(items, ",")
	}
	return value.GetStringValue()
}

// Requests gives the headers of each, whether or not a fault answered it.
func (s *Server) Requests() []http.Header {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Raw is all the bytes that it has accepted, unpacked.
func (s *Server) Raw() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.raw)
}

// Spans gives those whose names begin so, in the order of their starts.
func (s *Server) Spans(prefix string) []Span {
	s.mu.Lock()
	defer s.mu.Unlock()
	spans := slices.DeleteFunc(slices.Clone(s.spans), func(span Span) bool { return !strings.HasPrefix(span.Name, prefix) })
	slices.SortStableFunc(spans, func(a, b Span) int { return cmp.Or(a.Start.Compare(b.Start), a.End.Compare(b.End)) })
	return spans
}

// Await is Spans once there are at least that many.
func (s *Server) Await(t testing.TB, count int, prefix string) []Span {
	t.Helper()
	kit.Eventually(t, fmt.Sprintf("%d spans of %q", count, prefix), func() bool { return len(s.Spans(prefix)) >= count })
	return s.Spans(prefix)
}

// Tree draws what is under a span: a line for each, with its reason and its outcome or error. It leaves out
// the waits for dispatch or a dispatcher and those without a reason, which come and go with the machine's load.
func (s *Server) Tree(parent string) string {
	var lines []string
	for _, span := range s.Spans("") {
		reason := span.Attributes["sluice.wait.reason"]
		if span.Parent != parent || strings.HasPrefix(span.Name, "wait ") && slices.Contains([]string{"dispatch", "no_dispatcher", ""}, reason) {
			continue
		}
		line := span.Name + " " + reason + " " + cmp.Or(span.Attributes["error.type"], span.Attributes["sluice.outcome"])
		if span.Failed {
			line += "!"
		}
		lines = append(lines, strings.Join(strings.Fields(line), " "))
		for below := range strings.Lines(s.Tree(span.ID)) {
			lines = append(lines, "  "+strings.TrimSuffix(below, "\n"))
		}
	}
	return strings.Join(lines, "\n")
}
