package email

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"log/slog"
	"net"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	connectTimeout = 10 * time.Second
	quitTimeout    = 2 * time.Second
	// maxCommandBytes is RFC 5321's limit, without the line's end.
	maxCommandBytes = 510
	// These are reply codes.
	goOn, needsLogin = 334, 530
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
	// Closing the connection is what stops a read.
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
	_ = client.say(2, "QUIT")
	return m.id, nil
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

func (s smtpSender) greet(conn net.Conn, domain string) (*session, error) {
	client := &session{}
	client.use(conn)
	_, err := client.hear(2)
	if err == nil {
		err = client.hello(domain)
	}
	if err != nil || s.mode() != "starttls" {
		return client, refused("the connection", "mail_rejected", err)
	}
	if !client.offers("STARTTLS") {
		return nil, job.Permanent(job.Errorf("mail_misconfigured", "the mail server does not offer STARTTLS; check email.smtp.tls and email.smtp.port"))
	}
	if err = client.say(2, "STARTTLS"); err == nil {
		client.use(tls.Client(conn, &tls.Config{ServerName: s.Host}))
		err = client.hello(domain)
	}
	return client, refused("STARTTLS", "mail_misconfigured", err)
}

// logIn answers the server's prompts in order, since servers word them as they like.
func (s smtpSender) logIn(client *session, password string) error {
	if s.Username == "" {
		return nil
	}
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	offered, steps := client.extensions["AUTH"], []string{"AUTH LOGIN", encode(s.Username), encode(password)}
	switch both := encode("\x00" + s.Username + "\x00" + password); {
	case slices.Contains(offered, "PLAIN") && len("AUTH PLAIN "+both) <= maxCommandBytes:
		// A server may pass over what came with the command, and ask.
		steps = []string{"AUTH PLAIN " + both, both}
	case slices.Contains(offered, "PLAIN"):
		steps = []string{"AUTH PLAIN", both}
	case len(offered) > 0 && !slices.Contains(offered, "LOGIN"):
		return job.Permanent(job.Errorf("mail_misconfigured", "the mail server offers neither PLAIN nor LOGIN to log in, only %.100s", strings.Join(offered, ", ")))
	}
	var err error
	for _, step := range steps {
		if err = client.say(2, step); codeOf(err) != goOn {
			return refused("the login", "mail_misconfigured", err)
		}
	}
	return job.Permanent(job.Errorf("mail_misconfigured", "the mail server asked for more than a name and a password"))
}

// deliver sends to every recipient or to none, so that a retry repeats nobody's mail.
func deliver(client *session, m message) error {
	raw := m.raw(client.offers("8BITMIME"))
	if err := client.say(2, client.mailCommand(m.from.Address, raw)); err != nil {
		return refused("the sender or the size", "mail_rejected", err)
	}
	for _, recipient := range bare(slices.Concat(m.to, m.cc, m.bcc)) {
		if err := client.say(2, "RCPT TO:<"+recipient+">"); err != nil {
			return refused("the recipient "+recipient, "mail_rejected", err)
		}
	}
	if err := client.say(3, "DATA"); err != nil {
		return refused("the message", "mail_rejected", err)
	}
	body := textproto.NewWriter(bufio.NewWriter(client.conn)).DotWriter()
	if _, err := body.Write(raw); err != nil {
		// A server that has seen enough says why, and hangs up.
		if _, reply := client.hear(2); codeOf(reply) != 0 {
			err = reply
		}
		return refused("the message", "mail_rejected", err)
	}
	// Close sends the final dot. Only from here on can the server have taken the message.
	_ = body.Close() // If that fails, so does the reading.
	_, err := client.hear(2)
	if err != nil && codeOf(err) < 400 {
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
	case reply.Code == needsLogin:
		return job.Permanent(job.Errorf("mail_misconfigured", "the mail server wants a login or TLS first; check email.smtp: %d %.300s", reply.Code, reply.Msg))
	case reply.Code >= 500:
		return job.Permanent(job.Errorf(code, "the mail server refused %s: %d %.300s", what, reply.Code, reply.Msg))
	default:
		return job.Errorf("service_unavailable", "the mail server put off %s: %d %.300s", what, reply.Code, reply.Msg)
	}
}
