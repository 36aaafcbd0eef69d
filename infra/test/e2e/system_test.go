package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
	// providers is one more line under that key, and config more of the file, after the models.
	providers, config string
	lease             time.Duration
	redisArgs         []string
	// proxied puts a faultproxy between the processes and Redis.
	proxied bool
	// program is "sluice" unless it is "puppet".
	program string
}

// system is what the processes of one test share.
type system struct {
	t            *testing.T
	server       *kit.Redis
	redis        *redis.Client
	proxy        *faultproxy.Proxy
	llm, backup  *fakeprovider.Server
	data, config string
	program      string
	env          []string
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
	s.config = filepath.Join(t.TempDir(), "sluice.yaml")
	kit.Check(t, os.WriteFile(s.config, fmt.Appendf(nil, `
providers:
  llm: {url: %q, %s}
  backup: {url: %q}
  %s
models:
  routed:
    - {provider: llm, model: first, %s}
    - {provider: backup, model: second}
%s
`, s.llm.URL(), with.llm, s.backup.URL(), with.providers, with.firstStep, with.config), 0o600))
	s.env = []string{"REDIS_URL=" + redisURL, "SLUICE_CONFIG=" + s.config, "SLUICE_DATA=" + s.data}
	if with.lease != 0 {
		s.env = append(s.env, "SLUICE_LEASE="+with.lease.String())
	}
	return s
}

// starting keeps dozens of processes from starting in the same instant, and starving each other.
var starting = make(chan struct{}, 2)

func (s *system) start(env ...string) *process {
	s.t.Helper()
	return s.startAfter(func() {}, env...)
}

// startAfter calls prepare once it is this process's turn, for a file that has times in it.
func (s *system) startAfter(prepare func(), env ...string) *process {
	s.t.Helper()
	starting <- struct{}{}
	defer func() { <-starting }()
	prepare()
	return launch(s.t, exec.Command(program(s.program), "serve"), slices.Concat(s.env, env)...)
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
	*kit.Process
}

func launch(t *testing.T, command *exec.Cmd, env ...string) *process {
	t.Helper()
	p, api := kit.Launch(t, command, env...)
	api.Patient = true
	return &process{client{api}, p}
}
