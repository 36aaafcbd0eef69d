package inputschema

import (
	"cmp"
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sluiceq/sluice/shared/job"
)

type (
	// withChoices is a text with a few values.
	withChoices interface{ Choices() []string }
	// withForms may be written as any of the values whose zero values it gives.
	withForms interface{ Forms() []any }
	// withMore is a struct that takes further fields, or passes them on.
	withMore interface{ AndMore() }
)

// Of gives an input's fields, or nil for a type that no schema can describe.
// It requires no field, since only the kind's Validate knows which are needed.
func Of(input reflect.Type) json.RawMessage {
	schema, err := For(input, true)
	if err != nil || decodesItself(input) {
		return nil
	}
	Walk(schema, func(part *jsonschema.Schema) { part.Required = nil })
	text, _ := json.Marshal(schema) // Failing that, it is nil.
	return text
}

// For describes a type, with what its fields' doc and enum tags say. A field without omitempty or omitzero is required.
// Only a strict schema refuses other fields: a client must not break on one that a later release adds to a reply.
func For(t reflect.Type, strict bool) (*jsonschema.Schema, error) {
	own := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {Description: "Any JSON"},
		reflect.TypeFor[job.Duration]():    {Type: "string", Examples: []any{"90s", "2h"}},
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
	}
	findOwnForms(t, strict, own, map[reflect.Type]bool{})
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: own})
	if err == nil {
		annotate(schema, t, strict)
	}
	return schema, err
}

func implements[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}

func decodesItself(t reflect.Type) bool {
	return implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t) || t == reflect.TypeFor[[]byte]()
}

// findOwnForms notes the types whose JSON does not follow from their fields.
func findOwnForms(t reflect.Type, strict bool, own map[reflect.Type]*jsonschema.Schema, seen map[reflect.Type]bool) {
	if seen[t] || own[t] != nil {
		return
	}
	seen[t] = true
	switch zero, kind := reflect.New(t).Interface(), t.Kind(); {
	case kind == reflect.String && implements[withChoices](t):
		own[t] = &jsonschema.Schema{Type: "string", Enum: asValues(zero.(withChoices).Choices())}
	case implements[withForms](t):
		own[t] = anyOf(zero.(withForms).Forms(), strict)
	case implements[json.Unmarshaler](t):
		own[t] = &jsonschema.Schema{}
	case decodesItself(t):
		own[t] = &jsonschema.Schema{Type: "string"}
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Array, kind == reflect.Map:
		findOwnForms(t.Elem(), strict, own, seen)
	case kind == reflect.Struct:
		for field := range t.Fields() {
			findOwnForms(field.Type, strict, own, seen)
		}
	}
}

func asValues(texts []string) (values []any) {
	for _, text := range texts {
		values = append(values, text)
	}
	return values
}

func anyOf(forms []any, strict bool) *jsonschema.Schema {
	either := &jsonschema.Schema{}
	for _, form := range forms {
		schema, _ := For(reflect.TypeOf(form), strict) // Forms are plain types.
		either.AnyOf = append(either.AnyOf, schema)
	}
	if len(forms) == 1 {
		return either.AnyOf[0]
	}
	return either
}

// NameOf gives the name in a field's json tag.
func NameOf(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

func annotate(schema *jsonschema.Schema, t reflect.Type, strict bool) {
	if schema == nil {
		return
	}
	switch t.Kind() {
	case reflect.Pointer:
		annotate(schema, t.Elem(), strict)
	case reflect.Slice, reflect.Array, reflect.Map:
		annotate(cmp.Or(schema.Items, schema.AdditionalProperties), t.Elem(), strict)
	case reflect.Struct:
		annotateFields(schema, t, strict)
	}
}

func annotateFields(schema *jsonschema.Schema, t reflect.Type, strict bool) {
	if implements[withMore](t) {
		schema.AdditionalProperties = &jsonschema.Schema{}
	} else if !strict {
		schema.AdditionalProperties = nil
	}
	for _, field := range reflect.VisibleFields(t) {
		name := NameOf(field)
		property := schema.Properties[name]
		if property == nil {
			continue
		}
		// The fields of an embedded pointer come all or none.
		if len(field.Index) > 1 && t.Field(field.Index[0]).Type.Kind() == reflect.Pointer {
			schema.Required = slices.DeleteFunc(schema.Required, func(required string) bool { return required == name })
		}
		property.Description = cmp.Or(field.Tag.Get("doc"), property.Description)
		if listed := field.Tag.Get("enum"); listed != "" {
			property.Enum = asValues(strings.Split(listed, ","))
		}
		annotate(property, field.Type, strict)
	}
}

// Walk visits a schema that For has made, and each within it.
func Walk(schema *jsonschema.Schema, visit func(*jsonschema.Schema)) {
	if schema == nil {
		return
	}
	visit(schema)
	for _, inner := range slices.AppendSeq(append([]*jsonschema.Schema{schema.Items, schema.AdditionalProperties}, schema.AnyOf...), maps.Values(schema.Properties)) {
		Walk(inner, visit)
	}
}
