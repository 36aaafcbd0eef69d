package kinds_test

import (
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeaws"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/kinds/image/typeset"
	"github.com/sluiceq/sluice/shared/job"
)

// functions holds the handlers of Lambda's Invoke API by path.
var functions sync.Map

func TestMain(m *testing.M) {
	fakeaws.Main(m, "LAMBDA", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler, deployed := functions.Load(r.URL.Path); deployed {
			handler.(http.HandlerFunc)(w, r)
		} else {
			http.NotFound(w, r)
		}
	}))
}

func deployFunction(t *testing.T, name string, handler http.HandlerFunc) {
	path := "/2015-03-31/functions/" + name + "/invocations"
	functions.Store(path, handler)
	t.Cleanup(func() { functions.Delete(path) })
}

func hasSystemFont(name string) (found bool) {
	for _, dir := range typeset.SystemDirs() {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			found = found || filepath.Base(path) == name
			return nil
		})
	}
	return found
}

// replace insists on a match, so that a changed example cannot send a test to the host that it names.
func replace(t *testing.T, text, old, with string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("there is no %s in %s", old, text)
	}
	return strings.ReplaceAll(text, old, with)
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), "") }

func readConfig(t *testing.T, text string) config.File {
	t.Helper()
	file, err := config.ReadFile(kit.TempFile(t, "sluice.yaml", text))
	kit.Check(t, err)
	return file
}

// finish runs a job to a result that fits its schema, and gives its id.
func finish(client kit.Client, request string, result any) string {
	client.T.Helper()
	done := client.Await(client.Submit(request).ID, job.Done)
	if err := json.Unmarshal(done.Result, result); err != nil {
		client.T.Fatalf("%v in %s", err, done.Result)
	}
	if err := misfit(client.T, schemaOf(client, done.Kind, "Result"), done.Result); err != nil {
		client.T.Errorf("%s: %v", done.Result, err)
	}
	return done.ID
}

// download fetches a result's url, whose file must be as the result describes it.
func download(t *testing.T, file job.File, contentType string) []byte {
	t.Helper()
	got := kit.Client{T: t}.Do(http.MethodGet, file.URL, nil).Want(http.StatusOK)
	if file.ContentType != contentType || got.Header.Get("Content-Type") != contentType || int64(len(got.Body)) != file.Bytes {
		t.Errorf("%+v gave %d bytes of %s, want %s", file, len(got.Body), got.Header.Get("Content-Type"), contentType)
	}
	return got.Body
}

func serveFile(t *testing.T, content []byte) string {
	return kit.Serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) })
}

type call struct {
	target, body string
	header       http.Header
}

func record(t *testing.T, reply string) (url string, calls chan call) {
	calls = make(chan call, 10)
	return kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls <- call{r.Method + " " + r.RequestURI, string(body), r.Header}
		_, _ = io.WriteString(w, reply)
	}), calls
}
