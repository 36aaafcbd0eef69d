package cdk

import (
	"cmp"
	"maps"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsec2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslogs"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsscheduler"
	"github.com/aws/constructs-go/constructs/v10"
	"github.com/aws/jsii-runtime-go"
)

// The functions' names, which are their logical ids in template.yaml too.
const (
	api        = "Api"
	dispatcher = "Dispatcher"
	worker     = "Worker"
	cpuWorker  = "CpuWorker"
	reaper     = "Reaper"
)

var functions = map[string]struct {
	main                  string
	memoryMB, tmpMB, secs float64
}{
	// The api's timeout is a stream's. API Gateway ends other requests at 29 s.
	api: {"api", 512, 512, 900},
	// A dispatcher stays until the next is up, and a schedule can be a minute late.
	dispatcher: {"dispatcher", 256, 512, 180},
	worker:     {"worker", 512, 512, 900},
	cpuWorker:  {"worker", 2048, 4096, 900},
	reaper:     {"reaper", 256, 512, 60},
}

const deployedAt, stackID, socketURL = "SLUICE_DEPLOYED_AT", "SLUICE_STACK", "SLUICE_SOCKET_URL"

const bundledConfig = "/var/task/" + configName

// maxEventAge is Lambda's least. A later event's jobs have gone elsewhere.
const maxEventAge = 60.0

func (d *deployment) addFunctions(code bundles) {
	d.Functions = map[string]awslambda.Function{}
	for _, name := range sortedKeys(functions) {
		d.Functions[name] = d.newFunction(name, code)
	}
	d.letInvoke(api, dispatcher, "SLUICE_DISPATCHER_FUNCTION")
	d.letInvoke(dispatcher, worker, "SLUICE_WORKER_FUNCTION")
	d.letInvoke(dispatcher, cpuWorker, "SLUICE_CPU_WORKER_FUNCTION")

	d.Functions[api].AddEnvironment(new("SLUICE_ADMIN_KEY_SECRET"), d.AdminKey.SecretArn(), nil)
	d.letRead(d.Functions[api].Role(), d.AdminKey)
	// These two store the queues' limits, and so must know which deploy's are the newer.
	// They also migrate the data, but only once the stack can no longer roll back.
	now := time.Now().UTC().Format(time.RFC3339)
	for _, name := range []string{dispatcher, reaper} {
		d.Functions[name].AddEnvironment(new(deployedAt), &now, nil)
		d.Functions[name].AddEnvironment(new(stackID), d.stack().StackId(), nil)
		d.Functions[name].AddToRolePolicy(allow(jsii.Strings("cloudformation:DescribeStacks"), d.stack().StackId()))
	}
	// The CPU worker, which decodes strangers' images and video, gets none of it.
	d.grantConfigured(d.Functions[worker].Role())
	if timeout := d.props.WorkerTimeout; timeout != 0 {
		d.Functions[dispatcher].AddEnvironment(new("SLUICE_WORKER_TIMEOUT"), new(timeout.String()), nil)
	}

	if code.fonts != nil {
		d.Functions[cpuWorker].AddLayers(awslambda.NewLayerVersion(d.scope, new("Fonts"), &awslambda.LayerVersionProps{Code: code.fonts}))
		d.Functions[cpuWorker].AddEnvironment(new("SLUICE_FONTS"), new("/opt/"+fontsName), nil)
	}
}

func (d *deployment) newFunction(name string, code bundles) awslambda.Function {
	spec := functions[name]
	if spec.main == "worker" {
		spec.secs = cmp.Or(d.props.WorkerTimeout.Seconds(), spec.secs)
	}
	props := d.functionProps(name, code.mains[spec.main], spec.memoryMB, spec.secs)
	props.EphemeralStorageSize, props.Environment = awscdk.Size_Mebibytes(&spec.tmpMB), d.environment(bundledConfig)
	d.letUseStores(name, props.Role)
	d.joinVpc(props)
	if name != api {
		// Sluice retries by itself, and knows which attempt is current.
		props.RetryAttempts = new(0.0)
		props.MaxEventAge = awscdk.Duration_Seconds(new(maxEventAge))
	}
	if d.props.FFmpeg != nil {
		// Whatever accepts a video job must know that it can be run.
		props.Layers = &[]awslambda.ILayerVersion{d.props.FFmpeg}
	}
	if reserved, ok := d.props.ReservedConcurrency[name]; ok {
		props.ReservedConcurrentExecutions = new(float64(reserved))
	}
	return awslambda.NewFunction(d.scope, &name, props)
}

