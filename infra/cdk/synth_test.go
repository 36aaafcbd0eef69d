package cdk

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/awss3"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssecretsmanager"
	"github.com/aws/jsii-runtime-go"
	"github.com/cdklabs/cdk-nag-go/cdknag/v2"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// The CDK's runtime takes one call at a time, so these tests are not parallel.
// They share one synthesis, of these stacks.
const (
	plain      = "Plain"      // cheapest, and nothing else
	configured = "Configured" // replicated, with every option
	durable    = "Durable"
	memoryDB   = "MemoryDB" // in two named zones, from a snapshot
	moving     = "Moving"   // from cheapest to memorydb
	borrowed   = "Borrowed" // the user's VPC, Redis and bucket
	noVpc      = "NoVpc"    // the user's Redis alone
)

const fullConfig = `
cors_origins: [https://app.example.com]
providers:
  openai: {url: https://api.openai.com/v1, api_key_env: OPENAI_API_KEY, api_key_secret: openai-key}
  local: {url: http://vllm.internal:8000/v1}
endpoints:
  slack: {secret_url: {secret: "arn:aws:secretsmanager:us-east-1:111122223333:secret:slack"}}
  crm: {url: https://crm.example.com, secret_headers: {Authorization: {secret: crm-token}}}
  push: {url: https://push.example.com, auth: {oauth2: {token_url: https://push.example.com/token, client_id: shop, client_secret: {secret: push-secret}}}}
  sms: {url: https://sms.example.com, auth: {hmac: {key: {secret: sms-key}, sign: "{body}", headers: {X-Signature: "{signature}"}}}}
stores:
  cdn: {bucket: shop-images, prefix: products}
  reports: {bucket: shop-reports}
email:
  senders: [news@example.com, "@example.org"]
functions:
  report: make-report
  partner: 111122223333:function:score:live
  remote: arn:aws:lambda:eu-west-1:111122223333:function:remote
alerts: {secret_url: {secret: alerts-url}}
`

const ffmpegARN = "arn:aws:lambda:us-east-1:111122223333:layer:ffmpeg:1"

var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "sluice-cdk-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	defer jsii.Close()
	m.Run()
}

// newApp compiles no functions.
func newApp(outdir string) awscdk.App {
	return awscdk.NewApp(&awscdk.AppProps{Outdir: &outdir, Context: &map[string]any{
		"aws:cdk:bundling-stacks":                   []string{},
		"@aws-cdk/core:defaultCrossStackReferences": "strong",
	}})
}

var synthesis struct {
	once   sync.Once
	stacks map[string]*template
}

func stacks(t *testing.T) map[string]*template {
	t.Helper()
	kit.Needs(t, "node", "nodejs")
	synthesis.once.Do(func() { synthesis.stacks = synthesize(t) })
	if synthesis.stacks == nil {
		t.Fatal("the synthesis failed in an earlier test")
	}
	return synthesis.stacks
}

func synthesize(t *testing.T) map[string]*template {
	out := filepath.Join(scratch, "out")
	app := newApp(out)
	awscdk.Aspects_Of(app).Add(cdknag.NewAwsSolutionsChecks(nil), nil)
	theirs := awscdk.NewStack(app, new("Theirs"), nil)
	kit.Write(t, filepath.Join(scratch, "fonts", "korean", "Gothic.TTF"), "a font")
	kit.Write(t, filepath.Join(scratch, "fonts", "notes.txt"), "not a font")

	props := map[string]func(awscdk.Stack) Props{
		plain: func(awscdk.Stack) Props { return Props{Profile: Cheapest} },
		memoryDB: func(awscdk.Stack) Props {
			return Props{Profile: MemoryDB, Snapshot: "monday", Zones: []string{"us-east-1b", "us-east-1d"}}
		},
		moving:  func(awscdk.Stack) Props { return Props{Profile: MemoryDB, MoveFrom: &Former{Profile: Cheapest}} },
		durable: func(awscdk.Stack) Props { return Props{Profile: Durable} },
		noVpc:   func(awscdk.Stack) Props { return Props{Redis: &Redis{URL: "rediss://redis.example.com:6379"}} },
		configured: func(stack awscdk.Stack) Props {
			return Props{
				Profile:             Replicated,
				NodeType:            "cache.m7g.large",
				ConfigFile:          kit.Write(t, filepath.Join(scratch, "mine.yaml"), fullConfig),
				Settings:            map[string]string{"LLM_URL": "https://llm." + *stack.UrlSuffix(), "LLM_API_KEY_SECRET": "llm-key", "SLUICE_NAMESPACE": "mine"},
				FontsDir:            filepath.Join(scratch, "fonts"),
				FFmpeg:              awslambda.LayerVersion_FromLayerVersionArn(stack, new("FFmpeg"), new(ffmpegARN)),
				RequestsPerSecond:   50,
				ReservedConcurrency: map[string]int{"CpuWorker": 8},
				OldestWaitAlarm:     time.Hour,
				WorkerTimeout:       leastWorkerTimeout,
			}
		},
		borrowed: func(stack awscdk.Stack) Props {
			return Props{
				Settings: map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": *stack.UrlSuffix(), "OTEL_EXPORTER_OTLP_HEADERS_SECRET": "otlp"},
				Vpc:      awsec2.NewVpc(theirs, new("Vpc"), nil),
				Bucket:   awss3.Bucket_FromBucketName(stack, new("Bucket"), new("their-bucket")),
				Redis: &Redis{
					URL: "rediss://redis.internal:6379", Cluster: true,
					Password: awssecretsmanager.Secret_FromSecretNameV2(stack, new("Password"), new("their-redis")),
				},
			}
		},
	}
	for _, name := range sortedKeys(props) {
		stack := awscdk.NewStack(app, &name, nil)
		if _, err := New(stack, "Queue", props[name](stack)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	app.Synth(nil)

	templates := map[string]*template{}
	for name := range props {
		templates[name] = readTemplate(t, out, name)
	}
	return templates
}
