package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// safeguard is some of the Lua that a build can leave out, to show that the checker notices.
type safeguard struct {
	edits    []edit
	prevents []breach
}

type edit struct{ file, text, without string }

var safeguards = map[string]safeguard{
	"token-check": {prevents: []breach{twoOutcomes}, edits: []edit{{
		"finish.lua",
		"Slots.holder(id, ticket)\n  local counted = job and (job.stage == 'admitted' or job.owner == OWNER)",
		"Record.load(id)\n  local counted = job and (job.stage == 'admitted' or job.stage == 'running')",
	}}},
	"processing-sweep": {prevents: []breach{stuck}, edits: []edit{{"sweep.lua", "\nreturn_unclaimed()\n", "\n"}}},
	"budget-rules": {prevents: []breach{overspent, mischarged}, edits: []edit{
		{"lib/budgets.lua", "if limited and hold_back(job, payers, most) then return false end", ""},
		{"lib/prices.lua", "(usage.prompt - cached)", "usage.prompt"},
	}},
	"circuit-rules": {prevents: []breach{overpaid, miscounted, heldOut, dearer}, edits: []edit{
		{"lib/circuit.lua", " or failure.usage then return end", " then return end"},
		{"lib/circuit.lua", "if tenants >= TENANTS_FOR_ALL and", "if"},
		{"lib/probes.lua", "if job or not due then return job end", "if true then return due and lanes[1] and jobs_at(lanes[1], 0)[1] end"},
		{"lib/fallback.lua", "Circuit.over(queue, holder).confirmed and", ""},
		{"lib/usage.lua", "if not job.tokens then return end", "if true then return end"},
	}},
}

// overlay writes the changed scripts into dir, and gives the flag that builds with them.
func (s safeguard) overlay(dir string) (flag string, err error) {
	replaced := map[string]string{}
	for _, e := range s.edits {
		original := kit.Path("shared/internal/store/queue/lua/" + e.file)
		source, err := os.ReadFile(cmp.Or(replaced[original], original))
		if err != nil {
			return "", err
		}
		if count := strings.Count(string(source), e.text); count != 1 {
			return "", fmt.Errorf("%s holds %q %d times, not once", e.file, e.text, count)
		}
		replaced[original] = filepath.Join(dir, filepath.Base(e.file))
		if err := os.WriteFile(replaced[original], []byte(strings.Replace(string(source), e.text, e.without, 1)), 0o600); err != nil {
			return "", err
		}
	}
	text, err := json.Marshal(map[string]any{"Replace": replaced})
	if err != nil {
		return "", err
	}
	list := filepath.Join(dir, "overlay.json")
	return "-overlay=" + list, os.WriteFile(list, text, 0o600)
}
