package cdk

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

const release = "77ff2b9"

// releasedApp makes a stack named Sluice of each profile, and one with its own Redis.
const releasedApp = `package main

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/jsii-runtime-go"
	"github.com/sluiceq/sluice/infra/cdk"
)

func main() {
	defer jsii.Close()
	for id, props := range map[string]cdk.Props{
		"cheapest": {}, "replicated": {Profile: cdk.Replicated}, "durable": {Profile: cdk.Durable},
		"own": {Redis: &cdk.Redis{URL: "rediss://redis.example.com:6379"}},
	} {
		app := awscdk.NewApp(&awscdk.AppProps{Outdir: new("out/" + id), Context: &map[string]any{"aws:cdk:bundling-stacks": []string{}}})
		if _, err := cdk.New(awscdk.NewStack(app, new("Sluice"), nil), "Queue", props); err != nil {
			panic(err)
		}
		app.Synth(nil)
	}
}
`

var releaseSynthesis sync.Once

// released gives a template that the release's own code has synthesized.
func released(t *testing.T, id string) *template {
	t.Helper()
	kit.Slow(t)
	kit.Needs(t, "node", "nodejs")
	if exec.Command(kit.Needs(t, "git", "git"), "cat-file", "-e", release+"^{commit}").Run() != nil {
		t.Skipf("needs the commit %s: clone with the whole history", release)
	}
	tree := filepath.Join(scratch, "release")
	releaseSynthesis.Do(func() {
		kit.Write(t, filepath.Join(tree, "app", "main.go"), releasedApp)
		for _, args := range [][]string{
			{"git", "-C", kit.Path("."), "archive", "--output", filepath.Join(tree, "tree.tar"), release},
			{kit.Needs(t, "tar", "tar"), "-xf", "tree.tar"},
			// go run would leave 100 MB in the build cache each time.
			{"go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "synthesize", "./app"},
			{"./synthesize"},
		} {
			command := exec.Command(args[0], args[1:]...)
			command.Dir = tree
			if output, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", command, err, output)
			}
		}
	})
	return readTemplate(t, filepath.Join(tree, "out", id), "Sluice")
}

func TestReleasedStackUpdatesInPlace(t *testing.T) {
	// These may change, and CloudFormation changes them in place. Of the types in frozen, nothing else may.
	inPlace := []string{"AWS::ElastiCache::ReplicationGroup SnapshotRetentionLimit", "AWS::ElastiCache::ParameterGroup Properties"}
	frozen := []string{"ElastiCache", "SecretsManager", "S3", "EC2"}
	for _, profile := range []string{"cheapest", "replicated", "durable", "own"} {
		before, after := released(t, profile), variant(t, profile)
		for id, old := range before.Resources {
			now, kept := after.Resources[id]
			switch {
			case old.Type == "AWS::ApiGateway::Account":
				// Deleting it would take the role from the region's other APIs.
				if kept || old.DeletionPolicy != "Retain" {
					t.Errorf("%s: the region's logging role is set again, or unset", profile)
				}
			case old.Type == "AWS::ApiGateway::Deployment": // Each change to the API makes a new one.
			case !kept || now.Type != old.Type:
				t.Errorf("%s: %s is removed", profile, id)
			case slices.Contains(frozen, strings.Split(old.Type, "::")[1]):
				for _, name := range slices.Concat(sortedKeys(old.Properties), sortedKeys(now.Properties)) {
					if was, is := old.text(name), now.text(name); was != is && !slices.Contains(inPlace, old.Type+" "+name) {
						t.Errorf("%s: %s of %s changes from %s to %s", profile, name, id, was, is)
					}
				}
			}
		}
	}
}
