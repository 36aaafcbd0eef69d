// Package lambdainvoke is the lambda.invoke kind: it runs one of the user's
// own Lambda functions and keeps what that returns.
package lambdainvoke

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluiceq/sluice/shared/internal/kinds/awscall"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/platform/awsconfig"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/job"
)

type input struct {
	Function string            `json:"function" doc:"A name under functions in the configuration, never an ARN"`
	Payload  json.RawMessage   `json:"payload,omitempty" doc:"The function's event; {} by default. The client context's custom has job_id, tenant and attempt"`
	Files    map[string]string `json:"files,omitempty" doc:"Up to 16 sources by name, of 4 MiB in all. Each is added to the event as files.NAME.base64"`
	SaveFile bool              `json:"save_file,omitempty" doc:"Makes the reply's file, which is {content_type, base64}, the job's file"`
}

type output struct {
	Output json.RawMessage `json:"output" doc:"The function's reply"`
	*job.File
}

type invoker struct {
	functions map[string]string
	client    *http.Client
}

// New returns the kind. functions gives the name or ARN for each name that jobs may use.
func New(functions map[string]string) job.Definition {
	i := invoker{functions: functions, client: outbound.Trusted(0)}
	return job.Kind[input, output]{
		Name: "lambda.invoke",
		// A timeout cannot stop the function, so a retry would run beside it.
		Timeout:  handler.LambdaTimeout,
		Validate: i.validate,
		Sources:  sources,
		Run:      i.run,
	}
}

func (i invoker) validate(in input) error {
	switch {
	case len(i.functions) == 0:
		return job.Invalid("function", "lambda.invoke is not set up: list the functions that jobs may run under functions in the configuration file")
	case in.Function == "":
		return job.Invalid("function", "is required")
	case i.functions[in.Function] == "":
		return job.Invalid("function", "%.64q is not a name under functions in the configuration file", in.Function)
	}
	return validateFiles(in)
}

func sources(in input) []job.Source {
	var list []job.Source
	for _, name := range slices.Sorted(maps.Keys(in.Files)) {
		list = append(list, job.Source{Field: "files." + name, URL: in.Files[name]})
	}
	return list
}

func (i invoker) run(ctx context.Context, run job.Run, in input) (output, error) {
	event, err := buildEvent(ctx, run, in)
	if err != nil {
		return output{}, err
	}
	cfg, err := awsconfig.Load(ctx)
	if err != nil {
		return output{}, awscall.Unsent(err, "Lambda")
	}
	call := &awscall.Call{Client: i.client}
	reply, err := lambda.NewFromConfig(call.Once(cfg)).Invoke(ctx, &lambda.InvokeInput{
		FunctionName:   new(i.functions[in.Function]),
		InvocationType: types.InvocationTypeRequestResponse,
		ClientContext:  new(clientContext(run)),
		Payload:        event,
	})
	switch {
	case err != nil:
		return output{}, call.Failure(err, "Lambda", "invoke_rejected")
	case reply.FunctionError != nil:
		return output{}, functionError(reply.Payload)
	case in.SaveFile:
		return saveFile(ctx, run, reply.Payload)
	case len(reply.Payload) == 0:
		return output{}, nil
	case !json.Valid(reply.Payload):
		return output{}, job.Permanent(job.Errorf("invalid_result", "the function ran, but its reply is not JSON"))
	}
	return output{Output: reply.Payload}, nil
}

// clientContext holds only strings, which is all that some runtimes accept.
func clientContext(run job.Run) string {
	text, _ := json.Marshal(map[string]map[string]string{"custom": {
		"job_id": run.ID(), "tenant": run.Tenant(), "attempt": strconv.Itoa(run.Attempt()),
	}})
	return base64.StdEncoding.EncodeToString(text)
}

// functionError leaves out the stack trace, which is in the function's own log.
func functionError(payload []byte) error {
	var thrown struct {
		Type    string `json:"errorType"`
		Message string `json:"errorMessage"`
	}
	_ = json.Unmarshal(payload, &thrown) // any other shape is still a failure
	coded := func(code string) error {
		return job.Errorf(code, "the function failed with %.100s: %.500s", cmp.Or(thrown.Type, "an error"), thrown.Message)
	}
	switch {
	case strings.HasSuffix(thrown.Type, "PermanentError") || thrown.Type == "Function.ResponseSizeTooLarge":
		return job.Permanent(coded("function_error"))
	case thrown.Type == "Sandbox.Timedout" || strings.Contains(thrown.Message, "Task timed out after"):
		return job.OutcomeUnknown(coded("function_timeout"))
	case thrown.Type == "Runtime.ExitError" || thrown.Type == "Runtime.OutOfMemory":
		return job.OutcomeUnknown(coded("function_crashed"))
	default:
		return coded("function_error")
	}
}
