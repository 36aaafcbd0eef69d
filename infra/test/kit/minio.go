package kit

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// NeedsFrom is Needs for a program that Debian does not have. install is the command that gets it.
func NeedsFrom(t testing.TB, program, install string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("needs %s: %s", program, install)
	}
	return path
}

// MinIO is a real S3 server on a loopback port, with an empty bucket for the blobs. Unlike the fake, it checks signatures.
type MinIO struct{ URL, Bucket, AccessKey, SecretKey string }

// StartMinIO starts a server that stops with the test, or skips the test.
func StartMinIO(t testing.TB, moreBuckets ...string) MinIO {
	t.Helper()
	Slow(t)
	program := NeedsFrom(t, "minio", "micromamba install -c conda-forge minio-server")
	dir, port := t.TempDir(), HoldPort(t)
	m := MinIO{URL: "http://" + port.Addr, Bucket: "blobs", AccessKey: "test", SecretKey: "a-dummy-secret"}
	// A folder there is a bucket.
	for _, bucket := range append(moreBuckets, m.Bucket) {
		Check(t, os.MkdirAll(filepath.Join(dir, "data", bucket), 0o700))
	}
	log := Must(os.Create(filepath.Join(dir, "log")))
	defer log.Close()

	server := exec.Command(program, "server", "--address", port.Addr, "--certs-dir", filepath.Join(dir, "certs"), filepath.Join(dir, "data"))
	server.Stdout, server.Stderr = log, log
	server.Env = []string{
		"HOME=" + dir, "MINIO_ROOT_USER=" + m.AccessKey, "MINIO_ROOT_PASSWORD=" + m.SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
	}
	Check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		if _ = server.Wait(); t.Failed() {
			t.Logf("MinIO's log:\n%s", Must(os.ReadFile(log.Name())))
		}
	})
	Eventually(t, "MinIO is ready", func() bool {
		reply, err := Client{URL: m.URL}.Try(http.MethodGet, "/minio/health/cluster", nil)
		return err == nil && reply.Status == http.StatusOK
	})
	return m
}

// Client is the SDK's, with every right.
func (m MinIO) Client() *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &m.URL, UsePathStyle: true, Region: "us-east-1",
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: m.AccessKey, SecretAccessKey: m.SecretKey}, nil
		}),
	})
}

// Env points a Sluice process at the bucket.
func (m MinIO) Env() []string {
	return []string{
		"SLUICE_BUCKET=" + m.Bucket, "AWS_ENDPOINT_URL_S3=" + m.URL, "AWS_ACCESS_KEY_ID=" + m.AccessKey, "AWS_SECRET_ACCESS_KEY=" + m.SecretKey,
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}
