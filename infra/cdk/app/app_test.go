package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/internal/ffmpeg"
	"github.com/sluiceq/sluice/infra/test/kit"
)

const root = "../../.."

// TestMain lets a test run this binary as the app, as the CDK's CLI would.
func TestMain(m *testing.M) {
	if os.Getenv("CDK_OUTDIR") != "" {
		main()
		return
	}
	m.Run()
}

// ffmpegFolder holds the header of a program for machine.
func ffmpegFolder(t *testing.T, machine elf.Machine) string {
	dir := t.TempDir()
	header := elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Machine: uint16(machine), Version: 1}
	kit.Check(t, os.Mkdir(filepath.Join(dir, "bin"), 0o755))
	kit.Check(t, os.WriteFile(filepath.Join(dir, "bin", "ffmpeg"), kit.Must(binary.Append(nil, binary.LittleEndian, header)), 0o755))
	return dir
}

func TestAppAndSAMBuildTheSameFunctions(t *testing.T) {
	kit.Needs(t, "node", "nodejs")
	kit.Needs(t, "make", "make")
	var file struct{ Context map[string]map[string]any }
	kit.Check(t, json.Unmarshal(kit.Must(os.ReadFile("../cdk.json")), &file))
	file.Context["sluice"]["alarm_email"] = "ops@example.com"
	file.Context["sluice"]["ffmpeg"] = ffmpegFolder(t, elf.EM_AARCH64)
	const config = "conf/sluice.yaml"
	out := t.TempDir()
	app := exec.Command(kit.Must(os.Executable()))
	app.Dir = filepath.Join(smallProject(t), "infra", "cdk")
	app.Env = append(os.Environ(), "CDK_OUTDIR="+out, "CDK_CONTEXT_JSON="+string(kit.Must(json.Marshal(file.Context))), "SLUICE_CONFIG="+config)
	if output, err := app.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	var template struct {
		Outputs   map[string]json.RawMessage
		Resources map[string]struct {
			Properties struct {
				Description, Endpoint string
				Code                  struct{ S3Key string }
				Layers                []any
			}
		}
	}
	kit.Check(t, json.Unmarshal(kit.Must(os.ReadFile(filepath.Join(out, "Sluice.template.json"))), &template))
	for name, want := range map[string]string{"URL": ".execute-api.", "ReadAdminKey": "get-secret-value"} {
		if got := string(template.Outputs[name]); !strings.Contains(got, want) {
			t.Errorf("the output %s is %s", name, got)
		}
	}
	functions, subscribed := 0, false
	for _, resource := range template.Resources {
		p := resource.Properties
		subscribed = subscribed || p.Endpoint == "ops@example.com"
		if p.Code.S3Key == "" || p.Description == "Sluice Hooks" {
			continue
		}
		functions++
		name := strings.TrimPrefix(p.Description, "Sluice ")
		if len(p.Layers) != 1 {
			t.Errorf("%s has %d layers, want ffmpeg's", name, len(p.Layers))
		}
		asset, artifacts := filepath.Join(out, "asset."+strings.TrimSuffix(p.Code.S3Key, ".zip")), filepath.Join(t.TempDir(), "a folder")
		if output, err := samBuild(smallProject(t), name, artifacts, config); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		for deployed, local := range map[string]string{"bootstrap": "bootstrap", "sluice.yaml": config} {
			if !bytes.Equal(kit.Must(os.ReadFile(filepath.Join(asset, deployed))), kit.Must(os.ReadFile(filepath.Join(artifacts, local)))) {
				t.Errorf("%s: the stack and sam build differ in %s", name, deployed)
			}
		}
	}
	if functions != 5 || !subscribed {
		t.Errorf("%d functions; subscribed to alarms: %v", functions, subscribed)
	}
}

