package cdk_test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsecs"

	"github.com/sluiceq/sluice/infra/cdk"
	"github.com/sluiceq/sluice/infra/test/kit"
)

func addStandingWorker(stack awscdk.Stack, sluice *cdk.Sluice, image awsecs.ContainerImage) {
	task := awsecs.NewFargateTaskDefinition(stack, new("Standing"), &awsecs.FargateTaskDefinitionProps{Cpu: new(2048.0), MemoryLimitMiB: new(4096.0)})
	needs := sluice.GrantStandingWorker(task.TaskRole())
	task.AddContainer(new("Worker"), &awsecs.ContainerDefinitionOptions{
		Image: image, Environment: needs.Environment,
		Logging: awsecs.LogDriver_AwsLogs(&awsecs.AwsLogDriverProps{StreamPrefix: new("sluice")}),
	})
	awsecs.NewFargateService(stack, new("StandingService"), &awsecs.FargateServiceProps{
		Cluster:        awsecs.NewCluster(stack, new("Cluster"), &awsecs.ClusterProps{Vpc: needs.Vpc}),
		TaskDefinition: task, VpcSubnets: needs.Subnets, SecurityGroups: needs.SecurityGroups,
	})
}

func TestDocumentedContainerGetsWhatTheWorkerFunctionHas(t *testing.T) {
	kit.Needs(t, "node", "nodejs")
	if recipe := kit.Blocks(kit.Read("docs/guides/workers.md"), "go")[0]; !strings.Contains(kit.Read("infra/cdk/standing_test.go"), recipe) {
		t.Error("docs/guides/workers.md has another recipe")
	}
	if !strings.Contains(kit.Blocks(kit.Read("docs/guides/workers.md"), "dockerfile")[0], "COPY sluice.yaml "+cdk.StandingConfigPath) {
		t.Error("its image has the file elsewhere")
	}
	app := awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir()), Context: &map[string]any{"aws:cdk:bundling-stacks": []string{}}})
	stack := awscdk.NewStack(app, new("Mine"), nil)
	file := kit.Write(t, filepath.Join(t.TempDir(), "sluice.yaml"), `
providers: {openai: {url: "https://api.openai.com/v1", api_key_secret: openai-key}}
email: {senders: [news@example.com]}
functions: {report: make-report}`)
	sluice, err := cdk.New(stack, "Queue", cdk.Props{Profile: cdk.Durable, ConfigFile: file, WorkerTimeout: 30 * time.Minute})
	kit.Check(t, err)
	addStandingWorker(stack, sluice, awsecs.ContainerImage_FromRegistry(new("mine"), nil))

	type properties struct {
		Timeout              int
		Environment          struct{ Variables map[string]json.RawMessage }
		VpcConfig            struct{ SecurityGroupIDs, SubnetIDs json.RawMessage }
		PolicyDocument       struct{ Statement []json.RawMessage }
		NetworkConfiguration struct {
			AwsvpcConfiguration struct{ SecurityGroups, Subnets json.RawMessage }
		}
		ContainerDefinitions []struct {
			Environment []struct {
				Name  string
				Value json.RawMessage
			}
		}
	}
	resources := kit.Decode[struct {
		Resources map[string]struct{ Properties json.RawMessage }
	}](t, kit.Encode(assertions.Template_FromStack(stack, nil).ToJSON())).Resources
	find := func(id string) properties {
		for name, resource := range resources {
			if strings.HasPrefix(name, id) && len(name) == len(id)+8 {
				return kit.Decode[properties](t, resource.Properties)
			}
		}
		t.Fatalf("there is no %s", id)
		return properties{}
	}
	same := func(what string, got, want any) {
		if string(kit.Encode(got)) != string(kit.Encode(want)) {
			t.Errorf("%s: got %s, want %s", what, kit.Encode(got), kit.Encode(want))
		}
	}

	function, settings := find("QueueWorker"), map[string]json.RawMessage{}
	for _, setting := range find("Standing").ContainerDefinitions[0].Environment {
		settings[setting.Name] = setting.Value
	}
	function.Environment.Variables["SLUICE_CONFIG"] = kit.Encode(cdk.StandingConfigPath)
	same("settings", settings, function.Environment.Variables)
	network := find("StandingService").NetworkConfiguration.AwsvpcConfiguration
	same("network", []any{network.SecurityGroups, network.Subnets}, []any{function.VpcConfig.SecurityGroupIDs, function.VpcConfig.SubnetIDs})
	lambdasOwn := func(statement json.RawMessage) bool {
		return strings.Contains(string(statement), `"logs:`) || strings.Contains(string(statement), `"ec2:`)
	}
	same("permissions", find("StandingTaskRoleDefaultPolicy").PolicyDocument.Statement, slices.DeleteFunc(find("QueueWorkerRoleDefaultPolicy").PolicyDocument.Statement, lambdasOwn))
	same("timeouts", []any{function.Timeout, find("QueueCpuWorker").Timeout, find("QueueDispatcher").Environment.Variables["SLUICE_WORKER_TIMEOUT"]}, []any{1800, 1800, "30m0s"})

	for _, timeout := range []time.Duration{14 * time.Minute, 31 * time.Minute} {
		if _, _, err := (cdk.Props{Profile: cdk.Durable, WorkerTimeout: timeout}).MonthlyCost(); err == nil || !strings.Contains(err.Error(), "from 15m to 30m") {
			t.Errorf("a worker timeout of %s gives %v", timeout, err)
		}
	}
}
