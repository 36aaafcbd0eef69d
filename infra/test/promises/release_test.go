// Package promises holds this tree to its two promises: what the last release's docs
// show still works, and what that release stored still opens. It takes the release
// from git's history.
package promises

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

var (
	workDir string

	unpack        = sync.OnceValue(func() error { return kit.UnpackReleased(workDir) })
	buildReleased = sync.OnceValue(func() error { return kit.BuildReleasedServer(workDir) })
	buildCurrent  = sync.OnceValue(func() error { return kit.Build(workDir, "./infra/sluice") })
)

func TestMain(m *testing.M) {
	workDir = kit.Must(os.MkdirTemp("", "sluice-promises-"))
	defer os.RemoveAll(workDir)
	m.Run()
}

// releasedPath is where a file of the release lies.
func releasedPath(t *testing.T, name string) string {
	t.Helper()
	kit.Slow(t)
	kit.Needs(t, "git", "git")
	kit.Needs(t, "tar", "tar")
	if !kit.HasReleased() {
		t.Skipf("needs the commit %s: clone with the whole history", kit.Released)
	}
	kit.Check(t, unpack())
	return filepath.Join(workDir, "release", name)
}

// releasedPages gives the README and the docs by file name, as they were released.
func releasedPages(t *testing.T) map[string]string {
	t.Helper()
	pages := map[string]string{}
	for _, path := range append(kit.Must(filepath.Glob(releasedPath(t, "docs/*.md"))), releasedPath(t, "README.md")) {
		pages[filepath.Base(path)] = string(kit.Must(os.ReadFile(path)))
	}
	return pages
}

func releasedServer(t *testing.T) *exec.Cmd {
	t.Helper()
	releasedPath(t, ".")
	kit.Check(t, buildReleased())
	return exec.Command(filepath.Join(workDir, "released"))
}

func sluice(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	kit.Check(t, buildCurrent())
	return exec.Command(filepath.Join(workDir, "sluice"), args...)
}

// writeFiles gives a new folder that holds files.
func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		kit.Write(t, filepath.Join(dir, name), content)
	}
	return dir
}

// atLeast keeps a guard from passing because it found nothing to check.
func atLeast(t *testing.T, want, found int, what string) {
	t.Helper()
	if found < want {
		t.Errorf("found %d %s in the release, want at least %d", found, what, want)
	}
}
