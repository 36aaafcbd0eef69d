package cdk

import (
	"strings"
	"testing"
)

func TestSocketAPIReachesTheAPIFunctionAndOnlyItsStageIsPostedTo(t *testing.T) {
	tp := stacks(t)[configured]
	sockets := "<" + tp.one(t, "ApiGatewayV2::Api", map[string]string{"ProtocolType": "WEBSOCKET"}).id + ">"
	for _, key := range []string{"$connect", "$disconnect", "$default"} {
		route := tp.one(t, "ApiGatewayV2::Route", map[string]string{"RouteKey": key, "ApiId": sockets})
		integration := tp.Resources[strings.Trim(strings.TrimPrefix(route.text("Target"), "integrations/"), "<>")]
		allowed := false
		for _, permission := range tp.all("Lambda::Permission") {
			allowed = allowed || strings.Contains(permission.text("SourceArn"), sockets) && strings.HasSuffix(permission.text("SourceArn"), key)
		}
		if uri := integration.text("IntegrationUri"); !strings.Contains(uri, tp.function(t, api).id) || !allowed {
			t.Errorf("%s goes to %s, and may invoke it: %t", key, uri, allowed)
		}
	}

	stage := tp.one(t, "ApiGatewayV2::Stage", map[string]string{"StageName": "prod", "AutoDeploy": "true", "DefaultRouteSettings.ThrottlingRateLimit": "306"})
	if format := stage.text("AccessLogSettings.Format"); format != socketLogFormat {
		t.Errorf("its access log is %q", format)
	}
	for _, name := range []string{api, dispatcher} {
		if url := tp.function(t, name).text("Environment.Variables." + socketURL); !strings.HasPrefix(url, "wss://"+sockets) || !strings.HasSuffix(url, "/prod") {
			t.Errorf("%s is told %q", name, url)
		}
		got := permissions(t, tp, name)["execute-api:ManageConnections"][0].text("Resource")
		if strings.Count(got, sockets+"/prod/") != 2 || strings.Count(got, "*") != 2 {
			t.Errorf("%s may post to %s", name, got)
		}
	}
}