// functionProps come with a log, and a role that may write it.
func (d *deployment) functionProps(name string, code awslambda.Code, memoryMB, secs float64) *awslambda.FunctionProps {
	logs := newLogGroup(d.scope, name+"Logs")
	return &awslambda.FunctionProps{
		Description:  new("Sluice " + name),
		Code:         code,
		Handler:      new("bootstrap"),
		Runtime:      awslambda.Runtime_PROVIDED_AL2023(),
		Architecture: awslambda.Architecture_ARM_64(),
		MemorySize:   &memoryMB,
		Timeout:      awscdk.Duration_Seconds(&secs),
		LogGroup:     logs,
		Role:         d.newRole(name, logs),
	}
}

func (d *deployment) joinVpc(props *awslambda.FunctionProps) {
	if d.vpc == nil {
		return
	}
	props.Vpc, props.VpcSubnets = d.vpc, privateSubnets()
	props.SecurityGroups = &[]awsec2.ISecurityGroup{d.clients}
	props.Role.AddToPrincipalPolicy(allow(jsii.Strings("ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface", "ec2:DescribeNetworkInterfaces",
		"ec2:DescribeSubnets", "ec2:AssignPrivateIpAddresses", "ec2:UnassignPrivateIpAddresses"), new("*")))
}

// environment is what every function is told. configPath is where it finds the configuration file, if there is one.
func (d *deployment) environment(configPath string) *map[string]*string {
	variables := map[string]string{}
	maps.Copy(variables, d.props.Settings)
	variables["SLUICE_NAMESPACE"] = d.settings.Namespace
	variables["SLUICE_BUCKET"] = *d.Bucket.BucketName()
	variables["REDIS_URL"] = d.redis.URL
	if d.redis.Password != nil {
		variables["REDIS_PASSWORD_SECRET"] = secretID(d.redis.Password)
	}
	if d.redis.Cluster {
		variables["REDIS_CLUSTER"] = "true"
	}
	if d.props.ConfigFile != "" {
		variables["SLUICE_CONFIG"] = configPath
	}
	environment := map[string]*string{}
	for name, value := range variables {
		environment[name] = &value
	}
	return &environment
}

func newLogGroup(scope constructs.Construct, id string) awslogs.LogGroup {
	return awslogs.NewLogGroup(scope, &id, &awslogs.LogGroupProps{
		Retention: awslogs.RetentionDays_ONE_MONTH, RemovalPolicy: awscdk.RemovalPolicy_DESTROY,
	})
}

// addSchedules uses the bare resource, whose construct would let the scheduler
// invoke every version and alias as well.
func (d *deployment) addSchedules() {
	role := awsiam.NewRole(d.scope, new("SchedulerRole"), &awsiam.RoleProps{
		AssumedBy: awsiam.NewServicePrincipal(new("scheduler.amazonaws.com"), &awsiam.ServicePrincipalOpts{Conditions: d.fromThisAccount()}),
	})
	for _, name := range []string{dispatcher, reaper} {
		arn := d.Functions[name].FunctionArn()
		role.AddToPolicy(allow(jsii.Strings("lambda:InvokeFunction"), arn))
		schedule := awsscheduler.NewCfnSchedule(d.scope, new(name+"Schedule"), &awsscheduler.CfnScheduleProps{
			ScheduleExpression: new("rate(1 minute)"),
			FlexibleTimeWindow: &awsscheduler.CfnSchedule_FlexibleTimeWindowProperty{Mode: new("OFF")},
			Target: &awsscheduler.CfnSchedule_TargetProperty{
				Arn: arn, RoleArn: role.RoleArn(), Input: new("{}"),
				// The next minute's event is the retry.
				RetryPolicy: &awsscheduler.CfnSchedule_RetryPolicyProperty{
					MaximumRetryAttempts: new(0.0), MaximumEventAgeInSeconds: new(maxEventAge),
				},
			},
		})
		schedule.Node().AddDependency(role)
	}
}
