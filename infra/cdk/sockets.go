package cdk

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsapigatewayv2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsapigatewayv2integrations"
	"github.com/aws/jsii-runtime-go"
)

// socketLogFormat leaves out the query, which holds a signature.
const socketLogFormat = `{"request_id":"$context.requestId","time":"$context.requestTime","ip":"$context.identity.sourceIp",` +
	`"event":"$context.eventType","connection":"$context.connectionId","status":"$context.status","error":"$context.error.responseType"}`

// addSockets adds the WebSocket API. The api function takes what readers send, and the dispatcher posts to them.
func (d *deployment) addSockets(loggingRole awscdk.CfnResource) {
	d.SocketAPI = awsapigatewayv2.NewWebSocketApi(d.scope, new("Sockets"), &awsapigatewayv2.WebSocketApiProps{ApiName: new(d.settings.Namespace + "-sockets")})
	for _, key := range []string{"$connect", "$disconnect", "$default"} {
		// A shared integration would be allowed to invoke the function for its first route alone.
		route := d.SocketAPI.AddRoute(&key, &awsapigatewayv2.WebSocketRouteOptions{
			Integration: awsapigatewayv2integrations.NewWebSocketLambdaIntegration(new(key[1:]), d.Functions[api], nil),
		})
		excuse(route, map[string]string{"APIG4": "The function checks the signed link of each connection."})
	}

	// Posts may count against the stage's throttle too.
	rate := d.requestsPerSecond() + functions[dispatcher].memoryMB
	stage := awsapigatewayv2.NewWebSocketStage(d.scope, new("SocketStage"), &awsapigatewayv2.WebSocketStageProps{
		WebSocketApi: d.SocketAPI, StageName: new("prod"), AutoDeploy: new(true),
		Throttle: &awsapigatewayv2.ThrottleSettings{RateLimit: &rate, BurstLimit: &rate},
	})
	stage.Node().DefaultChild().(awsapigatewayv2.CfnStage).SetAccessLogSettings(&awsapigatewayv2.CfnStage_AccessLogSettingsProperty{
		DestinationArn: newLogGroup(d.scope, "SocketLogs").LogGroupArn(), Format: new(socketLogFormat),
	})
	stage.Node().AddDependency(loggingRole)

	connections := func(method string) *string {
		return new(d.arn("execute-api", *d.SocketAPI.ApiId()+"/"+*stage.StageName()+"/"+method+"/@connections/*"))
	}
	for _, name := range []string{api, dispatcher} {
		d.Functions[name].AddEnvironment(new(socketURL), stage.Url(), nil)
		d.Functions[name].AddToRolePolicy(allow(jsii.Strings("execute-api:ManageConnections"), connections("POST"), connections("DELETE")))
	}
}