// smallProject has the project's build files, and functions that only print their
// names: the real ones take minutes to compile for arm64, which make functions does.
func smallProject(t *testing.T) string {
	dir := t.TempDir()
	files := map[string][]byte{"conf/sluice.yaml": []byte("queues: {echo: {concurrency: 3}}\n")}
	for line := range strings.Lines(string(kit.Must(os.ReadFile(root + "/Makefile")))) {
		if included, ok := strings.CutPrefix(line, "include "); ok {
			for name := range strings.FieldsSeq(included) {
				files[name] = kit.Must(os.ReadFile(filepath.Join(root, name)))
			}
		}
	}
	files["go.mod"] = []byte("module github.com/sluiceq/sluice\n")
	files["infra/cdk/hooks/main.go"] = []byte(`package main; func main() {}`)
	files["infra/cdk/cdk.json"] = kit.Must(os.ReadFile("../cdk.json"))
	for _, main := range kit.Must(os.ReadDir(root + "/functions")) {
		files["functions/"+main.Name()+"/main.go"] = []byte(`package main; func main() { println("` + main.Name() + `") }`)
	}
	for name, content := range files {
		kit.Write(t, filepath.Join(dir, name), content)
	}
	return dir
}

// samBuild calls make as sam build does: the project's Makefile, in a copy of the project.
func samBuild(project, function, artifacts, config string) ([]byte, error) {
	build := exec.Command("make", "--makefile", kit.Must(filepath.Abs(root+"/Makefile")), "build-"+function)
	build.Dir = project
	build.Env = append(os.Environ(), "ARTIFACTS_DIR="+artifacts, "SLUICE_CONFIG="+config, "LAMBDA_ARCH=arm64")
	return build.CombinedOutput()
}

func TestSAMBuildRefusesAConfigurationThatNoContainerCouldFind(t *testing.T) {
	kit.Needs(t, "make", "make")
	for _, config := range []string{kit.Must(filepath.Abs("sluice.yaml")), "../sluice.yaml"} {
		if output, err := samBuild(root, "Api", t.TempDir(), config); err == nil || !bytes.Contains(output, []byte("must be a relative path")) {
			t.Errorf("%s: %v\n%s", config, err, output)
		}
	}
}

func TestOptionsAreReadFromAnObjectOrAFlag(t *testing.T) {
	const text = `{"profile":"durable","oldest_wait_alarm":"1h","settings":{"RESULT_TTL_SEC":86400000,"SLUICE_LEASE":"20s"}}`
	var object any
	kit.Check(t, json.Unmarshal([]byte(text), &object))
	for _, context := range []any{text, object} {
		o := kit.Must(readOptions(context))
		if s := o.settings(); o.Profile != "durable" || o.oldestWait().Hours() != 1 || s["RESULT_TTL_SEC"] != "86400000" || s["SLUICE_LEASE"] != "20s" {
			t.Errorf("got %+v", o)
		}
	}
	if _, err := readOptions(`{"profil":"durable"}`); err == nil || !strings.Contains(err.Error(), "profil") {
		t.Errorf("a misspelt option gave %v", err)
	}
}

func TestFFmpegMustBeAnArm64Program(t *testing.T) {
	for dir, want := range map[string]string{ffmpegFolder(t, elf.EM_X86_64): "run on arm64", t.TempDir(): "must be a Linux program"} {
		if _, err := ffmpeg.Layer(nil, dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDocumentedOptionsAreAccepted(t *testing.T) {
	blocks := kit.Blocks(kit.Read("docs/guides/deploy.md")+kit.Read("docs/guides/running.md"), "json")
	for _, block := range blocks {
		o, err := readOptions(strings.TrimPrefix(strings.TrimSpace(block), `"sluice":`))
		if err == nil {
			_, _, err = o.props().MonthlyCost()
		}
		if err != nil {
			t.Errorf("%s: %v", block, err)
		}
	}
	if len(blocks) < 3 {
		t.Errorf("found %d examples", len(blocks))
	}
}
