//go:build linux && !race

package ui_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// It is not parallel, so that the two runs do not starve each other.
func TestSameTestsPassOnLambda(t *testing.T) {
	kit.Browser(t)
	kit.Needs(t, "redis-server", "redis-server")
	shared := sharedByDeployments{Binaries: t.TempDir(), MinIO: kit.StartMinIO(t)}
	kit.Check(t, kit.Build(shared.Binaries, "-tags=lambda.norpc", kit.Functions))

	tests := exec.CommandContext(t.Context(), kit.Must(os.Executable()), "-test.v", "-test.parallel=4", "-test.timeout=15m", "-test.skip="+t.Name(), "-lambda="+string(kit.Encode(shared)))
	output, err := tests.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	// These two show that what comes from the bucket gets past the page's policy.
	for _, name := range []string{"TestTrialJobsShowStreamingTextAndPictures", "TestDownloadHoldsEveryLineOrIsNotMade"} {
		if !strings.Contains(string(output), "--- PASS: "+name) {
			t.Errorf("%s did not run there", name)
		}
	}
	for _, skipped := range regexp.MustCompile(`--- SKIP: (\w+)`).FindAllSubmatch(output, -1) {
		t.Logf("%s cannot run there: it has Go kinds, or a server of its own", skipped[1])
	}
}
