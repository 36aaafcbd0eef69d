package promises

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func openAPIOf(t *testing.T, server *exec.Cmd) string {
	_, api := kit.Launch(t, server, "SLUICE_DATA="+t.TempDir())
	return string(api.Do(http.MethodGet, "/openapi.json", nil).Want(http.StatusOK).Body)
}

// names lists what a generated client takes its types and methods from, which oasdiff lets change.
func names(t *testing.T, document string) map[string]bool {
	parsed := kit.Decode[struct {
		Paths      map[string]map[string]struct{ OperationID string }
		Components struct{ Schemas map[string]any }
	}](t, []byte(document))
	found := map[string]bool{}
	for schema := range parsed.Components.Schemas {
		found["schema "+schema] = true
	}
	for path, operations := range parsed.Paths {
		for method, operation := range operations {
			found["operation "+operation.OperationID+" "+strings.ToUpper(method)+" "+path] = true
		}
	}
	return found
}

func TestOpenAPIDocumentHasNoBreak(t *testing.T) {
	t.Parallel()
	released, current := openAPIOf(t, releasedServer(t)), openAPIOf(t, sluice(t, "serve"))
	oasdiff, err := exec.LookPath("oasdiff")
	if err != nil {
		t.Skip("needs oasdiff: go install github.com/oasdiff/oasdiff@latest")
	}
	compare := exec.Command(oasdiff, "breaking", "--format", "json", "--allow-external-refs=false", "released.json", "current.json")
	compare.Dir = writeFiles(t, map[string]string{"released.json": released, "current.json": current})
	compare.Env = kit.Environment("OASDIFF_NO_TELEMETRY=1")
	output, err := compare.CombinedOutput()
	if err != nil {
		t.Fatalf("oasdiff: %v\n%s", err, output)
	}

	found := map[string]string{}
	for _, change := range kit.Decode[[]struct{ ID, Operation, Path, Text string }](t, output) {
		found[change.ID+" "+change.Operation+" "+change.Path] += change.Text + "; "
	}
	before, now := names(t, released), names(t, current)
	atLeast(t, 50, len(before), "schemas and operations")
	for name := range before {
		if !now[name] {
			found[name] = "is gone"
		}
	}
	for heading, b := range breaks {
		for _, excused := range b.openAPI {
			if found[excused] == "" {
				t.Errorf("%q excuses %q, which is no break", heading, excused)
			}
			delete(found, excused)
		}
	}
	for name, text := range found {
		t.Errorf("%s: %s", name, text)
	}
}
