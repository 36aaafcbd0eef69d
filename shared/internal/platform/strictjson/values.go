package strictjson

import (
	"bytes"
	"encoding/json"
	"fmt"
)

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
