package dialect

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/protocol"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/job"
)

// Dialect is one provider's own wordings, from its configuration. They come before the built-in ones.
type Dialect []config.Wording

// Call is what a refusal is judged against.
type Call struct {
	Model string
	// Optional is as in protocol.Protocol.
	Optional bool
	// PromptTokens gives the estimate.
	PromptTokens func() int
}

// Judge says what a refusal means. It gives cause its code, and wraps it for the queue.
func (d Dialect) Judge(r Refusal, call Call, cause job.Error) error {
	means, ownWait := d.meaningOf(r, call)
	wait, stated := r.statedWait()
	if !stated && ownWait > 0 {
		wait, stated = ownWait, true
	}
	if means == rateLimited || means == putOff {
		cause.Code = rateLimited
		return r.limited(means == putOff || r.overTokenLimit(call), wait, stated, &cause)
	}
	cause.Code = means
	switch means {
	case overloaded:
		// At random, or the same requests would meet again.
		return &provider.Failure{Trouble: provider.Crowded, Wait: max(min(wait, maxWait), minWait+rand.N(time.Second)), Err: &cause}
	case noCredit, requestTooLarge, modelNotFound, notSupported, forbidden:
		return &provider.Failure{Trouble: provider.Unusable, Err: &cause}
	case badRequest, contextTooLong, contentFiltered:
		return job.Permanent(&cause)
	case badKey, badURL:
		return &provider.Failure{Trouble: provider.Misconfigured, Err: &cause}
	case conflict:
		return &cause
	case badReply:
		return job.OutcomeUnknown(&cause)
	}
	verdict := &handler.Verdict{Err: &cause, Unknown: means == replyCut || r.lostByGateway(), Wait: min(wait, maxWait)}
	return &provider.Failure{Trouble: provider.Down, Err: verdict}
}

// BrokeOff gives a fault for a finish reason with which the provider gives up, and otherwise nil.
func (d Dialect) BrokeOff(finishReason string) error {
	reason, means := strings.ToLower(finishReason), ""
	if at := slices.IndexFunc(d, func(own config.Wording) bool { return strings.EqualFold(own.FinishReason, reason) }); at >= 0 {
		means = d[at].Means
	}
	for _, known := range wordings {
		if means == "" && known.at == inFinishReason && strings.Contains(reason, known.text) {
			means = known.means
		}
	}
	// A filtered answer is the answer.
	if means != replyCut && means != badReply {
		return nil
	}
	return &protocol.Fault{Code: means, Text: fmt.Sprintf("gave up in mid-answer: %.64q", finishReason), Alone: means == badReply}
}

func (d Dialect) meaningOf(r Refusal, call Call) (means string, wait time.Duration) {
	message := strings.ToLower(r.Message)
	for _, own := range d {
		if own.FinishReason == "" && cmp.Or(own.Status, r.status) == r.status && strings.Contains(message, strings.ToLower(own.Says)) &&
			(own.Code == "" || slices.Contains(r.labels, strings.ToLower(own.Code))) {
			return own.Means, time.Duration(own.Wait)
		}
	}
	for _, known := range wordings {
		if known.matches(r, message) {
			return known.means, 0
		}
	}
	return r.meaningOfStatus(call), 0
}

func (w wording) matches(r Refusal, message string) bool {
	if w.statuses != nil && !slices.Contains(w.statuses, r.status) {
		return false
	}
	switch w.at {
	case code:
		return slices.Contains(r.labels, w.text)
	case inCode:
		return r.labelHas(w.text)
	case opening:
		return strings.HasPrefix(message, w.text)
	}
	return w.at == inMessage && strings.Contains(message, w.text)
}

// statusOutOfCapacity is Groq's.
const statusOutOfCapacity = 498

// meaningOfStatus rules out whatever a request can bring about by itself before it blames the provider.
func (r Refusal) meaningOfStatus(call Call) string {
	missing := r.status == http.StatusNotFound || r.status == http.StatusMethodNotAllowed
	switch {
	case r.status == http.StatusPaymentRequired:
		return noCredit
	case r.status == http.StatusRequestEntityTooLarge:
		return requestTooLarge
	case r.status == http.StatusTooManyRequests || r.status == statusOutOfCapacity:
		return rateLimited
	case r.aboutModel(call.Model):
		return modelNotFound
	case r.status == http.StatusNotImplemented || missing && call.Optional && r.Param == "":
		return notSupported
	case r.blamesKey(call):
		return badKey
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return forbidden
	case r.wrongAddress():
		return badURL
	case r.status == http.StatusConflict:
		return conflict
	case r.status < 500 && r.status != http.StatusRequestTimeout && r.status != http.StatusFailedDependency:
		return badRequest
	}
	return providerError
}

// aboutModel reports that the model is unknown or forbidden.
func (r Refusal) aboutModel(model string) bool {
	switch r.status {
	case http.StatusNotFound, http.StatusForbidden:
		// A name of a letter or two is in any sentence.
		return r.Param == "model" || r.says("model", "deployment") || len(model) > 3 && strings.Contains(r.Message, model)
	case http.StatusUnauthorized:
		return r.Param == "model" || r.says("access model", "access to model", "access to the model", "access to this model")
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return strings.HasPrefix(strings.TrimPrefix(strings.ToLower(r.Message), "the "), "model ") && r.says("not found", "does not exist")
	}
	return false
}

// blamesKey wants evidence from a 403, which a firewall also gives to a prompt that it dislikes.
func (r Refusal) blamesKey(call Call) bool {
	switch {
	case r.MidReply:
		return false
	case r.status == http.StatusUnauthorized:
		// A key may be good for chat and for nothing else.
		return !call.Optional || !r.says("scope", "permission")
	case r.status == http.StatusForbidden:
		return r.Param == "" && (slices.ContainsFunc([]string{"authentication", "unsupported_country", "account_deactivated"}, r.labelHas) ||
			r.says("api key", "api-key", "api_key", "apikey", "invalid key", "subscription key", "invalid token", "security token",
				"credential", "authenticat", "authorization failed"))
	}
	return r.status == http.StatusProxyAuthRequired
}

// wrongAddress leaves out a 404 for something that the request named, such as a file.
func (r Refusal) wrongAddress() bool {
	if r.MidReply {
		return false
	}
	return r.status < 400 || r.status == http.StatusMethodNotAllowed ||
		r.status == http.StatusNotFound && r.Param == "" && !r.says("image", "file-", "file_id", "file id")
}

// lostByGateway reports that something between us and the model lost the
// answer, which may have been made and billed. 520 and 524 are Cloudflare's.
func (r Refusal) lostByGateway() bool {
	return r.status == http.StatusBadGateway || r.status == http.StatusGatewayTimeout || r.status == 520 || r.status == 524
}

// overTokenLimit reports that the prompt seems to be more than a whole minute's allowance, which no wait would mend.
func (r Refusal) overTokenLimit(call Call) bool {
	limit := loose.AsCount(loose.Decode([]byte(r.header.Get("X-Ratelimit-Limit-Tokens"))))
	return limit > 0 && call.PromptTokens() > limit
}
