package transport

import (
	"context"
	"errors"
	"io"
	"time"
)

var errStalled = errors.New("the reply stalled")

// watchedBody hangs up on a provider that stays silent for too long. Any bytes
// count, so a keep-alive comment from a model that is thinking does.
type watchedBody struct {
	body io.Reader
	// patience is zero for no limit.
	patience time.Duration
	hangUp   context.CancelFunc
	// err is what ended the reading.
	err error
}

func (w *watchedBody) Read(into []byte) (n int, _ error) {
	switch {
	case w.err != nil:
	case w.patience == 0:
		n, w.err = w.body.Read(into)
	default:
		alarm := time.AfterFunc(w.patience, w.hangUp)
		if n, w.err = w.body.Read(into); !alarm.Stop() {
			w.err = errStalled
		}
	}
	return n, w.err
}

// drain gives the body a moment to end, which keeps its connection for the next call.
func (w *watchedBody) drain() {
	alarm := time.AfterFunc(100*time.Millisecond, w.hangUp)
	defer alarm.Stop()
	_, _ = io.Copy(io.Discard, w.body)
}
