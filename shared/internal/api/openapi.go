package api

import (
	"cmp"
	"maps"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/platform/inputschema"
)

type openAPIObject = map[string]any

// openAPISchemas holds the schemas of the routes' named types.
type openAPISchemas map[string]*jsonschema.Schema

// describeAPI builds the document on request, so that start-up pays nothing for it.
func (s *server) describeAPI(c *web.Call) error {
	paths, schemas := map[string]openAPIObject{}, openAPISchemas{}
	for _, route := range s.routes() {
		if route.Hidden {
			continue
		}
		operation, err := schemas.operation(route)
		if err != nil {
			return err
		}
		method, path, _ := strings.Cut(strings.NewReplacer("{$}", "", "...}", "}").Replace(route.Pattern), " ")
		if paths[path] == nil {
			paths[path] = openAPIObject{}
		}
		paths[path][strings.ToLower(method)] = operation
	}
	callbacks, err := schemas.addCallbacks()
	if err = cmp.Or(err, schemas.addKinds(s.BuiltIn)); err != nil {
		return err
	}
	return c.Reply(http.StatusOK, openAPIObject{
		"openapi":  "3.1.0",
		"info":     openAPIObject{"title": "Sluice", "version": "1", "description": "A job queue. x-roles lists the roles whose keys may call an operation."},
		"servers":  []openAPIObject{{"url": c.BaseURL()}},
		"security": []openAPIObject{{"key": []string{}}},
		"paths":    paths,
		"webhooks": callbacks,
		"components": openAPIObject{
			"schemas": schemas, "securitySchemes": openAPIObject{"key": openAPIObject{"type": "http", "scheme": "bearer"}},
		},
	})
}

func (s openAPISchemas) operation(r web.Route) (openAPIObject, error) {
	body, bodyErr := s.content(r.Body, r.BodyMedia)
	reply, replyErr := s.content(r.Reply, r.ReplyMedia)
	failure, failureErr := s.content(cmp.Or[any](r.Failure, web.Problem{}), "")
	if err := cmp.Or(bodyErr, replyErr, failureErr); err != nil {
		return nil, err
	}
	if r.Failure == nil {
		failure = openAPIObject{"application/problem+json": failure["application/json"]}
	}
	usual := cmp.Or(r.Status, http.StatusOK)
	successes, responses := map[int]string{usual: http.StatusText(usual)}, openAPIObject{"default": openAPIObject{"description": "A refusal or a failure", "content": failure}}
	maps.Copy(successes, r.Also)
	for status, description := range successes {
		response := openAPIObject{"description": description}
		if len(reply) > 0 && status != http.StatusNoContent {
			response["content"] = reply
		}
		responses[strconv.Itoa(status)] = response
	}
	operation := openAPIObject{
		"operationId": operationID(r.Pattern), "summary": r.Summary, "parameters": openAPIParameters(r),
		"responses": responses,
	}
	if r.Doc != "" {
		operation["description"] = r.Doc
	}
	if len(body) > 0 {
		operation["requestBody"] = openAPIObject{"content": body}
	}
	if r.Allow&(web.Public|web.Unguarded) != 0 {
		operation["security"] = []any{}
	} else {
		operation["x-roles"] = r.Allow.Names()
	}
	return operation, nil
}

// operationID turns "POST /v1/jobs/{id}/cancel" into post_jobs_id_cancel.
func operationID(pattern string) string {
	words := strings.FieldsFunc(strings.Replace(pattern, " /v1/", " ", 1), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return strings.ToLower(strings.Join(words, "_"))
}

func openAPIParameters(r web.Route) []openAPIObject {
	parameters, text := []openAPIObject{}, openAPIObject{"type": "string"}
	for segment := range strings.SplitSeq(r.Pattern, "/") {
		if name, isVariable := strings.CutPrefix(segment, "{"); isVariable && name != "$}" {
			parameters = append(parameters, openAPIObject{"in": "path", "name": strings.TrimRight(name, ".}"), "required": true, "schema": text})
		}
	}
	for _, p := range r.Query {
		parameters = append(parameters, openAPIObject{"in": "query", "name": p.Name, "description": p.Doc, "schema": text})
	}
	for _, p := range r.Headers {
		parameters = append(parameters, openAPIObject{"in": "header", "name": p.Name, "description": p.Doc, "schema": text})
	}
	return parameters
}

// content describes a JSON value, another media type, both or neither.
func (s openAPISchemas) content(value any, otherMedia string) (openAPIObject, error) {
	content := openAPIObject{}
	if otherMedia != "" {
		content[otherMedia] = openAPIObject{}
	}
	if value == nil {
		return content, nil
	}
	t := reflect.TypeOf(value)
	schema, err := inputschema.For(t, false)
	if err != nil {
		return nil, err
	}
	if t.Kind() == reflect.Struct && t.Name() != "" {
		name := schemaName(t)
		s[name], schema = schema, schemaRef(name)
	}
	content["application/json"] = openAPIObject{"schema": schema}
	return content, nil
}

// schemaNames are for the types whose names in Go do not give theirs. Generated clients depend on a schema's name.
var schemaNames = map[string]string{
	"web.Problem": "Problem", "openai.ModelList": "ModelList", "openai.Model": "Model",
	"submit.Graph": "JobsGraph", "submit.SubmittedGraph": "Graph", "metrics.History": "SignalsHistory",
}

// schemaName turns api.jobView into Job, and batches.Result into BatchesResult.
func schemaName(t reflect.Type) string {
	name := upperWords(strings.TrimPrefix(t.String(), "api."))
	return cmp.Or(schemaNames[t.String()], strings.TrimSuffix(name, "View"))
}
