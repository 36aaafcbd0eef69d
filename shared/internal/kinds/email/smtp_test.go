package email

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/emersion/go-smtp"

	"github.com/sluiceq/sluice/infra/test/kit/testkind"
)

func TestSMTPLogsInOverEachKindOfConnection(t *testing.T) {
	t.Setenv("SMTP_PASSWORD", "hush")
	for _, server := range []*mailServer{
		{tls: "starttls", mechanism: "PLAIN"}, {tls: "starttls", mechanism: "LOGIN"}, {tls: "implicit", mechanism: "PLAIN"}, {mechanism: "PLAIN"},
	} {
		cfg := server.start(t)
		cfg.SMTP.Username, cfg.SMTP.Password.Env = "shop", "SMTP_PASSWORD"
		_, err := send(t.Context(), cfg, letter(nil))
		testkind.Want(t, err, "done")
		if got := server.received(t, 1)[0]; got.user != "shop" || got.encrypted != (server.tls != "none") {
			t.Errorf("%s %s: user %q, encrypted %t", server.tls, server.mechanism, got.user, got.encrypted)
		}
	}
}

func TestBadPasswordSendsNothing(t *testing.T) {
	server := &mailServer{tls: "starttls", mechanism: "PLAIN"}
	cfg := server.start(t)
	cfg.SMTP.Username, cfg.SMTP.Password.Env = "shop", "SMTP_PASSWORD"
	for password, outcome := range map[string]string{"hush-hush": "mail_misconfigured permanent", "": "secret_unavailable retry"} {
		t.Setenv("SMTP_PASSWORD", password)
		_, err := send(t.Context(), cfg, letter(nil))
		if testkind.Want(t, err, outcome); strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v", err)
		}
	}
	server.received(t, 0)
}

func TestSMTPNeverFallsBackToPlainText(t *testing.T) {
	t.Parallel()
	plain := &mailServer{}
	cfg := plain.start(t)
	for mode, outcome := range map[string]string{"": "mail_misconfigured permanent", "implicit": "unreachable retry"} {
		cfg.SMTP.TLS = mode
		_, err := send(t.Context(), cfg, letter(nil))
		testkind.Want(t, err, outcome)
	}
	plain.received(t, 0)

	cfg = (&mailServer{tls: "starttls"}).start(t)
	cfg.SMTP.Host = "localhost" // not a name in the certificate
	if _, err := send(t.Context(), cfg, letter(nil)); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
}

func TestOneRefusedRecipientStopsTheWholeMessage(t *testing.T) {
	t.Parallel()
	for code, outcome := range map[int]string{550: "mail_rejected permanent", 450: "service_unavailable retry"} {
		server := &mailServer{onRcpt: func(to string) error {
			if to == "gone@example.org" {
				return &smtp.SMTPError{Code: code, Message: "no"}
			}
			return nil
		}}
		_, err := send(t.Context(), server.start(t), letter(fields{"cc": "gone@example.org"}))
		testkind.Want(t, err, outcome)
		server.received(t, 0)
	}
}

func TestOnlySilenceAfterTheMessageIsUnknown(t *testing.T) {
	t.Parallel()
	for outcome, onData := range map[string]func(net.Conn) error{
		"mail_rejected permanent":   func(net.Conn) error { return &smtp.SMTPError{Code: 554, Message: "spam"} },
		"service_unavailable retry": func(net.Conn) error { return &smtp.SMTPError{Code: 451, Message: "later"} },
		"connection_lost unknown":   net.Conn.Close,
		"done": func(conn net.Conn) error { // accepted, with no goodbye
			_, _ = io.WriteString(conn, "250 OK\r\n")
			return conn.Close()
		},
	} {
		server := &mailServer{onData: onData}
		_, err := send(t.Context(), server.start(t), letter(nil))
		testkind.Want(t, err, outcome)
		server.received(t, 1)
	}
}

func TestCancelStopsTheWaitForASilentServer(t *testing.T) {
	t.Parallel()
	for _, outcome := range []string{"unreachable retry", "connection_lost unknown"} {
		ctx, cancel := context.WithCancel(t.Context())
		hang := func() error {
			cancel()
			<-t.Context().Done()
			return nil
		}
		server := &mailServer{onData: func(net.Conn) error { return hang() }}
		if outcome == "unreachable retry" {
			server.onRcpt = func(string) error { return hang() }
		}
		_, err := send(ctx, server.start(t), letter(nil))
		testkind.Want(t, err, outcome)
	}
}
