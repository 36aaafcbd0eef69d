package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	producers = 32
	slots     = 100
)

// sluiceDriver is Sluice's side of the driver protocol. It also takes
//
//	post N   submit N jobs over HTTP to a paused queue: the time taken
//	cycle N  serve until N jobs have run, and stop: the time taken
//	pythonS N  submit N remote jobs, and start a Python worker with S slots: the time until all have finished
type sluiceDriver struct {
	app     *app.App
	request job.Request
	client  kit.Client
	// stop ends the serving that drain began.
	stop func() error

	handled atomic.Int64
	// reached gets the time at which handled comes to goal.
	goal    atomic.Int64
	reached chan time.Time
}

type noopInput struct {
	Text string `json:"text"`
}

// newSluiceDriver goes by the default settings, so it empties the environment for a moment.
func newSluiceDriver(redisURL, dataDir, text string) (*sluiceDriver, error) {
	environment := os.Environ()
	os.Clearenv()
	settings, err := config.Load()
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		os.Setenv(name, value)
	}
	if err != nil {
		return nil, err
	}
	settings.RedisURL, settings.DataDir, settings.IOSlots, settings.AcceptLoss = redisURL, dataDir, slots, true
	settings.File.Queues = map[string]config.Limits{"noop": {Concurrency: slots}}

	d := &sluiceDriver{
		request: job.Request{Kind: "noop", Input: json.RawMessage(`{"text":"` + text + `"}`)},
		reached: make(chan time.Time, 1),
	}
	d.app, err = app.New(settings, job.Kind[noopInput, string]{Name: "noop", Run: d.noop})
	return d, err
}

func driveSluice(redisURL, text string) error {
	// As deployed, each attempt writes a line of JSON.
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	dataDir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dataDir)
	d, err := newSluiceDriver(redisURL, dataDir, text)
	if err != nil {
		return err
	}
	commands := map[string]func(int) ([]float64, error){
		"enqueue": d.enqueue, "drain": d.drain, "pickup": d.pickup, "post": d.post, "cycle": d.cycle,
	}
	for _, concurrency := range pythonSlots {
		commands[fmt.Sprint("python", concurrency)] = func(count int) ([]float64, error) { return d.drainByPython(count, concurrency) }
	}
	for millis := []float64{}; err == nil; {
		var name string
		var count int
		if err = json.NewEncoder(os.Stdout).Encode(millis); err == nil {
			_, err = fmt.Scanln(&name, &count)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			millis, err = commands[name](count)
		}
	}
	return err
}

func (d *sluiceDriver) noop(context.Context, job.Run, noopInput) (string, error) {
	if d.handled.Add(1) == d.goal.Load() {
		d.reached <- time.Now()
	}
	return "ok", nil
}

func (d *sluiceDriver) expect(count int) { d.goal.Store(d.handled.Load() + int64(count)) }

func millisBetween(from, to time.Time) float64 { return float64(to.Sub(from)) / 1e6 }

func produce(count int, submit func() error) ([]float64, error) {
	began := time.Now()
	var taken atomic.Int64
	var group sync.WaitGroup
	errs := make([]error, producers)
	for i := range errs {
		group.Go(func() {
			for errs[i] == nil && taken.Add(1) <= int64(count) {
				errs[i] = submit()
			}
		})
	}
	group.Wait()
	return []float64{millisBetween(began, time.Now())}, errors.Join(errs...)
}

func (d *sluiceDriver) submit() error {
	_, err := d.app.Submit(context.Background(), d.request)
	return err
}

func (d *sluiceDriver) enqueue(count int) ([]float64, error) { return produce(count, d.submit) }

func (d *sluiceDriver) serve() (stop func() error, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	d.client.URL = "http://" + listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- d.app.Serve(ctx, listener) }()
	return func() error { cancel(); return <-served }, nil
}

// drain ends when Redis has every result, not when the last handler returns.
func (d *sluiceDriver) drain(count int) ([]float64, error) {
	began := time.Now()
	d.expect(count)
	var err error
	if d.stop, err = d.serve(); err == nil {
		<-d.reached
	}
	for queue := (struct{ Counts struct{ Done int } }{}); err == nil && queue.Counts.Done < count; {
		err = d.client.Call(http.MethodGet, "/v1/queues/noop", nil, &queue)
	}
	return []float64{millisBetween(began, time.Now())}, err
}

func (d *sluiceDriver) pickup(count int) (millis []float64, err error) {
	for len(millis) < count {
		time.Sleep(10 * time.Millisecond)
		d.expect(1)
		began := time.Now()
		if err := d.submit(); err != nil {
			return nil, err
		}
		millis = append(millis, millisBetween(began, <-d.reached))
	}
	return millis, nil
}

func (d *sluiceDriver) post(count int) ([]float64, error) {
	if err := d.client.Call(http.MethodPatch, "/v1/queues/noop", `{"paused":true}`, nil); err != nil {
		return nil, err
	}
	body := `{"kind":"noop","input":` + string(d.request.Input) + `}`
	return produce(count, func() error { return d.client.Call(http.MethodPost, "/v1/jobs", body, nil) })
}

func (d *sluiceDriver) cycle(count int) ([]float64, error) {
	began := time.Now()
	d.expect(count)
	stop, err := d.serve()
	if err != nil {
		return nil, err
	}
	return []float64{millisBetween(began, <-d.reached)}, stop()
}
