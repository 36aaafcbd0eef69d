package main

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func askEcho(t *testing.T, path, body string, wantStatus int) string {
	t.Helper()
	reply := httptest.NewRecorder()
	echoProvider().ServeHTTP(reply, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	if reply.Code != wantStatus {
		t.Fatalf("%s gives %d %s", body, reply.Code, reply.Body)
	}
	return reply.Body.String()
}

type echoed struct {
	Choices []struct {
		Message, Delta struct{ Content string }
		FinishReason   string `json:"finish_reason"`
	}
	Data  []struct{ Embedding []float64 }
	Usage struct {
		PromptTokens int `json:"prompt_tokens"`
	}
}

func readEchoed(t *testing.T, text string) (reply echoed) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &reply); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return reply
}

func TestEchoProviderNamesItselfAndRepeatsTheUser(t *testing.T) {
	t.Parallel()
	const messages = `"model":"m","messages":[{"role":"user","content":"first"},
		{"role":"user","content":[{"type":"text","text":"수문을  열어라"},{"type":"image_url"}]},{"role":"assistant","content":"so"}]`
	plain := readEchoed(t, askEcho(t, "/v1/chat/completions", "{"+messages+"}", http.StatusOK))
	answer := plain.Choices[0].Message.Content
	if !strings.Contains(answer, "built-in echo provider") || !strings.Contains(answer, "LLM_URL") ||
		!strings.HasSuffix(answer, "You said: 수문을  열어라") || plain.Usage.PromptTokens != 4 {
		t.Fatalf("got %+v", plain)
	}

	stream := askEcho(t, "/v1/chat/completions", `{"stream":true,"stream_options":{"include_usage":true},`+messages+"}", http.StatusOK)
	stream, ended := strings.CutSuffix(stream, "\n\ndata: [DONE]\n\n")
	var words []string
	var last echoed
	var finish string
	for event := range strings.SplitSeq(stream, "\n\n") {
		last = readEchoed(t, strings.TrimPrefix(event, "data: "))
		for _, choice := range last.Choices {
			words, finish = append(words, choice.Delta.Content), choice.FinishReason
		}
	}
	if !ended || strings.Join(words, "") != answer || words[1] != "This " || finish != "stop" || last.Usage != plain.Usage {
		t.Errorf("the stream is %s", stream)
	}
}

func TestEchoProviderEmbedsEqualTextsAlike(t *testing.T) {
	t.Parallel()
	data := readEchoed(t, askEcho(t, "/v1/embeddings", `{"input":["a","b","a"],"dimensions":2}`, http.StatusOK)).Data
	if len(data) != 3 || !slices.Equal(data[0].Embedding, data[2].Embedding) || slices.Equal(data[0].Embedding, data[1].Embedding) ||
		math.Abs(math.Hypot(data[0].Embedding[0], data[0].Embedding[1])-1) > 1e-6 {
		t.Errorf("got %v", data)
	}
	var packed struct{ Data []struct{ Embedding string } }
	reply := askEcho(t, "/v1/embeddings", `{"input":[1,2,3],"encoding_format":"base64"}`, http.StatusOK)
	if json.Unmarshal([]byte(reply), &packed) != nil || len(packed.Data) != 1 || len(packed.Data[0].Embedding) != base64.StdEncoding.EncodedLen(4*echoDimensions) {
		t.Errorf("got %s", reply)
	}
	askEcho(t, "/v1/embeddings", `{"input":"a","dimensions":-1}`, http.StatusBadRequest)
	askEcho(t, "/v1/chat/completions", `{"messages":7}`, http.StatusBadRequest)
}
