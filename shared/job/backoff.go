package job

import (
	"math/rand/v2"
	"time"
)

// Backoff gives the wait after a failed attempt. The first attempt is number 1.
type Backoff func(attempt int) time.Duration

// Exponential waits min(limit, base·2ⁿ) after attempt n, less up to a quarter
// at random, so that jobs which failed together do not return together.
func Exponential(base, limit time.Duration) Backoff {
	return func(attempt int) time.Duration {
		wait := base
		for n := 0; n < attempt && wait < limit; n++ {
			wait *= 2
		}
		wait = min(wait, limit)
		return wait - rand.N(wait/4+1)
	}
}
