// Package cdk is Sluice as an AWS CDK construct: its functions, API, Redis,
// bucket and alarms. Synthesis compiles the functions, so it needs Go on PATH.
package cdk

import (
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsapigateway"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsapigatewayv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/awss3"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssecretsmanager"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssns"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/sluiceq/sluice/shared/config"
)

// Props describes a deployment. It needs a Profile, or else Redis.
//
// A deploy fails, and changes nothing, if it would leave the stored data behind:
// by another Profile, Snapshot, Vpc, Redis, Bucket or namespace.
type Props struct {
	// Profile chooses the Redis that the stack makes.
	Profile Profile
	// NodeType replaces the profile's.
	NodeType string
	// Snapshot names the one that Redis starts from. It must stay set. A new
	// stack needs the Bucket and the SLUICE_NAMESPACE that go with it.
	Snapshot string
	// MoveFrom is the Redis that the stack has had. The deploy takes its data
	// to the new one. It is deleted by the first deploy without this.
	MoveFrom *Former
	// AbandonData takes the code that a refused deploy gave, to make that one change all the same.
	AbandonData string

	// ConfigFile is the path of the configuration file.
	ConfigFile string
	// Settings are environment variables for every function, such as LLM_URL
	// and LLM_API_KEY_SECRET. Secrets, and what the construct sets, are refused.
	Settings map[string]string
	// FontsDir is a folder of fonts for text layers.
	FontsDir string
	// FFmpeg is an arm64 layer with bin/ffmpeg, for video.transcode.
	FFmpeg awslambda.ILayerVersion
	// Mains is the import path or ./folder that holds the main packages api,
	// dispatcher, worker and reaper. Empty means Sluice's own.
	Mains string

	// Vpc needs private subnets with a way out. Without it one is made, unless
	// Redis is given: then the functions run outside any VPC.
	Vpc awsec2.IVpc
	// Zones are the two availability zones of the VPC that is made. Empty means the region's first two.
	Zones []string
	// Redis replaces the profile's.
	Redis *Redis
	// Bucket replaces the blob store's bucket. It must not expire objects, and
	// its CORS rules are left to its owner.
	Bucket awss3.IBucket

	// RequestsPerSecond throttles the API, and is its burst too. Zero means 500.
	// Remote workers' claims, heartbeats, steps and finishes each have as much again.
	RequestsPerSecond int
	// WorkerTimeout is the two worker functions' Lambda timeout, from 15 to 30 minutes. They
	// get the jobs whose own is a minute less. Zero means 15, which every region allows.
	WorkerTimeout time.Duration
	// ReservedConcurrency is keyed as Sluice.Functions is. By default nothing
	// is reserved, since a new account has nothing to spare.
	ReservedConcurrency map[string]int
	// OldestWaitAlarm is how long a job may wait before an alarm. Zero means 15 minutes.
	OldestWaitAlarm time.Duration
}

// Former is a Redis that the stack made, by the props that it was last deployed with.
type Former struct {
	Profile  Profile `json:"profile"`
	NodeType string  `json:"node_type"`
	Snapshot string  `json:"snapshot"`
}

// Redis is a server that exists already. It must not evict keys.
type Redis struct {
	// URL is redis:// or rediss://, without the password.
	URL string
	// Password, if there is one, is the secret's whole value.
	Password awssecretsmanager.ISecret
	// Cluster says that the server runs in cluster mode.
	Cluster bool
}

// Sluice is a deployment's resources, for an app to build on.
type Sluice struct {
	API awsapigateway.RestApi
	// SocketAPI serves each job's socket_url.
	SocketAPI awsapigatewayv2.WebSocketApi
	AdminKey  awssecretsmanager.ISecret
	Bucket    awss3.IBucket
	// Namespace is SLUICE_NAMESPACE, which a stack that starts from this one's snapshot needs.
	Namespace string
	// Alarms hears every alarm and its end.
	Alarms awssns.ITopic
	// Functions has the keys Api, Dispatcher, Worker, CpuWorker and Reaper. In
	// a VPC they share one security group.
	Functions map[string]awslambda.Function

	deployment *deployment
}

// deployment is what the parts of the construct share while it is built.
type deployment struct {
	Sluice
	scope    constructs.Construct
	props    Props
	settings config.Settings
	vpc      awsec2.IVpc
	clients  awsec2.ISecurityGroup
	// redis is the one in use, and former is Props.MoveFrom's.
	redis, former server
	hooks         awslambda.Function
	guard         awscdk.CfnResource
}

// New adds Sluice to scope. It fails on props or a configuration file that
// could not work once deployed, and on functions that do not compile.
func New(scope constructs.Construct, id string, props Props) (*Sluice, error) {
	if err := props.check(); err != nil {
		return nil, err
	}
	d := &deployment{scope: constructs.NewConstruct(scope, &id), props: props}
	if err := d.loadSettings(); err != nil {
		return nil, err
	}
	d.deployment, d.Namespace = d, d.settings.Namespace
	code, err := d.bundle()
	if err != nil {
		return nil, err
	}
	d.addNetwork()
	d.addBucket()
	d.addHooks(code)
	d.addRedis()
	d.AdminKey = d.newSecret("AdminKey", "Sluice's first admin key",
		"Callers hold this key, so it is rotated by hand.")
	d.addFunctions(code)
	d.describeGuard()
	d.addMove(code)
	d.addSchedules()
	d.addAPI()
	d.addDashboard(d.addAlarms())
	return &d.Sluice, nil
}

func (d *deployment) stack() awscdk.Stack { return awscdk.Stack_Of(d.scope) }

func (d *deployment) newSecret(id, description, whyNoRotation string) awssecretsmanager.ISecret {
	secret := awssecretsmanager.NewSecret(d.scope, &id, &awssecretsmanager.SecretProps{
		Description: &description,
		// ElastiCache refuses most punctuation, and a shell trips on it.
		GenerateSecretString: &awssecretsmanager.SecretStringGenerator{ExcludePunctuation: new(true), PasswordLength: new(48.0)},
	})
	excuse(secret, map[string]string{"SMG4": whyNoRotation})
	return secret
}

// excuse records why a resource departs from rules of cdk-nag's AWS Solutions
// pack. It writes the metadata itself, so that apps need not import cdk-nag.
func excuse(c constructs.IConstruct, reasons map[string]string) {
	var rules []map[string]string
	for _, rule := range sortedKeys(reasons) {
		rules = append(rules, map[string]string{"id": "AwsSolutions-" + rule, "reason": reasons[rule]})
	}
	resource, ok := c.(awscdk.CfnResource)
	if !ok {
		resource = c.Node().DefaultChild().(awscdk.CfnResource)
	}
	resource.AddMetadata(new("cdk_nag"), map[string]any{"rules_to_suppress": rules})
}
