package cdk

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/internal/hooks"
	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestEveryStackPassesCDKNag(t *testing.T) {
	findings := func(stack string) []string {
		report, err := os.ReadFile(filepath.Join(scratch, "out", "AwsSolutions--"+stack+"-NagReport.csv"))
		kit.Check(t, err)
		return regexp.MustCompile(`.*"(Non-Compliant|UNKNOWN)".*`).FindAllString(string(report), -1)
	}
	for name := range stacks(t) {
		for _, finding := range findings(name) {
			t.Error(finding)
		}
	}
	if len(findings("Theirs")) == 0 {
		t.Error("cdk-nag passed a VPC with neither flow logs nor an excuse")
	}
}

func TestTemplatesPassCfnLint(t *testing.T) {
	if _, err := exec.LookPath("cfn-lint"); err != nil {
		t.Skip("needs cfn-lint: pip install cfn-lint")
	}
	// W3005 is for a needless DependsOn, which the CDK gives every function, and W3010 for naming zones.
	args := []string{"--format=json", "--ignore-checks", "W3005", "W3010", "--", "../../template.yaml"}
	for _, tp := range stacks(t) {
		args = append(args, tp.path)
	}
	output, err := exec.Command("cfn-lint", args...).Output()
	var findings []struct{ Filename, Message string }
	if jsonErr := json.Unmarshal(output, &findings); jsonErr != nil {
		t.Fatal(errors.Join(err, jsonErr))
	}
	for _, f := range findings {
		// Releases up to 1.51 at least have a schema older than this property.
		if !strings.Contains(f.Message, "('Durability' was unexpected)") {
			t.Errorf("%s: %s", filepath.Base(f.Filename), f.Message)
		}
	}
}

func TestUsersOwnResourcesReplaceTheStacks(t *testing.T) {
	tp := stacks(t)[borrowed]
	for _, kind := range []string{"EC2::VPC", "ElastiCache::ReplicationGroup", "S3::Bucket"} {
		if len(tp.all(kind)) > 0 {
			t.Errorf("it makes its own %s", kind)
		}
	}
	function := tp.function(t, worker)
	function.expect(t, map[string]string{
		"Environment.Variables.REDIS_URL": "rediss://redis.internal:6379", "Environment.Variables.REDIS_CLUSTER": "true",
		"Environment.Variables.REDIS_PASSWORD_SECRET": "their-redis", "Environment.Variables.SLUICE_BUCKET": "their-bucket",
	})
	if subnets := function.text("VpcConfig.SubnetIds"); !strings.Contains(subnets, "Theirs:") {
		t.Errorf("the worker is in %s", subnets)
	}
	tp = stacks(t)[noVpc]
	if len(tp.all("EC2::VPC")) > 0 || tp.function(t, worker).at("VpcConfig") != nil {
		t.Error("a public Redis needs no VPC")
	}
}

func TestLambdaNeitherRetriesNorReserves(t *testing.T) {
	tp := stacks(t)[plain]
	if got := len(tp.all("Lambda::Function")); got != len(functions)+1 { // The other is for CloudFormation.
		t.Errorf("%d functions", got)
	}
	for name := range functions {
		function := tp.function(t, name)
		function.expect(t, map[string]string{"Architectures": "arm64", "Runtime": "provided.al2023", "ReservedConcurrentExecutions": ""})
		if name != api {
			tp.one(t, "Lambda::EventInvokeConfig", map[string]string{
				"FunctionName": "<" + function.id + ">", "MaximumRetryAttempts": "0", "MaximumEventAgeInSeconds": "60"})
		}
	}
	stacks(t)[configured].function(t, cpuWorker).expect(t, map[string]string{"ReservedConcurrentExecutions": "8"})
}

func TestNoSecretIsInAnEnvironment(t *testing.T) {
	for name, tp := range stacks(t) {
		for _, function := range tp.all("Lambda::Function") {
			function.expect(t, map[string]string{"Environment.Variables.SLUICE_ADMIN_KEY": "", "Environment.Variables.LLM_API_KEY": ""})
			if variables := function.text("Environment"); strings.Contains(variables, "{{resolve") {
				t.Errorf("%s: %s", name, variables)
			}
		}
		key := tp.one(t, "SecretsManager::Secret", map[string]string{"Description": "Sluice's first admin key", "SecretString": ""})
		tp.function(t, api).expect(t, map[string]string{"Environment.Variables.SLUICE_ADMIN_KEY_SECRET": "<" + key.id + ">"})
	}
}

