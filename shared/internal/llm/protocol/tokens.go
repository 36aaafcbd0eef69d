package protocol

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
)

const (
	// MediaTokens stands for an image, a sound or a file, whose size in base64 says little of its cost.
	MediaTokens = 1000
	// UsualAnswerTokens is reserved for an answer whose length is not capped.
	UsualAnswerTokens = 512
	// FramingTokens is what a chat template puts around each message.
	FramingTokens = 3
)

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
		if text := cmp.Or(loose.AsString(content["text"]), loose.AsString(content["refusal"])); text != "" || strings.HasSuffix(loose.AsString(content["type"]), "text") {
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

// CountedUsage reads a reply's usage, under the names of any protocol. Some servers send zeros for "not counted".
func CountedUsage(value any) (usage provider.Usage) {
	count := func(path ...string) int { return loose.AsCount(loose.At(value, path...)) }
	completion, total := cmp.Or(count("completion_tokens"), count("output_tokens")), count("total_tokens")
	usage.PromptTokens = cmp.Or(count("prompt_tokens"), count("input_tokens"), max(total-completion, 0))
	// Some servers count reasoning in the total alone.
	usage.CompletionTokens = max(completion, total-usage.PromptTokens)
	usage.CachedTokens = min(usage.PromptTokens, cmp.Or(
		count("prompt_tokens_details", "cached_tokens"), count("input_tokens_details", "cached_tokens"), count("prompt_cache_hit_tokens")))
	usage.ReasoningTokens = min(usage.CompletionTokens, cmp.Or(
		count("completion_tokens_details", "reasoning_tokens"), count("output_tokens_details", "reasoning_tokens"), usage.CompletionTokens-completion))
	return usage
}
