package promises

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestReleasedConfigurationFilesLoad(t *testing.T) {
	t.Parallel()
	files := 0
	for name, page := range upgradedPages(t) {
		for _, block := range kit.Blocks(page, "yaml") {
			if strings.HasPrefix(block, "scrape_configs:") { // This one is for Prometheus.
				continue
			}
			check := sluice(t, "config", "check", filepath.Join(writeFiles(t, map[string]string{"sluice.yaml": block}), "sluice.yaml"))
			check.Env = kit.Environment()
			if output, err := check.CombinedOutput(); err != nil {
				t.Errorf("%s: %s\n%s", name, output, block)
			}
			files++
		}
	}
	atLeast(t, 8, files, "configuration files")
}
