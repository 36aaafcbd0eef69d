package email

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"strconv"
	"strings"
	"time"
)

// maxReplyLines is far above the longest list of extensions.
const maxReplyLines = 200

// session speaks SMTP on one connection. Go's SMTP clients all read replies
// with net/textproto, which refuses a code without text; RFC 5321 allows one.
type session struct {
	// wire is the TCP connection under conn.
	wire, conn net.Conn
	replies    *bufio.Reader
	// extensions holds the parameters of each that the server offers, in upper case.
	extensions map[string][]string
	// mails is how many it has been used for.
	mails int
}

// use also drops what was read ahead, which after STARTTLS must not pass for encrypted.
func (s *session) use(conn net.Conn) { s.conn, s.replies = conn, bufio.NewReader(conn) }

var errNotSMTP = errors.New("its reply is not SMTP")

// hear reads a reply. One of another class than 2xx or 3xx, as wanted, is a *textproto.Error.
func (s *session) hear(class int) (lines []string, err error) {
	for len(lines) < maxReplyLines {
		raw, err := s.replies.ReadSlice('\n')
		if err != nil {
			return nil, err
		}
		line := strings.TrimRight(string(raw), "\r\n") + " "
		code, err := strconv.Atoi(line[:min(3, len(line))])
		if err != nil || code < 200 || code > 599 {
			break
		}
		if lines = append(lines, strings.TrimSpace(line[4:])); line[3] == '-' {
			continue
		}
		if code/100 != class {
			return nil, &textproto.Error{Code: code, Msg: strings.Join(lines, " ")}
		}
		return lines, nil
	}
	return nil, errNotSMTP
}

func (s *session) say(class int, command string) error {
	_, err := s.ask(class, command)
	return err
}

func (s *session) ask(class int, command string) ([]string, error) {
	if _, err := io.WriteString(s.conn, command+"\r\n"); err != nil {
		return nil, err
	}
	return s.hear(class)
}

// sayWithin is for a server that may be gone without having hung up.
func (s *session) sayWithin(limit time.Duration, command string) error {
	_ = s.wire.SetDeadline(time.Now().Add(limit)) // That fails only if it is closed.
	defer func() { _ = s.wire.SetDeadline(time.Time{}) }()
	return s.say(2, command)
}

func (s *session) quit() {
	_ = s.sayWithin(tidyTimeout, "QUIT")
	s.conn.Close()
}

// during runs talk, and says whether ctx has spared the connection. Closing that is what stops a read.
func (s *session) during(ctx context.Context, talk func()) (open bool) {
	stop := context.AfterFunc(ctx, func() { s.wire.Close() })
	talk()
	return stop()
}

// codeOf gives zero for an error that is not a reply.
func codeOf(err error) int {
	if reply, answered := errors.AsType[*textproto.Error](err); answered {
		return reply.Code
	}
	return 0
}

func (s *session) hello(domain string) error {
	s.extensions = map[string][]string{}
	lines, err := s.ask(2, "EHLO "+domain)
	if codeOf(err) >= 500 && s.say(2, "HELO "+domain) == nil {
		return nil
	}
	for _, line := range lines[min(1, len(lines)):] {
		// Old servers write AUTH=LOGIN.
		if words := strings.Fields(strings.Replace(strings.ToUpper(line), "AUTH=", "AUTH ", 1)); len(words) > 0 {
			s.extensions[words[0]] = append(s.extensions[words[0]], words[1:]...)
		}
	}
	return err
}

func (s *session) offers(extension string) bool {
	_, offered := s.extensions[extension]
	return offered
}

// mailCommand states the size, so that a server can refuse too large a message before it is sent.
func (s *session) mailCommand(from string, raw []byte) string {
	command := "MAIL FROM:<" + from + ">"
	if s.offers("SIZE") {
		command += fmt.Sprint(" SIZE=", len(raw))
	}
	if !isASCII(string(raw)) {
		command += " BODY=8BITMIME"
	}
	return command
}
