package cdk

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/internal/streamed"
	"github.com/sluiceq/sluice/infra/test/kit"
)

// inTheDocs is the order of the columns in the table of profiles.
var inTheDocs = []Profile{Durable, MemoryDB, Replicated, Cheapest}

func TestDeployPageGivesTheStacksOwnValues(t *testing.T) {
	page := regexp.MustCompile(`(\d),(\d)`).ReplaceAllString(kit.Read("docs/guides/deploy.md"), "$1$2")
	var patterns []string
	for name, f := range functions {
		patterns = append(patterns, fmt.Sprintf("\\| `%s` \\| %v MB[^|]* \\| %v min \\|", name, f.memoryMB, f.secs/60))
	}
	for _, name := range openSettings {
		patterns = append(patterns, "\\| `settings` \\|.*`"+name+"`")
	}
	nodes := `\| Nodes `
	for _, profile := range inTheDocs {
		nodes += fmt.Sprintf("\\| %d `%s`[^|]*", profiles[profile].nodes, profiles[profile].nodeType)
	}
	patterns = append(patterns, nodes)
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(page) {
			t.Errorf("docs/guides/deploy.md has nothing like %s", pattern)
		}
	}

	var listed []streamed.Route
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]+) (/\\S*)` \\|").FindAllStringSubmatch(page, -1) {
		listed = append(listed, streamed.Route{Method: row[1], Path: row[2]})
	}
	if !slices.Equal(listed, streamed.Routes) {
		t.Errorf("docs/guides/deploy.md says that %v stream, want %v", listed, streamed.Routes)
	}
}

func TestCostTableIsWhatMakeDeployPrints(t *testing.T) {
	rows, totals := map[string]string{}, ""
	for _, profile := range inTheDocs {
		parts, total, err := Props{Profile: profile}.MonthlyCost()
		kit.Check(t, err)
		for _, part := range parts {
			rows[part.What] += fmt.Sprintf(" $%d |", part.Dollars)
		}
		totals += fmt.Sprintf(" **$%d** |", total)
	}
	rows["**A month, before use**"] = totals
	page := kit.Read("docs/guides/deploy.md")
	for what, cells := range rows {
		if row := "| " + what + " |" + cells; !strings.Contains(page, "\n"+row+"\n") {
			t.Errorf("docs/guides/deploy.md lacks the row %s", row)
		}
	}
	if got := len(regexp.MustCompile(`(?m)^\|[^|]+(\| \**\$\d+\** ){4}\|$`).FindAllString(page, -1)); got != len(rows) {
		t.Errorf("the table has %d rows of prices, want %d", got, len(rows))
	}
}

func TestCostCountsWhatTheStackHolds(t *testing.T) {
	tp, watched := stacks(t)[plain], 0
	for _, alarm := range tp.all("CloudWatch::Alarm") {
		watched += strings.Count(render(alarm.Properties), "MetricName=")
	}
	if watched != watchedMetrics || len(tp.all("SecretsManager::Secret")) != secrets {
		t.Errorf("its alarms read %d metrics, and it has %d secrets", watched, len(tp.all("SecretsManager::Secret")))
	}
}

func TestDeployPageAsksForANodeThatTheCDKSupports(t *testing.T) {
	folder := kit.Must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/aws/jsii-runtime-go").Output())
	runtime := kit.Must(os.ReadFile(filepath.Join(strings.TrimSpace(string(folder)), "internal/embedded/resources/bin/jsii-runtime.js")))
	version := regexp.MustCompile(`Node\.js (\d+) or later`).FindStringSubmatch(kit.Read("docs/guides/deploy.md"))[1]
	// By the day of the pinned CDK's release, so that the test does not fail with time alone.
	var cdk struct{ Time time.Time }
	kit.Check(t, json.Unmarshal(kit.Must(exec.Command("go", "list", "-m", "-json", "github.com/aws/aws-cdk-go/awscdk/v2").Output()), &cdk))
	end := regexp.MustCompile(`NodeRelease\(` + version + `,\{endOfLife:new Date\("([\d-]+)"`).FindSubmatch(runtime)
	if end == nil || cdk.Time.IsZero() || string(end[1]) < cdk.Time.Format(time.DateOnly) {
		t.Errorf("Node.js %s has its end of life at %q, and the CDK is of %v", version, end, cdk.Time)
	}
}
