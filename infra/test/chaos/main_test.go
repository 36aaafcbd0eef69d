package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/sluiceq/sluice/infra/test/kit"
)

var (
	binaries string
	build    = sync.OnceValue(func() error { return kit.Build(binaries, kit.Functions, "./infra/test/chaos/testdata/poisoned") })
)

func TestMain(m *testing.M) {
	logging.Disable()
	// These tests mostly wait, so all may run at once on few cores. The command line still wins.
	_ = flag.Set("test.parallel", "8")
	var err error
	if binaries, err = os.MkdirTemp("", "sluice-functions-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binaries)
	m.Run()
}

// prepare skips the test if there is no Redis, and otherwise sees that the functions are built.
func prepare(t *testing.T) *kit.Redis {
	t.Helper()
	t.Parallel()
	server := kit.StartRedis(t)
	kit.Check(t, build())
	return server
}

func TestEveryJobIsAccountedForUnderEveryFault(t *testing.T) {
	prepare(t).Stop()
	t.Run("remote workers too", func(t *testing.T) { kit.NeedsPython(t) })
	h, err := perform(t.Context(), settings{jobs: 1500, seed: 1, remote: kit.Python() != "", binaries: binaries, dir: t.ArtifactDir()})
	kit.Check(t, err)
	v := h.check()
	v.write(t.Output(), h)
	if err := v.failure(breaches...); err != nil {
		t.Error(err)
	}
	if v.accepted < 1500 || v.endings["done"] < v.accepted*3/4 || v.repeats[workerKilled] == 0 || v.agents == 0 && kit.Python() != "" {
		t.Error("the run did too little to prove anything")
	}
}

func TestEachSafeguardIsStillInTheScripts(t *testing.T) {
	t.Parallel()
	for name, guard := range safeguards {
		if option, err := guard.overlay(t.TempDir()); err != nil || !strings.HasPrefix(option, "-overlay=") {
			t.Errorf("%s cannot be taken out: %v", name, err)
		}
	}
}
