package kit

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

// Serve runs handler on a loopback port until the test ends, and gives its URL.
func Serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}
