// Package manual_test holds the README and the docs to what they point at.
package manual_test

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`(?:\]\(|src=")([^):#"]*)(?:#([^)]*))?[)"]`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// pages names the README and every page of the docs.
func pages() []string {
	names := []string{"README.md"}
	for _, pattern := range []string{"docs/*.md", "docs/*/*.md"} {
		for _, file := range kit.Must(filepath.Glob(kit.Path(pattern))) {
			names = append(names, kit.Must(filepath.Rel(kit.Path(""), file)))
		}
	}
	return names
}

func prose(page string) string { return codeBlock.ReplaceAllString(kit.Read(page), "") }

// anchors gives a page's headings as GitHub spells them in a link.
func anchors(page string) (names []string) {
	for _, found := range heading.FindAllStringSubmatch(prose(page), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return names
}

func TestEveryLinkLeadsToAFileAndAHeading(t *testing.T) {
	for _, page := range pages() {
		for _, found := range link.FindAllStringSubmatch(prose(page), -1) {
			target, anchor := page, found[2]
			if found[1] != "" {
				target = path.Join(path.Dir(page), found[1])
			}
			if _, err := os.Stat(kit.Path(target)); err != nil {
				t.Errorf("%s links to %s, which is not there", page, target)
			} else if anchor != "" && !slices.Contains(anchors(target), anchor) {
				t.Errorf("%s links to #%s, which %s lacks", page, anchor, target)
			}
		}
	}
}

func TestTheReadmeLeadsToEveryPage(t *testing.T) {
	readme := kit.Read("README.md")
	for _, page := range pages()[1:] {
		if !strings.Contains(readme, "]("+page) {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}
