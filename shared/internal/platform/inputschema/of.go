package inputschema

import (
	"encoding"
	"encoding/json"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"
)

// Of gives the names and types of an input's fields, or nil for a type that no schema can describe.
// It requires no field, since only the kind's Validate knows which are needed.
func Of(input reflect.Type) json.RawMessage {
	own := map[reflect.Type]*jsonschema.Schema{}
	findOwnDecoders(input, own, map[reflect.Type]bool{})
	schema, err := jsonschema.ForType(input, &jsonschema.ForOptions{TypeSchemas: own})
	if err != nil || own[input] != nil {
		return nil
	}
	requireNothing(schema)
	text, _ := json.Marshal(schema) // Failing that, it is nil.
	return text
}

// findOwnDecoders notes the types whose JSON does not follow from their fields.
func findOwnDecoders(t reflect.Type, own map[reflect.Type]*jsonschema.Schema, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	seen[t] = true
	switch kind := t.Kind(); {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		own[t] = &jsonschema.Schema{}
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()), t == reflect.TypeFor[[]byte]():
		own[t] = &jsonschema.Schema{Type: "string"}
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Array, kind == reflect.Map:
		findOwnDecoders(t.Elem(), own, seen)
	case kind == reflect.Struct:
		for field := range t.Fields() {
			findOwnDecoders(field.Type, own, seen)
		}
	}
}

func requireNothing(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	schema.Required = nil
	requireNothing(schema.Items)
	requireNothing(schema.AdditionalProperties)
	for _, property := range schema.Properties {
		requireNothing(property)
	}
}
