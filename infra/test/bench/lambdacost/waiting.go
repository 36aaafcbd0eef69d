package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/infra/test/kit/stack"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	arrivalGap                = time.Second / 10
	shortestCall, longestCall = 5 * time.Second, 20 * time.Second
	chunkGap                  = time.Second / 20
	// mbPerCPU is the size at which Lambda gives a function one whole core.
	mbPerCPU = 1769
	// smallestGB is the size of the one invocation per job that Sluice is compared with.
	smallestGB = 128.0 / 1024
	// busiestOver is the stretch over which the peak of CPU use is taken.
	busiestOver = 5 * time.Second
	// submitsAtOnce keeps a slow machine from starting one api process after another, and so getting slower.
	submitsAtOnce = 4
	submitTries   = 20
)

type workload struct {
	arrivals time.Duration
	stream   bool
}

func (w workload) jobs() int { return int(w.arrivals / arrivalGap) }

// bill is what one run used.
type bill struct {
	workerMB, invocations int
	// These are in GB-seconds. perJob is the calls' own time at 128 MB, with nothing added for starting.
	worker, dispatcher, perJob float64
	peakMB                     float64
	// These are in cores, for the busiest worker.
	meanCPU, peakCPU float64
}

// reportWaiting sets the workers' GB-seconds, which are each invocation's real lifetime times its configured
// size, against one smallest invocation for each job, billed for its call's time alone.
func reportWaiting(binaries string, runs int, w workload) error {
	bills, failures := make([]bill, runs), make([]error, runs)
	var running sync.WaitGroup
	for i := range runs {
		running.Go(func() { bills[i], failures[i] = w.run(binaries, uint64(i)) })
	}
	running.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	row := func(name string, decimals int, value func(bill) float64, bound float64) {
		var values samples
		for _, b := range bills {
			values = append(values, value(b))
		}
		target := ""
		if bound > 0 {
			target = atMost(values.quantile(1), bound)
		}
		fmt.Printf("| %s | %s | %s |\n", name, values.spread(decimals, 0), target)
	}
	size := float64(bills[0].workerMB)
	fmt.Printf("%d LLM calls of 5 to 20 s, arriving at 10 a second (streamed: %t). Medians of %d runs, with the range; a target is held against the worst.\n\n",
		w.jobs(), w.stream, runs)
	fmt.Print("| Measure | Figure | Target |\n|---|---|---|\n")
	row("One 128 MB invocation per job, GB-s", 0, func(b bill) float64 { return b.perJob }, 0)
	row(fmt.Sprintf("Workers of %.0f MB, GB-s", size), 0, func(b bill) float64 { return b.worker }, 0)
	row("Ratio", 3, func(b bill) float64 { return b.worker / b.perJob }, 0.1)
	row("Ratio with the dispatcher's GB-s added", 3, func(b bill) float64 { return (b.worker + b.dispatcher) / b.perJob }, 0)
	row("Worker invocations", 0, func(b bill) float64 { return float64(b.invocations) }, 0)
	row("A worker's peak memory, MB", 0, func(b bill) float64 { return b.peakMB }, size)
	row("A worker's CPU over its life, cores", 3, func(b bill) float64 { return b.meanCPU }, size/mbPerCPU)
	row(fmt.Sprintf("A worker's CPU in its busiest %s, cores", busiestOver), 3, func(b bill) float64 { return b.peakCPU }, size/mbPerCPU)
	return nil
}

// behaviour answers with 20 words for each second that the call takes.
func (w workload) behaviour(seed uint64) fakeprovider.Behaviour {
	return func(c fakeprovider.Call) fakeprovider.Reply {
		length := shortestCall + time.Duration(rand.New(rand.NewPCG(seed, uint64(c.Number))).Int64N(int64(longestCall-shortestCall)))
		reply := fakeprovider.Reply{Text: strings.Repeat("word ", int(length/chunkGap)) + "end", Gap: chunkGap}
		if !w.stream {
			reply.Delay = length
		}
		return reply
	}
}

func (w workload) run(binaries string, seed uint64) (bill, error) {
	provider := fakeprovider.Start(w.behaviour(seed))
	defer provider.Close()
	s, stop, err := deploy(binaries, provider.URL())
	if err != nil {
		return bill{}, err
	}
	defer stop()
	s.Schedule(stack.Dispatcher, time.Minute)
	s.Schedule(stack.Reaper, time.Minute)
	peakCPU := watchCPU(s)

	err = w.submit(s, seed)
	if err == nil {
		err = w.drain(s)
	}
	b := bill{workerMB: s.Functions[stack.Worker].MemoryMB, peakCPU: peakCPU()}
	if calls := provider.Count(); err == nil && calls != w.jobs() {
		err = fmt.Errorf("%d calls for %d jobs", calls, w.jobs())
	}
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, troubleIn(s.Log.Name()))
	}
	for _, call := range provider.Calls() {
		b.perJob += smallestGB * call.End.Sub(call.Start).Seconds()
	}
	b.addInvocations(s)
	return b, err
}

