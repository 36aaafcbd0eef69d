package main

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/config"
)

const (
	echoPreamble = "This is Sluice's built-in echo provider, not a model. " +
		"To use one, set LLM_URL to an OpenAI-compatible server, such as http://localhost:11434/v1. You said: "
	echoDimensions    = 8
	maxEchoDimensions = 4096
	maxEchoInputs     = 2048
	maxEchoBytes      = 16 << 20
)

// echoProvider stands in for an OpenAI-compatible server when none is
// configured. It counts a word as a token.
func echoProvider() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/chat/completions", echoChat)
	routes.HandleFunc("POST /v1/embeddings", echoEmbeddings)
	routes.HandleFunc("POST /v1/responses", echoResponse)
	routes.HandleFunc("POST /v1/rerank", echoRanking)
	return http.MaxBytesHandler(routes, maxEchoBytes)
}

type echoObject = map[string]any

func echoChat(w http.ResponseWriter, r *http.Request) {
	var req struct {
		Model    string `json:"model"`
		Messages []struct {
			Role    string `json:"role"`
			Content any    `json:"content"`
		} `json:"messages"`
		Stream        bool `json:"stream"`
		StreamOptions struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		echoRefuse(w, err.Error())
		return
	}
	said, promptWords := "", 0
	for _, message := range req.Messages {
		text := echoText(message.Content)
		promptWords += len(strings.Fields(text))
		if message.Role == "user" {
			said = text
		}
	}
	answer := echoPreamble + said
	answerWords := len(strings.Fields(answer))
	usage := echoObject{"prompt_tokens": promptWords, "completion_tokens": answerWords, "total_tokens": promptWords + answerWords}
	reply := echoObject{"id": fmt.Sprintf("chatcmpl-echo-%x", rand.Uint64()), "created": time.Now().Unix(), "model": req.Model}

	if !req.Stream {
		message := echoObject{"role": "assistant", "content": answer}
		reply["object"], reply["usage"] = "chat.completion", usage
		reply["choices"] = []echoObject{{"index": 0, "message": message, "finish_reason": "stop"}}
		echoReply(w, http.StatusOK, reply)
		return
	}
	if !req.StreamOptions.IncludeUsage {
		usage = nil
	}
	echoStream(w, reply, answer, usage)
}

func echoStream(w http.ResponseWriter, chunk echoObject, answer string, usage echoObject) {
	w.Header().Set("Content-Type", "text/event-stream")
	chunk["object"] = "chat.completion.chunk"
	send := func(choices ...echoObject) {
		chunk["choices"] = append([]echoObject{}, choices...)
		text, _ := json.Marshal(chunk)
		fmt.Fprintf(w, "data: %s\n\n", text)
		_ = http.NewResponseController(w).Flush()
	}
	send(echoObject{"index": 0, "delta": echoObject{"role": "assistant", "content": ""}, "finish_reason": nil})
	for word := range strings.SplitAfterSeq(answer, " ") {
		send(echoObject{"index": 0, "delta": echoObject{"content": word}, "finish_reason": nil})
	}
	send(echoObject{"index": 0, "delta": echoObject{}, "finish_reason": "stop"})
	if usage != nil {
		chunk["usage"] = usage
		send()
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

// echoResponse answers whole even if a stream is asked for, as a provider may.
func echoResponse(w http.ResponseWriter, r *http.Request) {
	var req struct {
		Model string `json:"model"`
		Input any    `json:"input"`
	}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		echoRefuse(w, err.Error())
		return
	}
	said, _ := req.Input.(string)
	items, _ := req.Input.([]any)
	for _, item := range items {
		if fields, _ := item.(echoObject); fields["role"] == "user" {
			said = echoText(fields["content"])
		}
	}
	answer, id := echoPreamble+said, rand.Uint64()
	in, out := len(strings.Fields(said)), len(strings.Fields(answer))
	echoReply(w, http.StatusOK, echoObject{
		"id": fmt.Sprintf("resp_echo_%x", id), "object": "response", "created_at": time.Now().Unix(), "model": req.Model, "status": "completed",
		"output": []echoObject{{
			"id": fmt.Sprintf("msg_echo_%x", id), "type": "message", "role": "assistant", "status": "completed",
			"content": []echoObject{{"type": "output_text", "text": answer, "annotations": []any{}}},
		}},
		"usage": echoObject{"input_tokens": in, "output_tokens": out, "total_tokens": in + out},
	})
}

// echoRanking keeps the documents' order.
func echoRanking(w http.ResponseWriter, r *http.Request) {
	var req struct {
		Documents []any `json:"documents"`
	}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		echoRefuse(w, err.Error())
		return
	}
	results := make([]echoObject, len(req.Documents))
	for i := range results {
		results[i] = echoObject{"index": i, "relevance_score": 1 / float64(i+1)}
	}
	echoReply(w, http.StatusOK, echoObject{
		"results": results, "note": "These scores come from Sluice's built-in echo provider, and mean nothing. Set LLM_URL to use a model.",
	})
}

