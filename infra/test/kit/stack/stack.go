// Package stack deploys Sluice's built functions on a lambdahost, with the sizes
// and timeouts of template.yaml, and calls the API as API Gateway would.
package stack

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/goccy/go-yaml"

	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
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
	Functions map[string]lambdahost.Function
	// Blobs is the blob store's folder, and Log the file with every function's output.
	Blobs string
	Log   *os.File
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
	env := append([]string{
		"REDIS_URL=" + options.RedisURL, "SLUICE_CONFIG=" + config, "SLUICE_DATA=" + s.Blobs, "SLUICE_ADMIN_KEY=" + adminKey,
		"SLUICE_DISPATCHER_FUNCTION=" + Dispatcher, "SLUICE_WORKER_FUNCTION=" + Worker,
	}, options.Env...)
	for name, function := range functions {
		function.Binary, function.Env = filepath.Join(options.Binaries, name), env
		functions[name] = function
		s.Add(function)
	}
	return s, nil
}

func readTemplate() (map[string]lambdahost.Function, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(root, "template.yaml"))
	if err != nil {
		return nil, err
	}
	var template struct {
		Resources map[string]struct {
			Properties struct {
				MemorySize int `yaml:"MemorySize"`
				Timeout    int `yaml:"Timeout"`
			} `yaml:"Properties"`
		} `yaml:"Resources"`
	}
	if err := yaml.Unmarshal(text, &template); err != nil {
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
	_ = s.Log.Close()
}

// StatusError is an answer of the API other than a 2xx.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string { return fmt.Sprintf("%d %s", e.Status, e.Body) }

// Call sends an admin's request to the api function, with in as its JSON body
// unless that is nil, and decodes a 2xx answer into out.
func (s *Stack) Call(method, path string, in, out any) error {
	request := events.APIGatewayProxyRequest{
		Resource: "/{proxy+}", HTTPMethod: method, Path: path,
		Headers: map[string]string{"Host": "127.0.0.1", "Authorization": "Bearer " + adminKey, "Content-Type": "application/json"},
	}
	if in != nil {
		body, err := json.Marshal(in)
		if err != nil {
			return err
		}
		request.Body = string(body)
	}
	event, err := json.Marshal(request)
	if err != nil {
		return err
	}
	payload, err := s.Invoke(API, event)
	if err != nil {
		return err
	}
	var response events.APIGatewayProxyResponse
	if err := json.Unmarshal(payload, &response); err != nil {
		return err
	}
	body := []byte(response.Body)
	if response.IsBase64Encoded {
		if body, err = base64.StdEncoding.DecodeString(response.Body); err != nil {
			return err
		}
	}
	if response.StatusCode/100 != 2 {
		return &StatusError{Status: response.StatusCode, Body: string(body)}
	}
	return json.Unmarshal(body, out)
}
