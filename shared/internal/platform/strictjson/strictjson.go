// Package strictjson reads and writes JSON the one way that Sluice does:
// strictly, with faults that name their field, and without HTML escapes.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strconv"
	"strings"
)

const (
	moreText     = "is not valid JSON: more text follows the value"
	unknownField = "is not a known field"
)

// Fault says what is wrong with a JSON text, and where.
type Fault struct {
	Field   string
	Message string
}

// IsUnknownField reports whether the fault is a field that the type lacks.
func (f *Fault) IsUnknownField() bool { return f.Message == unknownField }

// Decode fills into from text and refuses fields that into lacks. It is
// encoding/json's decoding, which users' own types are written for.
func Decode(text []byte, into any) *Fault {
	if raw, ok := into.(*json.RawMessage); ok && json.Valid(text) {
		*raw = text
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return describe(err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return &Fault{Message: moreText}
	}
	return nil
}

func describe(err error) *Fault {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return &Fault{Field: mismatch.Field, Message: "must be " + typeName(mismatch.Type) + ", not " + mismatch.Value}
	}
	// encoding/json has no error type for an unknown field.
	if quoted, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		field, _ := strconv.Unquote(quoted)
		return &Fault{Field: field, Message: unknownField}
	}
	if _, ok := errors.AsType[*json.SyntaxError](err); ok || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return &Fault{Message: "is not valid JSON: " + err.Error()}
	}
	return &Fault{Message: err.Error()}
}

func typeName(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.String || reflect.PointerTo(t).Implements(reflect.TypeFor[interface{ UnmarshalText([]byte) error }]()):
		return "a string"
	case kind == reflect.Bool:
		return "true or false"
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return "a whole number"
	case kind == reflect.Float32 || kind == reflect.Float64:
		return "a number"
	case kind == reflect.Slice || kind == reflect.Array:
		return "an array"
	default:
		return "an object"
	}
}

// Encode returns value as JSON on one line.
func Encode(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}
