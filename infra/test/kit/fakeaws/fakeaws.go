// Package fakeaws points a test binary's AWS clients at a fake on loopback.
package fakeaws

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

// Main is a TestMain that serves one service, such as "S3", from handler. The
// SDK's settings are loaded once per process, so a single test cannot do this.
func Main(m *testing.M, service string, handler http.Handler) {
	server := httptest.NewServer(handler)
	defer server.Close()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_" + service: server.URL,
		"AWS_REGION":                  "us-east-1",
		"AWS_ACCESS_KEY_ID":           "test",
		"AWS_SECRET_ACCESS_KEY":       "test",
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		// A setting of the user's that must not bring retries back.
		"AWS_MAX_ATTEMPTS": "2",
	} {
		os.Setenv(name, value)
	}
	m.Run()
}
