package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"time"
)

const defaultMaxStreams = 100

// HoldStream takes one of the max_streams slots until release is called. Each
// open stream holds a Lambda, from the pool that workers also draw on.
func (c *Call) HoldStream() (release func(), err error) {
	stream, slots := rand.Text(), cmp.Or(c.MaxStreams, defaultMaxStreams)
	held, err := c.Access.HoldStream(c.Ctx, stream, slots, c.Lease)
	if err != nil {
		return nil, err
	}
	if !held {
		p := Refuse(http.StatusTooManyRequests, "all %d streams of max_streams are open: try again, or read the job with ?wait=", slots)
		p.Code, p.RetryAfter = "max_streams", 5*time.Second
		return nil, p
	}

	// A slot that cannot be renewed or released lapses by itself.
	ctx, stop, released := context.WithoutCancel(c.Ctx), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(released)
		for {
			select {
			case <-time.After(c.Lease / 3):
				_, _ = c.Access.HoldStream(ctx, stream, slots, c.Lease)
			case <-stop:
				_ = c.Access.ReleaseStream(ctx, stream)
				return
			}
		}
	}()
	return func() {
		close(stop)
		<-released
	}, nil
}
