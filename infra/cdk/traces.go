package cdk

import (
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/jsii-runtime-go"
)

// traceSettings are the open ones of OpenTelemetry's. The headers are a secret, and a function has no certificate's file.
var traceSettings = []string{
	"OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_HEADERS_SECRET", "OTEL_EXPORTER_OTLP_PROTOCOL",
	"OTEL_EXPORTER_OTLP_COMPRESSION", "OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_RESOURCE_ATTRIBUTES", "OTEL_SDK_DISABLED", "OTEL_SERVICE_NAME",
	"OTEL_TRACES_SAMPLER", "OTEL_TRACES_SAMPLER_ARG",
}

// letSendSpans gives a role the collector's headers.
func (d *deployment) letSendSpans(role awsiam.IRole) {
	if secret := d.settings.Traces.HeadersSecret; secret != "" {
		role.AddToPrincipalPolicy(allow(jsii.Strings("secretsmanager:GetSecretValue"), *jsii.Strings(d.secretARNs(secret)...)...))
	}
}
