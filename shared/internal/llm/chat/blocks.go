package chat

import (
	"slices"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
)

// A block is an item of an array that is itself streamed in pieces, as reasoning is by OpenRouter,
// LiteLLM and Mistral. The next turn must send it back whole, or its signature does not match.
var (
	blockArrays = []string{"reasoning_details", "thinking_blocks", "content", "thinking"}
	// blockTexts are the fields of a block that grow.
	blockTexts = []string{"text", "summary", "thinking"}
)

// extend adds pieces to the array of that name.
func (a *assembly) extend(name string, items []any, pieces ...any) []any {
	for _, item := range pieces {
		piece := loose.AsObject(item)
		if piece == nil || !slices.Contains(blockArrays, name) {
			items = append(items, item)
			a.size += 2 + sizeOf(item)
			continue
		}
		if len(items) == 0 || !continues(loose.AsObject(items[len(items)-1]), piece) {
			items = append(items, loose.Object{})
			a.size += entryBytes
		}
		a.growBlock(loose.AsObject(items[len(items)-1]), piece)
	}
	return items
}

func continues(block, piece loose.Object) bool {
	for _, field := range []string{"type", "index", "id"} {
		if known, given := loose.AsText(block[field]), loose.AsText(piece[field]); known != "" && given != "" && known != given {
			return false
		}
	}
	hasText := func(of loose.Object) bool {
		return slices.ContainsFunc(blockTexts, func(field string) bool { return of[field] != nil })
	}
	// A signature closes a block, and encrypted ones have no text and come whole.
	return hasText(block) && loose.Blank(block["signature"]) && (hasText(piece) || !loose.Blank(piece["signature"]))
}

func (a *assembly) growBlock(block, piece loose.Object) {
	for field, value := range piece {
		switch text, isText := block[field].(*growing); {
		case !slices.Contains(blockTexts, field):
			a.set(block, field, value)
		case isText && !loose.Blank(piece["signature"]) && value == text.String():
			// LiteLLM repeats the whole text with the signature.
		default:
			a.merge(block, field, value)
		}
	}
}
