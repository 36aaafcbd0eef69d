package refs

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// Picker takes parts out of JSON values, all of them in one pass. A path goes on
// into a string that holds JSON, as an HTTP reply's body or a model's answer may.
type Picker struct {
	// pointers are those that end here: several spellings can name one part.
	pointers []string
	next     map[string]*Picker
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// Add asks for the part that a JSON Pointer names.
func (p *Picker) Add(pointer string) {
	// Each step takes memory, and a pointer may be as long as an input.
	if strings.Count(pointer, "/") > 2*strictjson.MaxDepth {
		return
	}
	for _, step := range strings.Split(pointer, "/")[1:] {
		if step = pointerEscapes.Replace(step); p.next[step] == nil {
			if p.next == nil {
				p.next = map[string]*Picker{}
			}
			p.next[step] = &Picker{}
		}
		p = p.next[step]
	}
	p.pointers = append(p.pointers, pointer)
}

// Pick gives, by their pointers, the parts that value has. They may share its memory.
func (p *Picker) Pick(value json.RawMessage) map[string]json.RawMessage {
	parts := map[string]json.RawMessage{}
	p.read(newDecoder(value), value, parts)
	return parts
}

// PickOne gives the part that a JSON Pointer names, or nil.
func PickOne(value json.RawMessage, pointer string) json.RawMessage {
	var p Picker
	p.Add(pointer)
	return p.Pick(value)[pointer]
}

func (p *Picker) read(decoder *jsontext.Decoder, value []byte, parts map[string]json.RawMessage) {
	start, kind := decoder.InputOffset(), decoder.PeekKind()
	if p != nil && p.next != nil && kind == '"' {
		quoted, err := decoder.ReadValue()
		if err != nil {
			return
		}
		p.readWithin(unquoted(quoted), parts)
	} else if p == nil || p.next == nil || kind != '{' && kind != '[' {
		if decoder.SkipValue() != nil || p == nil {
			return
		}
	} else {
		_, _ = decoder.ReadToken()
		for index := 0; decoder.PeekKind() != '}' && decoder.PeekKind() != ']' && decoder.PeekKind() != 0; index++ {
			step := strconv.Itoa(index)
			if kind == '{' {
				name, _ := decoder.ReadValue()
				step = unquoted(name)
			}
			before := decoder.InputOffset()
			if p.next[step].read(decoder, value, parts); decoder.InputOffset() == before {
				return // The text is damaged.
			}
		}
		if _, err := decoder.ReadToken(); err != nil {
			return
		}
	}
	for _, pointer := range p.pointers {
		parts[pointer] = bytes.TrimLeft(value[start:decoder.InputOffset()], " \t\r\n,:")
	}
}

func (p *Picker) readWithin(text string, parts map[string]json.RawMessage) {
	inner := []byte(strings.TrimPrefix(text, "\ufeff"))
	if inner, fault := strictjson.Compact(inner); fault == nil {
		(&Picker{next: p.next}).read(newDecoder(inner), inner, parts)
	}
}
