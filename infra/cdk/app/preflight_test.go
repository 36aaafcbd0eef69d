package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/cdk"
	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeaws"
)

// withQuota has an account with a quota, which only the AWS profile "work" may read.
func withQuota(t *testing.T, quota int) {
	fakeaws.Serve(t, fakeaws.Services{"lambda": func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=work/") || !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/") {
			w.Header().Set("X-Amzn-Errortype", "AccessDeniedException")
			w.WriteHeader(http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, `{"AccountLimit": {"ConcurrentExecutions": %d, "UnreservedConcurrentExecutions": %[1]d}}`, quota)
	}})
	t.Setenv("CDK_DEFAULT_REGION", "eu-west-1")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", kit.TempFile(t, "credentials", "[work]\naws_access_key_id = work\naws_secret_access_key = test\n"))
}

func TestMakeDeployPrintsTheCostAndStopsOnASmallAccountBeforeItBuilds(t *testing.T) {
	kit.Needs(t, "node", "nodejs")
	withQuota(t, 10)
	// In the CLI's place, this runs the app on the shipped cdk.json.
	shipped := kit.Decode[map[string]any](t, []byte(kit.Read("infra/cdk/cdk.json")))
	npx := kit.TempFile(t, "npx", "#!/bin/sh\nCDK_OUTDIR=\"$OUT\" exec \"$APP\"\n")
	kit.Check(t, os.Chmod(npx, 0o700))
	deploy := exec.Command(kit.Needs(t, "make", "make"), "-C", root, "deploy", "CDK_ARGS=--profile work --require-approval never")
	deploy.Env = append(os.Environ(), "PATH="+filepath.Dir(npx)+":"+os.Getenv("PATH"), "OUT="+t.TempDir(), "APP="+kit.Must(os.Executable()),
		"CDK_CONTEXT_JSON="+string(kit.Encode(shipped["context"])), "SLUICE_CONFIG=")
	output, err := deploy.CombinedOutput()
	_, total, _ := cdk.Props{Profile: cdk.Durable}.MonthlyCost()
	_, afterCost, priced := strings.Cut(string(output), fmt.Sprintf("costs about $%d a month", total))
	if err == nil || !priced || !strings.Contains(afterCost, "max_streams: 1") || strings.Contains(string(output), "Building") {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestPreflightSaysWhatItDoesNotKnowAndGoesOn(t *testing.T) {
	withQuota(t, 10)
	var said strings.Builder
	kit.Check(t, preflight(&said, "deploy", options{Profile: cdk.Replicated}, cdk.Props{Profile: cdk.Replicated, NodeType: "cache.r7g.xlarge"}))
	for _, want := range []string{"costs more than $", "2 × cache.r7g.xlarge", "is for trials", "No alarm_email", "quota was not checked"} {
		if !strings.Contains(said.String(), want) {
			t.Errorf("no %q in\n%s", want, said.String())
		}
	}
}
