package kit

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/emersion/go-smtp"
)

// Serve runs handler on a loopback port until the test ends, and gives its URL.
func Serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// ServeMail runs an SMTP server that accepts any message, until the test ends.
func ServeMail(t testing.TB) (port int, inbox <-chan string) {
	listener, messages := Must(net.Listen("tcp", "127.0.0.1:0")), make(mailbox, 10)
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return messages, nil }))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return listener.Addr().(*net.TCPAddr).Port, messages
}

type mailbox chan string

func (mailbox) Reset()                               {}
func (mailbox) Logout() error                        { return nil }
func (mailbox) Mail(string, *smtp.MailOptions) error { return nil }
func (mailbox) Rcpt(string, *smtp.RcptOptions) error { return nil }

func (m mailbox) Data(r io.Reader) error {
	message, err := io.ReadAll(r)
	m <- string(message)
	return err
}
