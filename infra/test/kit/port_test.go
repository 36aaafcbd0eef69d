package kit

import (
	"errors"
	"net"
	"syscall"
	"testing"
)

// Ports that were only picked and closed would come up some thirty times here.
func TestReservedPortsGoToNobodyElse(t *testing.T) {
	reserved := map[string]bool{}
	for range 100 {
		reserved[HoldPort(t).Addr] = true
	}
	for range 2000 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Check(t, err)
		if listener.Close(); reserved[listener.Addr().String()] {
			t.Fatalf("%s was given out", listener.Addr())
		}
	}
}

func TestReservedPortRefusesBetweenItsServers(t *testing.T) {
	addr := HoldPort(t).Addr
	for range 2 {
		if _, err := net.Dial("tcp", addr); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("with no server, dialling gives %v", err)
		}
		listener, err := net.Listen("tcp", addr)
		Check(t, err)
		listener.Close()
	}
}
