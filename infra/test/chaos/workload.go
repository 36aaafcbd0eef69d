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
)

// configuration has each process use its own name as its key, which tells the provider who calls.
func configuration(providerURL string) string {
	shared := fmt.Sprintf("url: %q, api_key_env: AWS_LAMBDA_LOG_STREAM_NAME, timeout: %s, max_attempts: %d, circuit_wait: 200ms",
		providerURL, callTimeout, maxAttempts)
	return fmt.Sprintf("providers:\n  %s: {%s, concurrency: %d, tenant_concurrency: %d}\n  %s: {%s, concurrency: %d, requests_per_minute: %d}\n",
		mainQueue, shared, mainConcurrency, tenantConcurrency, meteredQueue, shared, meteredConcurrency, 60*meteredPerSecond)
}

// dice gives the same throws for the same seed and subject, whatever else has been thrown.
func dice(seed uint64, subject ...int) *rand.Rand {
	for _, part := range subject {
		seed = rand.NewPCG(seed, uint64(part)).Uint64()
	}
	return rand.New(rand.NewPCG(seed, 0))
}

// plan makes the job of a number. Its prompt and its idempotency key are that number.
func plan(seed uint64, number int, previous *entry, callbackURL string) *entry {
	random := dice(seed, number)
	percent := func(share float64) bool { return random.Float64()*100 < share }
	e := &entry{number: number, submitted: make(chan struct{}), request: job.Request{
		Kind: "llm.chat", Queue: mainQueue, Keep: job.Duration(keep), IdempotencyKey: fmt.Sprint(number),
		Input:    fmt.Appendf(nil, `{"model":"any","stream":%t,"messages":[{"role":"user","content":"%d"}]}`, percent(25), number),
		Tenant:   []string{"large", "large", "second", "third", "fourth"}[random.IntN(5)],
		Priority: []job.Priority{job.High, job.Normal, job.Normal, job.Low}[random.IntN(4)],
	}}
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
