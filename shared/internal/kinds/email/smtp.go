package email

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"log/slog"
	"net"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	connectTimeout = 10 * time.Second
	tidyTimeout    = 2 * time.Second
	// maxCommandBytes is RFC 5321's limit, without the line's end.
	maxCommandBytes = 510
)

type smtpSender struct {
	config.SMTP
	secrets *secret.Resolver
	idle    *pool
}

func (s smtpSender) send(ctx context.Context, m message) (string, error) {
	if used := s.idle.take(); used != nil {
		// The server may have dropped it or had enough of it, which says nothing of a new one.
		if begun, err := s.sendOn(ctx, used, m); begun {
			return m.id, err
		}
	}
	fresh, err := s.open(ctx, domainOf(m.from.Address))
	if err == nil {
		_, err = s.sendOn(ctx, fresh, m)
	}
	return m.id, err
}

// sendOn keeps the session for another mail if it is sound. begun says that the server took the sender.
func (s smtpSender) sendOn(ctx context.Context, client *session, m message) (begun bool, err error) {
	raw, sound := m.raw(client.offers("8BITMIME")), false
	open := client.during(ctx, func() {
		limit := handler.MaxTimeout
		if client.mails > 0 {
			limit = connectTimeout
		}
		if err = refused("the sender or the size", "mail_rejected", client.sayWithin(limit, client.mailCommand(m.from.Address, raw))); err != nil {
			return
		}
		if err = nameRecipients(client, m); err != nil {
			begun, sound = true, troubleOf(err) == nil && client.sayWithin(tidyTimeout, "RSET") == nil
			return
		}
		err = deliver(client, raw)
		begun, sound = true, err == nil
	})
	if open && sound {
		s.idle.putBack(client)
	} else {
		client.wire.Close()
	}
	return begun, err
}

func (s smtpSender) mode() string { return cmp.Or(s.TLS, "starttls") }

// open gives a session that is ready for a mail.
func (s smtpSender) open(ctx context.Context, domain string) (*session, error) {
	password, err := s.secrets.Resolve(ctx, s.Password)
	if err != nil {
		slog.Warn("the SMTP password could not be read", "error", err)
		return nil, job.Errorf("secret_unavailable", "the SMTP password cannot be read; the worker's log says why")
	}
	client, err := s.dial(ctx)
	if err != nil {
		return nil, job.Errorf("unreachable", "cannot reach the mail server: %v", err)
	}
	client.during(ctx, func() {
		if err = s.greet(client, domain); err == nil {
			err = s.logIn(client, password)
		}
	})
	if err == nil {
		return client, nil
	}
	client.wire.Close()
	if trouble := troubleOf(err); trouble != nil {
		trouble.Trouble = provider.Swamped
	}
	return nil, err
}

func (s smtpSender) dial(ctx context.Context) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	port := cmp.Or(s.Port, map[string]int{"starttls": 587, "implicit": 465, "none": 25}[s.mode()])
	wire, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(s.Host, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	client := &session{wire: wire}
	if client.use(wire); s.mode() == "implicit" {
		err = s.encrypt(client).HandshakeContext(ctx)
	}
	if err != nil {
		wire.Close()
	}
	return client, err
}

func (s smtpSender) encrypt(client *session) *tls.Conn {
	secure := tls.Client(client.wire, &tls.Config{ServerName: s.Host})
	client.use(secure)
	return secure
}

func (s smtpSender) greet(client *session, domain string) error {
	_, err := client.hear(2)
	if err == nil {
		err = client.hello(domain)
	}
	if err != nil || s.mode() != "starttls" {
		return refused("the connection", "mail_rejected", err)
	}
	if !client.offers("STARTTLS") {
		return job.Permanent(job.Errorf("mail_misconfigured", "the mail server does not offer STARTTLS; check email.smtp.tls and email.smtp.port"))
	}
	if err = client.say(2, "STARTTLS"); err == nil {
		s.encrypt(client)
		err = client.hello(domain)
	}
	return refused("STARTTLS", "mail_misconfigured", err)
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

// nameRecipients fails unless the server takes them all, so that a retry repeats nobody's mail.
func nameRecipients(client *session, m message) error {
	for _, recipient := range bare(slices.Concat(m.to, m.cc, m.bcc)) {
		if err := client.say(2, "RCPT TO:<"+recipient+">"); err != nil {
			return refused("the recipient "+recipient, "mail_rejected", err)
		}
	}
	return nil
}

func deliver(client *session, raw []byte) error {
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
