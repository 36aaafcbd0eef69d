package kinds_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/kinds/video"
)

// schemaOf gives a kind's Input or Result from /openapi.json.
func schemaOf(client kit.Client, kind, part string) *jsonschema.Schema {
	var document struct {
		Components struct{ Schemas map[string]*jsonschema.Schema }
	}
	client.Get("/openapi.json", &document)
	for name, schema := range document.Components.Schemas {
		if strings.EqualFold(name, strings.ReplaceAll(kind, ".", "")+part) {
			return schema
		}
	}
	client.T.Fatalf("%s has no %s", kind, part)
	return nil
}

func misfit(t testing.TB, schema *jsonschema.Schema, value json.RawMessage) error {
	return kit.Must(schema.Resolve(nil)).Validate(kit.Decode[any](t, value))
}

func TestInputSchemaAndSubmitAgree(t *testing.T) {
	server := start(t, readConfig(t, `
providers: {llm: {url: "http://127.0.0.1:1"}}
endpoints: {shop: {url: "http://127.0.0.1:1"}}
email: {senders: [orders@example.com], smtp: {host: 127.0.0.1, port: 1}}
functions: {summarise: summarise-orders}
`))
	upload := server.Upload("a file")
	// Each of these is needed unless another field is given, which a list of required fields cannot say.
	eitherOr := []string{"http.request endpoint", "email.send to", "llm.respond input"}
	for kind, example := range examples {
		if kind == video.Kind && !video.Installed() {
			continue
		}
		schema := schemaOf(server, kind, "Input")
		documented := strings.ReplaceAll(string(kit.ExampleInput(t, example.page, kind)), documentedUpload, upload)
		compare := func(field string, value any) {
			input := kit.Decode[map[string]any](t, []byte(documented))
			if input[field] = value; value == nil {
				delete(input, field)
			}
			reply := server.Do(http.MethodPost, "/v1/jobs", map[string]any{"kind": kind, "input": input, "delay": "1h"})
			if err := misfit(t, schema, kit.Encode(input)); (err == nil) != (reply.Status == http.StatusAccepted) {
				t.Errorf("%s with %s as %v: the schema says %v, and submit %.200s", kind, field, value, err, reply.Body)
			}
		}
		compare("", nil)
		compare("misspelt", 1)
		for _, field := range slices.Sorted(maps.Keys(schema.Properties)) {
			if !slices.Contains(eitherOr, kind+" "+field) {
				compare(field, nil)
			}
			if choices := schema.Properties[field].Enum; choices != nil {
				for _, choice := range append(choices, "another") {
					compare(field, choice)
				}
			}
		}
	}
}
