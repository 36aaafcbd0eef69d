package outbound

import (
	"net/http"
	"testing"
	"time"
)

const noon = "Fri, 25 Dec 2020 12:00:00 GMT"

func retryHeader(milliseconds, after, date string) http.Header {
	return http.Header{"Retry-After-Ms": {milliseconds}, "Retry-After": {after}, "Date": {date}}
}

func TestRetryAfterReadsEveryForm(t *testing.T) {
	t.Parallel()
	const none = -1
	for _, c := range []struct {
		milliseconds, after, date string
		want                      time.Duration
	}{
		{"", "7", "", 7 * time.Second},
		{"", "0.25", "", 250 * time.Millisecond},
		{"", "0", "", 0},
		{"120", "7", "", 120 * time.Millisecond},
		{"soon", "7", "", 7 * time.Second},
		{"", "Fri, 25 Dec 2020 12:01:30 GMT", noon, 90 * time.Second},
		{"", noon, "", 0},
		{"", "1e30", "", maxRetryAfter},
		{"", "", noon, none},
		{"", "-1", "", none},
		{"", "NaN", "", none},
	} {
		if wait, ok := RetryAfter(retryHeader(c.milliseconds, c.after, c.date)); ok != (c.want != none) || wait != max(c.want, 0) {
			t.Errorf("%+v: got %s, %t", c, wait, ok)
		}
	}
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("12.5", "Inf", "")
	f.Add("", "Fri, 25 Dec 9999 12:00:00 GMT", noon)
	f.Fuzz(func(t *testing.T, milliseconds, after, date string) {
		if wait, ok := RetryAfter(retryHeader(milliseconds, after, date)); wait < 0 || wait > maxRetryAfter || !ok && wait != 0 {
			t.Errorf("got %s, %t", wait, ok)
		}
	})
}
