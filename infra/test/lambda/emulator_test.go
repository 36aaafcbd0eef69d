//go:build linux

// Package lambda runs the built functions under AWS's Lambda Runtime
// Interface Emulator, against a real Redis.
package lambda

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/internal/port"
	// A change to what the functions are built from must void go test's cache.
	_ "github.com/sluiceq/sluice/shared/app"
)

const (
	root     = "../../.."
	patience = 2 * time.Minute
)

var mains = map[string]string{"Api": "api", "Dispatcher": "dispatcher", "Worker": "worker", "CpuWorker": "worker", "Reaper": "reaper"}

var binaries string

func TestMain(m *testing.M) {
	binaries = must(os.MkdirTemp("", "sluice-lambda-"))
	defer os.RemoveAll(binaries)
	m.Run()
}

var build = sync.OnceValue(func() error {
	args := []string{"build", "-tags=lambda.norpc", "-ldflags=-s -w", "-o", binaries, "github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie", "../smoke"}
	for _, main := range []string{"api", "dispatcher", "worker", "reaper"} {
		must(os.Stat(filepath.Join(root, "functions", main, "main.go"))) // for go test's cache, too
		args = append(args, root+"/functions/"+main)
	}
	if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// sandbox is one emulator with one function in it. Like Lambda's execution
// environment, it takes one invocation at a time.
type sandbox struct {
	function            string
	invokes, runtimeAPI *port.Reserved
	dir                 string
	emulator            *exec.Cmd
	exited              chan struct{}
}

func startSandbox(function, dir string, env []string) (*sandbox, error) {
	// The script leaves the function's process id where kill can find it.
	script := fmt.Sprintf("echo $$ >pid; exec %q", filepath.Join(binaries, mains[function]))
	s := &sandbox{function: function, invokes: must(port.Reserve()), runtimeAPI: must(port.Reserve()), dir: dir, exited: make(chan struct{})}
	s.emulator = exec.Command(filepath.Join(binaries, "aws-lambda-rie"), "--log-level=error",
		"--runtime-interface-emulator-address="+s.invokes.Addr, "--runtime-api-address="+s.runtimeAPI.Addr, "/bin/sh", "-c", script, "bootstrap")
	s.emulator.Dir, s.emulator.Env = dir, env
	return s, s.start()
}

func (s *sandbox) start() error {
	log := must(os.Create(filepath.Join(s.dir, "log")))
	defer log.Close()
	s.emulator.Stdout, s.emulator.Stderr = log, log
	if err := s.emulator.Start(); err != nil {
		return err
	}
	go func() {
		_ = s.emulator.Wait()
		s.invokes.Release()
		s.runtimeAPI.Release()
		close(s.exited)
	}()
	for timeout := time.After(patience); !listens(s.invokes.Addr) || !listens(s.runtimeAPI.Addr); {
		select {
		case <-s.exited:
			return fmt.Errorf("the emulator exited: %s", s.log())
		case <-timeout:
			s.stop()
			return fmt.Errorf("the emulator does not listen: %s", s.log())
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func listens(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

func (s *sandbox) invoke(event []byte) ([]byte, error) {
	client := http.Client{Timeout: patience}
	response, err := client.Post("http://"+s.invokes.Addr+"/2015-03-31/functions/function/invocations", "application/json", bytes.NewReader(event))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	// The emulator reports a handler's error, or its timeout, under a 200.
	if err == nil && (response.StatusCode != http.StatusOK || bytes.HasPrefix(reply, []byte(`{"error`)) || bytes.HasPrefix(reply, []byte("Task timed out"))) {
		err = fmt.Errorf("%s failed: %s: %s", s.function, response.Status, reply)
	}
	return reply, err
}

// kill ends the function's process as running out of memory would.
func (s *sandbox) kill() error {
	pid := must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(filepath.Join(s.dir, "pid")))))))
	return syscall.Kill(pid, syscall.SIGKILL)
}

// stop has the emulator end the function and then itself.
func (s *sandbox) stop() {
	_ = s.emulator.Process.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(20 * time.Second):
		_ = s.emulator.Process.Kill()
		<-s.exited
	}
}

func (s *sandbox) log() string { return string(must(os.ReadFile(filepath.Join(s.dir, "log")))) }
