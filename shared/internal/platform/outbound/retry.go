package outbound

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// maxRetryAfter keeps a wild header from overflowing a Duration. It is a job's
// default deadline.
const maxRetryAfter = 24 * time.Hour

// RetryAfter returns how long a reply asks its caller to wait, from zero to a
// day. It reads retry-after-ms first, then Retry-After as seconds or a date.
func RetryAfter(header http.Header) (time.Duration, bool) {
	if wait, ok := parseWait(cmp.Or(header.Get("Retry-After-Ms"), header.Get("X-Ms-Retry-After-Ms")), time.Millisecond); ok {
		return wait, true
	}
	text := header.Get("Retry-After")
	if wait, ok := parseWait(text, time.Second); ok {
		return wait, true
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0, false
	}
	return min(max(until.Sub(SentAt(header)), 0), maxRetryAfter), true
}

// SentAt is now by the clock of a reply's sender, which its dates go by.
func SentAt(header http.Header) time.Time {
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		return sent
	}
	return time.Now()
}

func parseWait(text string, unit time.Duration) (time.Duration, bool) {
	count, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if isWait := err == nil && count >= 0; !isWait { // NaN fails the comparison too
		return 0, false
	}
	return time.Duration(min(count*float64(unit), float64(maxRetryAfter))), true
}

// Passing reports whether a request that got this status may succeed later.
func Passing(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooEarly ||
		status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}
