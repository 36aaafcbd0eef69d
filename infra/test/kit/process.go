package kit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Process is one running Sluice.
type Process struct {
	t       testing.TB
	Command *exec.Cmd
	logPath string
	exited  chan struct{}
}

var (
	greeting = regexp.MustCompile(`(?s)listening on (http://[\d.:]+).*curl .*\n`)
	// ownSettings are the variables by which a developer's shell could reach into a test.
	ownSettings = regexp.MustCompile(`^(SLUICE_|REDIS_|LLM_|RESULT_TTL|AWS_|OTEL_|(?i:https?_proxy))`)
)

// Environment is this process's without those, with dummy keys for AWS, and then more.
// It accepts a Redis that saves nothing, as the tests' servers do.
func Environment(more ...string) []string {
	return slices.Concat(slices.DeleteFunc(os.Environ(), ownSettings.MatchString), []string{
		"SLUICE_ADDR=127.0.0.1:0", "SLUICE_ACCEPT_LOSS=true",
		"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true",
	}, more)
}

// Spawn runs command in a process group of its own, as a terminal would, until the test ends.
func Spawn(t testing.TB, command *exec.Cmd, env ...string) *Process {
	t.Helper()
	p := &Process{t: t, Command: command, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	Check(t, err)
	defer log.Close()
	command.Stdout, command.Stderr, command.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	command.Env = Environment(env...)
	Check(t, command.Start())
	go func() {
		_ = command.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if lines := strings.SplitAfter(p.Log(), "\n"); t.Failed() {
			t.Logf("the end of the log of process %d:\n%s", command.Process.Pid, strings.Join(lines[max(0, len(lines)-20):], ""))
		}
	})
	return p
}

// Launch is Spawn for a server, and waits for its greeting.
func Launch(t testing.TB, command *exec.Cmd, env ...string) (*Process, Client) {
	t.Helper()
	p := Spawn(t, command, env...)
	// make run may have to compile first.
	Within(t, 5*Patience, "the greeting", func() bool { return !p.Alive() || greeting.MatchString(p.Log()) })
	if !p.Alive() {
		t.Fatal("the process ended")
	}
	return p, Client{T: t, URL: greeting.FindStringSubmatch(p.Log())[1]}
}

// Log is all that it has printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

// AwaitLog waits until it has printed text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(p.Log(), text) })
}

// Alive reports whether it has yet to end.
func (p *Process) Alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal goes to its whole group.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Alive() {
		_ = syscall.Kill(-p.Command.Process.Pid, signal)
	}
}

// Kill ends it with no warning.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Interrupt presses Ctrl-C, and waits for the process to end.
func (p *Process) Interrupt() {
	p.t.Helper()
	p.Signal(syscall.SIGINT)
	p.AwaitEnd()
}

// AwaitEnd waits for the process to end.
func (p *Process) AwaitEnd() {
	p.t.Helper()
	Receive(p.t, "the process to end", p.exited)
}
