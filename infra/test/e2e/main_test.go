// Package e2e tests the built infra/sluice from outside: real processes on a real
// Redis, over HTTP. With -v, the tests print what they measure.
package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// load is how much of the machine a test needs. Most of the time goes in
// waiting, so far more tests run at once than there are cores.
type load int

const (
	ordinary load = iota
	mostlyWaiting
	heavy
)

var (
	shares  = map[load]int64{ordinary: 1, mostlyWaiting: 0, heavy: 3}
	machine = semaphore.NewWeighted(7)

	programsDir string
	// programs builds infra/sluice, and testdata/puppet beside it.
	programs = sync.OnceValue(func() error { return kit.Build(programsDir, "./infra/sluice", "./infra/test/e2e/testdata/puppet") })
)

func TestMain(m *testing.M) {
	// The semaphore does the limiting. A -parallel on the command line still wins.
	err := flag.Set("test.parallel", "1000")
	if err == nil {
		programsDir, err = os.MkdirTemp("", "sluice-e2e-")
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(programsDir)
	m.Run()
}

// takeTurn makes t parallel, and waits until the machine has room for it.
func takeTurn(t *testing.T, needs load) {
	t.Helper()
	t.Parallel()
	kit.Check(t, programs())
	if share := shares[needs]; share > 0 {
		kit.Check(t, machine.Acquire(t.Context(), share))
		t.Cleanup(func() { machine.Release(share) })
	}
}

func program(name string) string { return filepath.Join(programsDir, name) }

// throughout runs check each second and at the end of a span: one that a scenario
// prescribes, or one in which something must not happen.
func throughout(span time.Duration, check func()) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for end := time.Now().Add(span); time.Now().Before(end); <-tick.C {
		check()
	}
	check()
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
