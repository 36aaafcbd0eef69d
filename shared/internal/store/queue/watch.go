package queue

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

// watchSet shares one pub/sub connection among all who wait for a job. Notices
// only make them read sooner, so nothing here has to succeed.
type watchSet struct {
	mu       sync.Mutex
	watchers map[string]map[chan struct{}]bool
	// changed holds the channels whose subscription may have to change.
	changed map[string]bool
	nudge   chan struct{}
	stop    context.CancelFunc
}

func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// add signals when one of the channels has a notice, and when listening to each has begun.
func (w *watchSet) add(client redis.UniversalClient, channels []string) (notices <-chan struct{}, remove func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watchers == nil {
		w.watchers, w.changed, w.nudge = map[string]map[chan struct{}]bool{}, map[string]bool{}, make(chan struct{}, 1)
		var ctx context.Context
		ctx, w.stop = context.WithCancel(context.Background())
		go w.subscribe(ctx, client)
	}
	watcher := make(chan struct{}, 1)
	for _, channel := range channels {
		if w.watchers[channel] == nil {
			w.watchers[channel], w.changed[channel] = map[chan struct{}]bool{}, true
		} else {
			signal(watcher) // Subscribing again would wake all the others too.
		}
		w.watchers[channel][watcher] = true
	}
	signal(w.nudge)

	return watcher, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, channel := range channels {
			if delete(w.watchers[channel], watcher); len(w.watchers[channel]) == 0 {
				delete(w.watchers, channel)
				w.changed[channel] = true
				signal(w.nudge)
			}
		}
	}
}

func (w *watchSet) takeChanges() (wanted, unwanted []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for channel := range w.changed {
		if w.watchers[channel] != nil {
			wanted = append(wanted, channel)
		} else {
			unwanted = append(unwanted, channel)
		}
	}
	clear(w.changed)
	return wanted, unwanted
}

func (w *watchSet) subscribe(ctx context.Context, client redis.UniversalClient) {
	pubsub := client.Subscribe(ctx)
	defer pubsub.Close()
	listen := sync.OnceFunc(func() { go w.deliver(pubsub) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.nudge:
		}
		wanted, unwanted := w.takeChanges()
		if len(wanted) > 0 {
			_ = pubsub.Subscribe(ctx, wanted...)
			listen()
		}
		if len(unwanted) > 0 {
			_ = pubsub.Unsubscribe(ctx, unwanted...)
		}
	}
}

func (w *watchSet) deliver(pubsub *redis.PubSub) {
	for message := range pubsub.ChannelWithSubscriptions() {
		var channel string
		switch message := message.(type) {
		case *redis.Message:
			channel = message.Channel
		case *redis.Subscription:
			channel = message.Channel
		}
		w.mu.Lock()
		for watcher := range w.watchers[channel] {
			signal(watcher)
		}
		w.mu.Unlock()
	}
}

func (w *watchSet) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stop != nil {
		w.stop()
	}
}
