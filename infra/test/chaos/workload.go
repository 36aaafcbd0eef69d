package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

const (
	lease       = 4 * time.Second
	callTimeout = 12 * time.Second
	// keep is short, so that jobs expire under the faults too.
	keep        = 45 * time.Second
	maxAttempts = 3

	mainQueue         = "main"
	mainConcurrency   = 64
	tenantConcurrency = 24

	meteredQueue       = "metered"
	meteredConcurrency = 4
	meteredPerSecond   = 10

	// quietQueue has no jobs but the callers' rounds, so that a few failures open its circuit. paidQueue is its fallback.
	quietQueue = "quiet"
	paidQueue  = "paid"
	routed     = "routed"

	hostileTenant = "hostile"
	// doomedLasts is the deadline of a job that always fails, which a circuit may hold until then.
	doomedLasts = 40 * time.Second
)

// configuration has each process use its own name as its key, which tells the provider who calls.
func configuration(providerURL string) string {
	shared := fmt.Sprintf("url: %q, api_key_env: AWS_LAMBDA_LOG_STREAM_NAME, timeout: %s, max_attempts: %d, circuit_wait: 200ms, prices: %s",
		providerURL, callTimeout, maxAttempts, prices)
	return fmt.Sprintf(`
providers:
  %[2]s: {%[1]s, concurrency: %[3]d, tenant_concurrency: %[4]d}
  %[5]s: {%[1]s, concurrency: %[6]d, requests_per_minute: %[7]d}
  %[8]s: {%[1]s}
  %[9]s: {%[1]s}
models:
  %[10]s: [{provider: %[8]s}, {provider: %[9]s, model: %[9]s}]
queues:
  %[11]s: {concurrency: %[12]d}
`, shared, mainQueue, mainConcurrency, tenantConcurrency, meteredQueue, meteredConcurrency, 60*meteredPerSecond, quietQueue, paidQueue, routed, remoteQueue, remoteConcurrency)
}

// dice gives the same throws for the same seed and subject, whatever else has been thrown.
func dice(seed uint64, subject ...int) *rand.Rand {
	for _, part := range subject {
		seed = rand.NewPCG(seed, uint64(part)).Uint64()
	}
	return rand.New(rand.NewPCG(seed, 0))
}

func newEntry(queue, tenant string) *entry {
	return &entry{model: "any", submitted: make(chan struct{}), request: job.Request{Kind: "llm.chat", Queue: queue, Tenant: tenant, Keep: job.Duration(keep)}}
}

// doom has the provider spoil each of the job's calls in one way, also after the faults have healed.
func (e *entry) doom(fault string) *entry {
	e.doomedTo, e.stream, e.request.Deadline = fault, e.stream || fault == cutsStream, job.Duration(doomedLasts)
	return e
}

// enlist gives jobs their numbers, which are their prompts and their idempotency keys.
func (r *run) enlist(entries ...*entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range entries {
		e.number, r.entries = len(r.entries), append(r.entries, e)
		e.request.IdempotencyKey = fmt.Sprint(e.number)
		e.request.Input = fmt.Appendf(nil, `{"model":%q,"stream":%t,"messages":[{"role":"user","content":"%d"}]}`, e.model, e.stream, e.number)
	}
}

// plan makes the workload's job of a number.
func plan(seed uint64, number int, previous *entry, callbackURL string) *entry {
	random := dice(seed, number)
	percent := func(share float64) bool { return random.Float64()*100 < share }
	e := newEntry(mainQueue, []string{"large", "large", "second", "third", "fourth"}[random.IntN(5)])
	e.stream, e.request.Priority = percent(25), []job.Priority{job.High, job.Normal, job.Normal, job.Low}[random.IntN(4)]
	request := &e.request
	// Metered jobs come in bursts, so that they meet their limit but do not set the run's pace.
	if number%3000 < 100 {
		request.Queue = meteredQueue
	}
	if percent(20) {
		request.IfLost = job.FailIfLost
	}
	if percent(10) {
		request.CallbackURL = callbackURL
	}
	if percent(2) {
		request.Delay = job.Duration(2 * time.Second)
	}
	if percent(1) {
		request.Deadline = job.Duration(time.Second)
	}
	if percent(2) {
		e.cancelAfter = 1 + time.Duration(random.Int64N(int64(200*time.Millisecond)))
	}
	switch number % 200 {
	case 3:
		e.doom(answers500)
	case 4:
		e.doom(cutsStream)
	case 5, 6:
		e.stream, e.hangsUp = true, true
	case 30, 31, 32, 33, 34, 35:
		e.doom([]string{answers500, answers500, answers400}[number%3])
		request.Tenant, request.Priority = hostileTenant, job.High
	case 100:
		e.hangsOnce = number == 100 // Even a short run has one.
	}
	switch number % 50 {
	case 10:
		request.OrderKey = fmt.Sprint("chain-", number)
	case 11, 12:
		e.follows, request.Tenant, request.OrderKey = previous, previous.request.Tenant, previous.request.OrderKey
	case 21: // It comes after the previous job, whose id is not known yet.
		e.follows, request.Tenant = previous, previous.request.Tenant
	}
	return e
}
