// Package llm makes a job kind of each protocol: one call to an OpenAI-compatible provider.
// Limits, the circuit breaker and fallback belong to the queue; this package routes a request.
package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/chat"
	"github.com/sluiceq/sluice/shared/internal/llm/embed"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/llm/rerank"
	"github.com/sluiceq/sluice/shared/internal/llm/respond"
	"github.com/sluiceq/sluice/shared/internal/llm/transport"
	"github.com/sluiceq/sluice/shared/job"
)

// Protocols are those that Sluice speaks. A new one is a package, and a name here.
var Protocols = []protocol.Protocol{chat.Protocol, embed.Protocol, respond.Protocol, rerank.Protocol}

// Result is the result of every such kind.
type Result = protocol.Result[json.RawMessage]

// providers are those of one configuration.
type providers struct {
	file    config.File
	servers transport.Servers
}

// Kinds returns a provider.Kind for each protocol.
func Kinds(file config.File, servers transport.Servers) (kinds []job.Definition) {
	all := providers{file, servers}
	for _, spoken := range Protocols {
		kinds = append(kinds, all.define(spoken))
	}
	return kinds
}

func (all providers) define(spoken protocol.Protocol) provider.Kind {
	return provider.Kind{
		Definition: job.Kind[json.RawMessage, Result]{
			Name:        spoken.Kind,
			Timeout:     10 * time.Minute,
			MaxAttempts: 6,
			Backoff:     job.Exponential(time.Second, time.Minute),
			Validate: func(input json.RawMessage) error {
				_, err := spoken.Parse(input)
				return err
			},
			Run: func(ctx context.Context, run job.Run, input json.RawMessage) (Result, error) {
				return all.run(ctx, run, spoken, input)
			},
		},
		Input: spoken.Input, Result: spoken.Result,
		Plan: func(input json.RawMessage, queue string) (provider.Plan, error) {
			return plan(all.file, spoken, input, queue)
		},
	}
}

func (all providers) run(ctx context.Context, jobRun job.Run, spoken protocol.Protocol, input json.RawMessage) (Result, error) {
	run, routed := jobRun.(provider.Run)
	if !routed {
		return Result{}, job.Permanent(job.Errorf("provider_unknown", "the job was not routed to a provider"))
	}
	name, model := run.Step()
	server, known := all.servers[name]
	if all.file.Providers[defaultProvider].StandIn && !run.ForStandIn() {
		return Result{}, handler.ErrNotHere
	}
	if !known {
		return Result{}, &provider.Failure{
			Trouble: provider.Misconfigured, Err: job.Errorf("provider_unknown", "provider %q is not in the worker's configuration", name),
		}
	}
	request, err := spoken.Parse(input)
	if err != nil {
		return Result{}, job.Permanent(job.Errorf("invalid_input", "%v", err))
	}
	call := transport.Call{Server: server, Protocol: spoken, Request: request, Model: cmp.Or(model, request.Model()), Run: run}

	started := time.Now()
	output, err := call.Do(ctx, run.ID())
	if err != nil {
		// Whatever broke once ctx had ended is not the provider's fault.
		return Result{}, cmp.Or(ctx.Err(), err)
	}
	latency := math.Round(time.Since(started).Seconds()*1000) / 1000
	result := Result{Model: call.Model, Provider: name, Output: output, LatencySec: latency}
	if run.InEconomy() {
		result.Via = protocol.ViaLive
	}
	return result, nil
}
