package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxDepth is how deeply a caller's JSON may nest.
	MaxDepth = 64
	// MaxItems bounds the length of each array and object in it, and the number of
	// objects. Three bytes can take hundreds as a struct or a map, so the text's
	// size alone does not bound memory.
	MaxItems = 100_000

	notUTF8 = "is not valid UTF-8"
)

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// withDecoder lends a decoder that reads text in place.
func withDecoder(text []byte, options jsontext.Options, use func(*jsontext.Decoder) *Fault) *Fault {
	decoder := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	decoder.Reset(bytes.NewBuffer(text), options)
	return use(decoder)
}

// Check refuses text that is not one JSON value in UTF-8, or is past those
// limits. It is quick, and meant to come before any decoding.
func Check(text []byte) *Fault {
	if !utf8.Valid(text) {
		return &Fault{Message: notUTF8}
	}
	fault := withDecoder(text, asEncodingJSON, walk)
	if fault != nil {
		fault.Field = ""
	}
	return fault
}

// Compact gives a caller's JSON on one line, and otherwise as it was written.
func Compact(text []byte) (json.RawMessage, *Fault) {
	if fault := Check(text); fault != nil {
		return nil, fault
	}
	compact := jsontext.Value(bytes.Clone(text))
	_ = compact.Compact() // Check has read it.
	return json.RawMessage(compact), nil
}

func walk(decoder *jsontext.Decoder) *Fault {
	for objects := 0; ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return syntaxFault(decoder, err)
		}
		if token.Kind() == '{' {
			objects++
		}
		depth := decoder.StackDepth()
		container, items := decoder.StackIndex(depth)
		if container == '{' {
			items /= 2 // It counts names and values.
		}
		switch {
		case depth > MaxDepth:
			return &Fault{pathOf(decoder, decoder.StackPointer(), 1), fmt.Sprintf("nests more than %d levels deep", MaxDepth)}
		case items > MaxItems:
			return &Fault{pathOf(decoder, decoder.StackPointer(), depth-1), fmt.Sprintf("has more than %d items in one array or object", MaxItems)}
		case objects > MaxItems:
			return &Fault{Message: fmt.Sprintf("has more than %d objects", MaxItems)}
		case depth == 0:
			if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
				return &Fault{Message: moreText}
			}
			return nil
		}
	}
}

func syntaxFault(decoder *jsontext.Decoder, err error) *Fault {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return &Fault{Message: "is not valid JSON: it is empty"}
	}
	// The library has no error value for broken text, or for half a surrogate pair.
	switch cause := syntax.Err.Error(); {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return &Fault{pathOf(decoder, syntax.JSONPointer, MaxDepth), "is given twice"}
	case strings.Contains(cause, "UTF-8") || strings.Contains(cause, "surrogate"):
		return &Fault{pathOf(decoder, syntax.JSONPointer, MaxDepth), notUTF8}
	default:
		return &Fault{Message: fmt.Sprintf("is not valid JSON: %s, after %d bytes", cause, syntax.ByteOffset)}
	}
}

// pathOf writes the first levels of a pointer as "input.layers[2].size". The
// decoder, which has stopped there, tells an index from a name made of digits.
func pathOf(decoder *jsontext.Decoder, pointer jsontext.Pointer, levels int) (path string) {
	level := 0
	for step := range pointer.Tokens() {
		if level++; level > levels {
			break
		}
		if container, _ := decoder.StackIndex(min(level, decoder.StackDepth())); container == '[' {
			path += "[" + step + "]"
		} else {
			path += "." + step
		}
	}
	return strings.TrimPrefix(path, ".")
}
