package ui_test

import (
	"crypto/rand"
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/goccy/go-yaml"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/restapi"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

var lambdaRun = flag.String("lambda", "", "what TestSameTestsPassOnLambda shares with the tests that it runs")

// sharedByDeployments is that flag's JSON.
type sharedByDeployments struct {
	Binaries string
	MinIO    kit.MinIO
}

// deploy is testapp.Start for the built functions on the Lambda stand-in, behind a REST API and with a bucket of their own.
func deploy(t *testing.T, settings config.Settings, kinds []job.Definition) *testapp.Server {
	t.Helper()
	if len(kinds) > 0 {
		t.Skip("has Go kinds, which the built functions lack")
	}
	shared := kit.Decode[sharedByDeployments](t, []byte(*lambdaRun))
	shared.MinIO.Bucket = strings.ToLower(rand.Text())
	_, err := shared.MinIO.Client().CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &shared.MinIO.Bucket})
	kit.Check(t, err)
	deployment, err := stack.Deploy(stack.Options{
		Binaries: shared.Binaries, Dir: t.TempDir(), RedisURL: settings.RedisURL, Config: string(kit.Must(yaml.MarshalWithOptions(settings.File, yaml.OmitZero()))),
		Env: append(shared.MinIO.Env(), "SLUICE_ADMIN_KEY="+settings.AdminKey, "SLUICE_ALLOW_NETS=127.0.0.0/8", fmt.Sprint("SLUICE_LEASE=", settings.Lease)),
	})
	kit.Check(t, err)
	gateway := restapi.Gateway{Function: stack.API, Invoke: deployment.Invoke, Stream: deployment.Stream}
	api := kit.Client{T: t, URL: kit.Serve(t, gateway.Handler().ServeHTTP) + restapi.Stage, Key: settings.AdminKey}
	// Open streams must end before the gateway can close.
	t.Cleanup(func() {
		if deployment.Close(); t.Failed() {
			log := kit.Must(os.ReadFile(deployment.Log.Name()))
			t.Logf("the functions' log ends:\n%s", log[max(0, len(log)-3000):])
		}
	})
	deployment.Schedule(stack.Dispatcher, time.Minute)
	deployment.Schedule(stack.Reaper, 10*time.Second)
	kit.Eventually(t, "the deployment is healthy", func() bool { return api.Call(http.MethodGet, "/healthz", nil, nil) == nil })
	return &testapp.Server{Client: api, Stop: deployment.Host.Close}
}
