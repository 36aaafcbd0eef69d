// Package faultproxy stands between a client and Redis on loopback, and breaks
// their connections as a test says.
package faultproxy

import (
	"bufio"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// Action is what becomes of a command or a reply.
type Action int

const (
	// Pass sends it on.
	Pass Action = iota
	// HangUp loses it, and closes its connection.
	HangUp
	// Swallow loses it and all that follows in its direction, and leaves the connection open.
	Swallow
)

// hook has no reply when it sees a command.
type hook struct {
	onReply bool
	decide  func(Command, Message) Action
}

// Proxy is a running proxy. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener

	mu           sync.Mutex
	upstream     string
	cut, stalled bool
	links        map[*link]bool
	hooks        []*hook
}

// Start forwards a free loopback port to upstream, a host and port, until Close.
func Start(upstream string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, upstream: upstream, links: map[*link]bool{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

// ForTest starts a proxy that stops with the test.
func ForTest(t testing.TB, upstream string) *Proxy {
	t.Helper()
	p, err := Start(upstream)
	kit.Check(t, err)
	t.Cleanup(p.Close)
	return p
}

// Addr is the proxy's host and port.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// URL is a value for REDIS_URL.
func (p *Proxy) URL() string { return "redis://" + p.Addr() }

// Close ends every connection, and stops.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
}

// Cut closes every connection, and each new one at once, until Restore.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = true
	for l := range p.links {
		l.close()
	}
}

// Stall swallows all traffic until Restore, as a network that loses packets
// does. A connection that lost something stays silent for good.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled = true
}

// Restore ends Cut and Stall.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut, p.stalled = false, false
}

// Switch sends new connections to another server and leaves the old ones open,
// as a change of DNS does.
func (p *Proxy) Switch(upstream string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.upstream = upstream
}

// OnCommand has decide see each command before Redis does, until remove is
// called. It runs concurrently. By blocking, it holds that connection's commands.
func (p *Proxy) OnCommand(decide func(Command) Action) (remove func()) {
	return p.add(&hook{decide: func(c Command, _ Message) Action { return decide(c) }})
}

// OnReply is OnCommand for replies: Redis has run the command, and the client does not know.
func (p *Proxy) OnReply(decide func(Command, Message) Action) (remove func()) {
	return p.add(&hook{onReply: true, decide: decide})
}

// DropReply lets Redis run the next matching command that it does not refuse,
// and hangs up in place of the reply. The channel is closed then.
func (p *Proxy) DropReply(match Match) <-chan struct{} {
	dropped := make(chan struct{})
	var spent atomic.Bool
	p.OnReply(func(c Command, reply Message) Action {
		if spent.Load() || reply.IsError() || !match(c) || spent.Swap(true) {
			return Pass
		}
		close(dropped)
		return HangUp
	})
	return dropped
}

func (p *Proxy) add(h *hook) (remove func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hooks = append(slices.Clip(p.hooks), h)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.hooks = slices.DeleteFunc(slices.Clone(p.hooks), func(other *hook) bool { return other == h })
	}
}

func (p *Proxy) decide(onReply bool, c Command, m Message) Action {
	p.mu.Lock()
	hooks, stalled := p.hooks, p.stalled
	p.mu.Unlock()
	if stalled {
		return Swallow
	}
	for _, h := range hooks {
		if h.onReply == onReply {
			if action := h.decide(c, m); action != Pass {
				return action
			}
		}
	}
	return Pass
}

// link is one client's connection, and the one to Redis that serves it.
type link struct {
	client, server net.Conn
	// unanswered pairs replies with commands. A pipeline is far shorter than its capacity.
	unanswered chan *Command
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func (p *Proxy) serve(client net.Conn) {
	p.mu.Lock()
	upstream := p.upstream
	p.mu.Unlock()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server, unanswered: make(chan *Command, 1<<14)}
	p.mu.Lock()
	p.links[l] = true
	if p.cut {
		l.close()
	}
	p.mu.Unlock()

	go l.relay(server, client, func(m *Message) Action {
		select {
		case c := <-l.unanswered:
			return p.decide(true, *c, *m)
		default: // A subscription's message answers no command.
			return p.decide(true, Command{}, *m)
		}
	})
	l.relay(client, server, func(m *Message) Action {
		c := parseCommand(m)
		l.unanswered <- &c
		return p.decide(false, c, Message{})
	})
	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

func (l *link) relay(from, to net.Conn, decide func(*Message) Action) {
	defer l.close()
	reader := bufio.NewReader(from)
	for {
		var m Message
		if m.read(reader) != nil {
			return
		}
		switch decide(&m) {
		case HangUp:
			return
		case Swallow:
			_, _ = io.Copy(io.Discard, reader)
			return
		}
		if _, err := to.Write(m.Raw); err != nil {
			return
		}
	}
}
