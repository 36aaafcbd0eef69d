// Package restapi stands in for the stack's REST API. Like the real one, it
// answers 502 to a reply in the other transfer mode's format.
package restapi

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/sluiceq/sluice/infra/internal/streamed"
	"github.com/sluiceq/sluice/infra/test/kit"
)

// Stage is the prefix of every path.
const Stage = "/prod"

// Gateway is in front of one function.
type Gateway struct {
	Function string
	Invoke   func(function string, event []byte) ([]byte, error)
	// Stream is as a lambdahost's. Without it, a streamed reply is passed on once it has ended.
	Stream func(function string, event []byte, early io.Writer) ([]byte, error)
}

// Handler serves the stack's routes.
func (g Gateway) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, route := range streamed.Routes {
		mux.HandleFunc(route.Method+" "+Stage+route.Path, func(w http.ResponseWriter, r *http.Request) {
			parameters := map[string]string{}
			segments := strings.Split(strings.TrimPrefix(r.URL.EscapedPath(), Stage), "/")
			for i, part := range strings.Split(route.Path, "/") {
				if strings.HasPrefix(part, "{") {
					parameters[strings.Trim(part, "{}")] = segments[i]
				}
			}
			g.Proxy(w, Event(r, route.Path, parameters), true)
		})
	}
	mux.HandleFunc(Stage+"/", func(w http.ResponseWriter, r *http.Request) {
		g.Proxy(w, Event(r, "/{proxy+}", map[string]string{"proxy": strings.Trim(r.URL.EscapedPath()[len(Stage):], "/")}), false)
	})
	return mux
}

// Event has a path that is still escaped, a query that is not, and any
// body in base64.
func Event(r *http.Request, resource string, parameters map[string]string) events.APIGatewayProxyRequest {
	body := kit.Must(io.ReadAll(r.Body))
	event := events.APIGatewayProxyRequest{
		Resource: resource, Path: strings.TrimPrefix(r.URL.EscapedPath(), Stage), HTTPMethod: r.Method, PathParameters: parameters,
		MultiValueHeaders: r.Header, MultiValueQueryStringParameters: r.URL.Query(), QueryStringParameters: map[string]string{},
		StageVariables: streamed.StageVariables(),
		RequestContext: events.APIGatewayProxyRequestContext{Stage: "prod", Path: r.URL.EscapedPath(), DomainName: r.Host},
		Body:           base64.StdEncoding.EncodeToString(body), IsBase64Encoded: len(body) > 0,
	}
	for name, values := range r.URL.Query() {
		event.QueryStringParameters[name] = values[len(values)-1]
	}
	return event
}

// Proxy answers with what the function makes of an event.
func (g Gateway) Proxy(w http.ResponseWriter, event events.APIGatewayProxyRequest, streams bool) {
	if streams && g.Stream != nil {
		g.relay(w, kit.Must(json.Marshal(event)))
		return
	}
	reply, err := g.Invoke(g.Function, kit.Must(json.Marshal(event)))
	head, body, delimited := bytes.Cut(reply, make([]byte, 8))
	var response events.APIGatewayProxyResponse
	if err != nil || delimited != streams || json.Unmarshal(head, &response) != nil {
		http.Error(w, "the function's reply is malformed: "+string(reply), http.StatusBadGateway)
		return
	}
	if !delimited {
		body = []byte(response.Body)
	}
	if response.IsBase64Encoded {
		body = kit.Must(base64.StdEncoding.DecodeString(response.Body))
	}
	for name, values := range response.MultiValueHeaders {
		w.Header()[name] = values
	}
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(body)
}

// relay passes a streamed reply on as it comes.
func (g Gateway) relay(w http.ResponseWriter, event []byte) {
	from, to := io.Pipe()
	go func() {
		_, err := g.Stream(g.Function, event, to)
		to.CloseWithError(err)
	}()
	// The function is not told that its reader has left.
	defer func() { go func() { _, _ = io.Copy(io.Discard, from) }() }()
	var response events.APIGatewayProxyResponse
	head := json.NewDecoder(from)
	err := head.Decode(&response)
	body, delimiter := io.MultiReader(head.Buffered(), from), make([]byte, 8)
	if _, cut := io.ReadFull(body, delimiter); err != nil || cut != nil || !bytes.Equal(delimiter, make([]byte, 8)) {
		http.Error(w, "the function's reply is malformed", http.StatusBadGateway)
		return
	}
	maps.Copy(w.Header(), response.MultiValueHeaders)
	w.WriteHeader(response.StatusCode)
	for piece := make([]byte, 32<<10); err == nil && http.NewResponseController(w).Flush() == nil; {
		var n int
		n, err = body.Read(piece)
		_, _ = w.Write(piece[:n])
	}
}
