// Package python runs the Python package's own tests, against the built command.
package python

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestPythonPackage(t *testing.T) {
	python, built := kit.NeedsPython(t), t.TempDir()
	kit.Needs(t, "redis-server", "redis-server")
	kit.Needs(t, "git", "git")
	kit.Check(t, kit.Build(built, "./infra/sluice"))
	files := kit.Must(filepath.Glob(kit.Path("shared/python/tests/test_*.py")))
	if len(files) == 0 {
		t.Fatal("there are no tests")
	}
	// They mostly wait, so more run at once than there are cores.
	var all sync.WaitGroup
	turns := make(chan struct{}, 3)
	for _, file := range files {
		all.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			t.Run(filepath.Base(file), func(t *testing.T) {
				pytest := exec.Command(python, "-m", "pytest", "--quiet", "--tb=short", file)
				pytest.Dir, pytest.Env = kit.Path("shared/python"), kit.Environment("BUILT_SLUICE="+filepath.Join(built, "sluice"))
				if output, err := pytest.CombinedOutput(); err != nil {
					t.Errorf("%v: %s", err, output)
				}
			})
		})
	}
	all.Wait()
}
