package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

func TestCommandSaysWhatItDidOrWhatIsWrong(t *testing.T) {
	takeTurn(t, ordinary)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"good.yaml":      "\ufeffproviders:\r\n  strict: {url: 'http://127.0.0.1:1', omit_stream_options: true}\r\n",
		"bad.yaml":       "queues:\n  image:\n    concurency: 1\nmax_streams: many\n",
		"needs-llm.yaml": "models: {m: [{provider: llm}]}",
	} {
		kit.Write(t, filepath.Join(dir, name), text)
	}
	for _, c := range []struct {
		args, env string
		code      int
		says      string
	}{
		{"", "", 0, `(?s)Exit codes:.*Usage:.*serve .*submit .*queues .*version `},
		{"--help", "", 0, `(?s)Usage:.*config .*serve .*version `},
		{"serve --help", "", 0, `(?s)SLUICE_ADDR.*SLUICE_DATA`},
		{"version", "", 0, `^sluice \S+ go1\S+ \w+/\w+\n$`},
		{"--version", "", 0, `^sluice \S+ go1`},
		{"srve", "", 1, `(?s)unknown command "srve".*serve`},
		{"serve now", "", 1, `unknown command "now"`},
		{"serve --port 1", "", 1, `unknown flag: --port: see sluice serve --help`},
		{"serve", "SLUICE_CONFIG=bad.yaml", 1, `bad.yaml:3: queues.image.concurency`},
		{"serve", "SLUICE_DATA=good.yaml", 1, `SLUICE_DATA: .*good.yaml.*not a directory`},
		{"serve", "REDIS_CLUSTER=true", 1, `REDIS_CLUSTER.*REDIS_URL is not set`},
		{"config chek", "", 1, `unknown command "chek"`},
		{"keys craete", "", 1, `unknown command "craete": sluice keys has create, list, revoke`},
		{"tenant acme", "", 1, `unknown command "acme": sluice tenant has .*show`},
		{"completion bsh", "", 1, `unknown command "bsh"`},
		{"config check", "", 0, `no file to check`},
		{"config check", "SLUICE_CONFIG=good.yaml", 0, `^good.yaml and the environment are valid`},
		{"config check good.yaml", "SLUICE_CONFIG=bad.yaml", 0, `^good.yaml and`},
		{"config check good.yaml", "SLUICE_LEASE=soon", 1, `SLUICE_LEASE: must be a duration`},
		{"config check good.yaml", "REDIS_URL=redis://127.0.0.1:1/one", 1, `REDIS_URL: `},
		{"config check bad.yaml", "", 1, `^sluice: bad.yaml:3: queues.image.concurency: is not a known key.*\nbad.yaml:4: max_streams: must be a whole number`},
		{"config check needs-llm.yaml", "", 1, `needs-llm.yaml:1: .*LLM_URL is not set`},
		{"config check absent.yaml", "", 1, `absent.yaml: no such file`},
	} {
		command := exec.CommandContext(t.Context(), program("sluice"), strings.Fields(c.args)...)
		command.Dir, command.Env = dir, kit.Environment(strings.Fields(c.env)...)
		output, _ := command.CombinedOutput()
		if code := command.ProcessState.ExitCode(); code != c.code || !regexp.MustCompile(c.says).Match(output) {
			t.Errorf("%s sluice %s ended with %d, and said:\n%s", c.env, c.args, code, output)
		}
	}
	equal(t, "files in its folder", len(kit.Must(os.ReadDir(dir))), 3)
}

func TestOmitStreamOptionsInTheFileKeepsThemFromTheProvider(t *testing.T) {
	s := newSystem(t, setup{llm: "omit_stream_options: true"})
	a := s.start()
	a.done(a.submit(streamedChat("to the strict one")))
	a.done(a.submit(ask("to the other", job.Request{Queue: "backup"}, object{"stream": true})))
	equal(t, "stream_options for the strict one", bytes.Contains(s.llm.Calls()[0].Body, []byte("stream_options")), false)
	equal(t, "stream_options for the other", bytes.Contains(s.backup.Calls()[0].Body, []byte("stream_options")), true)
}
