package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// tutorialStep is a block to paste, and then perhaps a block of what it prints.
var tutorialStep = regexp.MustCompile("(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?")

func TestTheTutorialWorksAsItIsPasted(t *testing.T) {
	kit.Slow(t)
	for program, debianPackage := range map[string]string{"bash": "bash", "git": "git", "curl": "curl", "make": "make", "npx": "npm", "python3": "python3-venv"} {
		kit.Needs(t, program, debianPackage)
	}
	needsLlama(t)
	env := append(pipOffline(t), cdkOffline(t)...)
	takeTurn(t, heavy)

	api, model, outputs := kit.HoldPort(t), kit.HoldPort(t), t.TempDir()
	page := strings.NewReplacer(
		"127.0.0.1:8000", api.Addr, "8080", model.Number,
		"https://github.com/sluiceq/sluice", "file://"+treeAsRepository(t)+" sluice",
		"-hf ggml-org/gemma-3-1b-it-GGUF", "--offline --temp 0 -m "+tinyModel(t),
	).Replace(kit.Read("docs/tutorial.md"))
	steps := tutorialStep.FindAllStringSubmatch(page, -1)
	equal(t, "the blocks that are run or compared", strings.Count(page, "```")/2, len(steps)+len(kit.Blocks(page, "text")))

	script := "trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT\nset -e\n"
	for i, step := range steps {
		if i == len(steps)-1 {
			script += "set +e\n" // The deploy ends where AWS refuses it.
		}
		script += fmt.Sprintf("{\n%s} >'%s/%d' 2>&1\n", step[1], outputs, i)
	}
	bash := exec.Command("bash", "-c", script)
	bash.Dir = t.TempDir()
	terminal := kit.Spawn(t, bash, append(env, "SLUICE_ADDR="+api.Addr, "SLUICE_URL=http://"+api.Addr, "GIT_CONFIG_GLOBAL=/dev/null")...)
	kit.Within(t, 20*time.Minute, "the tutorial's end", func() bool { return !terminal.Alive() })

	printed := ""
	for i, step := range steps {
		output, err := os.ReadFile(filepath.Join(outputs, fmt.Sprint(i)))
		if err != nil {
			t.Fatalf("the terminal ended before\n%s\nThe last that it printed:\n%s", step[1], printed)
		}
		printed = string(output)
		if !shows(printed, step[2]) {
			t.Errorf("%s\nprints\n%s\nand not\n%s", step[1], printed, step[2])
		}
	}
	equal(t, "the deploy got as far as AWS", strings.Contains(printed, "Synthesis time") && strings.Contains(printed, "Unable to resolve AWS account"), true)
	equal(t, "the published reply", string(kit.Must(os.ReadFile(filepath.Join(bash.Dir, "sluice/reply.txt")))), llamaSays)
	equal(t, "the model's answers in the spreadsheet", strings.Count(string(kit.Must(os.ReadFile(filepath.Join(bash.Dir, "sluice/english.csv")))), llamaSays), 2)
}

// shows reports whether printed has the expected lines in order. In those, … is any text of a line.
func shows(printed, expected string) bool {
	pattern := strings.NewReplacer("…", ".*", "\n", "(?s:.*)").Replace(regexp.QuoteMeta(expected))
	return regexp.MustCompile(regexp.MustCompile(" +").ReplaceAllString(pattern, " +")).MatchString(printed)
}

// pipOffline lets pip build and install the package with the requirements that make python-env has fetched.
func pipOffline(t *testing.T) []string {
	packages := kit.Must(filepath.Glob(filepath.Join(kit.NeedsPython(t), "../../lib/*/site-packages")))[0]
	// pip reads this false as its flag --no-build-isolation.
	return []string{"PYTHONPATH=" + packages, "PIP_NO_INDEX=1", "PIP_NO_BUILD_ISOLATION=false", "PIP_DISABLE_PIP_VERSION_CHECK=1"}
}

// cdkOffline lets the CDK's real CLI run from npx's cache, before an AWS that refuses every call.
func cdkOffline(t *testing.T) []string {
	aws := kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	env := []string{
		"npm_config_offline=true", "CDK_HOME=" + t.TempDir(), "CDK_DISABLE_CLI_TELEMETRY=true", "CDK_DISABLE_VERSION_CHECK=true", "CDK_NOTICES=false",
		"AWS_ENDPOINT_URL=" + aws, "HTTPS_PROXY=" + aws, "AWS_REGION=us-east-1", "AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	}
	cli := regexp.MustCompile(`CDK_CLI = (.*)`).FindStringSubmatch(kit.Read("infra/deploy.mk"))[1]
	version := exec.Command("npx", "--yes", cli, "--version")
	version.Env = kit.Environment(env...)
	if version.Run() != nil {
		t.Skipf("needs the CDK's CLI: npx --yes %s --version", cli)
	}
	return env
}
