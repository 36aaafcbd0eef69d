package llm

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// defaultCoolDown follows a 429 that does not say how long to wait.
	defaultCoolDown = 2 * time.Second
	// minCoolDown keeps "Retry-After: 0" from becoming a busy loop.
	minCoolDown = 100 * time.Millisecond
	// maxCoolDown keeps one wild header from stopping a queue for days. If the
	// provider meant it, it says so again.
	maxCoolDown = 15 * time.Minute
)

func failure(trouble provider.Trouble, err error) error {
	return &provider.Failure{Trouble: trouble, Err: err}
}

// classify says what a refusal means, and gives the error the text message.
//
// Down and Misconfigured hold every tenant's jobs, so whatever a request can
// bring about by itself is ruled out first.
func (r refusal) classify(op operation, model, message string) error {
	coded := func(code string) error { return &job.Error{Code: code, Message: message} }
	switch {
	case r.outOfCredit():
		return failure(provider.Unusable, coded("no_credit"))
	case r.status == http.StatusRequestEntityTooLarge || r.opensWith("request too large"):
		return failure(provider.Unusable, coded("request_too_large"))
	case r.status == http.StatusTooManyRequests:
		return &provider.Failure{Trouble: provider.Throttled, Wait: coolDown(r.header), Err: coded("rate_limited")}
	case r.contextTooLong():
		return job.Permanent(coded("context_too_long"))
	case r.filtered():
		return job.Permanent(coded("content_filtered"))
	case r.aboutModel(model):
		return failure(provider.Unusable, coded("model_not_found"))
	case r.unsupported(op):
		return failure(provider.Unusable, coded("not_supported"))
	case r.badKey(op):
		return failure(provider.Misconfigured, coded("provider_auth"))
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return failure(provider.Unusable, coded("provider_forbidden"))
	case r.wrongAddress():
		return failure(provider.Misconfigured, coded("provider_url"))
	case r.status == http.StatusConflict:
		return coded("provider_conflict")
	case r.status < 500 && r.status != http.StatusRequestTimeout || r.blamesRequest():
		return job.Permanent(coded("bad_request"))
	}
	verdict := &handler.Verdict{Err: coded("provider_error"), Unknown: r.lostByGateway()}
	if wait, given := outbound.RetryAfter(r.header); given {
		verdict.Wait = min(wait, maxCoolDown)
	}
	return failure(provider.Down, verdict)
}

// outOfCredit does not go by the word "quota", which some providers use for
// their limits per minute.
func (r refusal) outOfCredit() bool {
	return r.status == http.StatusPaymentRequired ||
		r.labelled("insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "usage_limit_exceeded", "billing_", "budget_exceeded") ||
		r.opensWith("your credit balance is too low")
}

func (r refusal) contextTooLong() bool {
	return r.labelled("context_length", "context_size", "context_window") ||
		r.says("context length", "context window", "context size", "maximum model length", "prompt is too long", "input is too long",
			"input is too large", "exceeds the maximum number of tokens")
}

func (r refusal) filtered() bool {
	return r.labelled("content_filter", "content_policy", "moderation") ||
		r.status < 500 && r.says("moderation", "flagged", "content management policy", "content policy", "usage policy")
}

// aboutModel reports that the model is unknown or forbidden.
func (r refusal) aboutModel(model string) bool {
	if r.labelled("model_not_found", "model_access", "unknown_model", "invalid_model", "deploymentnotfound") {
		return true
	}
	switch r.status {
	case http.StatusNotFound, http.StatusForbidden:
		// A name of a letter or two is in any sentence.
		return r.param == "model" || r.says("model", "deployment") || len(model) > 3 && strings.Contains(r.message, model)
	case http.StatusUnauthorized:
		return r.param == "model" || r.says("access model", "access to model", "access to the model", "access to this model")
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return r.says("invalid model", "unknown model", "not a valid model", "model not found") ||
			r.opensWith("model ", "the model ") && r.says("not found", "does not exist")
	}
	return false
}

// unsupported covers what a sound provider does not offer. Many serve chat
// alone, and a request for embeddings must not stop that.
func (r refusal) unsupported(op operation) bool {
	missing := r.status == http.StatusNotFound || r.status == http.StatusMethodNotAllowed
	return r.status == http.StatusNotImplemented ||
		missing && (op == embed || r.says("no endpoints", "no allowed providers")) ||
		r.status == http.StatusInternalServerError && r.says("not supported", "does not support", "unsupported")
}

// badKey wants evidence from a 403, which a firewall also gives to a prompt
// that it dislikes.
func (r refusal) badKey(op operation) bool {
	if r.labelled("invalid_api_key", "api_key_invalid") || r.opensWith("api key not valid", "api key expired", "incorrect api key", "please pass a valid api key") {
		return true
	}
	switch {
	case r.midReply:
		return false
	case r.status == http.StatusUnauthorized:
		// A key may be good for chat and for nothing else.
		return op == chat || !r.says("scope", "permission")
	case r.status == http.StatusForbidden:
		return r.param == "" && (r.labelled("authentication", "unsupported_country", "account_deactivated") ||
			r.says("api key", "api-key", "api_key", "apikey", "invalid key", "subscription key", "invalid token", "security token",
				"credential", "authenticat", "authorization failed"))
	}
	return r.status == http.StatusProxyAuthRequired
}

// wrongAddress leaves out a 404 for something that the request named, such as a file.
func (r refusal) wrongAddress() bool {
	if r.midReply {
		return false
	}
	return r.status < 400 || r.status == http.StatusMethodNotAllowed ||
		r.status == http.StatusNotFound && r.param == "" && !r.says("image", "file-", "file_id", "file id")
}

// blamesRequest finds the bad requests that servers report as their own failure.
func (r refusal) blamesRequest() bool {
	return r.status == http.StatusInternalServerError &&
		(r.labelled("invalid_request", "badrequest", "bad_request", "validation") || r.says("roles must alternate", "failed to parse messages", "failed to parse tools"))
}

// lostByGateway reports that something between us and the model lost the
// answer, which may have been made and billed. 520 and 524 are Cloudflare's.
func (r refusal) lostByGateway() bool {
	return r.status == http.StatusBadGateway || r.status == http.StatusGatewayTimeout || r.status == 520 || r.status == 524
}

func coolDown(header http.Header) time.Duration {
	wait, given := outbound.RetryAfter(header)
	if !given {
		wait = untilReset(header)
	}
	return min(max(wait, minCoolDown), maxCoolDown)
}

// untilReset waits for the limits that are used up. If none is, the request
// was more than what is left of one, and the earliest reset is the first chance.
func untilReset(header http.Header) time.Duration {
	var usedUp, earliest time.Duration
	for _, limit := range []string{"requests", "tokens", "project-tokens"} {
		text := header.Get("X-Ratelimit-Reset-" + limit)
		reset, err := time.ParseDuration(text)
		if err != nil {
			reset, err = time.ParseDuration(text + "s")
		}
		if err != nil || reset <= 0 {
			continue
		}
		if header.Get("X-Ratelimit-Remaining-"+limit) == "0" {
			usedUp = max(usedUp, reset)
		}
		if earliest == 0 || reset < earliest {
			earliest = reset
		}
	}
	return cmp.Or(usedUp, earliest, defaultCoolDown)
}
