package kit

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/coder/websocket"

	"github.com/sluiceq/sluice/shared/job"
)

// Message is one that a job's socket sends.
type Message struct {
	Event, ID string
	Data      struct {
		Text, Code, Message string
		State               job.State
		Result              json.RawMessage
		ResultURL           string `json:"result_url"`
		Error               job.Error
	}
}

// Socket reads a job's socket_url, and keeps what comes. Like API Gateway, it takes no message over 32 KB.
type Socket struct {
	conn *websocket.Conn
	// Closed is closed once the socket is.
	Closed chan struct{}

	mu       sync.Mutex
	messages []Message
	cause    error
}

// OpenSocket connects, and sends nothing. A refusal's error begins with its status.
func OpenSocket(url string) (*Socket, error) {
	conn, response, err := websocket.Dial(context.Background(), url, nil) //nolint:bodyclose // The library does.
	if err != nil && response != nil {
		return nil, fmt.Errorf("%d %s", response.StatusCode, Must(io.ReadAll(response.Body)))
	} else if err != nil {
		return nil, err
	}
	conn.SetReadLimit(32 << 10)
	s := &Socket{conn: conn, Closed: make(chan struct{})}
	go s.read()
	return s, nil
}

// FollowSocket connects, and asks for the events after lastID.
func FollowSocket(url, lastID string) (*Socket, error) {
	s, err := OpenSocket(url)
	if err != nil {
		return nil, err
	}
	return s, s.Send(fmt.Sprintf(`{"follow": {"last_event_id": %q}}`, lastID))
}

func (s *Socket) read() {
	defer close(s.Closed)
	for s.cause == nil {
		var message Message
		_, text, err := s.conn.Read(context.Background())
		if err == nil {
			err = json.Unmarshal(text, &message)
		}
		s.mu.Lock()
		if s.cause = err; err == nil {
			s.messages = append(s.messages, message)
		}
		s.mu.Unlock()
	}
}

// Send sends a text message.
func (s *Socket) Send(text string) error {
	return s.conn.Write(context.Background(), websocket.MessageText, []byte(text))
}

// Drop leaves without a word, as a phone in a tunnel does.
func (s *Socket) Drop() {
	_ = s.conn.CloseNow()
	<-s.Closed
}

// Status is the code that the other side closed with, or else -1.
func (s *Socket) Status() int {
	<-s.Closed
	return int(websocket.CloseStatus(s.cause))
}

// Messages are those so far.
func (s *Socket) Messages() []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.messages)
}

// Last is the latest message, if there is one.
func (s *Socket) Last() (last Message) {
	if messages := s.Messages(); len(messages) > 0 {
		last = messages[len(messages)-1]
	}
	return last
}

// Text is the deltas since the last reset.
func (s *Socket) Text() string {
	var text strings.Builder
	for _, message := range s.Messages() {
		if text.WriteString(message.Data.Text); message.Event == "reset" {
			text.Reset()
		}
	}
	return text.String()
}

// Count gives how many messages were of one event.
func (s *Socket) Count(event string) int {
	return len(slices.DeleteFunc(s.Messages(), func(message Message) bool { return message.Event != event }))
}
