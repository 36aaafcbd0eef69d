// This main is any of the four functions, with one more kind: a job whose steps together outlast several invocations.
package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/job"
)

type input struct {
	// URL hears of each step as it begins.
	URL   string
	Steps int
}

var stepper = job.Kind[input, []string]{
	Name: "stepper", Timeout: 5 * time.Second,
	Run: func(ctx context.Context, run job.Run, in input) (invocations []string, err error) {
		for i := range in.Steps {
			id, err := job.Step(ctx, run, "work", func(ctx context.Context) (string, error) {
				heard, err := http.Get(fmt.Sprint(in.URL, "/", i))
				if err != nil {
					return "", err
				}
				time.Sleep(time.Second)
				invocation, _ := lambdacontext.FromContext(ctx)
				return invocation.AwsRequestID, heard.Body.Close()
			})
			if invocations = append(invocations, id); err != nil {
				return nil, err
			}
		}
		input := []byte(`{"model": "any", "messages": [{"role": "user", "content": "hi"}]}`)
		_, err = job.CallMany(ctx, run, "ask", job.Request{Kind: "llm.chat", Input: input, Timeout: job.Duration(5 * time.Second)})
		return invocations, err
	},
}

func main() { app.Main(app.Function(os.Getenv("AWS_LAMBDA_FUNCTION_NAME")), stepper) }
