// The probe function does what its event says, and replies with its process's name.
package main

import (
	"errors"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
)

var held []byte

func main() {
	lambda.Start(func(order string) (string, error) {
		switch order {
		case "fail":
			return "", errors.New("told to fail")
		case "exit":
			os.Exit(1)
		case "hang":
			time.Sleep(time.Hour)
		case "work":
			held = make([]byte, 64<<20)
			for i := range held {
				held[i] = byte(i)
			}
		}
		return os.Getenv("AWS_LAMBDA_LOG_STREAM_NAME"), nil
	})
}
