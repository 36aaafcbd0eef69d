package protocol

import (
	"cmp"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
)

// MediaTokens stands for an image, a sound or a file, whose size in base64 says little of its cost.
const MediaTokens = 1000

// ContentTokens estimates a text, or an array of texts, token ids and content parts.
func ContentTokens(content any) int {
	switch content := content.(type) {
	case []any:
		tokens := 0
		for _, part := range content {
			tokens += ContentTokens(part)
		}
		return tokens
	case loose.Object:
		if text := cmp.Or(loose.AsString(content["text"]), loose.AsString(content["refusal"])); text != "" || content["type"] == "text" {
			return TextTokens(text)
		}
		if thinking, has := content["thinking"]; has {
			return ContentTokens(thinking)
		}
		return MediaTokens
	}
	return ValueTokens(content)
}

// ValueTokens estimates all the text in a value.
func ValueTokens(value any) int {
	tokens := 0
	switch value := value.(type) {
	case nil:
	case string:
		tokens = TextTokens(value)
	case []any:
		for _, item := range value {
			tokens += ValueTokens(item)
		}
	case loose.Object:
		for _, member := range value {
			tokens += ValueTokens(member)
		}
	default:
		tokens = 1
	}
	return tokens
}

// TextTokens weighs a character by its length in UTF-8, which sorts scripts
// much as tokenizers do: a quarter of a token for ASCII, a half for Cyrillic
// or Arabic, one for Hangul, kana or Han, and two for an emoji.
func TextTokens(text string) int {
	quarters := 0
	for _, char := range text {
		quarters += 1 << (utf8.RuneLen(char) - 1)
	}
	return (quarters + 3) / 4
}

// CountedUsage reads a reply's usage. Some servers send zeros for "not counted".
func CountedUsage(value any) (usage provider.Usage) {
	given := loose.AsObject(value)
	completion, total := loose.AsCount(given["completion_tokens"]), loose.AsCount(given["total_tokens"])
	usage.PromptTokens = cmp.Or(loose.AsCount(given["prompt_tokens"]), max(total-completion, 0))
	// Some servers count reasoning in the total alone.
	usage.CompletionTokens = max(completion, total-usage.PromptTokens)
	return usage
}
