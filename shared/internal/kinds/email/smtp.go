package email

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wneessen/go-mail/smtp"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	connectTimeout = 10 * time.Second
	quitTimeout    = 2 * time.Second
)

type smtpSender struct {
	config.SMTP
	secrets *secret.Resolver
}

func (s smtpSender) send(ctx context.Context, m message) (string, error) {
	password, err := s.secrets.Resolve(ctx, s.Password)
	if err != nil {
		slog.Warn("the SMTP password could not be read", "error", err)
		return "", job.Errorf("secret_unavailable", "the SMTP password cannot be read; the worker's log says why")
	}
	conn, err := s.dial(ctx)
	if err != nil {
		return "", job.Errorf("unreachable", "cannot reach the mail server: %v", err)
	}
	defer conn.Close()
	// The SMTP client takes no context; closing its connection is what stops it.
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	client, err := s.greet(conn, domainOf(m.from.Address))
	if err != nil {
		return "", err
	}
	if err := s.logIn(client, password); err != nil {
		return "", err
	}
	if err := deliver(client, m); err != nil {
		return "", err
	}
	// The server has the message, however the goodbye goes.
	_ = conn.SetDeadline(time.Now().Add(quitTimeout))
	_ = client.Quit()
	return "<" + m.id + ">", nil
}

func (s smtpSender) mode() string { return cmp.Or(s.TLS, "starttls") }

func (s smtpSender) dial(ctx context.Context) (net.Conn, error) {
	port := cmp.Or(s.Port, map[string]int{"starttls": 587, "implicit": 465, "none": 25}[s.mode()])
	address, dialer := net.JoinHostPort(s.Host, strconv.Itoa(port)), &net.Dialer{Timeout: connectTimeout}
	if s.mode() == "implicit" {
		return (&tls.Dialer{NetDialer: dialer}).DialContext(ctx, "tcp", address)
	}
	return dialer.DialContext(ctx, "tcp", address)
}

func (s smtpSender) greet(conn net.Conn, domain string) (*smtp.Client, error) {
	client, err := smtp.NewClient(conn, s.Host)
	if err == nil {
		err = client.Hello(domain)
	}
	if err != nil {
		return nil, refused("the connection", "mail_rejected", err)
	}
	if s.mode() != "starttls" {
		return client, nil
	}
	if offered, _ := client.Extension("STARTTLS"); !offered {
		return nil, job.Permanent(job.Errorf("mail_misconfigured", "the mail server does not offer STARTTLS; check email.smtp.tls and email.smtp.port"))
	}
	return client, refused("STARTTLS", "mail_misconfigured", client.StartTLS(&tls.Config{ServerName: s.Host}))
}

func (s smtpSender) logIn(client *smtp.Client, password string) error {
	if s.Username == "" {
		return nil
	}
	// Only "tls: none" sends a password in the clear.
	unencrypted := s.mode() == "none"
	auth := smtp.PlainAuth("", s.Username, password, s.Host, unencrypted)
	if _, offered := client.Extension("AUTH"); !slices.Contains(strings.Fields(offered), "PLAIN") {
		auth = smtp.LoginAuth(s.Username, password, s.Host, unencrypted)
	}
	return refused("the login", "mail_misconfigured", client.Auth(auth))
}

// deliver sends to every recipient or to none, so that a retry repeats nobody's mail.
func deliver(client *smtp.Client, m message) error {
	if err := client.Mail("<" + m.from.Address + ">"); err != nil {
		return refused("the sender", "mail_rejected", err)
	}
	for _, recipient := range bare(slices.Concat(m.to, m.cc, m.bcc)) {
		if err := client.Rcpt("<" + recipient + ">"); err != nil {
			return refused("the recipient "+recipient, "mail_rejected", err)
		}
	}
	body, err := client.Data()
	if err == nil {
		_, err = body.Write(m.raw)
	}
	if err != nil {
		return refused("the message", "mail_rejected", err)
	}
	// Close sends the final dot. Only from here on can the server have taken the message.
	err = body.Close()
	if _, answered := errors.AsType[*textproto.Error](err); err != nil && !answered {
		return job.OutcomeUnknown(job.Errorf("connection_lost", "the mail server did not answer after the message was sent"))
	}
	return refused("the message", "mail_rejected", err)
}

// refused describes a failure that left the message unsent. A 5xx reply is
// permanent, and gets the given code.
func refused(what, code string, err error) error {
	reply, answered := errors.AsType[*textproto.Error](err)
	switch {
	case err == nil:
		return nil
	case !answered:
		return job.Errorf("unreachable", "the exchange with the mail server broke off at %s: %v", what, err)
	case reply.Code >= 500:
		return job.Permanent(job.Errorf(code, "the mail server refused %s: %d %.300s", what, reply.Code, reply.Msg))
	default:
		return job.Errorf("service_unavailable", "the mail server put off %s: %d %.300s", what, reply.Code, reply.Msg)
	}
}
