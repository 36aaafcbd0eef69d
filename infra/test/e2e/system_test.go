package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/infra/test/kit/faultproxy"
)

// shortLease is for tests that wait for leases but do not depend on the default.
const shortLease = 5 * time.Second

// setup describes a system. It always has the providers llm and backup, and the
// model "routed", which tries them in that order. Any other model goes to llm.
type setup struct {
	load   load
	behave fakeprovider.Behaviour
	// llm and firstStep are more keys, in YAML's flow style, for that provider and for its step of the route.
	llm, firstStep string
	// config is more of the configuration file.
	config    string
	lease     time.Duration
	redisArgs []string
	// proxied puts a faultproxy between the processes and Redis.
	proxied bool
	// program is "sluice" unless it is "puppet".
	program string
}

// system is what the processes of one test share.
type system struct {
	t           *testing.T
	server      *kit.Redis
	redis       *redis.Client
	proxy       *faultproxy.Proxy
	llm, backup *fakeprovider.Server
	data        string
	program     string
	env         []string
}

// newSystem makes t parallel. No process runs yet.
func newSystem(t *testing.T, with setup) *system {
	t.Helper()
	takeTurn(t, with.load)
	s := &system{t: t, server: kit.StartRedis(t, with.redisArgs...), data: t.TempDir(), program: cmp.Or(with.program, "sluice")}
	s.redis = kit.Connect(t, s.server.URL())
	s.llm, s.backup = fakeprovider.ForTest(t, with.behave), fakeprovider.ForTest(t, nil)
	redisURL := s.server.URL()
	if with.proxied {
		s.proxy = faultproxy.ForTest(t, s.server.Addr())
		redisURL = s.proxy.URL()
	}
	config := filepath.Join(t.TempDir(), "sluice.yaml")
	kit.Check(t, os.WriteFile(config, fmt.Appendf(nil, `
providers:
  llm: {url: %q, %s}
  backup: {url: %q}
models:
  routed:
    - {provider: llm, model: first, %s}
    - {provider: backup, model: second}
%s
`, s.llm.URL(), with.llm, s.backup.URL(), with.firstStep, with.config), 0o600))
	s.env = []string{"REDIS_URL=" + redisURL, "SLUICE_CONFIG=" + config, "SLUICE_DATA=" + s.data}
	if with.lease != 0 {
		s.env = append(s.env, "SLUICE_LEASE="+with.lease.String())
	}
	return s
}

// starting keeps dozens of processes from starting in the same instant, and starving each other.
var starting = make(chan struct{}, 2)

func (s *system) start(env ...string) *process {
	s.t.Helper()
	starting <- struct{}{}
	defer func() { <-starting }()
	return launch(s.t, exec.Command(program(s.program)), slices.Concat(s.env, env)...)
}

func (s *system) startTwo(env ...string) (a, b *process) {
	s.t.Helper()
	return s.start(env...), s.start(env...)
}

// called waits for the provider llm's nth call with a prompt.
func (s *system) called(prompt string, n int) fakeprovider.Call {
	s.t.Helper()
	kit.Eventually(s.t, fmt.Sprintf("call %d of %q", n, prompt), func() bool { return len(s.llm.CallsFor(prompt)) >= n })
	return s.llm.CallsFor(prompt)[n-1]
}

func (s *system) awaitCalls(n int) {
	s.t.Helper()
	kit.Eventually(s.t, fmt.Sprint(n, " calls"), func() bool { return s.llm.Count() >= n })
}

func (s *system) awaitActive(n int) {
	s.t.Helper()
	kit.Eventually(s.t, fmt.Sprint(n, " calls in flight"), func() bool { return s.llm.Active() == n })
}

// process is one running Sluice, and a client of its API.
type process struct {
	client
	command *exec.Cmd
	logPath string
	exited  chan struct{}
}

var (
	greeting = regexp.MustCompile(`(?s)listening on (http://[\d.:]+).*curl .*\n`)
	// ownSettings are the variables by which a developer's shell could reach into a test.
	ownSettings = regexp.MustCompile(`^(SLUICE_|REDIS_|LLM_|RESULT_TTL|AWS_|(?i:https?_proxy))`)
)

// launch runs command in a process group of its own, as a terminal would, and waits for its greeting.
func launch(t *testing.T, command *exec.Cmd, env ...string) *process {
	t.Helper()
	p := &process{command: command, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	kit.Check(t, err)
	defer log.Close()
	command.Stdout, command.Stderr, command.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	command.Env = slices.Concat(slices.DeleteFunc(os.Environ(), ownSettings.MatchString), []string{
		"SLUICE_ADDR=127.0.0.1:0", "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true",
	}, env)
	kit.Check(t, command.Start())
	go func() {
		_ = command.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if lines := strings.SplitAfter(p.log(), "\n"); t.Failed() {
			t.Logf("the end of the log of %s:\n%s", p.URL, strings.Join(lines[max(0, len(lines)-20):], ""))
		}
	})
	// make run may have to compile first.
	kit.Within(t, 5*kit.Patience, "the greeting", func() bool { return !p.alive() || greeting.MatchString(p.log()) })
	if !p.alive() {
		t.Fatal("the process ended")
	}
	p.client = client{kit.Client{T: t, URL: greeting.FindStringSubmatch(p.log())[1]}}
	return p
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func (p *process) awaitLog(text string) {
	p.T.Helper()
	kit.Eventually(p.T, fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(p.log(), text) })
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) signal(signal syscall.Signal) {
	if p.alive() {
		_ = syscall.Kill(-p.command.Process.Pid, signal)
	}
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// interrupt presses Ctrl-C, and waits for the process to end.
func (p *process) interrupt() {
	p.T.Helper()
	p.signal(syscall.SIGINT)
	kit.Receive(p.T, "the process to end", p.exited)
}
