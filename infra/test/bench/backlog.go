package main

import (
	"errors"
	"fmt"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// compareBacklogs passes the workload through two servers in turn, one with ten times the other's backlog.
// A job's cost is that of its enqueue and its drain.
func compareBacklogs(sluice system, runs int) error {
	var drivers [2]*driver
	for i := range drivers {
		server, err := kit.LaunchRedis()
		if err != nil {
			return err
		}
		defer server.Stop()
		drivers[i] = startDriver(server.Addr(), usualText, sluice.command...)
	}
	drivers[0].do("enqueue", 100_000)
	drivers[1].do("enqueue", 1_000_000)

	var cpu, elapsed [2]samples
	// The larger server doubles its table of keys during about three early rounds, which would be the median of five.
	for range 3 * runs {
		for i, d := range drivers {
			in, out := d.do("enqueue", workloadJobs), d.do("cycle", workloadJobs)
			cpu[i] = append(cpu[i], in.redisMicros+out.redisMicros)
			elapsed[i] = append(elapsed[i], 1e6/in.perSecond+1e6/out.perSecond)
		}
	}
	if err := errors.Join(drivers[0].stop(), drivers[1].stop()); err != nil {
		return err
	}
	fmt.Println("| Cost per job, enqueue plus drain | 100,000 waiting | 1,000,000 waiting | Ratio | Target |\n|---|---|---|---|---|")
	row := func(name string, by [2]samples) {
		fmt.Printf("| %s | %s | %s | %s |\n", name, by[0], by[1], atMost(1.2)(by[1].median()/by[0].median()))
	}
	row("Redis CPU (µs)", cpu)
	row("Elapsed (µs)", elapsed)
	return nil
}
