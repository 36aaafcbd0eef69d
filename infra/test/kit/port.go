package kit

import (
	"net"
	"testing"
	"time"
)

// Port is a port that the system gives to nobody who asks for a free one.
// It refuses connections until a server binds it, and again once that has gone.
type Port struct {
	Addr, Number string
	ends         [2]net.Conn
}

// ReservePort picks a free port and holds it with an open connection, which does
// not hinder a server that sets SO_REUSEADDR, as Redis and Go programs do.
func ReservePort() (*Port, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer stopListening(listener)
	p := &Port{Addr: listener.Addr().String()}
	_, p.Number, _ = net.SplitHostPort(p.Addr)
	if p.ends[0], err = net.Dial("tcp", p.Addr); err != nil {
		return nil, err
	}
	if p.ends[1], err = listener.Accept(); err != nil {
		_ = p.ends[0].Close()
		return nil, err
	}
	return p, nil
}

// stopListening waits for a program that is being started just now, which has a copy of the socket for a moment.
func stopListening(listener net.Listener) {
	_ = listener.Close()
	for ; ; time.Sleep(time.Millisecond) {
		probe, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			return
		}
		_ = probe.Close()
	}
}

// Release gives the port back.
func (p *Port) Release() {
	for _, end := range p.ends {
		_ = end.Close()
	}
}

// HoldPort reserves a port for as long as the test lasts.
func HoldPort(t testing.TB) *Port {
	p := Must(ReservePort())
	t.Cleanup(p.Release)
	return p
}
