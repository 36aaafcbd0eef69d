package kit

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// MailServer is an SMTP server on loopback that offers STARTTLS with LoopbackCertificate, and takes any login.
type MailServer struct {
	// Receive answers each message.
	Receive func(to []string, message []byte) error
	// RoundTrip delays each answer.
	RoundTrip time.Duration
	// MostConnections, unless it is zero, is how many it has before it greets with 421.
	MostConnections int32

	Port int
	// Connections counts all that it has had.
	Connections atomic.Int32
	open        atomic.Int32
}

// Start gives what stops it.
func (m *MailServer) Start() (stop func()) {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &mailSession{MailServer: m}, nil }))
	certificate, _ := LoopbackCertificate()
	server.TLSConfig, m.Port = &tls.Config{Certificates: []tls.Certificate{certificate}}, listener.Addr().(*net.TCPAddr).Port
	server.ErrorLog = log.New(io.Discard, "", 0) // It reports each client that is killed.
	go func() { _ = server.Serve(mailListener{listener, m}) }()
	return func() { server.Close() }
}

// ServeMail runs one that accepts any message, until the test ends.
func ServeMail(t testing.TB) (port int, inbox <-chan string) {
	messages := make(chan string, 10)
	server := &MailServer{Receive: func(_ []string, message []byte) error {
		messages <- string(message)
		return nil
	}}
	t.Cleanup(server.Start())
	return server.Port, messages
}

type mailListener struct {
	net.Listener
	*MailServer
}

func (l mailListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.Connections.Add(1); l.MostConnections == 0 || l.open.Load() < l.MostConnections {
			l.open.Add(1)
			return &mailConn{Conn: conn, roundTrip: l.RoundTrip, leave: sync.OnceFunc(func() { l.open.Add(-1) })}, nil
		}
		fmt.Fprint(conn, "421 4.7.0 Too many connections\r\n")
		conn.Close()
	}
}

type mailConn struct {
	net.Conn
	roundTrip time.Duration
	answering atomic.Bool
	leave     func()
}

func (c *mailConn) Read(into []byte) (int, error) {
	c.answering.Store(false)
	return c.Conn.Read(into)
}

func (c *mailConn) Write(text []byte) (int, error) {
	if !c.answering.Swap(true) {
		time.Sleep(c.roundTrip)
	}
	return c.Conn.Write(text)
}

func (c *mailConn) Close() error {
	c.leave()
	return c.Conn.Close()
}

type mailSession struct {
	*MailServer
	to []string
}

func (s *mailSession) Reset()                             { s.to = nil }
func (*mailSession) Logout() error                        { return nil }
func (*mailSession) AuthMechanisms() []string             { return []string{sasl.Plain} }
func (*mailSession) Mail(string, *smtp.MailOptions) error { return nil }

func (*mailSession) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, _, _ string) error { return nil }), nil
}

func (s *mailSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.to = append(s.to, to)
	return nil
}

func (s *mailSession) Data(r io.Reader) error {
	message, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	return s.Receive(s.to, message)
}
