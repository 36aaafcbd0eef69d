package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
)

// inDialect answers as servers do whose replies the SDKs cannot read unaided.
func inDialect(call fakeprovider.Call) fakeprovider.Reply {
	status, body := http.StatusOK, `data: {"choices":[{"delta":{"tool_calls":[{"function":{"name":"weather","arguments":"{}"}}]}}]}

data: {"choices":[{"delta":{"role":"assistant","tool_calls":[{"id":"b","function":{"name":"clock","arguments":{"at":1}}}]}}]}

data: {"choices":[{"finish_reason":"stop"}]}

`
	switch {
	case call.Embed:
		body = `{"data":[{"embedding":[0.5,-2]}]}`
	case call.Prompt == "refuse":
		raw := `{"error":{"message":"Too hot","param":"temperature","code":"invalid_value"}}`
		status, body = http.StatusBadRequest, fmt.Sprintf(`{"error":{"message":"Provider returned error","code":400,"metadata":{"raw":%q}}}`, raw)
	case call.Prompt == "break":
		body = "data: " + `{"choices":[{"delta":{"content":"Hel"}}]}` + "\n\ndata: " + `{"choices":[{"finish_reason":"network_error"}]}` + "\n\n"
	}
	return answering(status, body)
}

// Each script makes the same calls with the SDK's defaults, and prints what it got.
func TestOfficialPythonAndNodeSDKsGetRightAnswers(t *testing.T) {
	python, modules := kit.NeedsPython(t), kit.Path(".build/node/node_modules")
	if _, err := os.Stat(modules); err != nil {
		t.Skip("needs OpenAI's Node SDK: .ci/run installs it")
	}
	node := kit.Needs(t, "node", "nodejs")
	s, p, _ := startWithLlama(t, twoSlots, "")
	s.llm.Behave(inDialect)
	want := fmt.Sprintf(`chat: %[1]s
stream: %[1]s 12
tool: weather {"city":""}
streamed tool: weather {"city":""}
after the tool: %[1]s
embeddings: 288 288 true
model: tiny
no index: weather {} | clock {"at":1}
floats: 0.5 -2.0
refused: 400 invalid_value temperature provider llm answered 400: Provider returned error: Too hot
broken: reply_cut
unknown route: 404 POST /openai/v1/chat/completions
`, llamaSays)
	for _, command := range []*exec.Cmd{exec.Command(python, "testdata/sdk.py"), exec.Command(node, "testdata/sdk.cjs")} {
		command.Env = kit.Environment("OPENAI_BASE_URL="+p.URL+"/openai/v1", "OPENAI_API_KEY=test", "NODE_PATH="+modules, "PYTHONUTF8=1")
		said, err := command.CombinedOutput()
		if err != nil || string(said) != want {
			t.Errorf("%s: %v\n%s\nwant\n%s", command, err, said, want)
		}
	}
}

func TestAgentsSDKAndVercelAISDKWorkAtTheirDefaults(t *testing.T) {
	python, modules := kit.NeedsPython(t), kit.Path(".build/node/node_modules")
	if _, err := os.Stat(filepath.Join(modules, "@ai-sdk/openai")); err != nil {
		t.Skip("needs the Vercel AI SDK: .ci/run installs it")
	}
	// Node.js looks for a module's imports beside it.
	script := kit.TempFile(t, "vercel.mjs", kit.Read("infra/test/e2e/testdata/vercel.mjs"))
	kit.Check(t, os.Symlink(modules, filepath.Join(filepath.Dir(script), "node_modules")))
	node := kit.Needs(t, "node", "nodejs")
	s, p, _ := startWithLlama(t, twoSlots, "")
	s.llm.Behave(fakeprovider.Always(fakeprovider.Reply{Text: "one two three", CutAfter: 2, Gap: time.Second}))
	want := fmt.Sprintf("plain: %[1]s 12\nstream: %[1]s 12\ntool: weather rain\nstreamed tool: weather rain\nnext turn: %[1]s\nbroken: reply_cut\n", llamaSays)
	for _, command := range []*exec.Cmd{exec.Command(python, "testdata/agent.py"), exec.Command(node, script)} {
		command.Env = kit.Environment("OPENAI_BASE_URL="+p.URL+"/openai/v1", "OPENAI_API_KEY=test", "OPENAI_AGENTS_DISABLE_TRACING=1", "PYTHONUTF8=1")
		var complaints strings.Builder
		command.Stderr = &complaints
		if said, err := command.Output(); err != nil || string(said) != want {
			t.Errorf("%s: %v\n%s\nwant\n%s\n%.3000s", command, err, said, want, &complaints)
		}
	}
}
