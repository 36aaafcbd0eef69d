package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

// treeAsRepository gives a Git repository of the files as they are now, committed or not, with the tag v0.0.1.
func treeAsRepository(t *testing.T) string {
	repository := filepath.Join(t.TempDir(), "sluice.git")
	kit.Check(t, kit.Run(".", "git", "init", "--bare", repository))
	for _, args := range []string{"add --all", "-c user.name=test -c user.email=test@example.com commit --message Everything", "tag v0.0.1"} {
		git := exec.Command("git", strings.Fields(args)...)
		git.Env = kit.Environment("GIT_CONFIG_GLOBAL=/dev/null", "GIT_DIR="+repository, "GIT_WORK_TREE="+kit.Path("."))
		if output, err := git.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", git, err, output)
		}
	}
	return repository
}

func TestCommandInstalledFromAGitURLRunsAJobOutsideTheCheckout(t *testing.T) {
	kit.Slow(t)
	kit.Needs(t, "git", "git")
	takeTurn(t, heavy)
	const module = "github.com/sluiceq/sluice"
	home, repository := t.TempDir(), treeAsRepository(t)
	run := func(env []string, program string, args ...string) string {
		t.Helper()
		command := exec.Command(program, args...)
		command.Dir, command.Env = home, kit.Environment(append(env, "GIT_CONFIG_GLOBAL=/dev/null")...)
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", command, err, output)
		}
		return strings.TrimSpace(string(output))
	}

	// The other modules come from Go's cache, where it has them. With -trimpath, only the first run compiles them.
	run([]string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module, "GIT_ALLOW_PROTOCOL=file",
		"GOPRIVATE=" + module, "GOSUMDB=off", "GOPROXY=file://" + run(nil, "go", "env", "GOMODCACHE") + "/cache/download," + run(nil, "go", "env", "GOPROXY"),
		"GOMODCACHE=" + filepath.Join(home, "modules"), "GOBIN=" + home, "GOFLAGS=-modcacherw -trimpath",
	}, "go", "install", module+"/infra/sluice@v0.0.1")

	installed := filepath.Join(home, "sluice")
	equal(t, "the version", strings.Fields(run(nil, installed, "version"))[1], "v0.0.1")
	serve := exec.Command(installed, "serve")
	serve.Dir = t.TempDir()
	p := launch(t, serve)
	equal(t, "the result", string(p.done(p.submit(job.Request{Kind: "echo", Input: kit.Encode("installed")})).Result), `"installed"`)
	p.ok("GET", "/ui", nil)
}
