package submit

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// smallReplyBytes fits a worker in every slot at once.
const smallReplyBytes = 128 << 10

func (s *Service) setQueue(j *queue.NewJob, kind Kind, named string, input json.RawMessage) (err error) {
	if kind.Name == httpKind {
		if named, err = s.endpointsQueue(named, input); err != nil {
			return err
		}
	}
	j.Queue = cmp.Or(named, kind.HomeQueue())
	if slices.Contains(s.Providers, j.Queue) {
		return job.Invalid("queue", "%q is a provider's queue, which runs only LLM jobs", j.Queue)
	}
	// A caller's slow jobs there would hold up every tenant's callbacks or batches.
	if j.Queue != kind.HomeQueue() && s.Kinds.hasInternalIn(j.Queue) {
		return job.Invalid("queue", "%q runs only the jobs that Sluice makes itself", j.Queue)
	}
	if !s.Queue.HasQueue(j.Queue) && (!kind.Remote || j.Queue != kind.HomeQueue()) {
		return job.Invalid("queue", "there is no queue %.80q: add it under queues in the configuration file", j.Queue)
	}
	return nil
}

// endpointsQueue leaves no way round the limits and hours of an endpoint that has a queue of its own.
func (s *Service) endpointsQueue(named string, input json.RawMessage) (string, error) {
	if len(s.endpointQueues) == 0 {
		return named, nil
	}
	endpoint, known := endpointOf(input)
	switch own := s.endpointQueues[endpoint]; {
	case !known:
		return "", job.Invalid("input.endpoint", "cannot come from a parent's result, since it decides the job's queue")
	case own != "" && named != "" && named != own:
		return "", job.Invalid("queue", "contradicts the endpoint %q, whose queue is %q: leave it out", endpoint, own)
	default:
		return cmp.Or(own, named), nil
	}
}

func (s *Service) setRoute(j *queue.NewJob, caller Caller, kind Kind, request job.Request, input json.RawMessage) error {
	plan, err := kind.Plan(input, request.Queue)
	if err != nil {
		return err
	}
	if plan.StandIn && !caller.StandIn {
		return handler.ErrNotHere
	}
	var route []queue.RouteStep
	for _, step := range plan.Steps {
		route = append(route, queue.RouteStep{
			Queue: step.Provider, Model: step.Model, MaxWait: step.MaxWait,
			Timeout:     cmp.Or(time.Duration(request.Timeout), step.Timeout, kind.Timeout),
			MaxAttempts: cmp.Or(request.MaxAttempts, step.MaxAttempts, kind.MaxAttempts),
		})
	}
	j.Queue, j.Timeout, j.MaxAttempts = route[0].Queue, route[0].Timeout, route[0].MaxAttempts
	if len(route) > 1 || route[0].Model != "" {
		j.Route = route
	}
	j.Tokens, j.PromptTokens, j.OpenAnswers = plan.Tokens, plan.PromptTokens, plan.OpenAnswers
	j.Model, j.Spec.ForStandIn, j.BatchItems, j.BatchShare = plan.Model, plan.StandIn, plan.BatchItems, plan.BatchShare
	if plan.ReplyBytes > smallReplyBytes {
		j.ReplyBytes = plan.ReplyBytes
	}
	return nil
}
