package strictjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"
)

const (
	// MaxDepth is how deeply a caller's JSON may nest.
	MaxDepth = 64
	// MaxItems bounds the length of each array and object in it, and the number of
	// objects. Three bytes can take hundreds as a struct or a map, so the text's
	// size alone does not bound memory.
	MaxItems = 100_000
)

// The messages for JSON past those limits.
var (
	TooDeep = fmt.Sprintf("nests more than %d levels deep", MaxDepth)
	TooWide = fmt.Sprintf("has more than %d items in one array or object", MaxItems)
	TooMany = fmt.Sprintf("has more than %d objects", MaxItems)
)

// Check refuses text that is not UTF-8, or is past those limits. It is
// quick, and meant to come before any parsing.
func Check(text []byte) *Fault {
	if !utf8.Valid(text) {
		return &Fault{Message: "is not valid UTF-8"}
	}
	var commas [MaxDepth + 1]int
	depth, objects, inString := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				return &Fault{Message: TooDeep}
			}
			if commas[depth] = 0; c == '{' {
				if objects++; objects > MaxItems {
					return &Fault{Message: TooMany}
				}
			}
		case c == '}' || c == ']':
			depth = max(depth-1, 0)
		case c == ',':
			if commas[depth]++; commas[depth] >= MaxItems {
				return &Fault{Message: TooWide}
			}
		}
	}
	return nil
}

// Compact gives a caller's JSON on one line, and otherwise as it was written.
func Compact(text []byte) (json.RawMessage, *Fault) {
	if fault := Check(text); fault != nil {
		return nil, fault
	}
	compact := bytes.NewBuffer(make([]byte, 0, len(text)))
	if err := json.Compact(compact, text); err != nil {
		return nil, describe(err)
	}
	return compact.Bytes(), nil
}

// Canonical gives value as JSON with sorted keys, to tell whether two requests
// are the same. Numbers stay as written, however large.
func Canonical(value any) (string, error) {
	text, err := Encode(value)
	if err != nil {
		return "", err
	}
	var generic any
	if fault := Decode(text, &generic); fault != nil {
		return "", fmt.Errorf("the request %s", fault.Message)
	}
	text, err = Encode(generic)
	return string(text), err
}

// Member is one name and value of an object.
type Member struct {
	Name  string
	Value json.RawMessage
}

// Members takes a valid JSON object apart, keeping its order. ok is false for any other value.
func Members(object json.RawMessage) (members []Member, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil, false
	}
	for decoder.More() {
		token, _ := decoder.Token()
		name, _ := token.(string)
		member := Member{Name: name}
		if decoder.Decode(&member.Value) != nil {
			return nil, false
		}
		members = append(members, member)
	}
	return members, true
}

// Object puts members together again.
func Object(members []Member) json.RawMessage {
	object := []byte{'{'}
	for i, member := range members {
		if i > 0 {
			object = append(object, ',')
		}
		object = append(append(append(object, String(member.Name)...), ':'), member.Value...)
	}
	return append(object, '}')
}

// String gives text as a JSON string.
func String(text string) json.RawMessage {
	quoted, _ := Encode(text) // Every string can be encoded.
	return quoted
}
