package cdk

import (
	"cmp"
	"debug/elf"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestWhatCannotWorkIsRefusedAtSynth(t *testing.T) {
	kit.Needs(t, "node", "nodejs")
	file := func(content string) string { return kit.TempFile(t, "sluice.yaml", content) }
	app := newApp(t.TempDir())
	for i, c := range []struct {
		props Props
		want  string
	}{
		{Props{Profile: "cheap"}, "must be durable, memorydb, replicated or cheapest"},
		{Props{Profile: MemoryDB, NodeType: "cache.t4g.small"}, "must be like db.t4g.small"},
		{Props{Snapshot: "arn:aws:s3:::dump.rdb"}, "must be a snapshot's name"},
		{Props{MoveFrom: &Former{}}, "move from: profile: is needed"},
		{Props{MoveFrom: &Former{Profile: Cheapest}}, "must be another profile"},
		{Props{MoveFrom: &Former{Profile: Durable}, Snapshot: "monday"}, "must start empty"},
		{Props{Zones: []string{"us-east-1a"}}, "must name two"},
		{Props{Redis: &Redis{URL: "redis://redis.test"}, Snapshot: "monday"}, "does not apply"},
		{Props{Redis: &Redis{URL: "redis://redis.test"}, Zones: []string{"a", "b"}}, "only to a VPC that the stack makes"},
		{Props{Profile: Durable, NodeType: "cache.t4g.small"}, "durable profile cannot run on"},
		{Props{NodeType: "m7g.large"}, "must be like cache.t4g.micro"},
		{Props{ConfigFile: "absent.yaml"}, "absent.yaml"},
		{Props{ConfigFile: file("queues:\n  image: {concurency: 2}\n")}, "sluice.yaml:2: "},
		{Props{ConfigFile: file("models: {smart: [{provider: llm}]}\n")}, "LLM_URL is not set"},
		{Props{ConfigFile: file("providers: {a: {url: https://a.test, api_key_env: A_KEY}}\n")}, "providers.a.api_key_secret: is needed to deploy"},
		{Props{ConfigFile: file("stores: {cdn: {folder: public}}\n")}, "stores.cdn: needs a bucket to deploy"},
		{Props{ConfigFile: file("alerts: {secret_url: {env: HOOK}}\n")}, "alerts.secret_url.secret: is needed to deploy"},
		{Props{Settings: map[string]string{"LLM_API_KEY": "hunter2"}}, "LLM_API_KEY cannot be set"},
		{Props{Settings: map[string]string{"LLM_URL": "https://me:hunter2@llm.test"}}, "LLM_URL holds a password"},
		{Props{Settings: map[string]string{"OTEL_EXPORTER_OTLP_HEADERS": "key=hunter2"}}, "OTEL_EXPORTER_OTLP_HEADERS_SECRET"},
		{Props{Settings: map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": "https://c.test", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}}, "must be http/protobuf"},
		{Props{Settings: map[string]string{"SLUICE_LEASE": "15"}}, "SLUICE_LEASE: must be a duration"},
		{Props{Redis: &Redis{URL: "rediss://:hunter2@redis.test"}}, "holds a password"},
		{Props{Redis: &Redis{URL: "redis.test:6379"}}, "REDIS_URL: must start"},
		{Props{Redis: &Redis{URL: "redis://redis.test"}, Profile: Durable}, "does not apply"},
		{Props{ReservedConcurrency: map[string]int{"worker": 5}}, "is not one of Api, "},
		{Props{ReservedConcurrency: map[string]int{"Worker": 0}}, "at least 1"},
		{Props{ReservedConcurrency: map[string]int{"Dispatcher": 1}}, "at least 2"},
		{Props{FontsDir: t.TempDir()}, "holds no .ttf"},
		{Props{FontsDir: "absent"}, "fonts: absent"},
	} {
		if c.props.Redis == nil {
			c.props.Profile = cmp.Or(c.props.Profile, Cheapest)
		}
		_, err := New(awscdk.NewStack(app, new("Case"+strconv.Itoa(i)), nil), "Queue", c.props)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q and no secret", err, c.want)
		}
	}
}

func TestNoProfileIsChosenForTheUser(t *testing.T) {
	if _, err := New(nil, "Queue", Props{}); err == nil || !strings.Contains(err.Error(), "profile: is needed") {
		t.Errorf("got %v", err)
	}
}

func TestShellSettingsAreNeitherReadNorChanged(t *testing.T) {
	t.Setenv("LLM_URL", "https://shell.test")
	settings, err := loadWith(map[string]string{"SLUICE_NAMESPACE": "mine"})
	if err != nil || settings.LLMURL != "" || settings.Namespace != "mine" {
		t.Errorf("got %+v, %v", settings, err)
	}
	if os.Getenv("LLM_URL") != "https://shell.test" || os.Getenv("SLUICE_NAMESPACE") == "mine" {
		t.Error("the environment changed")
	}
}

func TestUsersOwnMainsAreBuiltForLambda(t *testing.T) {
	kit.Needs(t, "node", "nodejs")
	module, out := t.TempDir(), t.TempDir()
	app := awscdk.NewApp(&awscdk.AppProps{Outdir: &out})
	t.Chdir(module)
	kit.Write(t, "go.mod", "module example.com/mine\nrequire github.com/sluiceq/sluice v0.0.0\nreplace github.com/sluiceq/sluice => ./sluice\n")
	// The real hooks take a minute to compile for arm64.
	kit.Write(t, "sluice/go.mod", "module github.com/sluiceq/sluice\n")
	kit.Write(t, "sluice/infra/cdk/hooks/main.go", `package main; func main() { println("hooks") }`)
	for _, main := range []string{"api", "dispatcher", "worker"} {
		kit.Write(t, "cmd/"+main+"/main.go", `package main; func main() { println("my `+main+`") }`)
	}
	props := Props{Mains: "./cmd", Redis: &Redis{URL: "redis://redis.test"}}
	if _, err := New(awscdk.NewStack(app, new("Three"), nil), "Queue", props); err == nil || !strings.Contains(err.Error(), "./cmd/reaper") {
		t.Errorf("without a reaper: %v", err)
	}
	kit.Write(t, "cmd/reaper/main.go", `package main; func main() {}`)
	if _, err := New(awscdk.NewStack(app, new("Four"), nil), "Queue", props); err != nil {
		t.Fatal(err)
	}
	built, _ := filepath.Glob(filepath.Join(out, "asset.*", "bootstrap"))
	if len(built) != 5 {
		t.Fatalf("built %q", built)
	}
	for _, path := range built {
		program, err := elf.Open(path)
		kit.Check(t, err)
		if program.Machine != elf.EM_AARCH64 || program.Section(".interp") != nil {
			t.Errorf("%s is not a static arm64 program", path)
		}
		program.Close()
	}
}