func TestBucketIsPrivateAndExpiresNothing(t *testing.T) {
	want := map[string]string{
		"PublicAccessBlockConfiguration": "{BlockPublicAcls=true BlockPublicPolicy=true IgnorePublicAcls=true RestrictPublicBuckets=true}",
		"LifecycleConfiguration.Rules":   "{AbortIncompleteMultipartUpload={DaysAfterInitiation=1} Status=Enabled}",
		"VersioningConfiguration":        "", // an old version would outlive its erasure
		"CorsConfiguration.CorsRules":    "",
	}
	stacks(t)[plain].one(t, "S3::Bucket", nil).expect(t, want)
	want["CorsConfiguration.CorsRules"] = "{AllowedHeaders=* AllowedMethods=GET HEAD PUT AllowedOrigins=https://app.example.com MaxAge=3600}"
	stacks(t)[configured].one(t, "S3::Bucket", nil).expect(t, want)
}

func TestConfigurationFontsAndFFmpegReachTheirFunctions(t *testing.T) {
	tp := stacks(t)[configured]
	asset := func(r resource, path, file string) string {
		content, _ := os.ReadFile(filepath.Join(filepath.Dir(tp.path), "asset."+strings.TrimSuffix(r.text(path), ".zip"), file))
		return string(content)
	}
	fonts := tp.one(t, "Lambda::LayerVersion", nil)
	if asset(fonts, "Content.S3Key", "fonts/korean/Gothic.TTF") != "a font" || asset(fonts, "Content.S3Key", "fonts/notes.txt") != "" {
		t.Error("the layer does not hold just the fonts")
	}
	for name := range functions {
		want := map[string]string{
			"Layers": ffmpegARN, "Environment.Variables.SLUICE_FONTS": "",
			"Environment.Variables.SLUICE_CONFIG": "/var/task/sluice.yaml", "Environment.Variables.LLM_URL": "https://llm.<URLSuffix>",
		}
		if name == cpuWorker {
			want["Layers"], want["Environment.Variables.SLUICE_FONTS"] = ffmpegARN+" <"+fonts.id+">", "/opt/fonts"
		}
		function := tp.function(t, name)
		function.expect(t, want)
		if asset(function, "Code.S3Key", "sluice.yaml") != fullConfig {
			t.Errorf("%s lacks the configuration file", name)
		}
	}
}

func TestAPIIsRegionalThrottledAndLogged(t *testing.T) {
	tp := stacks(t)[configured]
	tp.one(t, "ApiGateway::RestApi", nil).expect(t, map[string]string{"EndpointConfiguration.Types": "REGIONAL", "BinaryMediaTypes": "*/*"})
	stage := tp.one(t, "ApiGateway::Stage", nil)
	const limits = " ThrottlingBurstLimit=50 ThrottlingRateLimit=50}"
	throttles := []string{"{DataTraceEnabled=false HttpMethod=* ResourcePath=/*" + limits}
	for _, route := range []string{"claim", "finish", "heartbeat", "step"} {
		throttles = append(throttles, "{DataTraceEnabled=false HttpMethod=POST ResourcePath=/~1v1~1worker~1"+route+limits)
	}
	stage.expect(t, map[string]string{"MethodSettings": strings.Join(throttles, " ")})
	if !strings.Contains(stage.text("AccessLogSetting.DestinationArn"), "AccessLogs") {
		t.Errorf("access logs: %s", stage.text("AccessLogSetting"))
	}
}

