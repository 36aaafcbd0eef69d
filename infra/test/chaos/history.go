package main

import (
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

// history is all that was seen of a run, from outside Sluice.
type history struct {
	entries []*entry
	// strikes holds, by request id, the faults that may cost an invocation its jobs.
	strikes map[string][]strike
	// struck counts each fault's hits.
	struck map[string]int
	// mishaps are the crashes that no fault caused, and the API's answers that no client should get.
	mishaps []string
	// keysLeft and blobsLeft outlived every job.
	keysLeft, blobsLeft []string
	took                time.Duration
	// sieges are the rounds in which good jobs came while bad ones held a circuit open.
	sieges []siege
	// usage is what /v1/usage gave at the end, by tenant.
	usage map[string]usage
	// bills are the same rows' money, with the tenant's account.
	bills map[string]bill
	// overspent are the readings at which the budget did not hold, of budgetReadings. At budgetFull of them it had no room for a call.
	overspent                  []string
	budgetReadings, budgetFull int
}

type siege struct{ bad, good []*entry }

type usage struct {
	Requests  int `json:"requests"`
	Estimated int `json:"estimated_requests"`
	Tokens    int `json:"total_tokens"`
}

// entry is one job, as its client, the provider and its callback's receiver saw it.
type entry struct {
	number  int
	request job.Request
	// follows is the job that must end first: by order key if there is one, else as its parent.
	follows     *entry
	cancelAfter time.Duration
	model       string
	stream      bool
	// doomedTo is how the provider spoils each of its calls, and hangsOnce its first.
	doomedTo  string
	hangsOnce bool
	// hangsUp says that its caller leaves in mid-answer, which cancels it. withdrawn says that it was asked to be cancelled.
	hangsUp, withdrawn bool
	// afterBatch is a batch that it waits for.
	afterBatch string
	// submitted is closed once id is final.
	submitted chan struct{}

	sent time.Time
	// id is empty unless a submit got a 2xx.
	id string
	// last is the first final reading, or else the latest.
	last job.Job
	// vanished says that the job was not found while it had to exist. late says
	// that it was not found, but may have expired before anyone read its outcome.
	vanished, late bool
	outcomes       []outcome
	// callbacks holds each delivery's webhook-id.
	callbacks []string
	calls     []call
}

// outcome is one sighting of a job's final state.
type outcome struct {
	state job.State
	// answer is the number of the call whose answer is the result, or zero.
	answer int
}

// call is one request to the provider.
type call struct {
	number                   int
	jobID, invocation, model string
	start, end               time.Time
	// fault is how the provider spoiled it, if it did. refused says that it did no work.
	fault   string
	refused bool
}

// strike is a kill, or a freeze past the lease.
type strike struct {
	fault       string
	from, until time.Time
}
