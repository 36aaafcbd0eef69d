package sockets

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/sluiceq/sluice/shared/internal/events"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/access"
)

// Gateway holds sockets, and is told what to do with them.
type Gateway interface {
	Post(ctx context.Context, connection string, message []byte) error
	Close(ctx context.Context, connection string) error
}

// HeldAtMost is a little more than API Gateway keeps a socket.
const HeldAtMost = 130 * time.Minute

// Connect notes a reader whose socket the gateway holds, and takes its place if takePlace can.
func (s *Service) Connect(ctx context.Context, reader access.Reader, takePlace func() error) error {
	// In this order, a dispatcher frees the place even if this process dies.
	if err := s.Access.AddReader(ctx, reader, s.followWithin(), HeldAtMost); err != nil {
		return err
	}
	err := takePlace()
	if err != nil {
		_ = s.Access.ForgetReader(ctx, reader) // Or else a dispatcher does.
	}
	return err
}

// Message takes what a reader has sent through the gateway.
func (s *Service) Message(ctx context.Context, connection string, message []byte) error {
	at, fault := readFollow(message)
	if fault == nil {
		err := s.Access.StartReader(ctx, connection, rand.Text(), encode(state{At: at, SentAt: time.Now()}))
		if err == nil {
			return nil
		}
		if !errors.Is(err, access.ErrStarted) {
			// Or the reader would wait for events that never come.
			return errors.Join(err, s.end(ctx, connection, refusal(&at, "unavailable", "the socket could not be started: connect again")))
		}
		fault = errFollowsAlready
	}
	return s.end(ctx, connection, badMessage(at, fault))
}

// Disconnect forgets a reader. The gateway does not always say that one has left, and then the next post shows it.
func (s *Service) Disconnect(ctx context.Context, connection string) error {
	reader, err := s.Access.Reader(ctx, connection)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return s.Access.ForgetReader(ctx, reader)
}

// end tells a reader why, if it is still there, and closes its socket.
func (s *Service) end(ctx context.Context, connection string, why events.Event) error {
	_ = s.Gateway.Post(ctx, connection, encode(why))
	_ = s.Gateway.Close(ctx, connection)
	return s.Disconnect(ctx, connection)
}