// troubleIn gives the start of what a log has beside its ordinary lines, since the log goes with its stack.
func troubleIn(path string) string {
	log, _ := os.ReadFile(path)
	var trouble strings.Builder
	for line := range strings.Lines(string(log)) {
		if !strings.Contains(line, `"level":"INFO"`) && !strings.Contains(line, `"_aws"`) && trouble.Len() < 4000 {
			trouble.WriteString(line)
		}
	}
	return trouble.String()
}

// submit spreads the jobs at random, as independent callers would.
func (w workload) submit(s *stack.Stack, seed uint64) error {
	prompt := strings.Repeat("word ", 400)
	input := fmt.Appendf(nil, `{"model":"any","stream":%t,"messages":[{"role":"user","content":%q}]}`, w.stream, prompt)
	random, failures := rand.New(rand.NewPCG(seed, 0)), make([]error, w.jobs())
	var callers sync.WaitGroup
	turns := make(chan struct{}, submitsAtOnce)
	for i := range failures {
		due := time.After(time.Duration(random.Int64N(int64(w.arrivals))))
		callers.Go(func() {
			<-due
			turns <- struct{}{}
			defer func() { <-turns }()
			failures[i] = submitOne(s, job.Request{Kind: "llm.chat", Input: input, IdempotencyKey: fmt.Sprint(i)})
		})
	}
	callers.Wait()
	return cmp.Or(failures...)
}

// submitOne tries again after a 503, which a busy machine can cause.
func submitOne(s *stack.Stack, request job.Request) (err error) {
	for range submitTries {
		err = s.Client.Call(http.MethodPost, "/v1/jobs", request, &job.Job{})
		if refusal, answered := errors.AsType[*kit.Refusal](err); !answered || refusal.Status != http.StatusServiceUnavailable {
			break
		}
	}
	return err
}

// drain waits until every job is done and the last worker has ended by itself.
func (w workload) drain(s *stack.Stack) error {
	var queue struct{ Counts map[job.State]int }
	for deadline := time.Now().Add(5 * longestCall); time.Now().Before(deadline); time.Sleep(time.Second / 4) {
		if err := s.Client.Call(http.MethodGet, "/v1/queues/llm", nil, &queue); err != nil {
			return err
		}
		if queue.Counts[job.Done] == w.jobs() && len(s.Running(stack.Worker)) == 0 {
			return nil
		}
	}
	return fmt.Errorf("the queue did not drain, or a worker stayed: %v", queue.Counts)
}

func (b *bill) addInvocations(s *stack.Stack) {
	gbSeconds := func(i lambdahost.Invocation) float64 {
		return float64(s.Functions[i.Function].MemoryMB) / 1024 * cmp.Or(i.End, time.Now()).Sub(i.Start).Seconds()
	}
	for _, invocation := range s.Invocations(stack.Dispatcher) {
		b.dispatcher += gbSeconds(invocation)
	}
	spent := map[*lambdahost.Process]time.Duration{}
	for _, invocation := range s.Invocations(stack.Worker) {
		b.invocations++
		b.worker += gbSeconds(invocation)
		b.peakMB = max(b.peakMB, float64(invocation.Usage.PeakBytes)/(1<<20))
		b.meanCPU = max(b.meanCPU, (invocation.Usage.CPU-spent[invocation.Process]).Seconds()/invocation.End.Sub(invocation.Start).Seconds())
		spent[invocation.Process] = invocation.Usage.CPU
	}
}

// watchCPU samples the workers until its result is asked for.
func watchCPU(s *stack.Stack) (peak func() float64) {
	result := make(chan float64)
	go func() {
		highest, spent := 0.0, map[*lambdahost.Process]time.Duration{}
		for since := time.Now(); ; since = time.Now() {
			select {
			case result <- highest:
				return
			case <-time.After(busiestOver):
			}
			for _, invocation := range s.Invocations(stack.Worker) {
				p := invocation.Process
				used := p.Usage().CPU
				highest, spent[p] = max(highest, (used-spent[p]).Seconds()/time.Since(since).Seconds()), used
			}
		}
	}()
	return func() float64 { return <-result }
}
