package chat

import (
	"cmp"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
)

func (r request) Estimate() (estimate protocol.Estimate) {
	for _, message := range loose.AsArray(r.Value("messages")) {
		estimate.PromptTokens += protocol.FramingTokens + messageTokens(message)
	}
	// Schemas reach the model much as they are written, names and all.
	for _, field := range []string{"tools", "functions", "response_format"} {
		estimate.PromptTokens += protocol.TextTokens(string(r.Fields[field]))
	}
	limit := r.answerLimit()
	estimate.AnswerTokens = cmp.Or(limit, protocol.UsualAnswerTokens) * r.choices()
	switch {
	case r.Has("n") && r.Count("n") == 0:
		estimate.OpenAnswers = loose.MaxCount // A provider may make a number of it.
	case limit == 0:
		estimate.OpenAnswers = r.choices()
	}
	return estimate
}

// answerLimit takes the loosest, since each server heeds its own of these fields. Zero means none.
func (r request) answerLimit() (limit int) {
	for _, field := range []string{"max_completion_tokens", "max_tokens", "n_predict"} {
		if r.Has(field) && r.Count(field) == 0 {
			return 0
		}
		limit = max(limit, r.Count(field))
	}
	if !r.Has("max_completion_tokens") && !r.Has("max_tokens") {
		return 0 // Only llama-server knows n_predict.
	}
	return limit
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
