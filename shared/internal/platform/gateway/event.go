package gateway

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
)

// streamsVariable is the stage variable in which the CDK stack lists the routes
// with a STREAM integration, since nothing else in an event tells them apart.
// Its value cannot hold braces or spaces: "GET/v1/jobs/id/events,POST/…".
const streamsVariable = "streams"

// event holds what is needed of payload formats 1.0 and 2.0, and of a WebSocket API's events.
type event struct {
	Version        string            `json:"version"`
	Headers        map[string]string `json:"headers"`
	StageVariables map[string]string `json:"stageVariables"`
	PathParameters map[string]string `json:"pathParameters"`
	Body           string            `json:"body"`
	IsBase64       bool              `json:"isBase64Encoded"`
	Context        struct {
		DomainName string `json:"domainName"`
		Stage      string `json:"stage"`
		Path       string `json:"path"`
		// A WebSocket API's events have these two.
		ConnectionID string `json:"connectionId"`
		EventType    string `json:"eventType"`
		Identity     struct {
			SourceIP string `json:"sourceIp"`
		} `json:"identity"`
		HTTP struct {
			Method   string `json:"method"`
			SourceIP string `json:"sourceIp"`
		} `json:"http"`
	} `json:"requestContext"`

	Method       string              `json:"httpMethod"`
	Resource     string              `json:"resource"`
	Path         string              `json:"path"`
	MultiHeaders map[string][]string `json:"multiValueHeaders"`
	Query        map[string]string   `json:"queryStringParameters"`
	MultiQuery   url.Values          `json:"multiValueQueryStringParameters"`

	RawPath  string   `json:"rawPath"`
	RawQuery string   `json:"rawQueryString"`
	Cookies  []string `json:"cookies"`
}

func (e *event) isV2() bool { return e.Version == "2.0" }

func (e *event) streams() bool {
	route := e.Method + strings.NewReplacer("{", "", "}", "").Replace(e.Resource)
	return route != "" && slices.Contains(strings.Split(e.StageVariables[streamsVariable], ","), route)
}

func (e *event) request() (*http.Request, error) {
	method := cmp.Or(e.Method, e.Context.HTTP.Method)
	if method == "" {
		return nil, errors.New("not an API Gateway event: it has no HTTP method")
	}
	body := []byte(e.Body)
	if e.IsBase64 {
		var err error
		if body, err = base64.StdEncoding.DecodeString(e.Body); err != nil {
			return nil, fmt.Errorf("the event's body: %w", err)
		}
	}
	r, err := http.NewRequest(method, "/", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}

	var prefix string
	if e.isV2() {
		r.URL, prefix = e.urlV2()
	} else {
		r.URL, prefix = e.urlV1()
	}
	r.RequestURI = r.URL.RequestURI()
	r.RemoteAddr = net.JoinHostPort(cmp.Or(e.Context.Identity.SourceIP, e.Context.HTTP.SourceIP), "0")

	r.Header = e.header()
	r.Host = cmp.Or(e.Context.DomainName, r.Header.Get("Host"))
	r.Header.Del("Host")
	r.Header.Del("X-Forwarded-Host")
	r.Header.Set("X-Forwarded-Prefix", prefix)
	r.Header.Set("X-Forwarded-Proto", "https")
	if os.Getenv("AWS_SAM_LOCAL") == "true" {
		r.Header.Set("X-Forwarded-Proto", "http")
	}
	return r, nil
}

func (e *event) header() http.Header {
	header := http.Header{}
	for name, values := range e.MultiHeaders {
		for _, value := range values {
			header.Add(name, value)
		}
	}
	for name, value := range e.Headers {
		if header.Values(name) == nil {
			header.Set(name, value)
		}
	}
	if len(e.Cookies) > 0 {
		header.Set("Cookie", strings.Join(e.Cookies, "; "))
	}
	return header
}

// urlV1 reads a REST API's event, whose query is decoded and whose path is not.
func (e *event) urlV1() (u *url.URL, prefix string) {
	query := url.Values{}
	for name, value := range e.Query {
		query.Set(name, value)
	}
	for name, values := range e.MultiQuery {
		query[name] = values
	}
	path := e.routePath()
	// The context's path is the one the client asked for. Under sam local it
	// is the resource's pattern, and there is no prefix.
	prefix, found := strings.CutSuffix(strings.TrimRight(e.Context.Path, "/"), strings.TrimRight(path, "/"))
	if !found {
		prefix = ""
	}
	return &url.URL{Path: unescape(path), RawPath: path, RawQuery: query.Encode()}, strings.TrimRight(prefix, "/")
}

// routePath drops a custom domain's base path: whatever stands before the part
// that the resource matched.
func (e *event) routePath() string {
	if e.Resource == "" {
		return cmp.Or(e.Path, "/")
	}
	var pairs []string
	for name, value := range e.PathParameters {
		pairs = append(pairs, "{"+name+"}", value, "{"+name+"+}", value)
	}
	matched := strings.TrimRight(strings.NewReplacer(pairs...).Replace(e.Resource), "/")
	if matched == "" {
		return "/"
	}
	for i, c := range e.Path {
		if c != '/' {
			continue
		}
		if rest := strings.TrimRight(e.Path[i:], "/"); rest == matched || unescape(rest) == matched {
			return e.Path[i:]
		}
	}
	return e.Path
}

// urlV2 reads an HTTP API's event, whose path is decoded and whose query is not.
func (e *event) urlV2() (u *url.URL, prefix string) {
	path := e.RawPath
	if stage := "/" + e.Context.Stage; stage != "/" && strings.HasPrefix(path+"/", stage+"/") {
		prefix, path = stage, path[len(stage):]
	}
	return &url.URL{Path: cmp.Or(path, "/"), RawQuery: e.RawQuery}, prefix
}

// unescape leaves alone a path that is not validly escaped: sam local has
// decoded it already.
func unescape(path string) string {
	if decoded, err := url.PathUnescape(path); err == nil {
		return decoded
	}
	return path
}
