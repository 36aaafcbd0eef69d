package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/infra/test/kit"
)

const (
	fewSteps, manySteps = 100, 1000
	// Each run times stepsTimed steps of each of stepJobs jobs, up to the count.
	stepJobs, stepsTimed = 10, 10
	resumesTimed         = 20
	sleepers             = 100_000
	idleFor              = 10 * time.Second
	stepsKind            = "bench.steps"
)

type object = map[string]any

// stepSide is a server that the benchmark is a remote worker of. After a failure, its calls do nothing.
type stepSide struct {
	ownRedis
	err error
}

type claimed struct{ ID, Lease string }

func (s *stepSide) post(path string, in, out any) {
	if s.err == nil {
		s.err = s.Call(http.MethodPost, path, in, out)
	}
}

func (s *stepSide) claim(most int) []claimed {
	var reply struct{ Jobs []claimed }
	s.post("/v1/worker/claim", object{"kinds": []string{stepsKind}, "max": most, "wait": "20s"}, &reply)
	if len(reply.Jobs) == 0 {
		s.err = cmp.Or(s.err, errors.New("no job came"))
		return make([]claimed, 1)
	}
	return reply.Jobs
}

func (s *stepSide) submit() {
	s.post("/v1/jobs", object{"kind": stepsKind, "input": jobText(usualText)}, nil)
}

func (s *stepSide) step(job claimed, name any, field string, value any) {
	s.post("/v1/worker/step", object{"lease": job.Lease, "name": fmt.Sprint(name), field: value}, nil)
}

func (s *stepSide) storeValues(job claimed, from, until int) {
	for i := from; i < until; i++ {
		s.step(job, i, "value", jobText(usualText))
	}
}

// cost is in microseconds.
type cost struct{ redis, elapsed float64 }

// charge adds a share of what work takes to a cost.
func (s *stepSide) charge(to *cost, shares int, work func()) {
	before, _, beforeErr := readRedis(s.admin)
	began := time.Now()
	work()
	to.elapsed += float64(time.Since(began).Microseconds()) / float64(shares)
	after, _, afterErr := readRedis(s.admin)
	to.redis, s.err = to.redis+(after-before)*1e6/float64(shares), cmp.Or(s.err, beforeErr, afterErr)
}

// resume has a job wait for a signal, and times that signal and the claim that follows it.
func (s *stepSide) resume(job *claimed, turn int, to *cost) {
	s.step(*job, fmt.Sprint("wait ", turn), "signal", "go")
	s.charge(to, stepJobs*resumesTimed, func() {
		s.post("/v1/jobs/"+job.ID+"/signals/go", nil, nil)
		*job = s.claim(1)[0]
	})
}

// takeTurn adds the costs of two jobs, one with few steps and one with many, in turns.
func (s *stepSide) takeTurn(storing, resuming, resumingCalls *[2]cost) {
	counts := [2]int{fewSteps, manySteps}
	var values, calls [2]claimed
	for i, count := range counts {
		s.submit()
		values[i] = s.claim(1)[0]
		s.storeValues(values[i], 0, count-stepsTimed)
		s.submit()
		children := make([]object, count)
		for child := range children {
			children[child] = object{"kind": "echo", "input": jobText(usualText)}
		}
		s.step(s.claim(1)[0], "children", "call", children)
		calls[i] = s.claim(1)[0]
	}
	for left := stepsTimed; left > 0; left-- {
		for i, count := range counts {
			s.charge(&storing[i], stepJobs*stepsTimed, func() { s.storeValues(values[i], count-left, count-left+1) })
		}
	}
	for turn := range resumesTimed {
		for i := range counts {
			s.resume(&values[i], turn, &resuming[i])
			s.resume(&calls[i], turn, &resumingCalls[i])
		}
	}
	for _, job := range append(values[:], calls[:]...) {
		s.post("/v1/worker/finish", object{"lease": job.Lease, "result": 1}, nil)
	}
}

