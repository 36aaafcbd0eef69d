package promises

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// edit is an upgrade step, as it changes the text of the released docs.
type edit struct{ old, new string }

// breaks is all that may differ from the release, by the heading in the changelog
// that gives the upgrade step. The examples run with the edits made, which shows
// that the steps work. openAPI holds oasdiff's findings as "ID METHOD PATH".
var breaks = map[string]struct {
	edits   []edit
	openAPI []string
}{
	"An admin key has at least 16 characters": {edits: []edit{{"local-admin-key", "local-admin-key-1234"}}},
	"Revoking a key stops its schedules, streams and `events_url` links": {openAPI: []string{
		"response-property-became-optional GET /v1/schedules",
		"response-property-became-optional GET /v1/schedules/{name}",
		"response-property-became-optional PUT /v1/schedules/{name}",
	}},
	"A key's role can be `monitor` or `worker`": {openAPI: []string{
		"response-property-enum-value-added GET /v1/keys",
		"response-property-enum-value-added POST /v1/keys",
		"response-property-enum-value-added GET /v1/me",
	}},
	"A job can wait with `no_worker`": {openAPI: []string{
		"response-property-enum-value-added GET /v1/jobs",
		"response-property-enum-value-added POST /v1/jobs",
		"response-property-enum-value-added GET /v1/jobs/{id}",
		"response-property-enum-value-added POST /v1/jobs/{id}/cancel",
		"response-property-enum-value-added POST /v1/jobs/{id}/retry",
		"response-property-enum-value-added GET /v1/queues",
		"response-property-enum-value-added GET /v1/queues/{name}",
		"response-property-enum-value-added PATCH /v1/queues/{name}",
	}},
	"Test and benchmark packages have moved": {edits: []edit{
		{"./infra/bench", "./infra/test/bench"},
		{"./infra/chaos", "./infra/test/chaos"},
		{"./infra/e2e", "./infra/test/e2e"},
		{"./shared/internal/queue", "./shared/internal/store/queue"},
	}},
}

// upgradedPages is releasedPages after every upgrade step.
func upgradedPages(t *testing.T) map[string]string {
	t.Helper()
	pages := releasedPages(t)
	for _, heading := range slices.Sorted(maps.Keys(breaks)) {
		for _, e := range breaks[heading].edits {
			for name, text := range pages {
				pages[name] = strings.ReplaceAll(text, e.old, e.new)
			}
		}
	}
	return pages
}

func TestChangelogGivesTheStepForEachBreak(t *testing.T) {
	t.Parallel()
	docs := strings.Join(slices.Collect(maps.Values(releasedPages(t))), "\n")
	for heading, b := range breaks {
		_, section, _ := strings.Cut(kit.Read("docs/changelog.md"), "\n### "+heading+"\n")
		if section, _, _ = strings.Cut(section, "\n#"); !strings.Contains(section, "**To upgrade:**") {
			t.Errorf("the changelog has no upgrade step under %q", heading)
		}
		for _, e := range b.edits {
			if !strings.Contains(docs, e.old) {
				t.Errorf("the released docs do not show %q", e.old)
			}
			if !strings.Contains(section, e.new) {
				t.Errorf("the changelog does not show %q under %q", e.new, heading)
			}
		}
	}
}
