//go:build linux

package lambda

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

const llmKey = "an-llm-key"

// longAnswer is what the model "long" says: too much for a buffered reply, and
// within the emulator's 6 MiB, which unlike Lambda's limit holds for streams too.
var longAnswer = strings.Repeat("word ", 1_100_000)

// provider is an OpenAI-compatible server that repeats the last message.
type provider struct {
	url   string
	calls atomic.Int32
	// hangs leaves calls unanswered until their caller is gone.
	hangs atomic.Bool
}

func newProvider(t *testing.T) *provider {
	p := &provider{}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.url = server.URL + "/v1"
	return p
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in struct {
		Model    string
		Stream   bool
		Messages []struct{ Content json.RawMessage }
	}
	if json.NewDecoder(r.Body).Decode(&in) != nil || r.Header.Get("Authorization") != "Bearer "+llmKey {
		http.Error(w, `{"error":{"message":"bad request or key"}}`, http.StatusBadRequest)
		return
	}
	hangs := p.hangs.Load()
	p.calls.Add(1)
	if hangs {
		<-r.Context().Done()
		return
	}
	content := string(in.Messages[len(in.Messages)-1].Content)
	if in.Model == "long" {
		content = `"` + longAnswer + `"`
	}
	message := fmt.Sprintf(`{"role":"assistant","content":%s}`, content)
	if in.Stream {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"id":"c","choices":[{"index":0,"delta":%s,"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n", message)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"id":"c","choices":[{"index":0,"message":%s,"finish_reason":"stop"}]}`, message)
}
