package llm

import (
	"encoding/json"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// Providers agree on the names of fields more than on their types, so replies
// are read as plain values, and a value of the wrong type counts as absent.

type object = map[string]any

// maxCount bounds any count that is read, so that sums and products cannot overflow.
const maxCount = 1_000_000_000

// decode gives nil for text that is not JSON. Numbers keep their digits.
func decode(text []byte) any {
	var value any
	if strictjson.Decode(text, &value) != nil {
		return nil
	}
	return value
}

func asObject(value any) object {
	members, _ := value.(object)
	return members
}

func asArray(value any) []any {
	items, _ := value.([]any)
	return items
}

func asString(value any) string {
	text, _ := value.(string)
	return text
}

func asCount(value any) int {
	number, _ := value.(json.Number)
	// Out of range gives an infinity and anything else unreadable gives 0: both suit.
	count, _ := number.Float64()
	return int(min(max(count, 0), maxCount))
}

// blank reports whether a value says nothing.
func blank(value any) bool {
	switch value := value.(type) {
	case string:
		return value == ""
	case []any:
		return len(value) == 0
	case object:
		return len(value) == 0
	}
	return value == nil
}
