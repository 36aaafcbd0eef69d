// Package loose reads JSON as plain values. Providers agree on the names of
// fields more than on their types, so a value of the wrong type counts as absent.
package loose

import (
	"encoding/json"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// Object is a JSON object.
type Object = map[string]any

// MaxCount bounds any count that is read, so that sums and products cannot overflow.
const MaxCount = 1_000_000_000

// Decode gives nil for text that is not JSON. Numbers keep their digits.
func Decode(text []byte) any {
	var value any
	if strictjson.Decode(text, &value) != nil {
		return nil
	}
	return value
}

// AsObject gives nil for any other value.
func AsObject(value any) Object {
	members, _ := value.(Object)
	return members
}

// AsArray gives nil for any other value.
func AsArray(value any) []any {
	items, _ := value.([]any)
	return items
}

// AsString gives "" for any other value.
func AsString(value any) string {
	text, _ := value.(string)
	return text
}

// AsText is AsString, but also gives a number's digits.
func AsText(value any) string {
	if number, isNumber := value.(json.Number); isNumber {
		return number.String()
	}
	return AsString(value)
}

// AsCount gives a number from 0 to MaxCount.
func AsCount(value any) int {
	number, _ := value.(json.Number)
	// Out of range gives an infinity and anything else unreadable gives 0: both suit.
	count, _ := number.Float64()
	return int(min(max(count, 0), MaxCount))
}

// At follows a path of names into objects, and gives nil where that ends early.
func At(value any, path ...string) any {
	for _, name := range path {
		value = AsObject(value)[name]
	}
	return value
}

// Blank reports whether a value says nothing.
func Blank(value any) bool {
	switch value := value.(type) {
	case string:
		return value == ""
	case []any:
		return len(value) == 0
	case Object:
		return len(value) == 0
	}
	return value == nil
}
