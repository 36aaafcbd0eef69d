package api_test

import (
	"bytes"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
)

// replyLoser stands before Redis. Once armed, it lets one command run and hangs up in place of its reply.
type replyLoser struct {
	url   string
	armed atomic.Pointer[func(command []byte) bool]
}

func newReplyLoser(t *testing.T, redisURL string) *replyLoser {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	loser := &replyLoser{url: "redis://" + listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go loser.relay(client, strings.TrimPrefix(redisURL, "redis://"))
		}
	}()
	return loser
}

func (l *replyLoser) relay(client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	var chosen atomic.Pointer[func([]byte) bool]
	go func() {
		defer server.Close()
		pipeWhile(server, client, func(command []byte) bool {
			if chosen.Store(nil); l.matches(command) {
				chosen.Store(l.armed.Load())
			}
			return true
		})
	}()
	// An error, such as NOSCRIPT, means that the command did not run.
	pipeWhile(client, server, func(reply []byte) bool {
		return chosen.Load() == nil || reply[0] == '-' || !l.armed.CompareAndSwap(chosen.Load(), nil)
	})
}

func (l *replyLoser) matches(command []byte) bool {
	selects := l.armed.Load()
	return selects != nil && (*selects)(command)
}

func pipeWhile(to, from net.Conn, passes func([]byte) bool) {
	for buffer := make([]byte, 1<<20); ; {
		n, err := from.Read(buffer)
		if err != nil || !passes(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func TestDeleteSucceedsThoughRedissReplyIsLost(t *testing.T) {
	t.Parallel()
	var loser *replyLoser
	var settings config.Settings
	server := startKeyed(t, func(s *config.Settings) {
		loser = newReplyLoser(t, s.RedisURL)
		s.RedisURL = loser.url
		settings = *s
	})
	var key struct{ ID string }
	server.Do(http.MethodPost, "/v1/keys", `{"tenant":"a"}`).Want(http.StatusCreated).Into(&key)
	large := server.Submit(map[string]any{"kind": "echo", "delay": "1h", "input": strings.Repeat("x", 20_000)})
	file := storeFile(server.Client, "a")

	// Each argument is one that only the deleting command has.
	for path, argument := range map[string]string{"/v1/keys/" + key.ID: "hdel", "/v1/jobs/" + large.ID: "delete", "/v1/files/" + file.ID: file.ID} {
		loser.armed.Store(new(func(command []byte) bool { return bytes.Contains(command, []byte("\r\n"+argument+"\r\n")) }))
		server.Do(http.MethodDelete, path, nil).Want(http.StatusNoContent)
		if loser.armed.Load() != nil {
			t.Errorf("%s: no reply was lost", path)
		}
		server.Do(http.MethodDelete, path, nil).RefusedFor(http.StatusNotFound, "")
	}
	kit.Eventually(t, "no blob is left", func() bool { return dumpBlobs(t, settings) == nil })
}
