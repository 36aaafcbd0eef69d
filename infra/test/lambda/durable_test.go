//go:build linux

package lambda

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/internal/port"
)

// loopbackCertificate writes httptest's certificate, which is its own authority, and its key.
func loopbackCertificate(t *testing.T) (certFile, keyFile string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	write := func(kind string, content []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	return write("CERTIFICATE", server.Certificate().Raw), write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)))
}

func sparePort(t *testing.T) string {
	reserved := must(port.Reserve())
	t.Cleanup(reserved.Release)
	return reserved.Number
}

func TestDurableProfilesSettingsReachAClusterOverTLS(t *testing.T) {
	t.Parallel()
	cert, key := loopbackCertificate(t)
	tlsPort := sparePort(t)
	server := likeElastiCache(t, "--tls-port", tlsPort, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert, "--tls-auth-clients", "no",
		"--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-port", sparePort(t), "--cluster-announce-ip", "127.0.0.1")
	admin := redis.NewClient(&redis.Options{Addr: server.Addr(), Password: redisPassword})
	defer admin.Close()
	must(admin.Do(t.Context(), "CLUSTER", "ADDSLOTSRANGE", 0, 16383).Result())
	eventually(t, "the cluster is up", func() bool { return strings.Contains(admin.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })

	c := deployed(t, map[string]string{"REDIS_URL": "rediss://127.0.0.1:" + tlsPort, "REDIS_CLUSTER": "true", "SSL_CERT_FILE": cert})
	api := c.gateway()
	var j job
	call(t, http.MethodPost, api+"/v1/jobs", `{"kind":"echo","input":{}}`, http.StatusAccepted, &j)
	finished(t, api, j.ID)
	call(t, http.MethodGet, api+"/healthz", "", http.StatusOK, &struct{}{})
	if c.invoke("Reaper", "{}", &struct{}{}); !strings.Contains(c.sandboxesOf("Reaper")[0].log(), "RedisMemoryPercent") {
		t.Error("the reaper does not report the primary's memory")
	}
}
