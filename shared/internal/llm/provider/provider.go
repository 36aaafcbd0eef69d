// Package provider is what the LLM kinds and the queue agree on: how a job is
// routed over providers, and what a provider's failure means for its queue.
package provider

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

// Kind is a job kind whose jobs run on providers' queues and on no other.
type Kind struct {
	job.Definition
	// Plan validates and routes an input at submit, in place of Validate.
	// queue is the request's own choice, or empty.
	// A *job.FieldError names its field from the request's root: "input.model".
	Plan func(input json.RawMessage, queue string) (Plan, error)
	// Input and Result describe JSON that the kind passes through.
	Input, Result reflect.Type
}

// InputType is as a job.Kind's.
func (k Kind) InputType() reflect.Type { return k.Input }

// ResultType is as a job.Kind's.
func (k Kind) ResultType() reflect.Type { return k.Result }

// Plan is where a job may run and what it is expected to cost.
type Plan struct {
	// Steps are tried in order. There is at least one.
	Steps []Step
	// Tokens is the estimate that admission reserves, of which PromptTokens is the prompt's.
	Tokens, PromptTokens int
	// OpenAnswers is how many answers it asks for without a limit to their length. With none, Tokens has the most.
	OpenAnswers int
	// ReplyBytes is how large the reply is expected to be, or zero.
	ReplyBytes int
	// BatchItems is how many requests it counts as in its first provider's batch, or zero if it cannot go there.
	// BatchShare is the share of the price that it pays there.
	BatchItems int
	BatchShare float64
	// Model is the one that the input names.
	Model string
	// StandIn says that the provider is no model.
	StandIn bool
}

// Step is one provider of a route.
type Step struct {
	Provider string
	// Model replaces the input's model, unless it is empty.
	Model string
	// MaxWait moves a job on that has waited this long here. Zero never does.
	MaxWait time.Duration
	// Timeout and MaxAttempts replace the kind's, unless they are zero.
	Timeout     time.Duration
	MaxAttempts int
}

// Run is the job.Run that a worker really passes.
type Run interface {
	job.Run
	// Step gives the provider to call now, and the Step.Model that goes with it.
	Step() (provider, model string)
	// ForStandIn reports whether the job's Plan had StandIn.
	ForStandIn() bool
	// InEconomy reports whether the job is a line of an economy batch.
	InEconomy() bool
	// Chunk is Delta with the provider's whole stream chunk. Pass a nil chunk
	// when text says it all, so that a long stream stays small in Redis.
	Chunk(text string, chunk json.RawMessage)
	// Used reports what a call consumed, whatever its outcome. A call that may have been billed must report.
	Used(usage Usage)
	// Answered gives the provider's own id of the request.
	Answered(requestID string)
}

// Usage is what one call consumed.
type Usage struct {
	Model            string
	PromptTokens     int
	CompletionTokens int
	// CachedTokens are among the prompt's, and ReasoningTokens among the completion's.
	CachedTokens, ReasoningTokens int
	// Estimated says that the provider gave no count.
	Estimated bool
}

// ModelInUsage shortens a model's name, which is the caller's text, to what usage is recorded under.
func ModelInUsage(model string) string { return strings.ToValidUTF8(model[:min(len(model), 200)], "") }

// Trouble is a failure that concerns the provider, not the one request.
type Trouble string

const (
	// Throttled cools the queue down for Failure.Wait and spends no attempt.
	Throttled Trouble = "throttled"
	// Swamped is Throttled for a server that has too many connections. Fewer jobs run at once from then on.
	Swamped Trouble = "swamped"
	// PutOff falls back at once, or else has this job alone wait for Failure.Wait. It spends no attempt.
	PutOff Trouble = "put_off"
	// Crowded has fewer jobs run at once. This one waits for Failure.Wait, doubled for each of its earlier failures. It spends no attempt.
	Crowded Trouble = "crowded"
	// Down counts towards opening the circuit.
	Down Trouble = "down"
	// Misconfigured opens the circuit at once: only the operator can mend it.
	Misconfigured Trouble = "misconfigured"
	// Unusable falls back at once, or else fails the job: credit is gone, or
	// this provider can never take the request.
	Unusable Trouble = "unusable"
)

// Failure is an error that carries a Trouble. Err gives the code and message,
// and may be marked with job.OutcomeUnknown.
type Failure struct {
	Trouble Trouble
	Wait    time.Duration
	// LeastWait is for Throttled. It doubles with each cool-down that no success follows, and then replaces a shorter Wait.
	LeastWait time.Duration
	Err       error
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }
