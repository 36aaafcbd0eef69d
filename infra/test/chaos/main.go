// Chaos runs the built functions on a real Redis under a seeded mix of faults,
// and then accounts for every job. See docs/reference/chaos.md.
//
// Each invocation is a process on lambdahost, with the timeouts of template.yaml. Redis syncs
// every write, and stands behind a proxy that can lose commands and replies. The client submits
// with an idempotency key, repeats after a 503, and reads each job until it is final and once more.
// Leases, the schedule and keep are shortened, so that more happens.
//
// The jobs are in workload.go, groups.go and agents.go. faults.go lists the decks of
// faults, breaches.go the checks, and safeguards.go what -without leaves out.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/redis/go-redis/v9/logging"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// lossyJobs is the size of the run with an asynchronous failover.
const lossyJobs = 2000

// evenWithLostWrites are the breaches that an asynchronous failover does not excuse.
var evenWithLostWrites = []breach{stuck, wrongResult, unread, keyLeft, mishap}

func main() {
	jobs := flag.Int("jobs", 100_000, "the least number of jobs to submit")
	seed := flag.Uint64("seed", 1, "decides the jobs and the order of the faults")
	without := flag.String("without", "", "build without token-check, processing-sweep, circuit-rules or budget-rules, and succeed only if the checker notices")
	stopAfter := flag.Duration("stop-after", 0, "stop submitting after this long, even if -jobs is not reached")
	remote := flag.Bool("remote", false, "add Python workers, which need make python-env")
	binaries := flag.String("binaries", "", "a folder with the four functions, to run in place of a new build")
	flag.Parse()
	logging.Disable()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := inFolder(ctx, settings{jobs: *jobs, seed: *seed, stopAfter: *stopAfter, binaries: *binaries, remote: *remote}, *without); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

// inFolder keeps the run's folder if the run fails.
func inFolder(ctx context.Context, s settings, without string) (err error) {
	guard, known := safeguards[without]
	if without != "" && !known {
		return errors.New("-without must be token-check, processing-sweep, circuit-rules or budget-rules")
	}
	if known && s.binaries != "" {
		return errors.New("-without makes its own build, so it cannot go with -binaries")
	}
	if s.remote && kit.Python() == "" {
		return errors.New("-remote needs make python-env")
	}
	if s.jobs < 1 {
		return errors.New("-jobs must be at least 1")
	}
	if s.dir, err = os.MkdirTemp("", "sluice-chaos-"); err != nil {
		return err
	}
	built := filepath.Join(s.dir, "bin")
	defer os.RemoveAll(built)
	switch {
	case known:
		fmt.Printf("## Without the %s, seed %d\n\n", without, s.seed)
		s.binaries = built
		err = testChecker(ctx, s, guard)
	case s.binaries == "":
		s.binaries = built
		if err = kit.Build(built, kit.Functions); err == nil {
			err = testSluice(ctx, s)
		}
	default:
		err = testSluice(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("%w\nThe log of the functions and the faults is in %s", err, s.dir)
	}
	return os.RemoveAll(s.dir)
}

func testSluice(ctx context.Context, s settings) error {
	fmt.Printf("## Under faults, seed %d\n\n", s.seed)
	v, err := account(ctx, s)
	if err = errors.Join(err, v.failure(breaches...)); err != nil {
		return err
	}
	fmt.Printf("\n## Apart: a failover that loses the last %s of writes\n\n", replicaLag)
	s.jobs, s.lossy, s.remote = lossyJobs, true, false
	v, err = account(ctx, s)
	return errors.Join(err, v.failure(evenWithLostWrites...))
}

func testChecker(ctx context.Context, s settings, guard safeguard) error {
	overlay, err := guard.overlay(s.dir)
	if err != nil {
		return err
	}
	if err := kit.Build(s.binaries, overlay, kit.Functions); err != nil {
		return err
	}
	v, err := account(ctx, s)
	if err != nil {
		return err
	}
	for _, b := range guard.prevents {
		if v.failure(b) == nil {
			return fmt.Errorf("the checker found nothing for %q", b)
		}
	}
	fmt.Printf("\nAs it should be, %v\n\n", v.failure(guard.prevents...))
	return nil
}

func account(ctx context.Context, s settings) (verdict, error) {
	h, err := perform(ctx, s)
	if err != nil {
		return verdict{}, err
	}
	v := h.check()
	v.write(os.Stdout, h)
	return v, nil
}
