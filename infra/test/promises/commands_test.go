package promises

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

var (
	// makeTarget finds those that make help lists, and those that sam build calls.
	makeTarget  = regexp.MustCompile(`(?m)^([a-z-]+):.*## |^(build-\w+):`)
	makeSetting = regexp.MustCompile(`\bmake ([a-z-]+)((?: [A-Z_]+=(?:"[^"]*"|[^\s` + "`" + `]+))+)`)
	assignment  = regexp.MustCompile(`([A-Z_]+)=("[^"]*"|\S+)`)
	pathInTree  = regexp.MustCompile(`(?m)(?:^|[ ` + "`" + `])(\./(?:infra|shared|functions)/[\w/]+|events/[\w-]+\.json)`)
)

// recipe gives the commands that make would run, since most need AWS or take minutes.
func recipe(t *testing.T, args ...string) string {
	t.Helper()
	command := exec.Command(kit.Needs(t, "make", "make"), append([]string{"--dry-run"}, args...)...)
	command.Dir = kit.Path(".")
	output, err := command.CombinedOutput()
	if err != nil {
		t.Errorf("make %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

func wantPaths(t *testing.T, where, text string) (found int) {
	t.Helper()
	for _, path := range pathInTree.FindAllStringSubmatch(text, -1) {
		if _, err := os.Stat(kit.Path(path[1])); err != nil {
			t.Errorf("%s names %s, which is gone", where, path[1])
		}
		found++
	}
	return found
}

func TestReleasedMakeTargetsRemain(t *testing.T) {
	t.Parallel()
	makefiles, targets := string(kit.Must(os.ReadFile(releasedPath(t, "Makefile")))), 0
	for _, include := range regexp.MustCompile(`(?m)^include (.+)`).FindAllStringSubmatch(makefiles, -1) {
		makefiles += string(kit.Must(os.ReadFile(releasedPath(t, filepath.FromSlash(include[1])))))
	}
	for _, match := range makeTarget.FindAllStringSubmatch(makefiles, -1) {
		target := match[1] + match[2]
		commands := recipe(t, target)
		if strings.Contains(commands, "Nothing to be done") {
			t.Errorf("make %s does nothing", target)
		}
		wantPaths(t, "make "+target, commands)
		targets++
	}
	atLeast(t, 15, targets, "make targets")
}

func TestReleasedCommandsFindTheirVariablesAndPaths(t *testing.T) {
	t.Parallel()
	variables, paths := 0, 0
	for name, page := range upgradedPages(t) {
		for _, command := range makeSetting.FindAllStringSubmatch(page, -1) {
			for _, variable := range assignment.FindAllStringSubmatch(command[2], -1) {
				if !strings.Contains(recipe(t, command[1], variable[1]+"=the-value"), "the-value") {
					t.Errorf("%s: %s has no effect in %s", name, variable[1], command[0])
				}
				variables++
			}
		}
		paths += wantPaths(t, name, page)
	}
	atLeast(t, 4, variables, "make variables")
	atLeast(t, 15, paths, "paths")
}
