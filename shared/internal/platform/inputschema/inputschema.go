// Package inputschema checks a remote kind's input against its JSON Schema, and describes a compiled-in kind's.
package inputschema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/job"
)

// MaxBytes is the size of the largest schema.
const MaxBytes = 64 << 10

// Schema is one that inputs can be checked against.
type Schema struct{ resolved *jsonschema.Resolved }

// Compile reads a schema of draft 2020-12 or 7, and fetches nothing. Its error is a *job.FieldError.
func Compile(text json.RawMessage) (*Schema, error) {
	if len(text) > MaxBytes {
		return nil, job.Invalid("", "is larger than %d KiB", MaxBytes>>10)
	}
	var schema jsonschema.Schema
	var tree any
	if err := errors.Join(json.Unmarshal(text, &schema), json.Unmarshal(text, &tree)); err != nil {
		return nil, job.Invalid("", "is not a JSON Schema: %v", err)
	}
	if err := checkBounded(tree); err != nil {
		return nil, err
	}
	if unknown := unknownType(&schema); unknown != "" {
		return nil, job.Invalid("", "names the type %.80q, which JSON Schema does not have", unknown)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return nil, job.Invalid("", "is not a JSON Schema: %v", err)
	}
	// The library tells of an unknown draft only when it is used.
	if err := resolved.Validate(nil); err != nil && !strings.HasPrefix(err.Error(), "validating ") {
		return nil, job.Invalid("$schema", "must be that of draft 2020-12 or draft 7")
	}
	return &Schema{resolved}, nil
}

// unknownType finds a slip such as "str", which the library would take for a type that nothing has.
func unknownType(schema *jsonschema.Schema) string {
	if schema == nil {
		return ""
	}
	for _, name := range append(slices.Clone(schema.Types), schema.Type) {
		if !slices.Contains([]string{"", "null", "boolean", "object", "array", "number", "integer", "string"}, name) {
			return name
		}
	}
	found := unknownType(schema.Items)
	for _, inner := range slices.Concat(slices.Collect(maps.Values(schema.Properties)), slices.Collect(maps.Values(schema.Defs)), schema.AnyOf) {
		found = cmp.Or(found, unknownType(inner))
	}
	return found
}

// Check gives a *job.FieldError for an input that does not fit.
func (s *Schema) Check(input json.RawMessage) error {
	var value any
	if json.Unmarshal(input, &value) != nil {
		return job.Invalid("", "has a number that is too large")
	}
	if err := s.resolved.Validate(value); err != nil {
		return explain(err)
	}
	return nil
}

// explain names the field. The library says only which schemas it went through: each wraps the next one's error.
func explain(err error) error {
	var path []string
	outer, isField := "", true
	for inner := errors.Unwrap(err); inner != nil; err, inner = inner, errors.Unwrap(inner) {
		schema := strings.TrimPrefix(strings.TrimSuffix(err.Error(), ": "+inner.Error()), "validating ")
		if step, below := strings.CutPrefix(schema, outer+"/"); below {
			keyword, name, _ := strings.Cut(step, "/")
			// Below a key that the schema does not name, the path is unknown.
			if isField = isField && keyword != "additionalProperties" && keyword != "patternProperties"; isField && keyword == "properties" {
				path = append(path, unescapePointer.Replace(name))
			}
		}
		if outer = schema; !strings.HasPrefix(schema, "/") {
			outer = ""
		}
	}
	cause, name := err.Error(), ""
	scan := func(format string) bool {
		_, err := fmt.Sscanf(cause, format, &name)
		return isField && err == nil
	}
	switch field := func() string { return strings.Join(append(path, name), ".") }; {
	case scan("required: missing properties: [%q"):
		return job.Invalid(field(), "is required")
	case scan("unexpected additional properties [%q"):
		return &handler.Misshapen{Err: job.Invalid(field(), "is not a known field"), UnknownField: true}
	case strings.HasPrefix(cause, "anyOf: "), strings.HasPrefix(cause, "oneOf: did not"):
		cause = "it is none of the choices"
	case len(cause) > 200: // The value comes first, and what was wanted last.
		cause = strings.ToValidUTF8(cause[:80]+"…"+cause[len(cause)-120:], "")
	}
	return job.Invalid(strings.Join(path, "."), "does not fit the kind's input_schema: %s", cause)
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")
