package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/lambdahost"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	remoteQueue, remoteKind = "remote", "remote.chat"
	remoteConcurrency       = 12
	// Together they have more slots than the queue.
	remoteWorkers, remoteSlots = 2, 8
	remoteLease                = 4 * lease
	workerStopped              = "worker stopped by SIGTERM"
)

// fleet is the Python workers, and the way by which they reach the api function.
type fleet struct {
	*run
	gateway *httptest.Server
	key     string
	// down refuses every call. losing hangs up on calls that have had their effect, and lost counts those.
	down, losing atomic.Bool
	calls, lost  atomic.Int64

	mu      sync.Mutex
	workers []*remoteWorker
	started int
}

type remoteWorker struct {
	*exec.Cmd
	name string
}

func (e *entry) isRemote() bool { return e.request.Kind == remoteKind || e.isAgent() }

func (r *run) startFleet() (*fleet, error) {
	f := &fleet{run: r}
	f.gateway = httptest.NewServer(f)
	var made struct{ Key string }
	r.must(r.whole, http.MethodPost, "/v1/keys", map[string]any{"role": "worker", "kinds": []string{remoteKind, agentKind, "llm.chat"}}, &made)
	f.key = made.Key
	for range remoteWorkers {
		worker, err := f.startWorker()
		if err != nil {
			return f, err
		}
		f.workers = append(f.workers, worker)
	}
	if !await(r.whole, patience, f.isDeclared) {
		return f, fmt.Errorf("no remote worker has declared %s", remoteKind)
	}
	return f, nil
}

func (f *fleet) isDeclared() bool {
	reply, err := f.stack.Client.Try(http.MethodGet, "/v1/kinds", nil)
	return err == nil && strings.Contains(string(reply.Body), remoteKind) && strings.Contains(string(reply.Body), agentKind)
}

func (f *fleet) startWorker() (*remoteWorker, error) {
	f.started++
	name := fmt.Sprint("remote-", f.started)
	command := kit.PythonWorker("infra/test/chaos/testdata/remote_tasks.py", f.gateway.URL, f.key,
		"--name", name, "--concurrency", strconv.Itoa(remoteSlots), "--wait", lease.String(), "--drain", "50ms")
	command.Env = append(command.Env, "WORKER_NAME="+name, "PROVIDER_URL="+f.provider.URL(), "CALL_TIMEOUT="+job.Duration(callTimeout).String())
	command.Stdout, command.Stderr = f.stack.Log, f.stack.Log
	return &remoteWorker{command, name}, command.Start()
}

func (w *remoteWorker) end(signal syscall.Signal) error {
	_ = w.Process.Signal(signal)
	return w.Wait()
}

// stop can be called again.
func (f *fleet) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, worker := range f.workers {
		if err := worker.end(syscall.SIGTERM); err != nil {
			f.mishap("%s: %v", worker.name, err)
		}
	}
	f.workers = nil
	f.gateway.Close()
}

func (f *fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch number := f.calls.Add(1); {
	case f.down.Load():
		http.Error(w, "", http.StatusServiceUnavailable)
	case f.losing.Load() && number%2 == 0:
		f.stack.ServeHTTP(httptest.NewRecorder(), r)
		f.lost.Add(1)
		panic(http.ErrAbortHandler)
	default:
		f.stack.ServeHTTP(w, r)
	}
}

func (f *fleet) faults() []fault {
	spell := func(on *atomic.Bool, length time.Duration, hits *atomic.Int64) func(context.Context, *run) bool {
		return func(ctx context.Context, _ *run) bool {
			before := hits.Load()
			on.Store(true)
			defer sleep(ctx, lease) // Two outages in a row would outlast a lease.
			defer on.Store(false)
			sleep(ctx, length)
			return hits.Load() > before
		}
	}
	return []fault{
		{"remote: the API is away for three leases", spell(&f.down, 3*lease, &f.calls)},
		{"remote: lose replies", spell(&f.losing, lease, &f.lost)},
		{"remote: kill a worker during a call", f.replace(workerKilled, func(_ context.Context, w *remoteWorker) syscall.Signal { return syscall.SIGKILL })},
		{"remote: stop a worker during a call", f.replace(workerStopped, func(_ context.Context, w *remoteWorker) syscall.Signal { return syscall.SIGTERM })},
		{"remote: kill its tasks' process", f.replace(workerKilled, func(ctx context.Context, w *remoteWorker) syscall.Signal {
			children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", w.Process.Pid))
			for child := range strings.FieldsSeq(string(children)) {
				_ = syscall.Kill(kit.Must(strconv.Atoi(child)), syscall.SIGKILL)
			}
			sleep(ctx, lease/2)
			return syscall.SIGTERM
		})},
		{"remote: freeze a worker past its lease", f.replace(workerFrozen, func(ctx context.Context, w *remoteWorker) syscall.Signal {
			_ = w.Process.Signal(syscall.SIGSTOP)
			sleep(ctx, remoteLease+lease)
			_ = w.Process.Signal(syscall.SIGCONT)
			sleep(ctx, lease/2)
			return syscall.SIGTERM
		})},
	}
}

// replace harms a worker in the middle of a call, ends it with the signal that harm gives, and starts another.
func (f *fleet) replace(what string, harm func(context.Context, *remoteWorker) syscall.Signal) func(context.Context, *run) bool {
	return func(ctx context.Context, r *run) bool {
		var name string
		if !r.setTrap(ctx, &trap{wanted: (*entry).isRemote, remote: true, sprung: func(caller lambdahost.Invocation, _ string) { name = caller.ID }}) {
			return false
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		for i, worker := range f.workers {
			if worker.name != name {
				continue
			}
			s := strike{fault: what, from: time.Now()}
			signal := harm(ctx, worker)
			if err := worker.end(signal); err != nil && signal != syscall.SIGKILL {
				r.mishap("%s: %v", name, err)
			}
			s.until = time.Now()
			r.noteStrike(lambdahost.Invocation{ID: name}, s)
			var err error
			if f.workers[i], err = f.startWorker(); err != nil {
				f.workers = slices.Delete(f.workers, i, i+1)
				r.giveUp(err)
			}
			return true
		}
		return false
	}
}
