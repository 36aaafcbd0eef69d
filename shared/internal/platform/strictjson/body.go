package strictjson

import (
	"bytes"
	"errors"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

var (
	asEncodingJSON = jsonv1.DefaultOptionsV1()
	exactly        = json.JoinOptions(asEncodingJSON,
		jsonv1.ReportErrorsWithLegacySemantics(false), json.MatchCaseInsensitiveNames(false), json.RejectUnknownMembers(true))

	kindNames = map[jsontext.Kind]string{'"': "string", '0': "number", 't': "bool", 'f': "bool", '[': "array", '{': "object"}
)

// DecodeBody fills into from a request's body. It also refuses what Decode lets
// by or quietly changes: broken text, a name given twice, and a name in the
// wrong case. isJSON says that the text is sound, and only does not fit.
func DecodeBody(text []byte, into any) (fault *Fault, isJSON bool) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF")) // Windows tools write a byte order mark.
	if fault = withDecoder(text, json.DefaultOptionsV2(), walk); fault != nil {
		if fault.Field == "" && !utf8.Valid(text) {
			fault.Message = notUTF8
		}
		return fault, false
	}
	return withDecoder(text, exactly, func(decoder *jsontext.Decoder) *Fault {
		err := json.UnmarshalDecode(decoder, into)
		if misfit, ok := errors.AsType[*json.SemanticError](err); ok {
			return &Fault{pathOf(decoder, misfit.JSONPointer, MaxDepth), whyNot(misfit)}
		} else if err != nil {
			return &Fault{Message: err.Error()}
		}
		return nil
	}), true
}

func whyNot(misfit *json.SemanticError) string {
	switch {
	case errors.Is(misfit, json.ErrUnknownName):
		return unknownField
	case misfit.GoType == reflect.TypeFor[time.Time]():
		return `must be an RFC 3339 time, such as "2030-01-31T09:00:00Z"`
	case misfit.JSONKind == '"' && misfit.Err != nil:
		return misfit.Err.Error()
	case misfit.JSONValue != nil:
		return "must be " + typeName(misfit.GoType) + ", not number " + string(misfit.JSONValue[:min(len(misfit.JSONValue), 40)])
	default:
		return "must be " + typeName(misfit.GoType) + ", not " + kindNames[misfit.JSONKind]
	}
}
