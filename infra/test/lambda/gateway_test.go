//go:build linux

package lambda

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"

	"github.com/sluiceq/sluice/infra/internal/streamed"
)

// gateway stands in for the stack's REST API, and returns its URL. Like the
// real one, it answers 502 to a reply in the other transfer mode's format.
func (c *cloud) gateway() string {
	mux := http.NewServeMux()
	for _, route := range streamed.Routes {
		mux.HandleFunc(route.Method+" /prod"+route.Path, func(w http.ResponseWriter, r *http.Request) {
			parameters := map[string]string{}
			segments := strings.Split(strings.TrimPrefix(r.URL.EscapedPath(), "/prod"), "/")
			for i, part := range strings.Split(route.Path, "/") {
				if strings.HasPrefix(part, "{") {
					parameters[strings.Trim(part, "{}")] = segments[i]
				}
			}
			c.proxy(w, restEvent(r, route.Path, parameters), true)
		})
	}
	mux.HandleFunc("/prod/", func(w http.ResponseWriter, r *http.Request) {
		c.proxy(w, restEvent(r, "/{proxy+}", map[string]string{"proxy": strings.Trim(r.URL.EscapedPath()[len("/prod"):], "/")}), false)
	})
	server := httptest.NewServer(mux)
	c.t.Cleanup(server.Close)
	return server.URL + "/prod"
}

// restEvent has a path that is still escaped, a query that is not, and any
// body in base64.
func restEvent(r *http.Request, resource string, parameters map[string]string) events.APIGatewayProxyRequest {
	body := must(io.ReadAll(r.Body))
	event := events.APIGatewayProxyRequest{
		Resource: resource, Path: strings.TrimPrefix(r.URL.EscapedPath(), "/prod"), HTTPMethod: r.Method, PathParameters: parameters,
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

func (c *cloud) proxy(w http.ResponseWriter, event events.APIGatewayProxyRequest, streams bool) {
	reply, err := c.tryInvoke("Api", must(json.Marshal(event)))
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
		body = must(base64.StdEncoding.DecodeString(response.Body))
	}
	for name, values := range response.MultiValueHeaders {
		w.Header()[name] = values
	}
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(body)
}

// call sends a request with the admin key, and decodes a reply that has the
// wanted status into out.
func call(t *testing.T, method, url, body string, status int, out any) {
	t.Helper()
	request := must(http.NewRequest(method, url, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+adminKey)
	if json.Valid([]byte(body)) {
		request.Header.Set("Content-Type", "application/json")
	}
	reply := send(t, request, status)
	if text, ok := out.(*string); ok {
		*text = string(reply)
	} else if err := json.Unmarshal(reply, out); err != nil {
		t.Fatalf("%s %s: %v: %s", method, url, err, reply)
	}
}

// follow reads a signed link, with no key.
func follow(t *testing.T, link string) []byte {
	t.Helper()
	// The stand-in has no certificate.
	return send(t, must(http.NewRequest(http.MethodGet, strings.Replace(link, "https:", "http:", 1), nil)), http.StatusOK)
}

func send(t *testing.T, request *http.Request, status int) []byte {
	t.Helper()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	reply := must(io.ReadAll(response.Body))
	if response.StatusCode != status {
		t.Fatalf("%s %s: %s, want %d: %s", request.Method, request.URL, response.Status, status, reply)
	}
	return reply
}
