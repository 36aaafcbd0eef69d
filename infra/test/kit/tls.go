package kit

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

// RedisTLS is a second port for a Redis, which speaks TLS.
type RedisTLS struct {
	Addr string
	// Args are for StartRedis.
	Args []string
	// Certificate is its own authority. File holds it and its key.
	Certificate *x509.Certificate
	File        string
}

// NewRedisTLS borrows httptest's certificate, which is for 127.0.0.1.
func NewRedisTLS(t testing.TB) RedisTLS {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	port, file := HoldPort(t), filepath.Join(t.TempDir(), "server.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey))})
	Check(t, os.WriteFile(file, append(certificate, key...), 0o600))
	return RedisTLS{Addr: port.Addr, Certificate: lender.Certificate(), File: file, Args: []string{
		"--tls-port", port.Number, "--tls-cert-file", file, "--tls-key-file", file, "--tls-ca-cert-file", file, "--tls-auth-clients", "no",
	}}
}
