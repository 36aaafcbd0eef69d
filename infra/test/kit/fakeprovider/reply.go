package fakeprovider

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// Reply says what to do with one call. The zero value echoes the prompt at
// once, as a stream if the request asks for one.
type Reply struct {
	// The reply begins when Hold, if not nil, gives a value or is closed, and Delay has then passed.
	Hold  <-chan struct{}
	Delay time.Duration

	// Text is the answer. A stream sends it a word at a time.
	Text string
	// Tokens is the usage to report. Zero means 10.
	Tokens int
	// CachedTokens are among the half of those that are the prompt's.
	CachedTokens int
	// Before each word of a stream but the first, Pace and Gap do as Hold and Delay.
	Pace <-chan struct{}
	Gap  time.Duration
	// CutAfter, if not zero, ends a stream cleanly after that many words, with no finish_reason.
	CutAfter int

	// Status, if not zero, makes the reply an error in OpenAI's shape.
	Status        int
	Code, Message string
	// RetryAfter is sent in whole seconds.
	RetryAfter time.Duration

	// ByHand, if not nil, writes the reply in place of all that.
	ByHand http.HandlerFunc
}

// Always gives every call the same reply.
func Always(reply Reply) Behaviour { return func(Call) Reply { return reply } }

// Hang never answers: the call lasts until the caller hangs up.
func Hang() Reply { return Reply{Hold: make(chan struct{})} }

// RateLimited is a plain 429.
func RateLimited(retryAfter time.Duration) Reply {
	return Reply{Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded", Message: "Too many requests this minute.", RetryAfter: retryAfter}
}

// NoCredit is the 429 that waiting does not mend.
func NoCredit() Reply {
	return Reply{Status: http.StatusTooManyRequests, Code: "insufficient_quota", Message: "This account has no credit left."}
}

// BadKey is a 401.
func BadKey() Reply {
	return Reply{Status: http.StatusUnauthorized, Code: "invalid_api_key", Message: "That key is not known here."}
}

// BadRequest is a 400.
func BadRequest() Reply {
	return Reply{Status: http.StatusBadRequest, Code: "invalid_value", Message: "The temperature is out of range."}
}

// ServerError is a 500.
func ServerError() Reply {
	return Reply{Status: http.StatusInternalServerError, Code: "server_error", Message: "Something broke on our side."}
}

type object = map[string]any

// answer is one reply on its way.
type answer struct {
	server  *Server
	call    Call
	reply   Reply
	w       http.ResponseWriter
	request *http.Request
}

func (a *answer) send() {
	if !a.wait(a.reply.Hold, a.reply.Delay) {
		return
	}
	a.call.Status = cmp.Or(a.reply.Status, http.StatusOK)
	a.w.Header().Set("X-Request-Id", fmt.Sprint("req_", a.call.Number))
	text := cmp.Or(a.reply.Text, a.call.Prompt)
	switch {
	case a.reply.ByHand != nil:
		a.reply.ByHand(a.w, a.request)
	case a.reply.Status != 0:
		if a.reply.RetryAfter > 0 {
			a.w.Header().Set("Retry-After", strconv.Itoa(int(a.reply.RetryAfter.Seconds())))
		}
		a.whole(object{"error": object{"type": a.reply.Code, "code": a.reply.Code, "message": a.reply.Message}})
	case a.call.Embed:
		var inputs []string
		_ = json.Unmarshal([]byte(a.call.Prompt), &inputs) // Anything else is one input.
		vectors := make([]object, max(len(inputs), 1))
		for i := range vectors {
			vectors[i] = object{"object": "embedding", "index": i, "embedding": []float64{0.6, 0.8}}
		}
		a.whole(object{"object": "list", "model": a.call.Model, "data": vectors, "usage": a.usage()})
	case strings.HasSuffix(a.call.Path, "/rerank"):
		a.whole(object{"results": []object{{"index": 0, "relevance_score": 0.5}}, "usage": object{"total_tokens": cmp.Or(a.reply.Tokens, 10)}})
	case strings.HasSuffix(a.call.Path, "/responses"):
		a.respond(text)
	case a.call.Stream:
		a.stream(text)
	default:
		choice := object{"index": 0, "message": object{"role": "assistant", "content": text}, "finish_reason": "stop"}
		a.whole(a.completion("chat.completion", []object{choice}, a.usage()))
	}
}

// wait reports whether the caller is still there afterwards.
func (a *answer) wait(gate <-chan struct{}, delay time.Duration) bool {
	if gate != nil {
		select {
		case <-gate:
		case <-a.request.Context().Done():
		}
	}
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-a.request.Context().Done():
		}
	}
	a.call.Abandoned = a.request.Context().Err() != nil
	return !a.call.Abandoned
}

// end comes before a reply's last bytes, or the caller's next call could seem to overlap this one.
func (a *answer) end() {
	if a.call.End.IsZero() {
		a.call.End = time.Now()
		a.server.record(a.call)
	}
}

func (a *answer) whole(body object) {
	a.w.Header().Set("Content-Type", "application/json")
	a.w.WriteHeader(a.call.Status)
	a.end()
	_, _ = a.w.Write(kit.Encode(body))
}

func (a *answer) stream(text string) {
	a.w.Header().Set("Content-Type", "text/event-stream")
	a.server.record(a.call)
	for i, word := range strings.SplitAfter(text, " ") {
		if i > 0 && (i == a.reply.CutAfter || !a.wait(a.reply.Pace, a.reply.Gap)) {
			return
		}
		delta := object{"content": word}
		if i == 0 {
			delta["role"] = "assistant"
		}
		a.chunk([]object{{"index": 0, "delta": delta}}, nil)
	}
	if a.reply.CutAfter > 0 {
		return
	}
	a.end()
	a.chunk([]object{{"index": 0, "delta": object{}, "finish_reason": "stop"}}, nil)
	a.chunk([]object{}, a.usage())
	fmt.Fprint(a.w, "data: [DONE]\n\n")
}

func (a *answer) chunk(choices []object, usage object) {
	data := kit.Encode(a.completion("chat.completion.chunk", choices, usage))
	fmt.Fprintf(a.w, "data: %s\n\n", data)
	_ = http.NewResponseController(a.w).Flush()
}

func (a *answer) completion(kind string, choices []object, usage object) object {
	return object{
		"id": fmt.Sprint("call-", a.call.Number), "object": kind, "created": a.call.Start.Unix(),
		"model": a.call.Model, "choices": choices, "usage": usage,
	}
}

func (a *answer) usage() object {
	total := cmp.Or(a.reply.Tokens, 10)
	usage := object{"prompt_tokens": total - total/2, "completion_tokens": total / 2, "total_tokens": total}
	if a.reply.CachedTokens > 0 {
		usage["prompt_tokens_details"] = object{"cached_tokens": a.reply.CachedTokens}
	}
	return usage
}
