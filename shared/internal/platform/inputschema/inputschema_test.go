package inputschema_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/platform/inputschema"
	"github.com/sluiceq/sluice/shared/job"
)

func TestFaultNamesItsField(t *testing.T) {
	schema := kit.Must(inputschema.Compile([]byte(`{
		"$defs": {"Line": {"type": "object", "required": ["sku"], "properties": {"sku": {"type": "string", "maxLength": 3}}}},
		"type": "object", "additionalProperties": false,
		"properties": {
			"a/b: c": {"type": "integer"}, "lines": {"items": {"$ref": "#/$defs/Line"}}, "byName": {"additionalProperties": {"$ref": "#/$defs/Line"}},
			"maybe": {"anyOf": [{"$ref": "#/$defs/Line"}, {"type": "null"}]}, "properties": {"properties": {"x": {"minimum": 1}}}
		}}`)))
	long := strings.Repeat("한", 1000)
	for input, want := range map[string]string{
		`{"lines":[{"sku":"a"}],"maybe":null,"a/b: c":1.0}`: "",
		`[]`:                                 `does not fit the kind's input_schema: type: [] has type "array", want "object"`,
		`{"a/b: c":"1"}`:                     `a/b: c: does not fit the kind's input_schema: type: 1 has type "string", want "integer"`,
		`{"lines":[{}]}`:                     "lines.sku: is required",
		`{"line":1}`:                         "line: is not a known field",
		`{"byName":{"k":{"sku":1}}}`:         "byName: does not fit",
		`{"maybe":{}}`:                       "maybe: does not fit the kind's input_schema: it is none of the choices",
		`{"properties":{"x":0}}`:             "properties.x: does not fit",
		`{"maybe":1e999}`:                    "has a number that is too large",
		`{"lines":[{"sku":"` + long + `"}]}`: "lines.sku: does not fit the kind's input_schema: maxLength",
	} {
		err := schema.Check([]byte(input))
		if _, named := errors.AsType[*job.FieldError](err); named != (want != "") || named && (!strings.HasPrefix(err.Error(), want) || len(err.Error()) > 300) {
			t.Errorf("%.80s gives %v, want %s", input, err, want)
		}
	}
}

func TestSchemaThatCouldHarmOrCannotWorkIsRefused(t *testing.T) {
	doubling := `"d30":{}`
	for i := range 30 {
		doubling += fmt.Sprintf(`,"d%d":{"anyOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1)
	}
	for schema, want := range map[string]string{
		`{"$ref":"#"}`:                                          "refers back to itself",
		`{"allOf":[{"$ref":"#/allOf/0"}]}`:                      "refers back to itself",
		`{"$ref":"#/$defs/d0","$defs":{` + doubling + `}}`:      "100000 values",
		`{"$ref":"http://127.0.0.1:1/schema.json"}`:             "only a path within the schema",
		`{"$anchor":"a","$ref":"#a"}`:                           "only a path within the schema",
		`{"$dynamicAnchor":"a","$dynamicRef":"#a"}`:             "not supported",
		`{"items":{"$id":"http://127.0.0.1:1/inner"}}`:          "not supported",
		`{"$schema":"http://json-schema.org/draft-04/schema#"}`: "draft 2020-12 or draft 7",
		`{"pattern":"(?=a)"}`:                                   "is not a JSON Schema",
		`{"type":"str"}`:                                        `"str"`,
		`"object"`:                                              "is not a JSON Schema",
		`{"title":"` + strings.Repeat("x", 64<<10) + `"}`:       "larger than 64 KiB",
	} {
		if _, err := inputschema.Compile([]byte(schema)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gives %v, want %s", schema, err, want)
		}
	}
}

func TestSchemaOfAGoTypeAcceptsWhatTheTypeDoes(t *testing.T) {
	type input struct {
		Wait  job.Duration      `json:"wait"`
		Any   json.RawMessage   `json:"any"`
		Bytes []byte            `json:"bytes"`
		Sizes []struct{ W int } `json:"sizes"`
	}
	schema := kit.Must(inputschema.Compile(inputschema.Of(reflect.TypeFor[input]())))
	kit.Check(t, schema.Check([]byte(`{"wait":"1s","any":{},"bytes":"AA==","sizes":[{}]}`)), schema.Check([]byte(`{}`)))
	if schema.Check([]byte(`{"sizes":[{"W":"1"}]}`)) == nil || inputschema.Of(reflect.TypeFor[json.RawMessage]()) != nil {
		t.Error("it says too little of a struct, or too much of any JSON")
	}
}
