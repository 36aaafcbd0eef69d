package main

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/app"
)

const (
	embeddedJobs = 2_000
	serialJobs   = 500
	storedJobs   = 10_000
)

// measureEmbedded gives what the journal costs, and how long a start takes with it.
// The journalled Redis takes turns with app.MemoryRedis, which is the same less the journal.
// A start is timed on the built command, from its launch until it answers from its data.
func measureEmbedded(runs int) error {
	dir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := compareRates(dir, runs); err != nil {
		return err
	}
	return timeStarts(dir, runs)
}

func compareRates(dir string, runs int) error {
	slog.SetDefault(slog.New(slog.NewJSONHandler(io.Discard, nil)))
	inMemory := func(string) (string, func(), error) { return app.MemoryRedis() }
	names := []string{"Jobs enqueued per second, 32 producers", "Jobs drained per second", "Jobs enqueued per second, one at a time"}
	var rates [3][2]samples
	for run := range runs {
		for side, start := range []func(string) (string, func(), error){app.DurableRedis, inMemory} {
			measured, err := measureRates(filepath.Join(dir, fmt.Sprint("rates-", run, "-", side)), start)
			if err != nil {
				return err
			}
			for i, rate := range measured {
				rates[i][side] = append(rates[i][side], rate)
			}
		}
	}
	fmt.Println("| Measure | Journalled | In memory | Ratio | Target |\n|---|---|---|---|---|")
	for i, by := range rates {
		fmt.Printf("| %s | %s | %s | %s |\n", names[i], by[0], by[1], atLeast(0.5)(by[0].median()/by[1].median()))
	}
	return nil
}

func measureRates(dataDir string, start func(string) (string, func(), error)) (perSecond []float64, err error) {
	url, stop, err := start(dataDir)
	if err != nil {
		return nil, err
	}
	defer stop()
	d, err := newSluiceDriver(url, dataDir, jobText(usualText))
	if err != nil {
		return nil, err
	}
	defer d.app.Close()
	for _, step := range []func(int) ([]float64, error){d.enqueue, d.drain} {
		millis, err := step(embeddedJobs)
		if err != nil {
			return nil, err
		}
		perSecond = append(perSecond, embeddedJobs/millis[0]*1e3)
	}
	err, began := d.stop(), time.Now()
	for i := 0; i < serialJobs && err == nil; i++ {
		err = d.submit()
	}
	return append(perSecond, serialJobs/time.Since(began).Seconds()), err
}

func (s *server) counts() (queued, done int, err error) {
	var queue struct{ Counts struct{ Queued, Done int } }
	err = s.Call(http.MethodGet, "/v1/queues/echo", nil, &queue)
	return queue.Counts.Queued, queue.Counts.Done, err
}

func (s *server) fill() error {
	if err := s.Call(http.MethodPatch, "/v1/queues/echo", `{"paused":true}`, nil); err != nil {
		return err
	}
	_, err := produce(storedJobs, func() error {
		return s.Call(http.MethodPost, "/v1/jobs", `{"kind":"echo","input":"`+jobText(usualText)+`"}`, nil)
	})
	return err
}

func (s *server) drain() error {
	err := s.Call(http.MethodPatch, "/v1/queues/echo", `{"paused":false}`, nil)
	for began, done := time.Now(), 0; err == nil && done < storedJobs; time.Sleep(100 * time.Millisecond) {
		if _, done, err = s.counts(); time.Since(began) > driverPatience {
			err = fmt.Errorf("only %d jobs are done", done)
		}
	}
	return err
}

func timeStarts(dir string, runs int) error {
	if err := kit.BuildRelease(dir, "./infra/sluice"); err != nil {
		return err
	}
	var seconds, megabytes [2]samples
	for run := range runs {
		s, err := newServer([]string{filepath.Join(dir, "sluice"), "serve"}, filepath.Join(dir, fmt.Sprint("starts-", run)))
		if err != nil {
			return err
		}
		_, err = s.restart()
		for i, prepare := range []func() error{s.fill, s.drain} {
			if err == nil {
				var took, size float64
				took, size, err = s.timeStartAfter(prepare)
				seconds[i], megabytes[i] = append(seconds[i], took), append(megabytes[i], size)
			}
		}
		if s.close(); err != nil {
			return err
		}
	}
	fmt.Println("\n| After `kill -9`, with | Journal (MB) | Start to first answer (s) | Slowest (s) | Target |\n|---|---|---|---|---|")
	for i, state := range []string{"waiting", "done"} {
		fmt.Printf("| 10,000 jobs %s | %s | %s | %s |\n", state, megabytes[i], seconds[i], atMost(5)(slices.Max(seconds[i])))
	}
	return nil
}

func (s *server) timeStartAfter(prepare func() error) (seconds, megabytes float64, err error) {
	if err := prepare(); err != nil {
		return 0, 0, err
	}
	journal, err := os.Stat(filepath.Join(s.dataDir, ".redis", "journal"))
	if err != nil {
		return 0, 0, err
	}
	took, err := s.restart()
	if err != nil {
		return 0, 0, err
	}
	queued, done, err := s.counts()
	if err == nil && queued+done != storedJobs {
		err = fmt.Errorf("%d of %d jobs are there after the restart", queued+done, storedJobs)
	}
	return took.Seconds(), float64(journal.Size()) / 1e6, err
}
