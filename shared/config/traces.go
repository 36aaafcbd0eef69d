package config

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Traces says where spans go. It comes from OpenTelemetry's standard variables, and its zero value records none.
// The service's name and the resource's attributes are read from the environment as each process starts.
type Traces struct {
	// URL takes OTLP over HTTP, as protobuf. It has its path, such as /v1/traces.
	URL string
	// Headers are as OTEL_EXPORTER_OTLP_HEADERS has them. HeadersSecret names them in Secrets Manager.
	Headers, HeadersSecret string
	// Timeout is for one request to the collector. Zero means 10 s.
	Timeout time.Duration
	Gzip    bool
	// These name PEM files.
	Certificate, ClientCertificate, ClientKey string
	// Dropped is the share of traces that are not recorded, from 0 to 1. A caller's sampled flag comes first, unless IgnoreCaller.
	Dropped      float64
	IgnoreCaller bool
}

const otlp = "OTEL_EXPORTER_OTLP_"

func readTraces(variables map[string]string) (Traces, error) {
	// either prefers the variable that is for traces alone.
	either := func(option string) (name, value string) {
		if name = otlp + "TRACES_" + option; variables[name] == "" {
			name = otlp + option
		}
		return name, variables[name]
	}
	var faults []error
	require := func(ok bool, name, rule string) {
		if !ok {
			faults = append(faults, errors.New(name+": "+rule))
		}
	}
	word := func(name string) string { return strings.ToLower(variables[name]) }

	var t Traces
	name, endpoint := either("ENDPOINT")
	if endpoint == "" || word("OTEL_SDK_DISABLED") == "true" || word("OTEL_TRACES_EXPORTER") == "none" {
		return t, nil
	}
	require(slices.Contains([]string{"", "false"}, word("OTEL_SDK_DISABLED")), "OTEL_SDK_DISABLED", "must be true or false")
	require(slices.Contains([]string{"", "otlp"}, word("OTEL_TRACES_EXPORTER")), "OTEL_TRACES_EXPORTER", "must be otlp or none")
	require(isHTTPURL(endpoint), name, urlRule)
	if t.URL = endpoint; name == otlp+"ENDPOINT" {
		t.URL, _ = url.JoinPath(endpoint, "v1/traces")
	}
	name, _ = either("PROTOCOL")
	require(slices.Contains([]string{"", "http/protobuf"}, word(name)), name,
		"must be http/protobuf, the one protocol that Sluice speaks. Collectors mostly take it on port 4318")
	name, _ = either("COMPRESSION")
	t.Gzip = word(name) == "gzip"
	require(slices.Contains([]string{"", "none", "gzip"}, word(name)), name, "must be gzip or none")
	name, timeout := either("TIMEOUT")
	millis, err := strconv.ParseUint(cmp.Or(timeout, "0"), 10, 31)
	t.Timeout = time.Duration(millis) * time.Millisecond
	require(err == nil, name, "must be a whole number of milliseconds")
	name, t.Headers = either("HEADERS")
	t.HeadersSecret = variables[otlp+"HEADERS_SECRET"]
	_, err = ParseTraceHeaders(t.Headers)
	require(err == nil, name, errTraceHeaders.Error())
	_, t.Certificate = either("CERTIFICATE")
	_, t.ClientKey = either("CLIENT_KEY")
	name, t.ClientCertificate = either("CLIENT_CERTIFICATE")
	require((t.ClientCertificate == "") == (t.ClientKey == ""), name, "must be set together with "+otlp+"CLIENT_KEY")

	sampler, byCaller := strings.CutPrefix(cmp.Or(word("OTEL_TRACES_SAMPLER"), "parentbased_always_on"), "parentbased_")
	switch t.IgnoreCaller = !byCaller; sampler {
	case "always_on":
	case "always_off":
		t.Dropped = 1
	case "traceidratio":
		ratio, err := strconv.ParseFloat(cmp.Or(variables["OTEL_TRACES_SAMPLER_ARG"], "1"), 64)
		t.Dropped = 1 - ratio
		require(err == nil && ratio >= 0 && ratio <= 1, "OTEL_TRACES_SAMPLER_ARG", "must be a number from 0 to 1")
	default:
		require(false, "OTEL_TRACES_SAMPLER", "must be always_on, always_off or traceidratio, with or without parentbased_ before it")
	}
	return t, errors.Join(faults...)
}

var errTraceHeaders = errors.New("must be pairs such as name=value, separated by commas, with any comma or percent sign in a value percent-encoded")

// ParseTraceHeaders reads the form of OTEL_EXPORTER_OTLP_HEADERS. Its error quotes nothing.
func ParseTraceHeaders(text string) (http.Header, error) {
	header := http.Header{}
	for pair := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, value, paired := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(value))
		if name = strings.TrimSpace(name); !paired || err != nil || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errTraceHeaders
		}
		header.Set(name, value)
	}
	return header, nil
}