func TestStageNamesExactlyTheRoutesThatStream(t *testing.T) {
	tp := stacks(t)[plain]
	var pathOf func(ref string) string
	pathOf = func(ref string) string {
		r, ok := tp.Resources[strings.Trim(ref, "<>")]
		if !ok {
			return ""
		}
		return pathOf(r.text("ParentId")) + "/" + r.text("PathPart")
	}
	var streamed, buffered []string
	throttled := 0
	for _, method := range tp.all("ApiGateway::Method") {
		path := pathOf(method.text("ResourceId"))
		if method.text("HttpMethod") == "POST" && slices.Contains(workerRoutes, path) {
			throttled++
			continue
		}
		if method.text("Integration.ResponseTransferMode") != "STREAM" {
			method.expect(t, map[string]string{"HttpMethod": "ANY", "Integration.Type": "AWS_PROXY", "Integration.TimeoutInMillis": "29000"})
			buffered = append(buffered, path)
			continue
		}
		method.expect(t, map[string]string{"Integration.TimeoutInMillis": "900000"})
		if uri := method.text("Integration.Uri"); !strings.HasSuffix(uri, "/response-streaming-invocations") {
			t.Errorf("%s streams from %s", path, uri)
		}
		streamed = append(streamed, method.text("HttpMethod")+strings.NewReplacer("{", "", "}", "").Replace(path))
	}
	listed := strings.Split(tp.one(t, "ApiGateway::Stage", nil).text("Variables.streams"), ",")
	want := []string{"GET/llm/result/job_key", "GET/v1/batches/id/results", "GET/v1/jobs/id", "GET/v1/jobs/id/events",
		"POST/openai/v1/chat/completions", "POST/openai/v1/embeddings", "POST/openai/v1/rerank", "POST/openai/v1/responses"}
	slices.Sort(streamed)
	if slices.Sort(listed); !slices.Equal(streamed, want) || !slices.Equal(listed, want) {
		t.Errorf("%q stream and the stage lists %q, want %q", streamed, listed, want)
	}

	if throttled != len(workerRoutes) {
		t.Errorf("%d of the routes with a throttle of their own have a method", throttled)
	}

	// No path is a dead end: each answers every method, and has one variable child.
	for _, path := range buffered {
		variable := regexp.MustCompile("^" + regexp.QuoteMeta(path) + `/\{[^/]+$`)
		children := slices.DeleteFunc(slices.Clone(buffered), func(p string) bool { return !variable.MatchString(p) })
		if len(children) != 1 && !strings.HasSuffix(path, "+}") {
			t.Errorf("%s has the variable children %q", path, children)
		}
	}
	if resources := len(tp.all("ApiGateway::Resource")) + 1; len(buffered) != resources {
		t.Errorf("%d of %d resources take any method", len(buffered), resources)
	}
}

func TestEachStackHasItsOwnNamespace(t *testing.T) {
	seen := map[string]bool{}
	for _, tp := range stacks(t) {
		seen[tp.function(t, reaper).text("Environment.Variables.SLUICE_NAMESPACE")] = true
	}
	if len(seen) != len(stacks(t)) {
		t.Errorf("the namespaces are %v", seen)
	}
	// A new value would leave every stored job behind.
	stacks(t)[plain].function(t, api).expect(t, map[string]string{"Environment.Variables.SLUICE_NAMESPACE": "plain-queue-a2237c79"})
}

func TestDispatcherAndReaperKnowWhenTheyWereDeployed(t *testing.T) {
	for _, name := range []string{dispatcher, reaper} {
		at, err := time.Parse(time.RFC3339, stacks(t)[plain].function(t, name).text("Environment.Variables.SLUICE_DEPLOYED_AT"))
		if err != nil || time.Since(at).Abs() > time.Hour {
			t.Errorf("%s: %v, %v", name, at, err)
		}
	}
}

func TestRegionsLoggingRoleIsOnlyOfferedAndThenKept(t *testing.T) {
	tp := stacks(t)[plain]
	offer := tp.one(t, hooks.LoggingRoleType, nil)
	role := tp.Resources[strings.TrimSuffix(strings.Trim(offer.text("Arn"), "<>"), ".Arn")]
	if len(tp.all("ApiGateway::Account")) > 0 || role.DeletionPolicy != "Retain" || !strings.Contains(role.text("ManagedPolicyArns"), "PushToCloudWatchLogs") {
		t.Errorf("the stack sets the region's role, or offers %+v", role)
	}
	if !tp.waitsFor(tp.one(t, "ApiGateway::Stage", nil).id, offer.id) {
		t.Error("the stage can be made before the region has a role")
	}
}
