package sockets

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/sluiceq/sluice/shared/internal/store/access"
)

// stalledReaderLasts keeps a reader who takes nothing from keeping its place.
const stalledReaderLasts = 30 * time.Second

var errLeft = errors.New("the reader has left")

// Serve turns a request into a socket, and feeds that until the job ends or the reader leaves.
func (s *Service) Serve(w http.ResponseWriter, r *http.Request, reader access.Reader) {
	s.serving.RLock()
	defer s.serving.RUnlock()
	// Any page may connect: the link is the credential, and no browser adds one by itself.
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return // Accept has answered.
	}
	// The library cuts a connection whose context ends, with no word to the reader.
	open := context.WithoutCancel(r.Context())
	f := &feed{Service: s, reader: reader, sentAt: time.Now(), send: func(message []byte) error {
		ctx, cancel := context.WithTimeout(open, stalledReaderLasts)
		defer cancel()
		return conn.Write(ctx, websocket.MessageText, message)
	}}
	ctx, stop := context.WithCancelCause(r.Context())
	defer stop(nil)
	follow := make(chan []byte, 1)
	go func() { stop(listen(open, conn, follow)) }()

	var fault error
	select {
	case message := <-follow:
		f.at, fault = readFollow(message)
	case <-time.After(s.followWithin()):
		fault = errSilent
	case <-ctx.Done():
	}
	ended := fault != nil
	if !ended {
		ended, _ = f.run(ctx) // A reader who takes nothing more cannot be told.
	}
	if !ended && errors.Is(context.Cause(ctx), errFollowsAlready) {
		ended, fault = true, errFollowsAlready
	}
	if fault != nil {
		_ = f.sendAll(badMessage(f.at, fault))
	}
	if ended {
		_ = conn.Close(websocket.StatusNormalClosure, "")
	} else {
		_ = conn.Close(websocket.StatusGoingAway, "connect again")
	}
}

// AwaitClosed waits, for patience at most, until the readers of requests that have ended have been told.
func (s *Service) AwaitClosed(patience time.Duration) {
	ctx, closed := context.WithTimeout(context.Background(), patience)
	go func() {
		s.serving.Lock()
		defer s.serving.Unlock()
		closed()
	}()
	<-ctx.Done()
}

// listen hands on the first message, and then says why the socket must end.
func listen(ctx context.Context, conn *websocket.Conn, first chan<- []byte) error {
	_, content, err := conn.Reader(ctx)
	if err != nil {
		return errLeft
	}
	message, err := io.ReadAll(content) // The library reads 32 KiB at most, as API Gateway does.
	if err != nil {
		return errLeft
	}
	first <- message
	if _, _, err := conn.Read(ctx); err != nil {
		return errLeft
	}
	return errFollowsAlready
}
