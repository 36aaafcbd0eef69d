// Package streamed lists the API's routes that get a STREAM integration in API
// Gateway. Any other reply is buffered, and must fit 29 s and Lambda's 6 MB.
package streamed

import "strings"

// Route is spelt as in /openapi.json.
type Route struct{ Method, Path string }

// Routes are those whose reply comes in pieces, can be late, or can hold a large result.
var Routes = []Route{
	{"GET", "/v1/jobs/{id}"},
	{"GET", "/v1/jobs/{id}/events"},
	{"GET", "/v1/batches/{id}/results"},
	{"GET", "/llm/result/{job_key}"},
	{"POST", "/openai/v1/chat/completions"},
	{"POST", "/openai/v1/embeddings"},
	{"POST", "/openai/v1/responses"},
	{"POST", "/openai/v1/rerank"},
}

// StageVariables tell the api function which routes stream, since an event does
// not. A value cannot hold braces or spaces.
func StageVariables() map[string]string {
	var names []string
	for _, route := range Routes {
		names = append(names, route.Method+strings.NewReplacer("{", "", "}", "").Replace(route.Path))
	}
	return map[string]string{"streams": strings.Join(names, ",")}
}
