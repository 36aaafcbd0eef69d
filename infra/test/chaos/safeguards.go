package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// safeguard is a piece of the Lua that a build can leave out, to show that the checker notices.
type safeguard struct {
	file, text, without string
	prevents            breach
}

var safeguards = map[string]safeguard{
	"token-check": {
		file: "finish.lua", prevents: twoOutcomes,
		text:    "Slots.holder(ids[i], ticket)\n  local counted = job and (job.stage == 'admitted' or job.owner == OWNER)",
		without: "Record.load(ids[i])\n  local counted = job and (job.stage == 'admitted' or job.stage == 'running')",
	},
	"processing-sweep": {file: "sweep.lua", text: "\nreturn_unclaimed()\n", without: "\n", prevents: stuck},
}

// overlay writes the changed script into dir, and gives the flag that builds with it.
func (s safeguard) overlay(dir string) (flag string, err error) {
	original := kit.Path("shared/internal/store/queue/lua/" + s.file)
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if count := strings.Count(string(source), s.text); count != 1 {
		return "", fmt.Errorf("%s holds %q %d times, not once", s.file, s.text, count)
	}
	changed, list := filepath.Join(dir, "changed.lua"), filepath.Join(dir, "overlay.json")
	if err := os.WriteFile(changed, []byte(strings.Replace(string(source), s.text, s.without, 1)), 0o600); err != nil {
		return "", err
	}
	text, err := json.Marshal(map[string]any{"Replace": map[string]string{original: changed}})
	if err != nil {
		return "", err
	}
	return "-overlay=" + list, os.WriteFile(list, text, 0o600)
}
