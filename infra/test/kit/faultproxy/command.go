package faultproxy

import (
	"bytes"
	"crypto/sha1"
	"fmt"
	"strings"
	"sync"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// Command is one command on its way to Redis.
type Command struct {
	// Name is in upper case, and Args follow it.
	Name string
	Args []string
	// Script is the source of an EVAL or EVALSHA.
	Script string
}

// Match picks commands.
type Match func(Command) bool

// Named matches a command such as BLMOVE.
func Named(name string) Match {
	return func(c Command) bool { return c.Name == name }
}

// Script matches calls of one of the queue's scripts, such as "claim". It panics if there is no such file.
func Script(name string) Match {
	kit.Read("shared/internal/store/queue/lua/" + name + ".lua")
	heading := fmt.Sprintf("local SCRIPT = %q\n", name)
	return func(c Command) bool { return strings.Contains(c.Script, heading) }
}

// scripts maps each SHA-1 that any proxy has seen loaded to its source.
var scripts sync.Map

// parseCommand spoils the digest of a script that it does not know. Redis then
// answers NOSCRIPT, and the client sends the source.
func parseCommand(m *Message) Command {
	if len(m.Texts) == 0 {
		return Command{}
	}
	c := Command{Name: strings.ToUpper(m.Texts[0]), Args: m.Texts[1:]}
	switch {
	case c.Name == "EVAL" && len(c.Args) > 0:
		c.Script = learn(c.Args[0])
	case c.Name == "SCRIPT" && len(c.Args) == 2 && strings.EqualFold(c.Args[0], "LOAD"):
		learn(c.Args[1])
	case c.Name == "EVALSHA" && len(c.Args) > 0:
		if source, known := scripts.Load(c.Args[0]); known {
			c.Script = source.(string)
		} else if len(c.Args[0]) == 2*sha1.Size {
			m.Raw = bytes.Replace(m.Raw, []byte(c.Args[0]), bytes.Repeat([]byte("0"), 2*sha1.Size), 1)
		}
	}
	return c
}

func learn(source string) string {
	scripts.Store(fmt.Sprintf("%x", sha1.Sum([]byte(source))), source)
	return source
}
