package cdk

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/internal/streamed"
	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestDeployPageGivesTheStacksOwnValues(t *testing.T) {
	page := regexp.MustCompile(`(\d),(\d)`).ReplaceAllString(kit.Read("docs/deploy.md"), "$1$2")
	var patterns []string
	for name, f := range functions {
		patterns = append(patterns, fmt.Sprintf("\\| `%s` \\| %v MB[^|]* \\| %v min \\|", name, f.memoryMB, f.secs/60))
	}
	for _, name := range openSettings {
		patterns = append(patterns, "\\| `settings` \\|.*`"+name+"`")
	}
	patterns = append(patterns, fmt.Sprintf(`\| Nodes \|.*%s.*\|.*%s.*\|.*%s`,
		profiles[Cheapest].nodeType, profiles[Replicated].nodeType, profiles[Durable].nodeType))
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(page) {
			t.Errorf("docs/deploy.md has nothing like %s", pattern)
		}
	}

	var listed []streamed.Route
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]+) (/\\S*)` \\|").FindAllStringSubmatch(page, -1) {
		listed = append(listed, streamed.Route{Method: row[1], Path: row[2]})
	}
	if !slices.Equal(listed, streamed.Routes) {
		t.Errorf("docs/deploy.md says that %v stream, want %v", listed, streamed.Routes)
	}
}

func TestDeployPagesCostsAddUp(t *testing.T) {
	var sums [3]int
	for _, row := range regexp.MustCompile(`(?m)^\| ([^|]+) \| \**\$(\d+)\** \| \**\$(\d+)\** \| \**\$(\d+)\** \|$`).FindAllStringSubmatch(kit.Read("docs/deploy.md"), -1) {
		var dollars [3]int
		for i := range dollars {
			dollars[i], _ = strconv.Atoi(row[i+2])
		}
		if strings.HasPrefix(row[1], "**") {
			if dollars != sums {
				t.Errorf("the totals are %v, and the rows come to %v", dollars, sums)
			}
			return
		}
		for i := range sums {
			sums[i] += dollars[i]
		}
	}
	t.Error("docs/deploy.md has no row of totals")
}
