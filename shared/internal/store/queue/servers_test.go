//go:debug x509usefallbackroots=1
package queue

import (
	"context"
	"crypto/x509"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/platform/memredis"
	"github.com/sluiceq/sluice/shared/internal/store"
)

// The tests share one server of each sort, and each has a namespace of its own.
var servers = []struct {
	name  string
	start func(testing.TB) store.Options
}{
	{"plain", func(t testing.TB) store.Options { return store.Options{URL: kit.StartRedis(t).URL()} }},
	{"in_memory", startInMemory},
	{"tls_and_password", startSecure},
	{"cluster", startCluster},
}

var shared struct {
	sync.Mutex
	started  map[string]store.Options
	cleanups []func()
}

func TestMain(m *testing.M) {
	shared.started = map[string]store.Options{}
	m.Run()
	for _, cleanup := range slices.Backward(shared.cleanups) {
		cleanup()
	}
}

// outliving is a test whose resources last until all tests have ended.
type outliving struct{ testing.TB }

func (outliving) Cleanup(cleanup func()) { shared.cleanups = append(shared.cleanups, cleanup) }

func (t outliving) TempDir() string {
	dir, err := os.MkdirTemp("", "sluice-queue")
	kit.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func sharedServer(t testing.TB, name string, start func(testing.TB) store.Options) store.Options {
	shared.Lock()
	defer shared.Unlock()
	if _, running := shared.started[name]; !running {
		shared.started[name] = start(outliving{t})
	}
	return shared.started[name]
}

func startInMemory(t testing.TB) store.Options {
	server := kit.Must(memredis.Start())
	t.Cleanup(server.Close)
	return store.Options{URL: server.URL()}
}

func startSecure(t testing.TB) store.Options {
	const password = "p@ss word/#"
	secure, roots := kit.NewRedisTLS(t), x509.NewCertPool()
	kit.StartRedis(t, append(secure.Args, "--requirepass", password)...)
	roots.AddCert(secure.Certificate)
	x509.SetFallbackRoots(roots)
	return store.Options{URL: "rediss://" + secure.Addr, Password: func(context.Context) (string, error) { return password, nil }}
}

func startCluster(t testing.TB) store.Options {
	url := kit.StartRedis(t, kit.ClusterArgs(t)...).URL()
	kit.FormCluster(t, url)
	return store.Options{URL: url, Cluster: true}
}

// onEachServer runs a test on every sort of server, and checks the invariants after it.
func onEachServer(t *testing.T, test func(r *rig), queues ...Config) {
	t.Parallel()
	for _, server := range servers {
		t.Run(server.name, func(t *testing.T) {
			r := newRig(t, sharedServer(t, server.name, server.start), queues...)
			test(r)
			r.checkInvariants()
		})
	}
}
