package api

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

const defaultMaxStreams = 100

// holdStream takes one of the max_streams places until release is called. Each
// open stream holds a Lambda, from the pool that workers also draw on.
func (c *call) holdStream() (release func(), err error) {
	store, stream, places := c.jobs.Queue, queue.NewID(), cmp.Or(c.jobs.Settings.File.MaxStreams, defaultMaxStreams)
	held, err := store.HoldStream(c.ctx, stream, places)
	if err != nil {
		return nil, err
	}
	if !held {
		p := refuse(http.StatusTooManyRequests, "all %d streams of max_streams are open: try again, or read the job with ?wait=", places)
		p.Code, p.retryAfter = "max_streams", 5*time.Second
		return nil, p
	}

	// A place that cannot be renewed or released lapses by itself.
	ctx, stop, released := context.WithoutCancel(c.ctx), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(released)
		for {
			select {
			case <-time.After(store.Lease() / 3):
				_, _ = store.HoldStream(ctx, stream, places)
			case <-stop:
				_ = store.ReleaseStream(ctx, stream)
				return
			}
		}
	}()
	return func() {
		close(stop)
		<-released
	}, nil
}
