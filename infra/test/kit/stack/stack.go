// Package stack deploys Sluice's built functions on a lambdahost, with the sizes
// and timeouts of template.yaml, and calls the API as API Gateway would.
package stack

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/goccy/go-yaml"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/infra/test/kit/socketapi"
)

// The functions' names on the host, which are also those of their binaries.
const (
	API        = "api"
	Dispatcher = "dispatcher"
	Worker     = "worker"
	Reaper     = "reaper"
)

const adminKey = "the-admin-key-of-a-stack-on-loopback"

// Options describe a deployment.
type Options struct {
	// Binaries is the folder that Build filled.
	Binaries string
	// Dir is an existing folder for the configuration, the blobs and the log.
	Dir      string
	RedisURL string
	// Config is the text of the configuration file.
	Config string
	// Env holds more settings, as NAME=value.
	Env []string
}

// Stack is a deployment. Nothing is scheduled until the caller does that, but
// a submit wakes a dispatcher.
type Stack struct {
	*lambdahost.Host
	// Client is an admin's, and calls the api function.
	Client    kit.Client
	Functions map[string]lambdahost.Function
	// Blobs is the blob store's folder, and Log the file with every function's output.
	Blobs string
	Log   *os.File
	// Sockets is the WebSocket API.
	Sockets *socketapi.API
	// Env is the functions' settings.
	Env []string
}

// Deploy starts a host with the four functions. The I/O worker takes CPU-bound jobs too.
func Deploy(options Options) (*Stack, error) {
	functions, err := readTemplate()
	if err != nil {
		return nil, err
	}
	config := filepath.Join(options.Dir, "sluice.yaml")
	if err := os.WriteFile(config, []byte(options.Config), 0o600); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(options.Dir, "functions.log"))
	if err != nil {
		return nil, err
	}
	s := &Stack{Host: lambdahost.Start(log), Functions: functions, Blobs: filepath.Join(options.Dir, "blobs"), Log: log}
	s.Client = kit.Client{URL: "http://127.0.0.1", Key: adminKey, Transport: s}
	s.Sockets = socketapi.Start(func(event []byte) ([]byte, error) { return s.Invoke(API, event) })
	s.Env = append([]string{
		"SLUICE_SOCKET_URL=" + s.Sockets.URL(),
		"REDIS_URL=" + options.RedisURL, "SLUICE_CONFIG=" + config, "SLUICE_DATA=" + s.Blobs, "SLUICE_ADMIN_KEY=" + adminKey,
		"SLUICE_ACCEPT_LOSS=true", "SLUICE_DISPATCHER_FUNCTION=" + Dispatcher, "SLUICE_WORKER_FUNCTION=" + Worker,
	}, options.Env...)
	for name, function := range functions {
		function.Binary, function.Env = filepath.Join(options.Binaries, name), s.Env
		functions[name] = function
		s.Add(function)
	}
	return s, nil
}

func readTemplate() (map[string]lambdahost.Function, error) {
	var template struct {
		Resources map[string]struct {
			Properties struct {
				MemorySize int `yaml:"MemorySize"`
				Timeout    int `yaml:"Timeout"`
			} `yaml:"Properties"`
		} `yaml:"Resources"`
	}
	if err := yaml.Unmarshal([]byte(kit.Read("template.yaml")), &template); err != nil {
		return nil, fmt.Errorf("template.yaml: %w", err)
	}
	functions := map[string]lambdahost.Function{}
	for _, name := range []string{API, Dispatcher, Worker, Reaper} {
		properties := template.Resources[strings.ToUpper(name[:1])+name[1:]].Properties
		if properties.MemorySize == 0 || properties.Timeout == 0 {
			return nil, fmt.Errorf("template.yaml gives the %s function no MemorySize or no Timeout", name)
		}
		functions[name] = lambdahost.Function{Name: name, MemoryMB: properties.MemorySize, Timeout: time.Duration(properties.Timeout) * time.Second}
	}
	return functions, nil
}

// Close ends every process.
func (s *Stack) Close() {
	s.Host.Close()
	s.Sockets.Close()
	_ = s.Log.Close()
}

// ServeHTTP is RoundTrip for a caller in another process. A function that fails gives a 502.
func (s *Stack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	var response *http.Response
	if r.Body = io.NopCloser(bytes.NewReader(body)); err == nil {
		response, err = s.RoundTrip(r)
	}
	if err != nil {
		http.Error(w, `{"message": "Internal server error"}`, http.StatusBadGateway)
		return
	}
	defer response.Body.Close()
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body)
}

// RoundTrip hands a request to the api function, as API Gateway would.
func (s *Stack) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("Host", r.Host)
	payload, err := s.Invoke(API, kit.Encode(events.APIGatewayProxyRequest{
		Resource: "/{proxy+}", HTTPMethod: r.Method, Path: r.URL.Path, MultiValueQueryStringParameters: r.URL.Query(),
		MultiValueHeaders: r.Header, Body: string(kit.Must(io.ReadAll(r.Body))),
	}))
	if err != nil {
		return nil, err
	}
	var response events.APIGatewayProxyResponse
	err = json.Unmarshal(payload, &response)
	var body io.Reader = strings.NewReader(response.Body)
	if response.IsBase64Encoded {
		body = base64.NewDecoder(base64.StdEncoding, body)
	}
	return &http.Response{StatusCode: response.StatusCode, Header: response.MultiValueHeaders, Body: io.NopCloser(body)}, err
}
