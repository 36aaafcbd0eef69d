// Peer is the other side of a throwaway stack's jobs: a function to invoke and, behind
// API Gateway, a web server and a model. Each answers "pong" and what it was sent.
package main

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
)

type object = map[string]any

type event struct {
	events.APIGatewayProxyRequest
	// Ping is all that a direct invoke has.
	Ping string `json:"ping"`
}

func main() { lambda.Start(answer) }

func answer(e event) (any, error) {
	if e.HTTPMethod == "" {
		return "pong " + e.Ping, nil
	}
	body := []byte(e.Body)
	if e.IsBase64Encoded {
		body, _ = base64.StdEncoding.DecodeString(e.Body)
	}
	var in struct {
		Ping, Input, Query string
		Messages           []struct{ Content string }
	}
	if err := json.Unmarshal(body, &in); err != nil {
		return events.APIGatewayProxyResponse{StatusCode: http.StatusBadRequest}, nil
	}
	out := object{"model": "peer", "usage": object{"prompt_tokens": 1, "total_tokens": 1}}
	switch {
	case strings.HasSuffix(e.Path, "/chat/completions") && len(in.Messages) > 0:
		out["choices"] = []object{{"index": 0, "finish_reason": "stop", "message": object{"role": "assistant", "content": "pong " + in.Messages[0].Content}}}
	case strings.HasSuffix(e.Path, "/embeddings"):
		out["model"], out["data"] = "pong "+in.Input, []object{{"index": 0, "object": "embedding", "embedding": []float64{0.5}}}
	case strings.HasSuffix(e.Path, "/responses"):
		out["output"] = []object{{"type": "message", "content": []object{{"type": "output_text", "text": "pong " + in.Input}}}}
	case strings.HasSuffix(e.Path, "/rerank"):
		out["model"], out["results"] = "pong "+in.Query, []object{{"index": 0, "relevance_score": 0.5}}
	default:
		out = object{"answer": "pong " + in.Ping}
	}
	text, err := json.Marshal(out)
	return events.APIGatewayProxyResponse{StatusCode: http.StatusOK, Headers: map[string]string{"Content-Type": "application/json"}, Body: string(text)}, err
}
