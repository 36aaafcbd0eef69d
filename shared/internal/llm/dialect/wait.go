package dialect

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/internal/llm/loose"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
)

const (
	// guessedWait follows a 429 that does not say how long to wait.
	guessedWait = 2 * time.Second
	// minWait keeps "Retry-After: 0" from becoming a busy loop.
	minWait = 100 * time.Millisecond
	// maxWait keeps one wild header from stopping a job for days. If the provider meant it, it says so again.
	maxWait = 15 * time.Minute
)

// limited holds the whole queue only for a short wait. A long one may be for this request alone, as
// Azure's day is for one that is over its limit per minute, and is worth a fallback in any case.
func (r Refusal) limited(alone bool, wait time.Duration, stated bool, cause error) error {
	if !stated {
		wait, stated = untilReset(r.allHeaders())
	}
	switch {
	case alone && !stated || wait > maxWait:
		return &provider.Failure{Trouble: provider.PutOff, Wait: maxWait, Err: cause}
	case alone:
		return &provider.Failure{Trouble: provider.PutOff, Wait: max(wait, guessedWait), Err: cause}
	case stated:
		return &provider.Failure{Trouble: provider.Throttled, Wait: max(wait, minWait), LeastWait: minWait, Err: cause}
	}
	return &provider.Failure{Trouble: provider.Throttled, Wait: guessedWait, LeastWait: guessedWait, Err: cause}
}

// allHeaders adds those of the provider behind it, which OpenRouter puts into the body.
func (r Refusal) allHeaders() http.Header {
	header := http.Header{}
	for name, value := range loose.AsObject(loose.At(r.fields, "metadata", "headers")) {
		header.Set(name, loose.AsText(value))
	}
	for name, values := range r.header {
		header[name] = values
	}
	return header
}

// spokenWait matches "try again in 9m38.016s", "retry in 28.9s" and "retry after 6 seconds".
var spokenWait = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)\b(?:try again|retry) (?:in|after) (?:(\d+(?:\.\d+)?) ?(millisecond|second|minute|hour)|((?:\d+(?:\.\d+)?(?:ms|h|m|s))+)\b)`)
})

func (r Refusal) statedWait() (wait time.Duration, stated bool) {
	if wait, stated = outbound.RetryAfter(r.allHeaders()); stated {
		return wait, true
	}
	texts := []string{loose.AsText(loose.At(r.fields, "metadata", "retry_after_seconds"))}
	for _, detail := range loose.AsArray(r.fields["details"]) {
		texts = append(texts, loose.AsString(loose.At(detail, "retryDelay")))
	}
	if words := spokenWait().FindStringSubmatch(r.Message); words != nil {
		unit := map[string]string{"millisecond": "ms", "second": "s", "minute": "m", "hour": "h"}[strings.ToLower(words[2])]
		texts = append(texts, cmp.Or(words[3], words[1]+unit))
	}
	for _, text := range texts {
		if wait, stated = parseDuration(text); stated {
			break
		}
	}
	return wait, stated
}

// parseDuration takes a bare number as seconds.
func parseDuration(text string) (wait time.Duration, ok bool) {
	for _, unit := range []string{"", "s"} {
		if wait, err := time.ParseDuration(text + unit); err == nil && wait >= 0 {
			return wait, true
		}
	}
	return 0, false
}

// untilReset waits for the limits that are used up. If none is, the request was more
// than what is left of one per minute, and the earliest reset is the first chance.
func untilReset(header http.Header) (wait time.Duration, stated bool) {
	now := outbound.SentAt(header)
	var usedUp, earliest time.Duration
	for name, values := range header {
		if !strings.Contains(name, "Ratelimit-") || !strings.Contains(name, "-Reset") {
			continue
		}
		reset := parseReset(values[0], now)
		if header.Get(strings.Replace(name, "-Reset", "-Remaining", 1)) == "0" {
			usedUp = max(usedUp, reset)
		}
		if reset > 0 && reset <= time.Minute && (earliest == 0 || reset < earliest) {
			earliest = reset
		}
	}
	wait = cmp.Or(usedUp, earliest)
	return wait, wait > 0
}

// parseReset reads OpenAI's duration, Cerebras's seconds, Anthropic's date, or OpenRouter's Unix time.
func parseReset(text string, now time.Time) time.Duration {
	const firstUnixSecond, firstUnixMilli = 1e9, 1e12
	if date, err := time.Parse(time.RFC3339, text); err == nil {
		return date.Sub(now)
	}
	switch count, _ := strconv.ParseInt(text, 10, 64); {
	case count >= firstUnixMilli:
		return time.UnixMilli(count).Sub(now)
	case count >= firstUnixSecond:
		return time.Unix(count, 0).Sub(now)
	}
	wait, _ := parseDuration(text)
	return wait
}
