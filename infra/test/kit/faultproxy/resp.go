package faultproxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
)

// Message is one whole RESP value: a command or a reply.
type Message struct {
	// Raw is the value as it was sent.
	Raw []byte
	// Texts lists its strings and numbers in order, whatever their nesting. A null adds none.
	Texts []string
}

// IsError reports whether Redis refused the command.
func (m Message) IsError() bool { return bytes.HasPrefix(m.Raw, []byte("-")) }

// read adds the next value to m.
func (m *Message) read(r *bufio.Reader) error {
	line, err := r.ReadBytes('\n')
	if err != nil {
		return err
	}
	if len(line) < 3 {
		return fmt.Errorf("%q is not RESP", line)
	}
	m.Raw = append(m.Raw, line...)
	text := string(line[1 : len(line)-2])
	size, _ := strconv.Atoi(text)
	switch line[0] {
	case '$', '=', '!':
		if size < 0 {
			return nil
		}
		body := make([]byte, size+2)
		_, err = io.ReadFull(r, body)
		m.Raw, m.Texts = append(m.Raw, body...), append(m.Texts, string(body[:size]))
	case '%':
		size *= 2
		fallthrough
	case '*', '~', '>':
		for i := 0; i < size && err == nil; i++ {
			err = m.read(r)
		}
	case '_':
	default:
		m.Texts = append(m.Texts, text)
	}
	return err
}
