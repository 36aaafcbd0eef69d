package kit

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Python gives the one that make python-env has set up, or nothing.
func Python() string {
	if _, err := os.Stat(Path(".build/python/installed")); err != nil {
		return ""
	}
	return Path(".build/python/bin/python")
}

// NeedsPython is Python, or skips the test.
func NeedsPython(t testing.TB) string {
	t.Helper()
	if Python() == "" {
		t.Skip("needs Python with some packages: make python-env")
	}
	return Python()
}

// PythonWorker gives the command of a worker for the app in a file, which is the module's unless its path is absolute. It uses this tree's package.
func PythonWorker(file, url, key string, options ...string) *exec.Cmd {
	if !filepath.IsAbs(file) {
		file = Path(file)
	}
	folder, name := filepath.Split(file)
	command := exec.Command(Python(), append([]string{"-m", "sluice", "worker", strings.TrimSuffix(name, ".py")}, options...)...)
	command.Env = Environment("SLUICE_URL="+url, "SLUICE_KEY="+key, "PYTHONPATH="+Path("shared/python/src")+":"+folder)
	return command
}
