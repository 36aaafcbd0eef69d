//go:build linux

package lambda

import (
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/internal/streamed"
	"github.com/sluiceq/sluice/infra/test/kit"
)

func streamedRoutesMatchOpenAPI(t *testing.T, api kit.Client) {
	var spec struct {
		Paths map[string]map[string]struct {
			Responses map[string]struct{ Content map[string]any }
		}
	}
	api.Get("/openapi.json", &spec)
	for _, route := range streamed.Routes {
		if _, exists := spec.Paths[route.Path][strings.ToLower(route.Method)]; !exists {
			t.Errorf("the stack streams %v, which the API does not have", route)
		}
	}
	inPieces := 0
	for path, operations := range spec.Paths {
		for method, operation := range operations {
			for media := range maps.Keys(operation.Responses["200"].Content) {
				if media != "text/event-stream" && media != "application/x-ndjson" {
					continue
				}
				inPieces++
				if route := (streamed.Route{Method: strings.ToUpper(method), Path: path}); !slices.Contains(streamed.Routes, route) {
					t.Errorf("%v answers %s, and the stack buffers it", route, media)
				}
			}
		}
	}
	if inPieces == 0 {
		t.Error("/openapi.json names no reply that comes in pieces")
	}
}

// reference finds what a page or a script makes a browser load.
var reference = regexp.MustCompile(`(?:<script[^>]* src=|<link[^>]* href=|(?m:^import [^;]*?))["']([^"'#]+)["']`)

func dashboardLoadsBelowTheStage(t *testing.T, api kit.Client) {
	for _, start := range []string{"/ui", "/ui/"} {
		pending, seen := []*url.URL{kit.Must(url.Parse(api.URL + start))}, map[string]bool{}
		for ; len(pending) > 0; pending = pending[1:] {
			response, err := http.Get(pending[0].String())
			kit.Check(t, err)
			content := kit.Must(io.ReadAll(response.Body))
			response.Body.Close()
			if response.StatusCode != http.StatusOK {
				t.Fatalf("%s: %s", pending[0], response.Status)
			}
			for _, match := range reference.FindAllSubmatch(content, -1) {
				next := kit.Must(response.Request.URL.Parse(string(match[1])))
				if next.Scheme != "data" && !seen[next.String()] {
					pending, seen[next.String()] = append(pending, next), true
				}
			}
		}
		if len(seen) < 2 {
			t.Errorf("%s loads only %v", start, seen)
		}
	}
}
