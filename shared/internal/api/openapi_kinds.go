package api

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sluiceq/sluice/shared/internal/platform/inputschema"
	"github.com/sluiceq/sluice/shared/internal/submit"
	"github.com/sluiceq/sluice/shared/internal/webhooks"
)

type properties = map[string]*jsonschema.Schema

func schemaRef(name string) *jsonschema.Schema {
	return &jsonschema.Schema{Ref: "#/components/schemas/" + name}
}

// narrowed is a schema with more said of some fields.
func narrowed(base string, fields properties, required ...string) *jsonschema.Schema {
	return &jsonschema.Schema{AllOf: []*jsonschema.Schema{schemaRef(base), {Type: "object", Properties: fields, Required: required}}}
}

// addKinds gives each kind's types names. The routes keep their open ones, since they take any kind, and references in any input.
func (s openAPISchemas) addKinds(kinds []submit.Kind) (err error) {
	s["BuiltInRequest"], s["BuiltInJob"], s["BuiltInJobCallback"] = &jsonschema.Schema{}, &jsonschema.Schema{}, &jsonschema.Schema{}
	for _, kind := range kinds {
		name := upperWords(kind.Name)
		if s[name+"Input"], err = inputschema.For(kind.Input, true); err != nil {
			return err
		}
		if s[name+"Result"], err = inputschema.For(kind.Result, false); err != nil {
			return err
		}
		inputschema.Walk(s[name+"Input"], neverNullList)
		inputschema.Walk(s[name+"Result"], neverNullList)
		named := &jsonschema.Schema{Type: "string", Enum: []any{kind.Name}}
		ended := properties{"kind": named, "result": schemaRef(name + "Result")}
		for sort, schema := range map[string]*jsonschema.Schema{
			"Request":     narrowed("JobRequest", properties{"kind": named, "input": schemaRef(name + "Input")}, "kind", "input"),
			"Job":         narrowed("Job", ended, "kind"),
			"JobCallback": narrowed("JobCallback", properties{"data": {Type: "object", Properties: ended, Required: []string{"kind"}}}, "data"),
		} {
			s[name+sort] = schema
			s["BuiltIn"+sort].OneOf = append(s["BuiltIn"+sort].OneOf, schemaRef(name+sort))
		}
	}
	return nil
}

// neverNullList spares a client the check for what is only Go's nil.
func neverNullList(schema *jsonschema.Schema) {
	if slices.Contains(schema.Types, "array") {
		schema.Type, schema.Types = "array", nil
	}
}

// addCallbacks gives the document's webhooks.
func (s openAPISchemas) addCallbacks() (_ openAPIObject, err error) {
	bodies := webhooks.Callbacks()
	s["Callback"] = &jsonschema.Schema{}
	for _, subject := range slices.Sorted(maps.Keys(bodies)) {
		if s[subject+"Callback"], err = inputschema.For(bodies[subject], false); err != nil {
			return nil, err
		}
		s["Callback"].OneOf = append(s["Callback"].OneOf, schemaRef(subject+"Callback"))
	}
	return openAPIObject{"callback": openAPIObject{"post": openAPIObject{
		"operationId": "callback", "summary": "What a callback_url gets, signed as Standard Webhooks says", "security": []any{},
		"requestBody": openAPIObject{"required": true, "content": openAPIObject{"application/json": openAPIObject{"schema": schemaRef("Callback")}}},
		"responses":   openAPIObject{"2XX": openAPIObject{"description": "It was delivered"}},
	}}}, nil
}

// upperWords turns image.thumbnail into ImageThumbnail.
func upperWords(dotted string) (name string) {
	for word := range strings.SplitSeq(dotted, ".") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}
