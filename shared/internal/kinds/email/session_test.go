package email

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/config"
)

type script struct {
	config config.Email
	// heard gives each command before it is answered.
	heard, message chan string
}

// scripted is a server that answers a command by its first word, and otherwise with a bare code.
func scripted(t *testing.T, replies map[string]string) script {
	listener := kit.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	s := script{heard: make(chan string, 100), message: make(chan string, 1), config: config.Email{
		Senders: []string{"orders@example.com"}, SMTP: config.SMTP{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, TLS: "none"},
	}}
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, cmp.Or(replies[""], "220"), "\r\n")
		for lines := textproto.NewReader(bufio.NewReader(conn)); ; {
			line, err := lines.ReadLine()
			if err != nil {
				return
			}
			verb, _, _ := strings.Cut(line, " ")
			if s.heard <- line; verb == "DATA" {
				fmt.Fprint(conn, "354\r\n")
				text, _ := io.ReadAll(lines.DotReader())
				s.message <- string(text)
			}
			fmt.Fprint(conn, cmp.Or(replies[verb], "250"), "\r\n")
		}
	}()
	return s
}

func TestEveryServerThatTheRFCsAllowGetsTheMail(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	plain, long := encode("\x00shop\x00hush"), strings.Repeat("h", 400)
	for name, c := range map[string]struct {
		password       string
		replies        map[string]string
		outcome, heard string
	}{
		"no text at all":       {"", nil, "done", "EHLO example.com|MAIL FROM:<orders@example.com>|RCPT TO:<zoe@example.org>|DATA"},
		"PLAIN asked again":    {"hush", map[string]string{"EHLO": "250-hi\r\n250-auth plain\r\n250", "AUTH": "334", plain: "235"}, "done", "AUTH PLAIN " + plain + "|" + plain + "|MAIL"},
		"LOGIN, any prompts":   {"hush", map[string]string{"EHLO": "250-hi\r\n250 AUTH=LOGIN", "AUTH": "334", encode("shop"): "334 " + encode("암호"), encode("hush"): "235"}, "done", encode("hush") + "|MAIL"},
		"a long password":      {long, map[string]string{"EHLO": "250-hi\r\n250 AUTH PLAIN", "AUTH": "334 "}, "done", "|AUTH PLAIN|"},
		"only HELO":            {"", map[string]string{"": "220-one\r\n220-\r\n220 two", "EHLO": "502"}, "done", "|HELO example.com|MAIL"},
		"forwarding":           {"", map[string]string{"RCPT": "251 will forward"}, "done", "|DATA"},
		"a size":               {"", map[string]string{"EHLO": "250-hi\r\n250 SIZE 10", "MAIL": "552"}, "mail_rejected permanent", "> SIZE="},
		"another way to login": {"hush", map[string]string{"EHLO": "250-hi\r\n250 AUTH XOAUTH2"}, "mail_misconfigured permanent", "EHLO"},
		"endless prompts":      {"hush", map[string]string{"EHLO": "250-hi\r\n250 AUTH PLAIN", "AUTH": "334", plain: "334"}, "mail_misconfigured permanent", plain},
		"a missing login":      {"", map[string]string{"MAIL": "530 5.7.0 Authentication required"}, "mail_misconfigured permanent", "MAIL"},
		"closing":              {"", map[string]string{"": "421"}, "rate_limited retry", ""},
		"not SMTP":             {"", map[string]string{"": "* OK IMAP"}, "unreachable retry", ""},
		"no end to a reply":    {"", map[string]string{"": strings.Repeat("220-a\r\n", maxReplyLines)}, "unreachable retry", ""},
		"nonsense after it":    {"", map[string]string{"DATA": "354"}, "connection_lost unknown", "DATA"},
	} {
		t.Run(name, func(t *testing.T) {
			server := scripted(t, c.replies)
			if t.Setenv("SMTP_PASSWORD", c.password); c.password != "" {
				server.config.SMTP.Username, server.config.SMTP.Password.Env = "shop", "SMTP_PASSWORD"
			}
			_, err := send(t.Context(), server.config, letter(nil))
			testkind.Want(t, err, c.outcome)
			var heard string
			for len(server.heard) > 0 {
				heard += "|" + <-server.heard
			}
			if !strings.Contains(heard, c.heard) {
				t.Errorf("the server heard %s, want %s in that", heard, c.heard)
			}
		})
	}
}
