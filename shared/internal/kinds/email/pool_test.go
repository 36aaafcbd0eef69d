package email

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-smtp"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/llm/provider"
	"github.com/sluiceq/sluice/shared/internal/platform/secret"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

// mailer sends each mail in an attempt of its own, as one worker does.
func mailer(t *testing.T, cfg config.Email) func(to ...string) error {
	kind := New(cfg, new(secret.Resolver)).Untyped()
	return func(to ...string) error {
		ctx, end := context.WithCancel(t.Context())
		defer end()
		_, err := kind.Run(ctx, &jobtest.Run{}, []byte(letter(fields{"to": to, "subject": "For " + to[0]})))
		return err
	}
}

func TestMailsShareConnectionsAndNothingElse(t *testing.T) {
	t.Parallel()
	const senders, each = 4, 60
	server := &mailServer{tls: "implicit", onRcpt: func(to string) error {
		if to == "gone@example.org" {
			return &smtp.SMTPError{Code: 550, Message: "no"}
		}
		return nil
	}}
	send := mailer(t, server.start(t))
	var all sync.WaitGroup
	for sender := range senders {
		all.Go(func() {
			for i := range each {
				if good, bad := send(fmt.Sprintf("%d.%d@example.org", sender, i)), send("stray@example.org", "gone@example.org"); good != nil || bad == nil {
					t.Errorf("got %v, and for a bad address %v", good, bad)
				}
			}
		})
	}
	all.Wait()
	for _, mail := range server.received(t, senders*each) {
		if len(mail.to) != 1 || !strings.Contains(string(mail.raw), "For "+mail.to[0]) {
			t.Fatalf("%v got %s", mail.to, mail.raw)
		}
	}
	if opened := int(server.opened.Load()); opened > senders+2*senders*each/maxMailsASession {
		t.Errorf("%d connections were opened", opened)
	}
	kit.Eventually(t, "the idle connections are closed", func() bool { return server.closed.Load() == server.opened.Load() })
}

func TestSpentConnectionCostsNoAttempt(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(net.Conn) error{
		"dropped":   net.Conn.Close,
		"timed out": func(net.Conn) error { return &smtp.SMTPError{Code: 421, Message: "idle for too long"} },
		"used up":   func(net.Conn) error { return &smtp.SMTPError{Code: 451, Message: "too many messages in this session"} },
	} {
		server := &mailServer{onMail: func(conn net.Conn, earlier int) error {
			if earlier < 2 {
				return nil
			}
			return end(conn)
		}}
		send := mailer(t, server.start(t))
		for range 6 {
			testkind.Want(t, send("zoe@example.org"), "done")
		}
		if server.received(t, 6); server.opened.Load() != 3 {
			t.Errorf("%s: %d connections", name, server.opened.Load())
		}
	}
}

func TestOnlyARequestForLessCoolsTheQueue(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		at, reply string
		want      provider.Trouble
	}{
		{"", "421 4.7.0 Too many connections", provider.Swamped},
		{"MAIL", "421 Try again later", provider.Throttled},
		{"RCPT", "451 4.7.1 Too many messages, slow down", provider.Throttled},
		{"DATA", "451 Ratelimit exceeded", provider.Throttled},
		{"DATA", "454 Throttling failure: Maximum sending rate exceeded", provider.Throttled},
		{"RCPT", "451 4.7.1 Greylisted, come back in 5 minutes", ""},
		{"RCPT", "451 4.5.3 Too many recipients", ""},
		{"RCPT", "451 4.2.1 This user gets too much mail", ""},
		{"RCPT", "550 Too many bounces", ""},
	} {
		var got provider.Trouble
		err := mailer(t, scripted(t, map[string]string{c.at: c.reply}).config)("zoe@example.org")
		if trouble := troubleOf(err); trouble != nil {
			got = trouble.Trouble
		}
		if err == nil || got != c.want {
			t.Errorf("%s: got %q with %v, want %q", c.reply, got, err, c.want)
		}
	}
}

func TestBulkSendersHeadersGoAsGiven(t *testing.T) {
	t.Parallel()
	server, given := &mailServer{}, map[string]string{
		"Precedence": "bulk", "Feedback-Id": "sale:42:news:shop", "List-Help": "<https://example.com/help>", "Cfbl-Address": "fbl@example.com; report=arf",
	}
	kit.Must(send(t.Context(), server.start(t), letter(fields{"headers": given})))
	headers, _ := read(server.received(t, 1)[0].raw)
	for name, value := range given {
		if headers[name] != value {
			t.Errorf("%s is %q", name, headers[name])
		}
	}
}
