package cdk

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/sluiceq/sluice/infra/internal/hooks"
	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
)

func TestSAMTemplateAgreesWithTheStack(t *testing.T) {
	content := []byte(kit.Read("template.yaml"))
	var sam struct {
		Parameters map[string]map[string]any `yaml:"Parameters"`
		Globals    map[string]map[string]any `yaml:"Globals"`
		Resources  map[string]struct {
			Properties map[string]any `yaml:"Properties"`
		} `yaml:"Resources"`
	}
	kit.Check(t, yaml.Unmarshal(content, &sam))
	if got := sortedKeys(sam.Resources); !slices.Equal(got, everyFunction) {
		t.Fatalf("template.yaml has the functions %q, and the stack %q", got, everyFunction)
	}
	tp := stacks(t)[plain]
	globals := resource{Properties: sam.Globals["Function"]}
	declared := map[string]bool{}
	for name, entry := range sam.Resources {
		local := resource{Properties: entry.Properties}
		deployed := tp.function(t, name)
		want := map[string]string{
			"Runtime": globals.text("Runtime"), "Handler": globals.text("Handler"), "Architectures": render(sam.Parameters["Architecture"]["Default"]),
			"Timeout": local.text("Timeout"), "MemorySize": local.text("MemorySize"), "EphemeralStorage.Size": "512",
		}
		if size := local.text("EphemeralStorage.Size"); size != "" {
			want["EphemeralStorage.Size"] = size
		}
		deployed.expect(t, want)

		var async, schedule resource
		for _, r := range tp.all("Lambda::EventInvokeConfig") {
			if r.text("FunctionName") == "<"+deployed.id+">" {
				async = r
			}
		}
		for _, r := range tp.all("Scheduler::Schedule") {
			if r.text("Target.Arn") == "<"+deployed.id+".Arn>" {
				schedule = r
			}
		}
		local.id = "template.yaml's " + name
		local.expect(t, map[string]string{
			"EventInvokeConfig.MaximumRetryAttempts":           async.text("MaximumRetryAttempts"),
			"EventInvokeConfig.MaximumEventAgeInSeconds":       async.text("MaximumEventAgeInSeconds"),
			"Events.EveryMinute.Properties.ScheduleExpression": schedule.text("ScheduleExpression"),
		})

		variables := maps.Clone(globals.at("Environment.Variables").(map[string]any))
		own, _ := local.at("Environment.Variables").(map[string]any)
		maps.Copy(variables, own)
		for variable := range variables {
			declared[variable] = true
		}
		settable := map[string]bool{}
		for _, variable := range openSettings {
			settable[variable] = true
		}
		for _, tp := range stacks(t) {
			for variable := range tp.function(t, name).at("Environment.Variables").(map[string]any) {
				settable[variable] = true
			}
		}
		// What the stack has no use for: secrets in the clear, and stand-ins for S3.
		for _, variable := range []string{"SLUICE_ADMIN_KEY", "LLM_API_KEY", "OTEL_EXPORTER_OTLP_HEADERS", "SLUICE_DATA", "AWS_ENDPOINT_URL_S3"} {
			delete(variables, variable)
		}
		// What only a stack has.
		for _, variable := range []string{hooks.RedisVariable, hooks.SnapshotVariable, deployedAt, stackID, socketURL} {
			delete(settable, variable)
		}
		if got, want := sortedKeys(variables), sortedKeys(settable); !slices.Equal(got, want) {
			t.Errorf("%s has the settings\n%q in template.yaml and\n%q in the stack", name, got, want)
		}
	}

	delete(declared, "AWS_ENDPOINT_URL_S3")
	read := map[string]bool{"OTEL_EXPORTER_OTLP_HEADERS": true}
	for _, name := range traceSettings {
		read[name] = true
	}
	for field := range reflect.TypeFor[config.Settings]().Fields() {
		if name := field.Tag.Get("env"); name != "-" && name != "SLUICE_ADDR" && name != "SLUICE_DRAIN" && name != deployedAt && name != stackID && name != socketURL {
			read[name] = true
		}
	}
	if !maps.Equal(declared, read) {
		t.Errorf("template.yaml declares\n%q and the code reads\n%q", sortedKeys(declared), sortedKeys(read))
	}
}
