package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestDocumentedGoIsTakenFromTheExample(t *testing.T) {
	example := kit.Read("shared/examples/words/main.go") + kit.Read("shared/examples/words/main_test.go")
	for _, block := range append(kit.Blocks(kit.Read("docs/guides/go.md"), "go"), kit.Blocks(kit.Read("docs/guides/writing-a-kind.md"), "go")[0]) {
		if !strings.Contains(example, block) {
			t.Errorf("shared/examples/words lacks\n%s", block)
		}
	}
}

func TestDocumentedGoProgramServesWorksAndCalls(t *testing.T) {
	s, module := newSystem(t, setup{load: heavy}), t.TempDir()
	kit.Check(t, os.CopyFS(module, os.DirFS(kit.Path("shared/examples/words"))))
	version := regexp.MustCompile(`(?m)^go .*\n`).FindString(kit.Read("go.mod"))
	kit.Write(t, filepath.Join(module, "go.mod"), "module example.com/words\n"+version)
	kit.Write(t, filepath.Join(module, "go.work"), fmt.Sprintf("%suse .\nuse %q\n", version, kit.Path(".")))
	kit.Check(t, kit.Run(module, "go", "test", "."), kit.Run(module, "go", "build", "-ldflags=-s -w", "."))
	words := filepath.Join(module, "words")

	count := func(env ...string) (api client) {
		server := kit.Spawn(t, exec.Command(words, "serve"), env...)
		server.AwaitLog("listening on")
		api.T, api.URL = t, regexp.MustCompile(`http://\S+`).FindString(server.Log())
		caller := kit.Spawn(t, exec.Command(words, "tea", "and", "rice"), "SLUICE_URL="+api.URL)
		caller.AwaitEnd()
		equal(t, "what it says", caller.Log(), "3 words\n")
		return api
	}
	count("SLUICE_DATA=" + t.TempDir())
	kit.Spawn(t, exec.Command(words, "worker"), s.env...).AwaitLog("working")
	kit.Eventually(t, "the worker is on the books", func() bool { return s.redis.ZCard(t.Context(), "{sluice}:open:standing").Val() == 2 })
	equal(t, "the standing worker ran it", count(s.env...).allJobs()[0].Attempts[0].RequestID != "", true)
}

func TestDocumentedShellIsARemoteWorker(t *testing.T) {
	kit.Needs(t, "curl", "curl")
	kit.Needs(t, "jq", "jq")
	p := newSystem(t, setup{}).start()
	script := strings.Replace(kit.Blocks(kit.Read("docs/guides/workers.md"), "sh")[1], "http://127.0.0.1:8000", p.URL, 1)
	kit.Spawn(t, exec.Command("bash", "-e", "-c", script)).AwaitEnd()
	equal(t, "the result", string(p.done(p.allJobs()[0].ID).Result), `{"loss":0.1}`)
}
