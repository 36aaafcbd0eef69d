// The test server's certificate stands in for the system's roots.
//go:debug x509usefallbackroots=1

package email

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeaws"
	"github.com/sluiceq/sluice/shared/config"
)

var serverTLS *tls.Config

func TestMain(m *testing.M) {
	certificate, _ := kit.LoopbackCertificate()
	roots := x509.NewCertPool()
	roots.AddCert(certificate.Leaf)
	x509.SetFallbackRoots(roots)
	serverTLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	fakeaws.Main(m, "SESV2", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*ses.Load())(w, r) }))
}

// mailServer is a real SMTP server. Its hooks make it misbehave.
type mailServer struct {
	tls, mechanism string
	// onMail is told how many mails its connection has had before.
	onMail func(conn net.Conn, earlier int) error
	onRcpt func(to string) error
	onData func(conn net.Conn) error

	mu    sync.Mutex
	inbox []delivery

	opened, closed atomic.Int32
}

type delivery struct {
	from, user string
	to         []string
	encrypted  bool
	raw        []byte
}

func (s *mailServer) start(t *testing.T) config.Email {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	kit.Check(t, err)
	server := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) {
		s.opened.Add(1)
		return &serverSession{server: s, conn: conn}, nil
	}))
	server.AllowInsecureAuth, server.MaxLineLength = true, 1000
	switch s.tls {
	case "starttls":
		server.TLSConfig = serverTLS
	case "implicit":
		listener = tls.NewListener(listener, serverTLS)
	default:
		s.tls = "none"
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return config.Email{
		Senders: []string{"orders@example.com", "@mail.example.com"},
		SMTP:    config.SMTP{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, TLS: s.tls},
	}
}

func (s *mailServer) received(t *testing.T, count int) []delivery {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.inbox) != count {
		t.Fatalf("the server has %d messages, want %d", len(s.inbox), count)
	}
	return s.inbox
}

type serverSession struct {
	server *mailServer
	conn   *smtp.Conn
	mails  int
	delivery
}

func (s *serverSession) Reset()                   { s.to = nil }
func (s *serverSession) Logout() error            { s.server.closed.Add(1); return nil }
func (s *serverSession) AuthMechanisms() []string { return []string{s.server.mechanism} }

func (s *serverSession) Auth(mechanism string) (sasl.Server, error) {
	if mechanism != s.server.mechanism {
		return nil, smtp.ErrAuthUnknownMechanism
	}
	if mechanism == sasl.Login {
		return &loginServer{session: s}, nil
	}
	return sasl.NewPlainServer(func(_, user, password string) error { return s.logIn(user, password) }), nil
}

func (s *serverSession) logIn(user, password string) error {
	if password != "hush" {
		return smtp.ErrAuthFailed
	}
	s.user = user
	return nil
}

// loginServer is the LOGIN mechanism, which Microsoft's servers offer in place of PLAIN.
type loginServer struct {
	session *serverSession
	user    string
}

func (l *loginServer) Next(response []byte) ([]byte, bool, error) {
	switch {
	case response == nil:
		return []byte("Username:"), false, nil
	case l.user == "":
		l.user = string(response)
		return []byte("Password:"), false, nil
	}
	return nil, true, l.session.logIn(l.user, string(response))
}

func (s *serverSession) Mail(from string, _ *smtp.MailOptions) error {
	_, s.encrypted = s.conn.TLSConnectionState()
	if s.from, s.mails = from, s.mails+1; s.server.onMail != nil {
		return s.server.onMail(s.conn.Conn(), s.mails-1)
	}
	return nil
}

func (s *serverSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.to = append(s.to, to)
	if s.server.onRcpt != nil {
		return s.server.onRcpt(to)
	}
	return nil
}

func (s *serverSession) Data(r io.Reader) (err error) {
	if s.raw, err = io.ReadAll(r); err != nil {
		return err
	}
	s.server.mu.Lock()
	s.server.inbox = append(s.server.inbox, s.delivery)
	s.server.mu.Unlock()
	if s.server.onData != nil {
		return s.server.onData(s.conn.Conn())
	}
	return nil
}
