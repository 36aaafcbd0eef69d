package chat

import (
	"encoding/json"

	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
)

// inputShape has the fields that Sluice reads.
type inputShape struct {
	protocol.Passed
	Model    string `json:"model"`
	Messages []struct {
		protocol.Passed
		Role    string          `json:"role"`
		Content json.RawMessage `json:"content,omitempty" doc:"A string, or a list of parts"`
	} `json:"messages"`
	Stream              bool `json:"stream,omitempty" doc:"Sends the answer to the job's events as it comes"`
	MaxTokens           int  `json:"max_tokens,omitempty"`
	MaxCompletionTokens int  `json:"max_completion_tokens,omitempty"`
}

type outputShape struct {
	protocol.Passed
	Choices []struct {
		protocol.Passed
		Message struct {
			protocol.Passed
			Role    string  `json:"role,omitempty"`
			Content content `json:"content,omitempty"`
		} `json:"message,omitzero"`
		FinishReason *string `json:"finish_reason,omitempty"`
	} `json:"choices"`
	Usage *protocol.Usage `json:"usage,omitempty"`
}

// content is text, or from some providers a list of parts.
type content struct{}

func (content) Forms() []any { return []any{new(""), []protocol.Passed{}} }
