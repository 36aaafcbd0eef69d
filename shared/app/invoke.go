package app

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/lambda/types"

	"github.com/sluiceq/sluice/shared/internal/platform/awsconfig"
)

// wakeTimeout keeps a slow Lambda API from holding up the submit that wakes a dispatcher.
const wakeTimeout = 2 * time.Second

var lambdaClient = sync.OnceValues(func() (*lambda.Client, error) {
	config, err := awsconfig.Load(context.Background())
	return lambda.NewFromConfig(config), err
})

// invoke starts a function and does not wait for it. The SDK may send the event twice, which does no harm.
func invoke(ctx context.Context, function string, event any) error {
	client, err := lambdaClient()
	if err != nil {
		return err
	}
	payload, err := json.Marshal(event)
	if err != nil {
		return err
	}
	_, err = client.Invoke(ctx, &lambda.InvokeInput{FunctionName: &function, InvocationType: types.InvocationTypeEvent, Payload: payload})
	return err
}

func wakeDispatcher(ctx context.Context, function string) error {
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	return invoke(ctx, function, struct{}{})
}
