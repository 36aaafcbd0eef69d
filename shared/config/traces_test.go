package config

import (
	"strings"
	"testing"
	"time"
)

// tracesOf takes variables between spaces, in which ~ stands for OTEL_EXPORTER_OTLP_.
func tracesOf(list string) (Traces, error) {
	variables := map[string]string{}
	for pair := range strings.FieldsSeq(strings.ReplaceAll(list, "~", otlp)) {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	settings, err := load(variables)
	return settings.Traces, err
}

func TestOpenTelemetrysVariablesAreReadAsItsSpecificationSays(t *testing.T) {
	t.Parallel()
	const on, url = "~ENDPOINT=http://c:4318 ", "http://c:4318/v1/traces"
	for list, want := range map[string]Traces{
		"~PROTOCOL=grpc": {},
		on + "~PROTOCOL=grpc OTEL_SDK_DISABLED=TRUE":                                     {},
		on + "OTEL_TRACES_EXPORTER=none":                                                 {},
		on + "~PROTOCOL=grpc ~TRACES_PROTOCOL=http/protobuf ~TRACES_ENDPOINT=":           {URL: url},
		"~ENDPOINT=https://c/otlp/?team=a":                                               {URL: "https://c/otlp/v1/traces?team=a"},
		on + "~TRACES_ENDPOINT=https://own/in":                                           {URL: "https://own/in"},
		on + "~HEADERS=a=1 ~TRACES_HEADERS=b=2, ~TIMEOUT=1500 ~COMPRESSION=gzip":         {URL: url, Headers: "b=2,", Timeout: 1500 * time.Millisecond, Gzip: true},
		on + "~HEADERS_SECRET=s ~CERTIFICATE=a ~CLIENT_CERTIFICATE=b ~CLIENT_KEY=c":      {URL: url, HeadersSecret: "s", Certificate: "a", ClientCertificate: "b", ClientKey: "c"},
		on + "OTEL_TRACES_SAMPLER=parentbased_traceidratio OTEL_TRACES_SAMPLER_ARG=0.25": {URL: url, Dropped: 0.75},
		on + "OTEL_TRACES_SAMPLER=always_off":                                            {URL: url, Dropped: 1, IgnoreCaller: true},
	} {
		if got, err := tracesOf(list); got != want || err != nil {
			t.Errorf("%s gives %+v, %v", list, got, err)
		}
	}
}

func TestATraceSettingThatCannotWorkIsNamed(t *testing.T) {
	t.Parallel()
	for _, bad := range []string{
		"~ENDPOINT=collector:4317", "~PROTOCOL=grpc", "~TRACES_PROTOCOL=http/json", "~COMPRESSION=zstd", "~TIMEOUT=10s", "~HEADERS=Authorization:hush",
		"~TRACES_HEADERS=a=hush%0Ab", "~HEADERS=a=hush%", "~CLIENT_CERTIFICATE=alone", "OTEL_SDK_DISABLED=1", "OTEL_TRACES_EXPORTER=zipkin", "OTEL_TRACES_SAMPLER=xray",
		"OTEL_TRACES_SAMPLER_ARG=10% OTEL_TRACES_SAMPLER=traceidratio", "OTEL_TRACES_SAMPLER_ARG=NaN OTEL_TRACES_SAMPLER=traceidratio",
	} {
		name, _, _ := strings.Cut(strings.ReplaceAll(bad, "~", otlp), "=")
		if _, err := tracesOf("~ENDPOINT=http://c " + bad); err == nil || !strings.HasPrefix(err.Error(), name+": must") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s gives %v", bad, err)
		}
	}
}
