package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// pythonSlots are the worker's --concurrency: as the other drains have it, and as Celery does.
var pythonSlots = []int{slots, 4}

// comparePython has the Python worker and Celery take turns.
// The API and Redis share the cores with the worker. It claims no more jobs than it has
// free slots, and each round takes three requests, so with four slots those set the pace.
func comparePython(sluice system, celery *system, runs int) error {
	if celery == nil || kit.Python() == "" {
		fmt.Println("The Python worker is left out: it needs -python, and make python-env.")
		return nil
	}
	server, err := kit.LaunchRedis()
	if err != nil {
		return err
	}
	defer server.Stop()
	var theirs samples
	ours := map[int]samples{}
	for range runs {
		d := startDriver(server.Addr(), usualText, celery.command...)
		d.do("enqueue", celery.jobs)
		theirs = append(theirs, d.do("drain", celery.jobs).perSecond)
		err := d.stop()
		for _, count := range pythonSlots {
			d = startDriver(server.Addr(), usualText, sluice.command...)
			ours[count] = append(ours[count], d.do(fmt.Sprint("python", count), celery.jobs).perSecond)
			err = errors.Join(err, d.stop())
		}
		if err != nil {
			return err
		}
	}
	fmt.Println("| Empty Python tasks | Drained per second | ÷ Celery | Target |\n|---|---|---|---|")
	fmt.Printf("| Celery, four processes | %s | | |\n", theirs)
	fmt.Printf("| Sluice, one worker with `--concurrency %d` | %s | %s |\n", slots, ours[slots], atLeast(1)(ours[slots].median()/theirs.median()))
	fmt.Printf("| The same with `--concurrency 4` | %s | %.2f | |\n", ours[4], ours[4].median()/theirs.median())
	return nil
}

// drainByPython starts the clock with the first job, as Celery's driver does, and stops it when Redis has every result.
func (d *sluiceDriver) drainByPython(count, concurrency int) (millis []float64, err error) {
	if d.stop, err = d.serve(); err != nil {
		return nil, err
	}
	d.request.Kind = "noop.python"
	if err = d.client.Call(http.MethodPut, "/v1/kinds/"+d.request.Kind, nil, nil); err == nil {
		_, err = d.enqueue(count)
	}
	worker := kit.PythonWorker("infra/test/bench/peers/sluice_tasks.py", d.client.URL, "", "--concurrency", strconv.Itoa(concurrency))
	worker.Stderr = os.Stderr
	if err = errors.Join(err, worker.Start()); worker.Process != nil {
		defer func() { err = errors.Join(err, worker.Process.Signal(os.Interrupt), worker.Wait()) }()
	}
	var began time.Time
	for queue := (struct{ Counts struct{ Queued, Done int } }{}); err == nil && queue.Counts.Done < count; {
		asked := time.Now()
		if err = d.client.Call(http.MethodGet, "/v1/queues/noop", nil, &queue); queue.Counts.Queued == count {
			began = asked
		}
		if queue.Counts.Done < count {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return []float64{millisBetween(began, time.Now())}, err
}
