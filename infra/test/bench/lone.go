package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// Each side takes turns of a hundred jobs, so that a change in the machine's speed hits both alike.
const loneTurns, loneJobsPerTurn = 20, 100

var loneMeasures = []struct {
	name string
	goal target
	// paused keeps all but the submits from being counted.
	paused, keyed, delayed bool
}{
	{name: "A job that is alone at each step, from its submit until its caller has waited for it"},
	{name: "A submit that comes alone", goal: atMost(0.5), paused: true},
	{name: "The same with an idempotency key", paused: true, keyed: true},
	{name: "The same with a delay, which takes the long way", paused: true, keyed: true, delayed: true},
}

// compareLone measures what Redis spends on calls that carry one job, as every
// submit on Lambda does, for this tree and for the last release.
// Each is a built server with a Redis of its own.
func compareLone(runs int) error {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := cmp.Or(kit.Build(dir, "./infra/sluice"), kit.UnpackReleased(dir), kit.BuildReleasedServer(dir)); err != nil {
		return err
	}
	var sides [2]ownRedis
	for i, command := range [][]string{{filepath.Join(dir, "sluice"), "serve"}, {filepath.Join(dir, "released")}} {
		if sides[i], err = startOwnRedis(command, filepath.Join(dir, fmt.Sprint("data-", i))); err != nil {
			return err
		}
		defer sides[i].close()
	}

	fmt.Printf("| Redis CPU (µs) | Sluice | Release %s | Ratio | Target |\n|---|---|---|---|---|\n", kit.Released)
	for _, measure := range loneMeasures {
		micros := [2]samples{make(samples, runs), make(samples, runs)}
		for turn := range runs * loneTurns * len(sides) {
			side := turn % len(sides)
			seconds, err := sides[side].takeLoneTurn(measure.paused, measure.keyed, measure.delayed)
			if err != nil {
				return err
			}
			micros[side][turn/len(sides)/loneTurns] += seconds * 1e6 / (loneTurns * loneJobsPerTurn)
		}
		ratio := micros[0].median() / micros[1].median()
		verdict := figure(ratio) + " | "
		if measure.goal != nil {
			verdict = measure.goal(ratio)
		}
		fmt.Printf("| %s | %s | %s | %s |\n", measure.name, micros[0], micros[1], verdict)
	}
	return nil
}

func (s ownRedis) takeLoneTurn(paused, keyed, delayed bool) (cpuSeconds float64, err error) {
	request := map[string]any{"kind": "echo", "input": map[string]string{"text": jobText(usualText)}}
	if delayed {
		request["delay"] = "1h"
	}
	if paused {
		err = s.Call(http.MethodPatch, "/v1/queues/echo", `{"paused":true}`, nil)
	}
	before, _, beforeErr := readRedis(s.admin)
	for i := 0; i < loneJobsPerTurn && err == nil; i++ {
		if keyed {
			request["idempotency_key"] = rand.Text()
		}
		var accepted struct{ ID string }
		if err = s.Call(http.MethodPost, "/v1/jobs", request, &accepted); err == nil && !paused {
			err = s.Call(http.MethodGet, "/v1/jobs/"+accepted.ID+"?wait=20s", nil, nil)
		}
	}
	after, _, afterErr := readRedis(s.admin)
	return after - before, errors.Join(err, beforeErr, afterErr)
}