// echoText reads a message's content: a string, or parts of which some are text.
func echoText(content any) string {
	parts, hasParts := content.([]any)
	if !hasParts {
		text, _ := content.(string)
		return text
	}
	var texts []string
	for _, part := range parts {
		fields, _ := part.(echoObject)
		if text, isText := fields["text"].(string); isText {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}

func echoEmbeddings(w http.ResponseWriter, r *http.Request) {
	req := struct {
		Model          string `json:"model"`
		Input          any    `json:"input"`
		Dimensions     int    `json:"dimensions"`
		EncodingFormat string `json:"encoding_format"`
	}{Dimensions: echoDimensions}
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		echoRefuse(w, err.Error())
		return
	}
	inputs, _ := req.Input.([]any)
	if len(inputs) == 0 {
		inputs = []any{req.Input}
	} else if _, isTokenID := inputs[0].(float64); isTokenID {
		inputs = []any{inputs}
	}
	if req.Dimensions < 1 || req.Dimensions > maxEchoDimensions || len(inputs) > maxEchoInputs {
		echoRefuse(w, fmt.Sprintf("the echo provider takes 1 to %d dimensions and up to %d inputs", maxEchoDimensions, maxEchoInputs))
		return
	}
	data, words := make([]echoObject, len(inputs)), 0
	for i, input := range inputs {
		text := fmt.Sprint(input)
		words += len(strings.Fields(text))
		vector := echoVector(text, req.Dimensions)
		data[i] = echoObject{"object": "embedding", "index": i, "embedding": vector}
		if req.EncodingFormat == "base64" {
			packed, _ := binary.Append(nil, binary.LittleEndian, vector)
			data[i]["embedding"] = base64.StdEncoding.EncodeToString(packed)
		}
	}
	echoReply(w, http.StatusOK, echoObject{
		"object": "list", "model": req.Model, "data": data,
		"usage": echoObject{"prompt_tokens": words, "total_tokens": words},
		"note":  "These vectors are hashes from Sluice's built-in echo provider, and mean nothing. Set LLM_URL to use a model.",
	})
}

// echoVector is a unit vector that depends on the text alone.
func echoVector(text string, dimensions int) []float32 {
	random := rand.New(rand.NewChaCha8(sha256.Sum256([]byte(text))))
	vector, length := make([]float32, dimensions), 0.0
	for i := range vector {
		vector[i] = float32(random.NormFloat64())
		length = math.Hypot(length, float64(vector[i]))
	}
	for i := range vector {
		vector[i] /= float32(length)
	}
	return vector
}

func echoRefuse(w http.ResponseWriter, message string) {
	echoReply(w, http.StatusBadRequest, echoObject{"error": echoObject{"type": "invalid_request_error", "message": message}})
}

func echoReply(w http.ResponseWriter, status int, reply echoObject) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply)
}

// addEchoProvider serves the stand-in on a port of its own, as the provider "llm".
func addEchoProvider(file *config.File) (stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: echoProvider(), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	file.Providers = map[string]config.Provider{"llm": {URL: "http://" + listener.Addr().String() + "/v1", Limits: file.Queues["llm"], StandIn: true}}
	return func() { _ = server.Close() }, nil
}
