package promises

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"text/template"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

// usersModule fills the files of testdata with the docs' Go blocks, as a module outside this one.
func usersModule(t *testing.T, pages map[string]string) string {
	unused := 0
	for _, page := range pages {
		unused += len(kit.Blocks(page, "go"))
	}
	sources := template.Must(template.New("").Funcs(template.FuncMap{"example": func(page string, n int) string {
		unused--
		return regexp.MustCompile(`(?m)^import .*`).ReplaceAllString(kit.Blocks(pages[page], "go")[n], "")
	}}).ParseGlob("testdata/*.tmpl"))
	version := regexp.MustCompile(`(?m)^go .*\n`).FindString(kit.Read("go.mod"))
	files := map[string]string{
		"go.mod":  "module example.com/shop\n" + version,
		"go.work": version + "use .\nuse " + strconv.Quote(kit.Path(".")) + "\n",
	}
	for name, templates := range map[string][]string{"worker": {"kind", "worker"}, "server": {"kind", "server"}, "stack": {"stack"}} {
		for _, part := range templates {
			var text strings.Builder
			kit.Check(t, sources.ExecuteTemplate(&text, part+".tmpl", nil))
			files[name+"/"+part+".go"] = text.String()
		}
	}
	if unused != -1 { // The kind is used twice.
		t.Errorf("testdata leaves out %d of the docs' Go blocks", unused+1)
	}
	return writeFiles(t, files)
}

func TestReleasedGoExamplesBuildAndTheirKindRuns(t *testing.T) {
	t.Parallel()
	pages := upgradedPages(t)
	module := usersModule(t, pages)
	kit.Check(t, kit.Run(module, "go", "build", "./worker", "./stack"), kit.Run(module, "go", "build", "-ldflags=-s -w", "-o", "bin/", "./server"))

	server, api := kit.Launch(t, exec.Command(filepath.Join(module, "bin/server")), "SLUICE_DATA="+t.TempDir())
	submitted := regexp.MustCompile(`submitted (\w+)`).FindStringSubmatch(server.Log())[1]
	if result := api.Await(submitted, job.Done).Result; string(result) != `"from Go"` {
		t.Errorf("the job of App.Submit gave %s", result)
	}

	request := strings.Replace(kit.Blocks(pages["writing-a-kind.md"], "json")[0], "sluice://files/ID", api.Upload("city,item\nSeoul,tea\nBusan,rice\nSeoul,rice\n"), 1)
	result := kit.Decode[struct {
		URL  string
		Rows int
	}](t, api.Await(api.Submit(request).ID, job.Done).Result)
	if counts := api.Do(http.MethodGet, result.URL, nil).Body; result.Rows != 3 || string(counts) != `{"Busan":1,"Seoul":2}` {
		t.Errorf("data.tally counted %d rows as %s", result.Rows, counts)
	}
}
