// Package redistest gives a test a Redis of its own.
package redistest

import (
	"bufio"
	"cmp"
	"io"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/shared/internal/platform/memredis"
	"github.com/sluiceq/sluice/shared/internal/porttest"
)

// Server is a real Redis or Valkey on a loopback port. It stops with the test.
type Server struct {
	Addr string
	// Stop kills it sooner.
	Stop func()
}

// URL is a value for REDIS_URL.
func (s Server) URL() string { return "redis://" + s.Addr }

func program() string {
	redis, _ := exec.LookPath("redis-server")
	valkey, _ := exec.LookPath("valkey-server")
	return cmp.Or(redis, valkey)
}

// Any gives the URL of a real server where one is installed, and else of an embedded one.
func Any(t testing.TB) string {
	t.Helper()
	if program() == "" {
		return Embedded(t)
	}
	return Real(t).URL()
}

// Embedded gives the URL of the in-memory stand-in that `make run` uses.
func Embedded(t testing.TB) string {
	t.Helper()
	redis, err := memredis.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(redis.Close)
	return redis.URL()
}

// Real starts a server with the given arguments, or skips the test. In an
// argument, PORT stands for the server's port.
func Real(t testing.TB, args ...string) Server {
	t.Helper()
	if program() == "" {
		t.Skip("needs redis-server: apt-get install redis-server")
	}
	port := porttest.Reserve(t)
	command := exec.Command(program(), "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir())
	for _, arg := range args {
		command.Args = append(command.Args, strings.ReplaceAll(arg, "PORT", port))
	}
	output, err := command.StdoutPipe()
	if err = cmp.Or(err, command.Start()); err != nil {
		t.Fatal(err)
	}
	stop := sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	t.Cleanup(stop)
	var log string
	for lines := bufio.NewScanner(output); lines.Scan(); log += lines.Text() + "\n" {
		if strings.Contains(lines.Text(), "Ready to accept connections") {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return Server{Addr: "127.0.0.1:" + port, Stop: stop}
		}
	}
	t.Fatalf("the server did not start:\n%s", log)
	return Server{}
}
