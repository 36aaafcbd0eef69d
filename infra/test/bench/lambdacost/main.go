// Lambdacost measures what the built functions would cost on Lambda: the worker's
// GB-seconds for LLM calls, its memory for economy batches, the dispatcher's work for sockets, and the api function's start. It runs
// them on lambdahost, so its figures leave out Lambda's invoke latency and the network.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
)

func main() {
	runs := flag.Int("runs", 5, "runs of the LLM workload, side by side; 0 leaves it out")
	arrivals := flag.Duration("arrivals", 6*time.Minute, "how long jobs arrive in each run")
	stream := flag.Bool("stream", false, "have the provider stream 20 chunks a second for each call")
	starts := flag.Int("starts", 100, "cold starts of each function; 0 leaves them out")
	economy := flag.Bool("economy", true, "measure a worker's memory for economy batches")
	sockets := flag.Bool("sockets", true, "measure the dispatcher while it feeds WebSockets")
	binaries := flag.String("binaries", "", "a folder with the four functions and testdata/empty, to run in place of a release build")
	flag.Parse()
	if err := measure(*binaries, *starts, *runs, *economy, *sockets, workload{arrivals: *arrivals, stream: *stream}); err != nil {
		fmt.Fprintln(os.Stderr, "lambdacost:", err)
		os.Exit(1)
	}
}

func measure(binaries string, starts, runs int, economy, sockets bool, w workload) error {
	if runtime.GOOS != "linux" {
		return errors.New("needs Linux, to read a process's memory and CPU time")
	}
	if w.jobs() < 1 {
		return errors.New("-arrivals is too short for one job")
	}
	if binaries == "" {
		var err error
		if binaries, err = os.MkdirTemp("", "sluice-lambdacost-"); err != nil {
			return err
		}
		defer os.RemoveAll(binaries)
		if err := kit.BuildRelease(binaries, kit.Functions, "./infra/test/bench/lambdacost/testdata/empty"); err != nil {
			return err
		}
	}
	if starts > 0 {
		if err := reportStarts(binaries, starts); err != nil {
			return err
		}
	}
	if economy {
		if err := reportEconomy(binaries); err != nil {
			return err
		}
	}
	if sockets {
		if err := reportSockets(binaries); err != nil {
			return err
		}
	}
	if runs > 0 {
		return reportWaiting(binaries, runs, w)
	}
	return nil
}

// deploy gives a stack with a Redis of its own.
func deploy(binaries, providerURL string) (s *stack.Stack, stop func(), err error) {
	dir, err := os.MkdirTemp("", "sluice-stack-")
	if err != nil {
		return nil, nil, err
	}
	server, err := kit.LaunchRedis()
	if err != nil {
		_ = os.RemoveAll(dir)
		return nil, nil, err
	}
	cleanUp := func() { server.Stop(); _ = os.RemoveAll(dir) }
	// The provider's limit is out of the way, so that each call starts as it arrives.
	config := fmt.Sprintf("providers: {llm: {url: %q, concurrency: 1000, batch: {poll: 1s}}}", providerURL)
	options := stack.Options{Binaries: binaries, Dir: dir, RedisURL: server.URL(), Config: config, Env: []string{"SLUICE_ACCEPT_LOSS=true"}}
	if s, err = stack.Deploy(options); err != nil {
		cleanUp()
		return nil, nil, err
	}
	return s, func() { s.Close(); cleanUp() }, nil
}

// samples are one measure's values.
type samples []float64

func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

// spread gives the median, then the quantiles at margin from either end.
func (s samples) spread(decimals int, margin float64) string {
	return fmt.Sprintf("%.*f (%.*f–%.*f)", decimals, s.quantile(0.5), decimals, s.quantile(margin), decimals, s.quantile(1-margin))
}

func atMost(value, bound float64) string {
	if value <= bound {
		return fmt.Sprintf("≤ %.3g: met", bound)
	}
	return fmt.Sprintf("≤ %.3g: **missed**", bound)
}
