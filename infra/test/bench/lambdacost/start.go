package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/shared/job"
)

const empty = "empty"

// reportStarts times each process from its start until it asks for its first event.
func reportStarts(binaries string, starts int) error {
	provider := fakeprovider.Start(nil)
	defer provider.Close()
	s, stop, err := deploy(binaries, provider.URL())
	if err != nil {
		return err
	}
	defer stop()
	s.Add(lambdahost.Function{Name: empty, Binary: filepath.Join(binaries, empty), MemoryMB: 128, Timeout: time.Minute})
	// A dispatcher would compete for the machine.
	s.Intercept(func(lambdahost.Event) lambdahost.Fate { return lambdahost.Fate{} })

	invokes := map[string]func() error{
		empty: func() error {
			_, err := s.Invoke(empty, []byte("{}"))
			return err
		},
		stack.API: func() error {
			return s.Client.Call(http.MethodPost, "/v1/jobs", job.Request{Kind: "echo", Input: []byte("1")}, &job.Job{})
		},
	}
	ready, answered := map[string]samples{}, map[string]samples{}
	// They take turns, so both meet the same machine. The first turn only fills the page cache.
	for turn := range 1 + starts {
		for _, name := range []string{empty, stack.API} {
			if err := invokes[name](); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			invocation := s.Invocations(name)[turn]
			invocation.Process.Kill()
			if turn > 0 {
				ready[name] = append(ready[name], 1000*invocation.Init.Seconds())
				answered[name] = append(answered[name], 1000*invocation.End.Sub(invocation.Start).Seconds())
			}
		}
	}

	ratio := ready[stack.API].quantile(0.5) / ready[empty].quantile(0.5)
	fmt.Printf("Medians of %d cold starts, with the quartiles.\n\n", starts)
	fmt.Print("| Measure | api | Empty Go Lambda | Ratio | Target |\n|---|---|---|---|---|\n")
	fmt.Printf("| Process start to ready, ms | %s | %s | %.2f | %s |\n", ready[stack.API].spread(1, 0.25), ready[empty].spread(1, 0.25), ratio, atMost(ratio, 3))
	fmt.Printf("| Process start to first answer (a submit), ms | %s | %s | | |\n\n", answered[stack.API].spread(1, 0.25), answered[empty].spread(1, 0.25))
	return nil
}
