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
	// W3005 is for a needless DependsOn, which the CDK gives every function.
	args := []string{"--format=json", "--ignore-checks=W3005", "--", "../../template.yaml"}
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

func TestEachProfileHasItsRedis(t *testing.T) {
	for name, want := range map[string]struct {
		group                       map[string]string
		endpoint, cluster, deletion string
		natGateways                 int
	}{
		plain: {map[string]string{"CacheNodeType": "cache.t4g.micro", "NumCacheClusters": "1", "AutomaticFailoverEnabled": "false"},
			"PrimaryEndPoint", "", "Delete", 1},
		configured: {map[string]string{"CacheNodeType": "cache.m7g.large", "NumCacheClusters": "2", "AutomaticFailoverEnabled": "true", "MultiAZEnabled": "true"},
			"PrimaryEndPoint", "", "Snapshot", 2},
		durable: {map[string]string{"CacheNodeType": "cache.m6g.large", "Durability": "sync", "ClusterMode": "enabled", "EngineVersion": "9.0",
			"NumNodeGroups": "1", "ReplicasPerNodeGroup": "1", "AutomaticFailoverEnabled": "true", "MultiAZEnabled": "true"},
			"ConfigurationEndPoint", "true", "Snapshot", 2},
	} {
		tp := stacks(t)[name]
		password := tp.one(t, "SecretsManager::Secret", map[string]string{
			"Description": "The password of Sluice's Redis", "GenerateSecretString.ExcludePunctuation": "true"})
		parameters := tp.one(t, "ElastiCache::ParameterGroup", map[string]string{"Properties.maxmemory-policy": "noeviction"})
		group := tp.one(t, "ElastiCache::ReplicationGroup", nil)
		group.expect(t, want.group)
		group.expect(t, map[string]string{
			"TransitEncryptionEnabled": "true", "AtRestEncryptionEnabled": "true",
			"AuthToken":               "{{resolve:secretsmanager:<" + password.id + ">:SecretString:::}}",
			"CacheParameterGroupName": "<" + parameters.id + ">",
		})
		if clustered := parameters.text("Properties.cluster-enabled") == "yes"; clustered != (want.cluster != "") {
			t.Errorf("%s: cluster-enabled is %v", name, clustered)
		}
		if group.DeletionPolicy != want.deletion || len(tp.all("EC2::NatGateway")) != want.natGateways {
			t.Errorf("%s: deletion policy %s, %d NAT gateways", name, group.DeletionPolicy, len(tp.all("EC2::NatGateway")))
		}
		subnets := tp.one(t, "ElastiCache::SubnetGroup", nil).text("SubnetIds")
		if strings.Count(subnets, "PrivateSubnet") != 2 || strings.Contains(subnets, "Public") {
			t.Errorf("%s: Redis is in %s", name, subnets)
		}
		ingress := tp.one(t, "EC2::SecurityGroupIngress", map[string]string{"GroupId": group.text("SecurityGroupIds"), "FromPort": "6379"})
		for function := range functions {
			tp.function(t, function).expect(t, map[string]string{
				"Environment.Variables.REDIS_URL":             "rediss://<" + group.id + "." + want.endpoint + ".Address>:6379",
				"Environment.Variables.REDIS_PASSWORD_SECRET": "<" + password.id + ">",
				"Environment.Variables.REDIS_CLUSTER":         want.cluster,
				"VpcConfig.SubnetIds":                         subnets,
				"VpcConfig.SecurityGroupIds":                  ingress.text("SourceSecurityGroupId"),
			})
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
	if got := len(tp.all("Lambda::Function")); got != len(functions) {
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
	stage.expect(t, map[string]string{
		"MethodSettings": "{DataTraceEnabled=false HttpMethod=* ResourcePath=/* ThrottlingBurstLimit=50 ThrottlingRateLimit=50}"})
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
	for _, method := range tp.all("ApiGateway::Method") {
		path := pathOf(method.text("ResourceId"))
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
		"POST/openai/v1/chat/completions", "POST/openai/v1/embeddings"}
	slices.Sort(streamed)
	if slices.Sort(listed); !slices.Equal(streamed, want) || !slices.Equal(listed, want) {
		t.Errorf("%q stream and the stage lists %q, want %q", streamed, listed, want)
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

func TestAlarmsNotifyAndNameTheirRunbookSections(t *testing.T) {
	tp := stacks(t)[configured]
	topic := "<" + tp.one(t, "SNS::Topic", nil).id + ">"
	if policy := tp.one(t, "SNS::TopicPolicy", nil).text("PolicyDocument"); !strings.Contains(policy, "Effect=Allow Principal={Service=cloudwatch.amazonaws.com}") {
		t.Errorf("CloudWatch cannot publish: %s", policy)
	}
	metrics := map[string]string{
		"Oldest wait too long": "OldestWaitSeconds", "Dead letters": "Failed", "No dispatcher": "DispatcherAgeSeconds", "No reaper": "ReaperRuns",
		"Circuit open": "CircuitOpen", "Redis memory": "RedisMemoryPercent", "Worker errors": "Errors", "Worker throttles": "Throttles",
	}
	runbook := kit.Read("docs/runbook.md")
	for _, alarm := range tp.all("CloudWatch::Alarm") {
		alarm.expect(t, map[string]string{"AlarmActions": topic, "OKActions": topic})
		section := strings.Split(alarm.text("AlarmDescription"), `"`)[1]
		if !strings.Contains(runbook, "# "+section+"\n") {
			t.Errorf("docs/runbook.md has no section %q", section)
		}
		if strings.HasPrefix(section, "Worker") {
			got := alarm.text("Metrics")
			if strings.Count(got, "MetricName="+metrics[section]) != 2 || !strings.Contains(got, tp.function(t, cpuWorker).id) || !strings.Contains(got, tp.function(t, worker).id) {
				t.Errorf("%s watches %s", section, got)
			}
		} else {
			alarm.expect(t, map[string]string{"Namespace": "Sluice", "MetricName": metrics[section], "Dimensions": "{Name=Deployment Value=mine}"})
		}
		delete(metrics, section)
	}
	if len(metrics) > 0 {
		t.Errorf("no alarm for %v", sortedKeys(metrics))
	}
	tp.one(t, "CloudWatch::Alarm", map[string]string{"MetricName": "OldestWaitSeconds", "Threshold": "3600"})
	tp.one(t, "CloudWatch::Alarm", map[string]string{"MetricName": "ReaperRuns", "TreatMissingData": "breaching", "ComparisonOperator": "LessThanThreshold"})
	if body := tp.one(t, "CloudWatch::Dashboard", nil).text("DashboardBody"); !json.Valid([]byte(body)) || !strings.Contains(body, `MetricName=\"Backlog\" Deployment=\"mine\"`) {
		t.Errorf("the dashboard is %s", body)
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
