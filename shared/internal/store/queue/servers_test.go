//go:debug x509usefallbackroots=1
package queue

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/porttest"
	"github.com/sluiceq/sluice/shared/internal/redistest"
)

// The tests share one server of each sort, and each has a namespace of its own.
var servers = []struct {
	name  string
	start func(testing.TB) Options
}{
	{"plain", func(t testing.TB) Options { return Options{URL: redistest.Real(t).URL()} }},
	{"embedded", func(t testing.TB) Options { return Options{URL: redistest.Embedded(t)} }},
	{"tls_and_password", startSecure},
	{"cluster", startCluster},
}

var shared struct {
	sync.Mutex
	started  map[string]Options
	cleanups []func()
}

func TestMain(m *testing.M) {
	shared.started = map[string]Options{}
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
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func sharedServer(t testing.TB, name string, start func(testing.TB) Options) Options {
	shared.Lock()
	defer shared.Unlock()
	if _, running := shared.started[name]; !running {
		shared.started[name] = start(outliving{t})
	}
	return shared.started[name]
}

func startSecure(t testing.TB) Options {
	// httptest has a certificate for 127.0.0.1.
	holder := httptest.NewTLSServer(nil)
	holder.Close()
	key, err := x509.MarshalPKCS8PrivateKey(holder.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "server.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: holder.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	const password = "p@ss word/#"
	server := redistest.Real(t, "--port", "0", "--tls-port", "PORT", "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no", "--requirepass", password)
	roots := x509.NewCertPool()
	roots.AddCert(holder.Certificate())
	x509.SetFallbackRoots(roots)
	return Options{URL: "rediss://" + server.Addr, Password: func(context.Context) (string, error) { return password, nil }}
}

func startCluster(t testing.TB) Options {
	server := redistest.Real(t, "--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1", "--cluster-port", porttest.Reserve(t))
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	if err := client.Do(context.Background(), "CLUSTER", "ADDSLOTSRANGE", 0, 16383).Err(); err != nil {
		t.Fatal(err)
	}
	for !strings.Contains(client.ClusterInfo(context.Background()).Val(), "cluster_state:ok") {
		time.Sleep(20 * time.Millisecond)
	}
	return Options{URL: server.URL(), Cluster: true}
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
