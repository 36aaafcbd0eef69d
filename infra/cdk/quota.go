package cdk

import (
	"cmp"
	"fmt"
	"strings"
)

// What Sluice allows where the configuration is silent. A test compares them with its own.
const (
	defaultCPUConcurrency = 8
	defaultMaxStreams     = 100
	defaultMaxWaits       = 100
)

// mustStayUnreserved is Lambda's rule.
const mustStayUnreserved = 100

// always is the concurrency that each function needs, beside streams, waits and CPU-bound jobs.
var always = map[string]int{api: 2, dispatcher: 2, worker: 1, reaper: 1}

// CheckConcurrency fails, and says what to set, if streams, waits and the built-in CPU-bound
// kinds can use up a region's Lambda concurrency and so starve the API. Its arguments are
// the ConcurrentExecutions and UnreservedConcurrentExecutions of GetAccountSettings.
func (p Props) CheckConcurrency(quota, unreserved int) error {
	settings, err := p.load("")
	if err != nil {
		return err
	}
	reserved, fixed := 0, 0
	for name := range functions {
		if reserved += p.ReservedConcurrency[name]; p.ReservedConcurrency[name] == 0 {
			fixed += always[name]
		}
	}
	const raise = `ask AWS to raise Lambda's "Concurrent executions" in Service Quotas`
	if reserved > 0 && quota-reserved < mustStayUnreserved {
		return fmt.Errorf("reserved concurrency: comes to %d, but Lambda keeps %d of this region's quota of %d unreserved. Reserve less, or %s",
			reserved, mustStayUnreserved, quota, raise)
	}

	// A function with a reservation takes nothing from the others.
	type limit struct {
		yaml  string
		value int
	}
	var limits []limit
	if p.ReservedConcurrency[cpuWorker] == 0 {
		queues := []string{"image"}
		if p.FFmpeg != nil {
			queues = append(queues, "video")
		}
		for i, name := range queues {
			yaml := "  " + name + ": {concurrency: %d}"
			if i == 0 {
				yaml = "queues:\n" + yaml
			}
			limits = append(limits, limit{yaml, cmp.Or(settings.File.Queues[name].Concurrency, defaultCPUConcurrency)})
		}
	}
	if p.ReservedConcurrency[api] == 0 {
		limits = append(limits, limit{"max_streams: %d", cmp.Or(settings.File.MaxStreams, defaultMaxStreams)},
			limit{"max_waits: %d", cmp.Or(settings.File.MaxWaits, defaultMaxWaits)})
	}
	need := fixed
	for _, l := range limits {
		need += l.value
	}
	// unreserved counts this stack's reservations only once it has been deployed.
	have := min(unreserved, quota-reserved)
	if need <= have {
		return nil
	}
	problem := fmt.Sprintf("Lambda runs %d functions at once in this region, and Sluice could start %d, which would starve its API", have, need)
	left := have - fixed
	if left < max(len(limits), 1) {
		return fmt.Errorf("%s. To deploy, %s", problem, raise)
	}
	var lines []string
	for i, l := range limits {
		share := min(l.value, left/(len(limits)-i))
		lines, left = append(lines, fmt.Sprintf(l.yaml, share)), left-share
	}
	return fmt.Errorf("%s. Either %s, or put this in the configuration file (the option config):\n\n%s", problem, raise, strings.Join(lines, "\n"))
}
