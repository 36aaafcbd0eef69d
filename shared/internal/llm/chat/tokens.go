package chat

import (
	"cmp"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
)

const (
	// defaultAnswerTokens is reserved for an answer whose length is not capped.
	defaultAnswerTokens = 512
	// framingTokens is what a chat template puts around each message.
	framingTokens = 3
)

func (r request) Estimate() (estimate protocol.Estimate) {
	for _, message := range loose.AsArray(r.Value("messages")) {
		estimate.PromptTokens += framingTokens + messageTokens(message)
	}
	// Schemas reach the model much as they are written, names and all.
	for _, field := range []string{"tools", "functions", "response_format"} {
		estimate.PromptTokens += protocol.TextTokens(string(r.Fields[field]))
	}
	estimate.AnswerTokens = cmp.Or(r.count("max_completion_tokens"), r.count("max_tokens"), defaultAnswerTokens) * r.choices()
	return estimate
}

func messageTokens(message any) int {
	tokens := 0
	for name, value := range loose.AsObject(message) {
		switch name {
		case "content", "audio":
			tokens += protocol.ContentTokens(value)
		case "images":
			tokens += protocol.MediaTokens * len(loose.AsArray(value))
		default:
			tokens += protocol.ValueTokens(value)
		}
	}
	return tokens
}

// answerTokens estimates the choices of a completion.
func answerTokens(completion any) int {
	tokens := 0
	for _, choice := range loose.AsArray(loose.At(completion, "choices")) {
		tokens += messageTokens(loose.At(choice, "message"))
	}
	return tokens
}
