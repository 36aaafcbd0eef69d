package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/platform/strictjson"
)

// decodeJSON fills into from a caller's JSON, strictly. Its error is a *problem.
func decodeJSON(text []byte, into any) error {
	text = bytes.TrimPrefix(text, []byte("\uFEFF")) // Windows tools write a byte order mark.
	target := reflect.TypeOf(into).Elem()
	status, fault := http.StatusBadRequest, scanJSON(string(text), target.Kind() == reflect.Struct)
	if fault == nil {
		if fault = strictjson.Decode(text, into); fault == nil {
			return nil
		}
		if json.Valid(text) {
			status, fault = http.StatusUnprocessableEntity, locateFault(target, "", "", text, "")
		}
	}
	if fault.Field == "" {
		return refuse(http.StatusBadRequest, "the body %.1000s", fault.Message)
	}
	if fault.Message == unknownField {
		status = http.StatusUnprocessableEntity
	}
	return refuseField(status, fault.Field, fault.Message)
}

const (
	unknownField = "is not a known field"
	// maxElementsTried keeps a refusal quick. A later element's fault is put down to its array.
	maxElementsTried = 2000
)

// jsonLevel is an open object or array, and the member of it that is being read.
type jsonLevel struct {
	start    int
	isObject bool
	index    int
	name     string
	named    bool
}

func pathOf(levels []jsonLevel) string {
	var path strings.Builder
	for _, level := range levels {
		if !level.isObject {
			fmt.Fprintf(&path, "[%d]", level.index)
		} else if level.named {
			path.WriteString("." + level.name)
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}

// scanJSON finds, in one pass, what encoding/json would let by or quietly change: broken
// text, a name given twice, too many levels or items, and for a struct a field's name in
// capitals. It leaves the syntax to the decoder.
func scanJSON(text string, isStruct bool) *strictjson.Fault {
	type member struct {
		object int
		name   string
	}
	levels, seen, objects := make([]jsonLevel, 1, 8), map[member]bool{}, 0
	fault := func(message string) *strictjson.Fault {
		return &strictjson.Fault{Field: pathOf(levels[1:]), Message: message}
	}
	for i := 0; i < len(text); i++ {
		switch level := &levels[len(levels)-1]; text[i] {
		case '{', '[':
			if len(levels) > strictjson.MaxDepth {
				levels = levels[:2]
				return fault(strictjson.TooDeep)
			}
			if text[i] == '{' {
				if objects++; objects > strictjson.MaxItems {
					return &strictjson.Fault{Message: strictjson.TooMany}
				}
			}
			levels = append(levels, jsonLevel{start: i, isObject: text[i] == '{'})
		case '}', ']':
			levels = levels[:max(len(levels)-1, 1)]
		case ',':
			if level.index, level.named = level.index+1, false; level.index >= strictjson.MaxItems {
				levels = levels[:max(len(levels)-1, 1)]
				return fault(strictjson.TooWide)
			}
		case '"':
			quoted, sound := quotedPrefix(text[i:])
			if !sound {
				return fault("is not valid UTF-8")
			}
			if i += len(quoted) - 1; !level.isObject || level.named {
				continue
			}
			level.name, level.named = strings.Trim(quoted, `"`), true
			if strings.Contains(quoted, `\`) {
				var unescaped string
				_ = json.Unmarshal([]byte(quoted), &unescaped) // The decoder reports a bad escape.
				level.name = unescaped
			}
			if seen[member{level.start, level.name}] {
				return fault("is given twice")
			}
			if isStruct && len(levels) == 2 && level.name != strings.ToLower(level.name) {
				return fault(unknownField)
			}
			seen[member{level.start, level.name}] = true
		case 0xFE, 0xFF:
			return &strictjson.Fault{Message: "is not valid UTF-8"}
		}
	}
	return nil
}

// quotedPrefix gives the JSON string that text starts with. It is not sound if it has
// bytes that are not UTF-8, or half a surrogate pair, which UTF-8 cannot hold.
func quotedPrefix(text string) (quoted string, sound bool) {
	escapedRune := func(at int) rune {
		if at+6 > len(text) || text[at:at+2] != `\u` {
			return 0
		}
		code, _ := strconv.ParseUint(text[at+2:at+6], 16, 16)
		return rune(code)
	}
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '"':
			return text[:i+1], utf8.ValidString(text[:i])
		case '\\':
			if first := escapedRune(i); utf16.IsSurrogate(first) {
				if i += 6; utf16.DecodeRune(first, escapedRune(i)) == utf8.RuneError {
					return "", false
				}
			}
			i++
		}
	}
	return text, true
}

// locateFault finds the path of what target refuses in value, by decoding its parts one
// at a time between before and after. encoding/json names no field for a bad duration or
// time, and no index or parent for anything.
func locateFault(target reflect.Type, path, before string, value []byte, after string) *strictjson.Fault {
	try := func(text string) *strictjson.Fault {
		return strictjson.Decode([]byte(before+text+after), reflect.New(target).Interface())
	}
	whole := try(string(value))
	if whole == nil {
		return nil
	}
	var elements []json.RawMessage
	if members, isObject := strictjson.Members(value); isObject && try("{}") == nil {
		for _, member := range members {
			opening := before + "{" + string(strictjson.String(member.Name)) + ":"
			if fault := locateFault(target, path+"."+member.Name, opening, member.Value, "}"+after); fault != nil {
				return fault
			}
		}
	} else if try("[]") == nil && json.Unmarshal(value, &elements) == nil {
		for i, element := range elements[:min(len(elements), maxElementsTried)] {
			if fault := locateFault(target, path+"["+strconv.Itoa(i)+"]", before+"[", element, "]"+after); fault != nil {
				return fault
			}
		}
	}
	if strings.HasPrefix(whole.Message, "parsing time") || strings.HasPrefix(whole.Message, "Time.Unmarshal") {
		whole.Message = `must be an RFC 3339 time, such as "2030-01-31T09:00:00Z"`
	}
	return &strictjson.Fault{Field: strings.TrimPrefix(path, "."), Message: whole.Message}
}
