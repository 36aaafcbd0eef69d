package sockets

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluiceq/sluice/shared/internal/events"
	"github.com/sluiceq/sluice/shared/internal/platform/gateway"
	"github.com/sluiceq/sluice/shared/internal/store/access"
)

const (
	// handOverTime is for the posts under way, and is inside what a dispatcher keeps for its last calls.
	handOverTime = 5 * time.Second
	// postTries are for a post that surely did not arrive.
	postTries = 4
)

// state is what one dispatcher leaves the next of a reader.
type state struct {
	At     events.Position `json:"at"`
	SentAt time.Time       `json:"sent_at"`
}

// pusher is one dispatcher's part of the readers. It has each on a lease, and stores where they
// are only as it hands them on. So a reader whose lease lapses gets a reset, and its text anew.
type pusher struct {
	*Service
	id    string
	turns <-chan time.Time
	feeds sync.WaitGroup

	mu sync.Mutex
	// drop ends each reader's feed at once, by its connection.
	drop map[string]context.CancelFunc
}

// Push feeds the gateway's readers until ctx ends, and then hands them on. Together they get
// turnsASecond, so more readers get larger deltas, and dispatch keeps its share of the CPU.
func (s *Service) Push(ctx context.Context, turnsASecond int) {
	turns := time.NewTicker(time.Second / time.Duration(turnsASecond))
	defer turns.Stop()
	p := &pusher{Service: s, id: rand.Text(), turns: turns.C, drop: map[string]context.CancelFunc{}}
	// This ends before the leases do, or another dispatcher could post beside this one.
	lapse := time.AfterFunc(s.lease(), p.dropAll)
	defer lapse.Stop()
	for renewedAt := (time.Time{}); ctx.Err() == nil; sleep(ctx, min(messageEvery, s.lease()/6)) {
		asked, kept := time.Now(), []string(nil)
		renews := asked.Sub(renewedAt) > s.lease()/4
		if renews {
			kept = p.connections()
		}
		// Seen through, or those that it takes would wait out their lease.
		taken, lost, err := s.Access.TakeReaders(context.WithoutCancel(ctx), p.id, s.lease(), kept)
		if err != nil {
			continue // The sweep reports an outage.
		}
		if renews {
			renewedAt = asked
			lapse.Reset(time.Until(asked.Add(s.lease() * 3 / 4)))
		}
		p.dropThese(lost)
		for _, reader := range taken {
			p.start(ctx, reader)
		}
	}
	late := time.AfterFunc(handOverTime, p.dropAll)
	defer late.Stop()
	p.feeds.Wait()
}

func (p *pusher) connections() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.drop))
}

func (p *pusher) dropAll() { p.dropThese(p.connections()) }

func (p *pusher) dropThese(connections []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, connection := range connections {
		if drop := p.drop[connection]; drop != nil {
			drop()
		}
	}
}

func (p *pusher) start(onDuty context.Context, taken access.TakenReader) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if dropEarlier := p.drop[taken.Connection]; dropEarlier != nil {
		dropEarlier() // Its lease has lapsed once, and now does so again.
		return
	}
	held, drop := context.WithCancel(context.WithoutCancel(onDuty))
	p.drop[taken.Connection] = drop
	p.feeds.Go(func() {
		following, stop := context.WithCancel(held)
		defer stop()
		defer context.AfterFunc(onDuty, stop)()
		if err := p.feed(following, held, taken); err != nil && held.Err() == nil {
			slog.WarnContext(held, "a socket's events stopped, and will start over", "job", taken.Job, "error", err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		drop()
		delete(p.drop, taken.Connection)
	})
}

// feed reads for as long as following lasts, and posts for as long as held does. After an error the lease is left to lapse.
func (p *pusher) feed(following, held context.Context, taken access.TakenReader) error {
	var left state
	if json.Unmarshal(taken.State, &left) != nil {
		return p.end(held, taken.Connection, badMessage(left.At, errSilent))
	}
	f := &feed{Service: p.Service, reader: taken.Reader, at: left.At, sentAt: left.SentAt, turns: p.turns, send: func(message []byte) error {
		return p.post(held, taken.Connection, message)
	}}
	var ended bool
	var err error
	if taken.Lapsed {
		f.at = events.Position{}
		f.awaitTurn(held)
		err = f.sendAll(f.at.Reset())
	}
	if err == nil {
		ended, err = f.run(following)
	}
	switch {
	case errors.Is(err, gateway.ErrGone):
		return p.Access.ForgetReader(held, taken.Reader)
	case err != nil:
		return err
	case ended:
		_ = p.Gateway.Close(held, taken.Connection) // The reader has its last event, and a quiet socket is closed for it.
		return p.Access.ForgetReader(held, taken.Reader)
	}
	return p.Access.HandOnReader(held, taken.Connection, p.id, encode(state{At: f.at, SentAt: f.sentAt}))
}

// post tries again after ErrGone too, which is also said of a connection that is very new.
func (p *pusher) post(ctx context.Context, connection string, message []byte) error {
	for try := 1; ; try++ {
		err := p.Gateway.Post(ctx, connection, message)
		if try == postTries || !errors.Is(err, gateway.ErrGone) && !errors.Is(err, gateway.ErrThrottled) {
			return err
		}
		sleep(ctx, time.Duration(try)*messageEvery)
	}
}
