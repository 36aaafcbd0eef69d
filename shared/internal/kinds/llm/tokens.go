package llm

import (
	"cmp"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/llm/provider"
)

const (
	// defaultAnswerTokens is reserved for an answer whose length is not capped.
	defaultAnswerTokens = 512
	// mediaTokens stands for an image, a sound or a file, whose size in base64
	// says little of its cost.
	mediaTokens = 1000
	// messageTokens is what a chat template puts around each message.
	messageTokens = 3
)

// answerTokens is what admission reserves for the answer, until the provider has counted.
func (r request) answerTokens() int {
	if r.op == embed {
		return 0
	}
	return cmp.Or(r.count("max_completion_tokens"), r.count("max_tokens"), defaultAnswerTokens) * r.choices()
}

func (r request) promptTokens() int {
	if r.op == embed {
		return max(contentTokens(decode(r.fields["input"])), 1)
	}
	tokens := 0
	for _, message := range asArray(decode(r.fields["messages"])) {
		tokens += messageTokens + messageBodyTokens(asObject(message))
	}
	// Schemas reach the model much as they are written, names and all.
	for _, field := range []string{"tools", "functions", "response_format"} {
		tokens += textTokens(string(r.fields[field]))
	}
	return tokens
}

func messageBodyTokens(message object) int {
	tokens := 0
	for name, value := range message {
		switch name {
		case "content", "audio":
			tokens += contentTokens(value)
		case "images":
			tokens += mediaTokens * len(asArray(value))
		default:
			tokens += valueTokens(value)
		}
	}
	return tokens
}

// contentTokens counts a text, or an array of texts, token ids and content parts.
func contentTokens(content any) int {
	switch content := content.(type) {
	case []any:
		tokens := 0
		for _, part := range content {
			tokens += contentTokens(part)
		}
		return tokens
	case object:
		if text := cmp.Or(asString(content["text"]), asString(content["refusal"])); text != "" || asString(content["type"]) == "text" {
			return textTokens(text)
		}
		return mediaTokens
	}
	return valueTokens(content)
}

func valueTokens(value any) int {
	tokens := 0
	switch value := value.(type) {
	case nil:
	case string:
		tokens = textTokens(value)
	case []any:
		for _, item := range value {
			tokens += valueTokens(item)
		}
	case object:
		for _, member := range value {
			tokens += valueTokens(member)
		}
	default:
		tokens = 1
	}
	return tokens
}

// textTokens weighs a character by its length in UTF-8, which sorts scripts
// much as tokenizers do: a quarter of a token for ASCII, a half for Cyrillic
// or Arabic, one for Hangul, kana or Han, and two for an emoji.
func textTokens(text string) int {
	quarters := 0
	for _, char := range text {
		quarters += 1 << (utf8.RuneLen(char) - 1)
	}
	return (quarters + 3) / 4
}

// countedUsage reads a reply's usage. Some servers send zeros for "not counted".
func countedUsage(value any) (usage provider.Usage, counted bool) {
	given := asObject(value)
	completion, total := asCount(given["completion_tokens"]), asCount(given["total_tokens"])
	usage.PromptTokens = cmp.Or(asCount(given["prompt_tokens"]), max(total-completion, 0))
	// Some servers count reasoning in the total alone.
	usage.CompletionTokens = max(completion, total-usage.PromptTokens)
	return usage, usage.PromptTokens+usage.CompletionTokens > 0
}

// estimatedUsage stands in for the count that a reply did not give. reply is as much of it as came.
func (r request) estimatedUsage(reply object) provider.Usage {
	usage := provider.Usage{PromptTokens: r.promptTokens(), Estimated: true}
	for _, choice := range asArray(reply["choices"]) {
		usage.CompletionTokens += messageBodyTokens(asObject(asObject(choice)["message"]))
	}
	return usage
}
