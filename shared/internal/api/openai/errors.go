package openai

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/api/web"
	"github.com/sluiceq/sluice/shared/internal/kinds/llm"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// ErrorReply is a failure in OpenAI's shape.
type ErrorReply struct {
	Error struct {
		Message string  `json:"message"`
		Type    string  `json:"type"`
		Param   *string `json:"param" doc:"The field at fault, or the provider's own param"`
		Code    *string `json:"code" doc:"A refusal's or a failed job's, or the provider's own in place of bad_request and not_supported. OpenAI's context_length_exceeded and content_filter stand for context_too_long and content_filtered, and insufficient_quota for quota, budget and no_credit"`
	} `json:"error"`
}

// clientCodes are OpenAI's names for the causes that its clients look for.
var clientCodes = map[string]string{
	"context_too_long": "context_length_exceeded", "content_filtered": "content_filter",
	"no_credit": "insufficient_quota", string(queue.Quota): "insufficient_quota", string(queue.BudgetSpent): "insufficient_quota",
}

// failureStatuses are for a failed job's code. Any other is the provider's failure, or the operator's.
var failureStatuses = map[string]int{
	"bad_request": http.StatusBadRequest, "context_too_long": http.StatusBadRequest, "content_filtered": http.StatusBadRequest,
	"not_supported": http.StatusBadRequest, "reply_too_large": http.StatusBadRequest, "invalid_input": http.StatusBadRequest,
	"model_not_found": http.StatusNotFound, "cancelled": http.StatusConflict, "request_too_large": http.StatusRequestEntityTooLarge,
	"no_credit": http.StatusTooManyRequests, "rate_limited": http.StatusTooManyRequests,
	"no_price": http.StatusBadRequest, "no_output_limit": http.StatusBadRequest, "model_not_allowed": http.StatusForbidden,
	"timeout": http.StatusGatewayTimeout, "deadline_exceeded": http.StatusGatewayTimeout,
}

// clientFields names the parts of a job's request as an OpenAI client set them.
var clientFields = map[string]string{
	"input": "", "kind": "", "priority": "Sluice-Priority", "queue": "Sluice-Queue", "idempotency_key": "Idempotency-Key",
}

func errorOf(p *web.Problem) (reply ErrorReply) {
	field, renamed := clientFields[p.Field]
	if !renamed {
		field = strings.TrimPrefix(p.Field, "input.")
	}
	e := &reply.Error
	e.Message, e.Type = strings.TrimPrefix(p.Detail, p.Field+": "), "invalid_request_error"
	if field != "" {
		e.Message = field + ": " + strings.Replace(e.Message, llm.SetQueue, "set the header Sluice-Queue to", 1)
	}
	if param := cmp.Or(field, p.ProviderParam); param != "" {
		e.Param = &param
	}
	code := cmp.Or(clientCodes[p.Code], p.Code)
	switch {
	case p.Status == http.StatusUnauthorized:
		code = "invalid_api_key"
	case code == "insufficient_quota":
		e.Type = code
	case p.Status == http.StatusTooManyRequests:
		e.Type = "rate_limit_error"
	case p.Status >= http.StatusInternalServerError:
		e.Type = "server_error"
	}
	if code != "" {
		e.Code = &code
	}
	return reply
}

// WriteError sends a problem as OpenAI would.
func WriteError(c *web.Call, p *web.Problem) {
	// The SDKs retry any 409, 429 and 5xx, but a failed job has had all its attempts, and a quota or a budget lasts the day.
	if p.RetryAfter == 0 || clientCodes[p.Code] == "insufficient_quota" {
		c.W.Header().Set("X-Should-Retry", "false")
	}
	status := p.Status
	if status == http.StatusUnprocessableEntity {
		status = http.StatusBadRequest
	}
	_ = c.Reply(status, errorOf(p)) // It can always be encoded.
}

func upstreamProblem(cause job.Error) *web.Problem {
	p := web.Refuse(cmp.Or(failureStatuses[cause.Code], http.StatusBadGateway), "%s", cause.Message)
	p.Code, p.ProviderParam = cause.Code, cause.Param
	// A client acts on the provider's code for a fault of its request, as if it had called that provider.
	if cause.Code == "bad_request" || cause.Code == "not_supported" {
		p.Code = cmp.Or(cause.ProviderCode, cause.Code)
	}
	return p
}

// unansweredProblem is for a job that failed, or is not final when the request's time is up.
func unansweredProblem(record queue.Record) *web.Problem {
	if record.State.Final() && record.Error != nil {
		return upstreamProblem(*record.Error)
	}
	doing := string(record.State)
	if record.Waiting != nil {
		doing = "waiting for: " + string(record.Waiting.Reason)
	}
	return upstreamProblem(job.Error{Code: "deadline_exceeded", Message: "the request's time ran out while its job was " + doing})
}

// unfundedProblem spares a client the wait for a job that its budget cannot hold before the period turns.
func unfundedProblem(record queue.Record) error {
	if waiting := record.Waiting; waiting == nil || waiting.Reason != job.ReasonBudget || waiting.Until.IsZero() {
		return nil
	}
	p := web.Refuse(http.StatusTooManyRequests, "what is left of the tenant's budget is less than this request could cost")
	p.Code = string(queue.BudgetSpent)
	return p
}

// brokenOffProblem is for a job whose attempt was given up after part of its answer was sent.
func brokenOffProblem(record queue.Record) *web.Problem {
	cause := job.Error{Code: "reply_cut", Message: "the answer broke off"}
	for _, attempt := range record.Attempts {
		if attempt.Error != nil {
			cause = *attempt.Error
		}
	}
	return upstreamProblem(cause)
}

func deletedProblem(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return upstreamProblem(job.Error{Code: "cancelled", Message: "the job was deleted"})
	}
	return err
}
