// Package job is Sluice's vocabulary: what a job is, the states it passes
// through, and how to define a kind of work.
package job

import (
	"encoding/json"
	"time"
)

// State is where a job stands. Done, Failed and Cancelled are final.
type State string

// The states of a job. Failed jobs form the dead-letter queue.
const (
	Queued    State = "queued"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Final reports whether only an explicit retry can change the state.
func (s State) Final() bool { return s == Done || s == Failed || s == Cancelled }

// Priority orders the jobs of one queue. The zero value means Normal.
type Priority string

// The priorities. Low is slowed, never starved.
const (
	High   Priority = "high"
	Normal Priority = "normal"
	Low    Priority = "low"
)

// IfLost says what follows an attempt whose outcome nobody knows. The zero
// value means the kind's default.
type IfLost string

// RetryIfLost risks doing the work twice. FailIfLost risks not doing it.
const (
	RetryIfLost IfLost = "retry"
	FailIfLost  IfLost = "fail"
)

// Request describes a job to submit. Only Kind and Input are required.
type Request struct {
	Kind           string            `json:"kind" doc:"What to run, such as llm.chat"`
	Input          json.RawMessage   `json:"input" doc:"The kind's input, validated at submit"`
	Queue          string            `json:"queue,omitempty" doc:"A configured queue; by default the kind, up to its dot. An LLM job's is its provider, and an endpoint may have its own. webhook and batch are kept for Sluice"`
	Tenant         string            `json:"tenant,omitempty" doc:"Whose turns, quota and access it comes under, in up to 256 bytes. By default the key's, else default. sluice:alerts and sluice:batches are kept for Sluice"`
	Priority       Priority          `json:"priority,omitempty" enum:"high,normal,low" doc:"normal by default"`
	IdempotencyKey string            `json:"idempotency_key,omitempty" doc:"Up to 512 bytes. A repeated key returns the tenant's earlier job, while that is kept"`
	OrderKey       string            `json:"order_key,omitempty" doc:"Up to 512 bytes. A tenant's jobs that share it run one at a time, in submit order"`
	RunAt          time.Time         `json:"run_at,omitzero" doc:"Not before this time, at most 366 days ahead. A past one means now"`
	Delay          Duration          `json:"delay,omitempty" doc:"Not before this long from now, at most 366 days"`
	Deadline       Duration          `json:"deadline,omitempty" doc:"The job fails this long after it is due, at most 366 days. By default 24h, 48h in a queue with hours, or three timeouts if that is more"`
	Timeout        Duration          `json:"timeout,omitempty" doc:"Limit of one attempt, at most 24h; the kind's by default. Past 14m, a compiled-in kind needs a standing worker"`
	MaxAttempts    int               `json:"max_attempts,omitempty" doc:"From 1 to 100, the first try included. The kind's by default"`
	IfLost         IfLost            `json:"if_lost,omitempty" enum:"retry,fail" doc:"What follows an attempt whose outcome is unknown; by default fail for mail, POST and PATCH"`
	Keep           Duration          `json:"keep,omitempty" doc:"How long the final job and its file are kept, at most 366 days. By default RESULT_TTL_SEC, or 14 days if it failed"`
	After          []string          `json:"after,omitempty" doc:"Up to 200 jobs or batches that must be done first"`
	CallbackURL    string            `json:"callback_url,omitempty" doc:"Gets a signed webhook at the final state"`
	SaveTo         SaveTo            `json:"save_to,omitzero" doc:"Where the job's file is put for good"`
	MaxCostUSD     *float64          `json:"max_cost_usd,omitempty" doc:"The most that its LLM calls, and its children's, may cost. One that could pass it fails with over_budget. 0 allows only free ones"`
	Metadata       map[string]string `json:"metadata,omitempty" doc:"Up to 16 texts of your own, given back with the job and its callback. A name has up to 64 bytes, and a text 512"`
}

// Cost is what LLM calls have cost, by the configured prices. It is empty where no price is known.
type Cost struct {
	CostUSD          *float64 `json:"cost_usd,omitempty" doc:"Absent where no price is known"`
	WastedUSD        *float64 `json:"wasted_usd,omitempty" doc:"The part of cost_usd that went to calls whose answer nobody got"`
	UnpricedRequests int      `json:"unpriced_requests,omitempty" doc:"The calls that cost_usd leaves out, since they have no price"`
}

// SaveTo is a place in one of the configured stores.
type SaveTo struct {
	Store        string `json:"store"`
	Key          string `json:"key" doc:"A path under the store's prefix, of up to 800 bytes, in which no name starts with a dot. What is there is replaced"`
	CacheControl string `json:"cache_control,omitempty" doc:"The object's Cache-Control, in a bucket"`
}

// Job is a submitted request, with its defaults filled in, and what became of it.
type Job struct {
	ID string `json:"id"`
	Request
	State       State           `json:"state" enum:"queued,running,done,failed,cancelled"`
	CreatedAt   time.Time       `json:"created_at"`
	StartedAt   time.Time       `json:"started_at,omitzero" doc:"When the latest attempt began"`
	FinishedAt  time.Time       `json:"finished_at,omitzero"`
	Waiting     *Waiting        `json:"waiting,omitempty" doc:"Why it is not running, while it is queued"`
	Attempts    []Attempt       `json:"attempts" doc:"The last 25, those before a retry included"`
	FreeRetries *FreeRetries    `json:"free_retries,omitempty" doc:"The runs that spent no attempt"`
	Progress    float64         `json:"progress,omitempty" doc:"From 0 to 1"`
	Result      json.RawMessage `json:"result,omitempty" doc:"What its kind gave. A url in it is signed afresh at each read, or is a store's public one"`
	Error       *Error          `json:"error,omitempty"`
	Batch       string          `json:"batch,omitempty" doc:"The batch that this job is a line of"`
	CustomID    string          `json:"custom_id,omitempty" doc:"The line's own name in its batch"`
	Parent      string          `json:"parent,omitempty" doc:"The job whose step called this one"`
	Steps       []StepRecord    `json:"steps,omitempty" doc:"In the order in which they were first taken, without their values"`
	EventsURL   string          `json:"events_url,omitempty" doc:"A signed, expiring link to the job's events that needs no key"`
	SocketURL   string          `json:"socket_url,omitempty" doc:"The same as a WebSocket, which holds no Lambda. Absent under sam local"`
	// Cost includes that of its children.
	Cost
}

// Attempt is one run of a job's handler.
type Attempt struct {
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	Queue      string    `json:"queue" doc:"Differs between attempts after a fallback"`
	RequestID  string    `json:"request_id,omitempty" doc:"The worker's Lambda request id, or a standing or remote worker's name"`
	Error      *Error    `json:"error,omitempty"`

	ProviderRequestID string `json:"provider_request_id,omitempty" doc:"The LLM provider's own id of the call, if it gave one"`
	Estimated         bool   `json:"estimated,omitempty" doc:"The provider gave no count, so its tokens and cost are estimates"`
	Cost
}

// StepRecord tells of one of a job's durable steps.
type StepRecord struct {
	Name       string    `json:"name"`
	Type       string    `json:"type" enum:"value,sleep,signal,call"`
	StartedAt  time.Time `json:"started_at" doc:"When Sluice first heard of it"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	Until      time.Time `json:"until,omitzero" doc:"When a sleep ends, or a wait for a signal runs out"`
	Signal     string    `json:"signal,omitempty" doc:"The name that it waits for"`
	Children   []string  `json:"children,omitempty" doc:"The jobs that it has called"`
}

// FreeRetries tells of the runs that ended without spending an attempt.
type FreeRetries struct {
	Count   int    `json:"count"`
	Code    string `json:"code" doc:"Why the last one ended"`
	Message string `json:"message"`
}

// Waiting says why a queued job is not running.
type Waiting struct {
	Reason Reason    `json:"reason" enum:"sleeping,signal,children,provider_batch,scheduled,backoff,dependencies,order,budget,paused,hours,concurrency,rate_limit,token_limit,tenant_limit,cool_down,circuit_open,no_worker,no_dispatcher,dispatch" doc:"The first of these that applies"`
	Until  time.Time `json:"until,omitzero" doc:"When this reason ends, if that is known"`
	Ahead  *int      `json:"ahead,omitempty" doc:"The tenant's jobs of the same queue and priority that are before it"`
	Behind string    `json:"behind,omitempty" doc:"For order: the first unfinished job with the same order key"`
	Limit  string    `json:"limit,omitempty" enum:"tenant_concurrency,requests_per_minute,daily_tokens" doc:"For tenant_limit: the queue's tenant_concurrency, or the tenant's own rate or quota"`
}

// Reason is the first thing that holds a queued job back.
type Reason string

// The reasons, in the order in which they are tried.
const (
	ReasonSleeping      Reason = "sleeping"
	ReasonSignal        Reason = "signal"
	ReasonChildren      Reason = "children"
	ReasonProviderBatch Reason = "provider_batch"
	ReasonScheduled     Reason = "scheduled"
	ReasonBackoff       Reason = "backoff"
	ReasonDependencies  Reason = "dependencies"
	ReasonOrder         Reason = "order"
	ReasonBudget        Reason = "budget"
	ReasonPaused        Reason = "paused"
	ReasonHours         Reason = "hours"
	ReasonConcurrency   Reason = "concurrency"
	ReasonRateLimit     Reason = "rate_limit"
	ReasonTokenLimit    Reason = "token_limit"
	ReasonTenantLimit   Reason = "tenant_limit"
	ReasonCoolDown      Reason = "cool_down"
	ReasonCircuitOpen   Reason = "circuit_open"
	ReasonNoWorker      Reason = "no_worker"
	ReasonNoDispatcher  Reason = "no_dispatcher"
	ReasonDispatch      Reason = "dispatch"
)
