package e2e

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

// The program's @ts-expect-error lines fail the compile if a type is too loose.
func TestProgramCompilesAndRunsOnTypesGeneratedFromTheDocument(t *testing.T) {
	tools := kit.Path(".build/node/node_modules/.bin")
	if _, err := os.Stat(filepath.Join(tools, "openapi-typescript")); err != nil {
		t.Skip("needs openapi-typescript: .ci/run installs it")
	}
	node, p, dir := kit.Needs(t, "node", "nodejs"), newSystem(t, setup{load: heavy}).start("SLUICE_ALLOW_NETS=127.0.0.1"), t.TempDir()
	kit.Write(t, filepath.Join(dir, "openapi.json"), p.ok("GET", "/openapi.json", nil))
	kit.Write(t, filepath.Join(dir, "program.mts"), kit.Read("infra/test/e2e/testdata/typed.mts"))
	kit.Write(t, filepath.Join(dir, "documented.ts"), kit.Blocks(kit.Read("docs/reference/api.md"), "ts")[0])
	kit.Check(t, kit.Run(dir, filepath.Join(tools, "openapi-typescript"), "openapi.json", "--output", "sluice.d.ts"))
	kit.Check(t, kit.Run(dir, filepath.Join(tools, "tsc"), "--strict", "--module", "nodenext", "--target", "es2022",
		"--typeRoots", filepath.Join(tools, "../@types"), "--types", "node", "--skipLibCheck", "program.mts", "documented.ts"))

	var photo bytes.Buffer
	kit.Check(t, png.Encode(&photo, image.NewGray(image.Rect(0, 0, 80, 60))))
	program := exec.Command(node, "program.mjs", p.URL, p.Upload(photo.Bytes()))
	program.Dir = dir
	said, err := program.CombinedOutput()
	if want := "IMAGE/WEBP 40x30\nHELLO\n200\njob.done 20\ngraph.done poster=done\nbatch.done 1\n"; err != nil || string(said) != want {
		t.Errorf("%v\n%s\nwant\n%s", err, said, want)
	}
}
