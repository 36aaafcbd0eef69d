//go:build linux

package lambda

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

const samConfigFile = "infra/test/lambda/testdata/sluice.yaml"

func needsSAM(t *testing.T) {
	t.Helper()
	kit.NeedsFrom(t, "sam", "pip install aws-sam-cli")
	kit.Needs(t, "make", "make")
}

// sam runs the real SAM CLI in the project's folder. Any use of the network is an error.
func sam(env []string, args ...string) (output string, err error) {
	var called atomic.Value
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		called.Store(r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	// It looks for a newer release of itself, unless its own settings say that it just has. It wants a float.
	settings := kit.Must(os.MkdirTemp(binaries, "sam-settings-"))
	if err := os.WriteFile(filepath.Join(settings, "metadata.json"), fmt.Appendf(nil, `{"lastVersionCheck": %d.0}`, time.Now().Unix()), 0o600); err != nil {
		return "", err
	}
	command := exec.Command("sam", args...)
	command.Dir, command.Env = kit.Path("."), kit.Environment(append(env,
		"SAM_CLI_TELEMETRY=0", "__SAM_CLI_APP_DIR="+settings, "AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull,
		"http_proxy="+proxy.URL, "https_proxy="+proxy.URL, "no_proxy=", "NO_PROXY=",
	)...)
	printed, err := command.CombinedOutput()
	if host := called.Load(); host != nil {
		err = fmt.Errorf("it tried to reach %s", host)
	}
	if err != nil {
		err = fmt.Errorf("sam %s: %w\n%s", args[0], err, printed)
	}
	return string(printed), err
}

// samBuilt is the folder in which sam build leaves a function.
func samBuilt(function string) string { return filepath.Join(binaries, "sam", "build", function) }

// samBuild builds for this machine, as docs/guides/sam.md says to.
var samBuild = sync.OnceValues(func() (string, error) {
	env, args := []string{"SLUICE_CONFIG=" + samConfigFile}, []string{"build", "--build-in-source", "--build-dir", samBuilt("")}
	if runtime.GOARCH == "amd64" {
		env, args = append(env, "LAMBDA_ARCH=amd64"), append(args, "--parameter-overrides", "Architecture=x86_64")
	}
	return sam(env, args...)
})

func TestSAMValidatesTheTemplateAndNotABrokenOne(t *testing.T) {
	t.Parallel()
	needsSAM(t)
	_, err := sam(nil, "validate", "--lint")
	kit.Check(t, err)
	broken := kit.TempFile(t, "template.yaml", strings.Replace(kit.Read("template.yaml"), "MemorySize:", "MemorySise:", 1))
	if output, err := sam(nil, "validate", "--lint", "--template", broken); err == nil || !strings.Contains(output, "MemorySise") {
		t.Errorf("a misspelt property gave %v: %s", err, output)
	}
}

func TestSAMBuildCopiesTheConfigurationAndNothingElse(t *testing.T) {
	t.Parallel()
	c := samLocal(t, map[string]string{"SLUICE_CONFIG": samConfigFile})
	c.sample("Dispatcher", "dispatcher.json")
	if reply := c.sample("Api", "api-queues.json"); !strings.Contains(reply, `"copied-by-sam-build"`) {
		t.Errorf("the queues are %s", reply)
	}
	if output, _ := samBuild(); !strings.Contains(output, "MakeBuild") || strings.Contains(output, "CopySource") {
		t.Errorf("it did not build in place:\n%s", output)
	}
	for function := range mains {
		if files := kit.Must(filepath.Glob(filepath.Join(samBuilt(function), "*"))); len(files) != 2 {
			t.Errorf("%s has %q", function, files)
		}
	}
}

func TestSAMBuildRefusesAConfigurationOutsideTheProject(t *testing.T) {
	t.Parallel()
	needsSAM(t)
	outside := kit.TempFile(t, "sluice.yaml", "")
	if output, err := sam([]string{"SLUICE_CONFIG=" + outside}, "build", "Api", "--build-in-source", "--build-dir", filepath.Join(t.TempDir(), "build")); err == nil || !strings.Contains(output, "inside the project") {
		t.Errorf("got %v: %s", err, output)
	}
}