func (s *stepSide) compareCounts(runs int) error {
	var cpu, elapsed [3][2]samples
	for range runs {
		var costs [3][2]cost
		for range stepJobs {
			s.takeTurn(&costs[0], &costs[1], &costs[2])
		}
		for measure, by := range costs {
			for i, c := range by {
				cpu[measure][i], elapsed[measure][i] = append(cpu[measure][i], c.redis), append(elapsed[measure][i], c.elapsed)
			}
		}
	}
	if s.err != nil {
		return s.err
	}
	fmt.Println("| µs | At 100 | At 1,000 | Ratio | Target |\n|---|---|---|---|---|")
	for measure, name := range []string{"Storing a step", "Resuming after that many values", "Resuming after that many children"} {
		for i, by := range [][2]samples{cpu[measure], elapsed[measure]} {
			ratio := by[1].median() / by[0].median()
			verdict := figure(ratio) + " | "
			if measure == 0 {
				verdict = atMost(1.5)(ratio)
			}
			fmt.Printf("| %s, %s | %s | %s | %s |\n", name, []string{"Redis CPU", "elapsed"}[i], by[0], by[1], verdict)
		}
	}
	return nil
}

func (s *stepSide) putToSleep() error {
	var workers errgroup.Group
	const atOnce, perRound = 10, 10
	for range atOnce {
		workers.Go(func() error {
			own := &stepSide{ownRedis: s.ownRedis}
			for range sleepers / atOnce / perRound {
				for range perRound {
					own.submit()
				}
				for left := perRound; left > 0 && own.err == nil; {
					for _, job := range own.claim(left) {
						own.step(job, "rest", "sleep", "20h")
						left--
					}
				}
			}
			return own.err
		})
	}
	return workers.Wait()
}

// compareIdle measures both sides over the same seconds.
func compareIdle(empty, sleeping *stepSide, runs int) error {
	_, before, err := readRedis(sleeping.admin)
	if err := cmp.Or(err, sleeping.putToSleep()); err != nil {
		return err
	}
	_, after, err := readRedis(sleeping.admin)
	var perSecond [2]samples
	for range 3 * runs {
		var costs [2]cost
		seconds := int(idleFor.Seconds())
		empty.charge(&costs[0], seconds, func() { sleeping.charge(&costs[1], seconds, func() { time.Sleep(idleFor) }) })
		perSecond[0], perSecond[1] = append(perSecond[0], costs[0].redis), append(perSecond[1], costs[1].redis)
	}
	fmt.Println("\n| An idle server | No job | 100,000 sleeping | Ratio | Target |\n|---|---|---|---|---|")
	fmt.Printf("| Redis CPU (µs a second) | %s | %s | %s |\n", perSecond[0], perSecond[1], atMost(1.1)(perSecond[1].median()/perSecond[0].median()))
	fmt.Printf("\nA sleeping job takes %.0f bytes of Redis.\n", (after-before)/sleepers)
	return cmp.Or(err, empty.err, sleeping.err)
}

// measureSteps works the built command over HTTP, as a remote worker does.
// It makes one call at a time. Storing is timed over the last steps up to the count.
// Resuming is a signal, and the claim that then brings all the steps.
func measureSteps(runs int) error {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := kit.Build(dir, "./infra/sluice"); err != nil {
		return err
	}
	var sides [3]*stepSide
	for i := range sides {
		started, err := startOwnRedis([]string{filepath.Join(dir, "sluice"), "serve"}, filepath.Join(dir, fmt.Sprint("data-", i)))
		if err != nil {
			return err
		}
		defer started.close()
		sides[i] = &stepSide{ownRedis: started, err: started.Call(http.MethodPut, "/v1/kinds/"+stepsKind, `{"timeout": "1h"}`, nil)}
	}
	if err := sides[0].compareCounts(runs); err != nil {
		return err
	}
	sides[0].kill()
	return compareIdle(sides[1], sides[2], runs)
}
