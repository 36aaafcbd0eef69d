package kit

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"slices"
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

// LoopbackCertificate borrows httptest's, which is for 127.0.0.1 and is its own authority. text is PEM, with the key.
func LoopbackCertificate() (certificate tls.Certificate, text []byte) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	certificate = lender.TLS.Certificates[0]
	return certificate, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey))}),
	)
}

// NewRedisTLS has that certificate.
func NewRedisTLS(t testing.TB) RedisTLS {
	certificate, text := LoopbackCertificate()
	port, file := HoldPort(t), TempFile(t, "server.pem", text)
	return RedisTLS{Addr: port.Addr, Certificate: certificate.Leaf, File: file, Args: []string{
		"--tls-port", port.Number, "--tls-cert-file", file, "--tls-key-file", file, "--tls-ca-cert-file", file, "--tls-auth-clients", "no",
	}}
}
