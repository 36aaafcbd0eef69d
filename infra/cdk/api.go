package cdk

import (
	"cmp"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsapigateway"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/jsii-runtime-go"

	"github.com/sluiceq/sluice/infra/internal/hooks"
	"github.com/sluiceq/sluice/infra/internal/streamed"
)

// accessLogFormat leaves out the query, which can hold a prompt or a signature.
const accessLogFormat = `{"request_id":"$context.requestId","time":"$context.requestTime","ip":"$context.identity.sourceIp",` +
	`"method":"$context.httpMethod","path":"$context.path","status":"$context.status","bytes":"$context.responseLength",` +
	`"latency_ms":"$context.responseLatency","lambda_request_id":"$context.integration.requestId","error":"$context.error.responseType"}`

// workerRoutes each have a throttle of their own, so that a flood of submits costs no remote worker its leases.
var workerRoutes = []string{"/v1/worker/claim", "/v1/worker/heartbeat", "/v1/worker/step", "/v1/worker/finish"}

func (d *deployment) requestsPerSecond() float64 {
	return float64(cmp.Or(d.props.RequestsPerSecond, 500))
}

func (d *deployment) addAPI() {
	variables := map[string]*string{}
	for name, value := range streamed.StageVariables() {
		variables[name] = &value
	}
	rate := d.requestsPerSecond()
	ownThrottles := map[string]*awsapigateway.MethodDeploymentOptions{}
	for _, path := range workerRoutes {
		ownThrottles[path+"/POST"] = &awsapigateway.MethodDeploymentOptions{ThrottlingRateLimit: &rate, ThrottlingBurstLimit: &rate}
	}
	d.API = awsapigateway.NewRestApi(d.scope, new("Gateway"), &awsapigateway.RestApiProps{
		RestApiName: &d.settings.Namespace,
		// An edge endpoint cuts a stream that is silent for 30 s.
		EndpointTypes: &[]awsapigateway.EndpointType{awsapigateway.EndpointType_REGIONAL},
		// Any body may be a file, and even JSON must arrive byte for byte.
		BinaryMediaTypes: jsii.Strings("*/*"),
		// The CDK's would replace the one that the region's other APIs use.
		CloudWatchRole: new(false),
		DeployOptions: &awsapigateway.StageOptions{
			ThrottlingRateLimit:  &rate,
			ThrottlingBurstLimit: &rate,
			MethodOptions:        &ownThrottles,
			AccessLogDestination: awsapigateway.NewLogGroupLogDestination(newLogGroup(d.scope, "AccessLogs")),
			AccessLogFormat:      awsapigateway.AccessLogFormat_Custom(new(accessLogFormat)),
			Variables:            &variables,
		},
	})
	d.API.Node().TryRemoveChild(new("Endpoint"))
	d.addSockets(d.addLoggingRole())

	for _, route := range streamed.Routes {
		d.addMethod(d.API.Root().ResourceForPath(&route.Path), route.Method, awsapigateway.ResponseTransferMode_STREAM, functions[api].secs)
	}
	for _, path := range workerRoutes {
		d.addMethod(d.API.Root().ResourceForPath(&path), "POST", awsapigateway.ResponseTransferMode_BUFFERED, 29)
	}
	d.addBuffered(d.API.Root())

	excuse(d.API, map[string]string{"APIG2": "The function validates each request, and its errors name the field at fault."})
	excuse(d.API.DeploymentStage(), map[string]string{
		"APIG3": "Every route that does work needs a key and the stage is throttled. A web ACL can be attached to API.",
		"APIG6": "Execution logs would record query strings, which can hold prompts. Access logs are on.",
	})
}

// addLoggingRole offers the region a role, without which a stage can have no access log.
func (d *deployment) addLoggingRole() awscdk.CfnResource {
	role := awsiam.NewRole(d.API, new("CloudWatchRole"), &awsiam.RoleProps{
		AssumedBy: awsiam.NewServicePrincipal(new("apigateway.amazonaws.com"), nil),
		ManagedPolicies: &[]awsiam.IManagedPolicy{
			awsiam.ManagedPolicy_FromAwsManagedPolicyName(new("service-role/AmazonAPIGatewayPushToCloudWatchLogs")),
		},
	})
	// Once the region has taken it, other APIs log with it too.
	role.ApplyRemovalPolicy(awscdk.RemovalPolicy_RETAIN)
	excuse(role, map[string]string{"IAM4": "API Gateway checks for the permissions of this managed policy."})

	setting := d.stack().FormatArn(&awscdk.ArnComponents{Service: new("apigateway"), Account: new(""), Resource: new("/account")})
	d.hooks.AddToRolePolicy(allow(jsii.Strings("apigateway:GET", "apigateway:PATCH"), setting))
	d.hooks.AddToRolePolicy(allow(jsii.Strings("iam:PassRole"), role.RoleArn()))
	d.hooks.AddToRolePolicy(allow(jsii.Strings("iam:GetRole"),
		d.stack().FormatArn(&awscdk.ArnComponents{Service: new("iam"), Region: new(""), Resource: new("role/*")})))
	offer := newHook(d.scope, "LoggingRole", hooks.LoggingRoleType, d.hooks)
	setProperties(offer, hooks.LoggingRole{Arn: *role.RoleArn()})
	d.API.DeploymentStage().Node().AddDependency(offer)
	return offer
}

// addBuffered sends the function every other request at or below resource.
// The resources on the way to a route of its own would otherwise hide their
// paths from the root's {proxy+}.
func (d *deployment) addBuffered(resource awsapigateway.IResource) {
	d.addMethod(resource, "ANY", awsapigateway.ResponseTransferMode_BUFFERED, 29)
	hasVariable := false
	for _, child := range *resource.Node().Children() {
		if below, ok := child.(awsapigateway.IResource); ok {
			hasVariable = hasVariable || strings.HasSuffix(*below.Path(), "}")
			d.addBuffered(below)
		}
	}
	// A resource can have only one variable child.
	if !hasVariable {
		d.addMethod(resource.AddResource(new("{proxy+}"), nil), "ANY", awsapigateway.ResponseTransferMode_BUFFERED, 29)
	}
}

func (d *deployment) addMethod(resource awsapigateway.IResource, verb string, mode awsapigateway.ResponseTransferMode, seconds float64) {
	method := resource.AddMethod(&verb, awsapigateway.NewLambdaIntegration(d.Functions[api], &awsapigateway.LambdaIntegrationOptions{
		ResponseTransferMode:    mode,
		Timeout:                 awscdk.Duration_Seconds(&seconds),
		ScopePermissionToMethod: new(false),
	}), nil)
	const reason = "The function checks Sluice's own API keys, roles and signed links."
	excuse(method, map[string]string{"APIG4": reason, "COG4": reason})
}
