package llm

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/job"
)

// defaultProvider is the one that LLM_URL defines.
const defaultProvider = "llm"

// maxReplyInBatch is expected of a line at most, since a batch's answers are read a line at a time.
const maxReplyInBatch = 16 << 20

// SetQueue is how a refusal advises naming a provider. The OpenAI routes have another way.
const SetQueue = "set queue to"

func plan(file config.File, spoken protocol.Protocol, input json.RawMessage, queue string) (provider.Plan, error) {
	req, err := spoken.Parse(input)
	if err != nil {
		if fault, ok := errors.AsType[*job.FieldError](err); ok {
			fault.Field = strings.TrimSuffix("input."+fault.Field, ".")
		}
		return provider.Plan{}, err
	}
	route, err := routeOf(file, req, queue)
	if err != nil {
		return provider.Plan{}, err
	}
	steps := make([]provider.Step, len(route))
	for i, step := range route {
		settings := file.Providers[step.Provider]
		steps[i] = provider.Step{
			Provider:    step.Provider,
			Model:       step.Model,
			MaxWait:     time.Duration(step.MaxWait),
			Timeout:     time.Duration(settings.Timeout),
			MaxAttempts: settings.MaxAttempts,
		}
	}
	estimate := req.Estimate()
	planned := provider.Plan{
		Steps: steps, Tokens: min(estimate.PromptTokens+estimate.AnswerTokens, loose.MaxCount), PromptTokens: min(estimate.PromptTokens, loose.MaxCount),
		OpenAnswers: estimate.OpenAnswers, ReplyBytes: estimate.ReplyBytes, Model: provider.ModelInUsage(req.Model()), StandIn: file.Providers[route[0].Provider].StandIn,
	}
	if batch := file.Providers[route[0].Provider].Batch; batch != nil && spoken.InBatch && estimate.ReplyBytes <= maxReplyInBatch {
		planned.BatchItems, planned.BatchShare = max(estimate.Texts, 1), batch.Share()
	}
	return planned, nil
}

func routeOf(file config.File, req protocol.Request, queue string) ([]config.ModelStep, error) {
	model := req.Model()
	if len(file.Providers) == 0 {
		return nil, job.Invalid("kind", "needs an LLM provider, and none is configured: set LLM_URL, or add one under providers in the file that SLUICE_CONFIG names")
	}
	if _, known := file.Providers[queue]; queue != "" && !known {
		return nil, job.Invalid("queue", "%.64q is not a provider: leave it out, or name one of %s", queue, names(file.Providers))
	}
	route, isOwn := file.Models[model]
	if !isOwn {
		route = file.Models[config.AnyModel]
	}
	switch first := slices.IndexFunc(route, func(step config.ModelStep) bool { return queue == "" || step.Provider == queue }); {
	case first >= 0 && req.NamesStoredState(): // The state may be where an earlier request fell back to.
		return route[first : first+1], nil
	case first == 0:
		return route, nil
	case isOwn && len(route) > 0:
		return nil, job.Invalid("queue", "contradicts the route of model %q, which starts at %q: leave it out", model, route[0].Provider)
	}
	if queue != "" {
		return []config.ModelStep{{Provider: queue}}, nil
	}
	for name := range file.Providers {
		if name == defaultProvider || len(file.Providers) == 1 {
			return []config.ModelStep{{Provider: name}}, nil
		}
	}
	remedy := "add it under models in the configuration"
	if len(file.Models) > 0 {
		remedy = "use one of the models " + names(file.Models)
	}
	return nil, job.Invalid("input.model", "%.64q has no route: %s, or %s one of the providers %s", model, remedy, SetQueue, names(file.Providers))
}

func names[V any](named map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(named)), ", ")
}
