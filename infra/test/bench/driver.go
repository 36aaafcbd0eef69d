package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const driverPatience = 20 * time.Minute

// driver is a process that works one queue system. It gets the Redis URL and the
// job's text as arguments, prints [] when ready, and answers each command with a
// JSON array of milliseconds:
//
//	enqueue N  submit N jobs, one per call, with no worker running: the time taken
//	drain N    start a worker, which then stays: the time until N jobs have finished
//	pickup N   submit N jobs 10 ms apart: each one's time until its handler began
//
// Redis is measured from here, so that it is measured alike for all.
type driver struct {
	redis    *redis.Client
	process  *exec.Cmd
	commands io.WriteCloser
	answers  *json.Decoder
	// log is a file, since reading a pipe would take CPU from the run.
	log    *os.File
	cancel context.CancelFunc
	// err is the first failure. Every later step does nothing.
	err error
}

// The sizes of a job's text.
const usualText, largeText = 200, 4096

func jobText(bytes int) (text string) {
	for len(text) < bytes {
		text += rand.Text()
	}
	return text[:bytes]
}

// startDriver empties the Redis and starts command on it.
func startDriver(addr string, textBytes int, command ...string) *driver {
	ctx, cancel := context.WithTimeout(context.Background(), driverPatience)
	d := &driver{redis: redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: time.Minute}), cancel: cancel}
	d.process = exec.CommandContext(ctx, command[0], append(command[1:], "redis://"+addr, jobText(textBytes))...)
	d.commands, _ = d.process.StdinPipe() // They fail only once the process has started.
	answers, _ := d.process.StdoutPipe()
	d.answers = json.NewDecoder(answers)
	if d.log, d.err = os.CreateTemp("", "sluice-bench-*.log"); d.err == nil {
		d.process.Stderr = d.log
		d.err = d.redis.Do(ctx, "FLUSHALL", "SYNC").Err()
	}
	if d.err == nil {
		d.err = d.process.Start()
	}
	if d.err == nil {
		d.err = d.answers.Decode(new([]float64))
	}
	return d
}

// step is what one command took.
type step struct {
	millis []float64
	// Per job:
	perSecond, redisMicros, redisBytes float64
}

func (d *driver) do(command string, jobs int) (s step) {
	cpuBefore, bytesBefore := d.readRedis()
	if d.err == nil {
		_, d.err = fmt.Fprintln(d.commands, command, jobs)
	}
	if d.err == nil {
		d.err = d.answers.Decode(&s.millis)
	}
	cpu, bytes := d.readRedis()
	if d.err != nil {
		return step{millis: []float64{0}}
	}
	count := float64(jobs)
	s.perSecond, s.redisMicros, s.redisBytes = count/s.millis[0]*1e3, (cpu-cpuBefore)/count*1e6, (bytes-bytesBefore)/count
	return s
}

func (d *driver) readRedis() (cpuSeconds, usedBytes float64) {
	if d.err != nil {
		return 0, 0
	}
	cpuSeconds, usedBytes, d.err = readRedis(d.redis)
	return cpuSeconds, usedBytes
}

func readRedis(client *redis.Client) (cpuSeconds, usedBytes float64, err error) {
	info, err := client.Info(context.Background(), "cpu", "memory").Result()
	for line := range strings.Lines(info) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), ":")
		value, _ := strconv.ParseFloat(text, 64)
		switch name {
		case "used_cpu_sys", "used_cpu_user":
			cpuSeconds += value
		case "used_memory":
			usedBytes = value
		}
	}
	return cpuSeconds, usedBytes, err
}

// stop ends the process, and gives the first failure since its start.
func (d *driver) stop() error {
	defer d.cancel()
	defer d.redis.Close()
	d.commands.Close()
	if err := d.process.Wait(); d.err == nil {
		d.err = err
	}
	if d.log == nil {
		return d.err
	}
	d.log.Close()
	if d.err != nil {
		return fmt.Errorf("%s: %w; its log is %s", d.process.Path, d.err, d.log.Name())
	}
	return os.Remove(d.log.Name())
}
