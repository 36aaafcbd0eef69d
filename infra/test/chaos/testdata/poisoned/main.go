// This main is any of the four functions, with one more kind: a job that ends its worker's process.
package main

import (
	"context"
	"os"

	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/job"
)

var poison = job.Kind[struct{}, struct{}]{
	Name: "poison",
	Run: func(context.Context, job.Run, struct{}) (struct{}, error) {
		os.Exit(137)
		return struct{}{}, nil
	},
}

func main() { app.Main(app.Function(os.Getenv("AWS_LAMBDA_FUNCTION_NAME")), poison) }
