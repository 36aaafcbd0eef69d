package queue

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/store/script"
)

func TestMistakeInAScriptIsNamedWithItsFileAndLine(t *testing.T) {
	dir := t.TempDir()
	kit.Check(t, os.CopyFS(dir, luaFiles))
	const head = "#!lua\nlocal Life = require('life')\nlocal Queues = require('queues')\nlocal Record = require('record')\nlocal job = Record.load(ARGV[2])\n"
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{})
		r.drain()
		for mistake, want := range map[string]string{
			"Life.move(job, 'running')":          `mistake.lua:6: cannot move from done to running`,
			"job.atempts = 1":                    "mistake.lua:6: there is no field atempts",
			"if job.hold_till then return end":   "mistake.lua:6: there is no field hold_till",
			"job.queue = 'other'":                "mistake.lua:6: there is no field queue",
			"Queues.load('q').pausde = true":     "mistake.lua:6: there is no field pausde",
			"Life.deadline({ due = 'no time' })": `lib/life.lua:\d+: `,
		} {
			r.must(os.WriteFile(filepath.Join(dir, "lua", "mistake.lua"), []byte(head+mistake+"\nreturn {}\n"), 0o600))
			_, err := r.run(background, script.New(os.DirFS(dir), "lua/mistake.lua"), id)
			// The embedded Redis gives the place in a traceback.
			place, message, _ := strings.Cut(want, " ")
			if err == nil || !regexp.MustCompile(place).MatchString(err.Error()) || !strings.Contains(err.Error(), message) {
				r.t.Errorf("%s gave %v, want %s", mistake, err, want)
			}
		}
		r.is(id, "done")
	})
}

// luacheck finds a library that is not required. This finds a name that the library lacks.
func TestEachNameThatALibraryIsAskedForIsOneOfItsOwn(t *testing.T) {
	t.Parallel()
	defines, uses := regexp.MustCompile(`(?m)^(?:function )?([A-Z][a-z]+\.\w+)(?:\(| =)`), regexp.MustCompile(`\b[A-Z][a-z]+\.\w+`)
	defined, used := map[string]bool{}, map[string]int{}
	for _, file := range append(kit.Must(fs.Glob(luaFiles, "lua/*.lua")), kit.Must(fs.Glob(luaFiles, "lua/lib/*.lua"))...) {
		for line := range strings.Lines(string(kit.Must(luaFiles.ReadFile(file)))) {
			code, _, _ := strings.Cut(line, "-- ")
			if match := defines.FindStringSubmatch(code); match != nil {
				defined[match[1]] = true
			}
			for _, name := range uses.FindAllString(code, -1) {
				used[name]++
			}
		}
	}
	for name, times := range used {
		if !defined[name] || times == 1 {
			t.Errorf("%s is used and not defined, or defined and not used", name)
		}
	}
	if len(used) < 100 {
		t.Errorf("only %d names were found", len(used))
	}
}
