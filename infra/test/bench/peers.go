package main

import (
	"fmt"
	"slices"

	"github.com/sluiceq/sluice/infra/test/kit"
)

const (
	workloadJobs = 20_000
	// Celery is too slow for the whole workload.
	celeryJobs = 5_000
	pickupJobs = 300
)

// The measures that every system gets.
const (
	drained   = "Jobs drained per second"
	enqueued  = "Jobs enqueued per second, in-process"
	posted    = "Jobs enqueued per second, over HTTP"
	redisCPU  = "Redis CPU per job, enqueue plus drain (µs)"
	submitCPU = "… of which enqueue (µs)"
	largeCPU  = "Redis CPU per job with a 4 KB input (µs)"
	memory    = "Redis memory per waiting job (bytes)"
	pickupP50 = "Submit to start when idle, p50 (ms)"
	pickupP99 = "Submit to start when idle, p99 (ms)"
)

type system struct {
	name    string
	command []string
	jobs    int
}

// comparePeers runs the systems in turn, runs times over, so that a change in the machine's speed hits all alike.
// They share one Redis without persistence. A job carries random text and does nothing, and its result is kept.
// Sluice runs its whole path, with leases, indexes and a log line for each attempt. Celery acknowledges late.
// CPU and memory are the growth of Redis's own used_cpu_sys, used_cpu_user and used_memory.
func comparePeers(systems []system, runs int) error {
	server, err := kit.LaunchRedis()
	if err != nil {
		return err
	}
	defer server.Stop()
	results := map[string]map[string]samples{}
	for range runs {
		for _, s := range systems {
			figures, err := measure(server.Addr(), s)
			if err != nil {
				return err
			}
			for name, value := range figures {
				if results[name] == nil {
					results[name] = map[string]samples{}
				}
				results[name][s.name] = append(results[name][s.name], value)
			}
		}
	}

	fmt.Println("| Measure | Sluice | BullMQ | Celery | Sluice ÷ BullMQ | Target |\n|---|---|---|---|---|---|")
	for _, row := range []struct {
		name string
		goal target
	}{
		{drained, atLeast(1.5)}, {enqueued, atLeast(1)}, {posted, nil}, {redisCPU, atMost(0.7)}, {submitCPU, nil}, {largeCPU, atMost(0.7)},
		{memory, atMost(1.25)}, {pickupP50, atMost(2)}, {pickupP99, atMost(2)},
	} {
		by, verdict := results[row.name], " | "
		if row.goal != nil && by["BullMQ"] != nil {
			verdict = row.goal(by["Sluice"].median() / by["BullMQ"].median())
		}
		fmt.Printf("| %s | %s | %s | %s | %s |\n", row.name, by["Sluice"], by["BullMQ"], by["Celery"], verdict)
	}
	return nil
}

func measure(addr string, s system) (map[string]float64, error) {
	d := startDriver(addr, usualText, s.command...)
	enqueue, drain, pickups := d.do("enqueue", s.jobs), d.do("drain", s.jobs), d.do("pickup", pickupJobs).millis
	slices.Sort(pickups)
	figures := map[string]float64{
		enqueued: enqueue.perSecond, drained: drain.perSecond, memory: enqueue.redisBytes,
		redisCPU: enqueue.redisMicros + drain.redisMicros, submitCPU: enqueue.redisMicros,
		pickupP50: pickups[len(pickups)/2], pickupP99: pickups[len(pickups)*99/100],
	}
	if s.name == "Sluice" {
		figures[posted] = d.do("post", s.jobs).perSecond
	}
	if err := d.stop(); err != nil || s.name == "Celery" {
		return figures, err
	}
	d = startDriver(addr, largeText, s.command...)
	figures[largeCPU] = d.do("enqueue", s.jobs).redisMicros + d.do("drain", s.jobs).redisMicros
	return figures, d.stop()
}
