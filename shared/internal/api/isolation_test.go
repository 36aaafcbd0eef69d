package api_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

var isolationRows = map[string]func(*testing.T, world){}

// isolate adds a route's row: it shows that w.stranger cannot reach what w.owner has.
func isolate(pattern string, row func(*testing.T, world)) {
	if isolationRows[pattern] != nil {
		panic("two isolation rows for " + pattern)
	}
	isolationRows[pattern] = row
}

func forbiddenToTenants(method, path string) func(*testing.T, world) {
	return func(t *testing.T, w world) {
		w.stranger.Do(method, path, nil).RefusedFor(http.StatusForbidden, "")
	}
}

type documentedOperation struct {
	Roles []string `json:"x-roles"`
}

// documentedOperations reads /openapi.json, by pattern.
func documentedOperations(client kit.Client) map[string]documentedOperation {
	var document struct {
		Paths map[string]map[string]documentedOperation
	}
	client.Do(http.MethodGet, "/openapi.json", nil).Want(http.StatusOK).Into(&document)
	operations := map[string]documentedOperation{}
	for path, methods := range document.Paths {
		for method, operation := range methods {
			operations[strings.ToUpper(method)+" "+path] = operation
		}
	}
	return operations
}

func TestTenantsAreIsolatedOnEveryRoute(t *testing.T) {
	t.Parallel()
	server := startKeyed(t, nil)
	operations := documentedOperations(server.Client)
	for pattern := range isolationRows {
		if _, exists := operations[pattern]; !exists {
			t.Errorf("there is a row for %s, which is not in /openapi.json", pattern)
		}
	}
	for _, pattern := range slices.Sorted(maps.Keys(operations)) {
		t.Run(pattern, func(t *testing.T) {
			t.Parallel()
			row := isolationRows[pattern]
			if row == nil {
				t.Fatalf("no row: call isolate(%q, …) in a test file", pattern)
			}
			row(t, newWorld(t, server))
		})
	}
}
