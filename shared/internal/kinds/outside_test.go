package kinds_test

import (
	"encoding/json"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-smtp"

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
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := config.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func upload(client kit.Client, contentType, content string) string {
	client.T.Helper()
	var file struct{ Source string }
	client.Do(http.MethodPost, "/v1/files", content, "Content-Type", contentType).Want(http.StatusCreated).Into(&file)
	return file.Source
}

// finish runs a job to its result, and gives its id.
func finish(client kit.Client, request string, result any) string {
	client.T.Helper()
	done := client.Await(client.Submit(request).ID, job.Done)
	if err := json.Unmarshal(done.Result, result); err != nil {
		client.T.Fatalf("%v in %s", err, done.Result)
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

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func serveFile(t *testing.T, content []byte) string {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) })
}

type call struct {
	target, body string
	header       http.Header
}

func record(t *testing.T, reply string) (url string, calls chan call) {
	calls = make(chan call, 10)
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls <- call{r.Method + " " + r.RequestURI, string(body), r.Header}
		_, _ = io.WriteString(w, reply)
	}), calls
}

// mailbox is an SMTP session that accepts any message.
type mailbox chan string

func (mailbox) Reset()                               {}
func (mailbox) Logout() error                        { return nil }
func (mailbox) Mail(string, *smtp.MailOptions) error { return nil }
func (mailbox) Rcpt(string, *smtp.RcptOptions) error { return nil }

func (m mailbox) Data(r io.Reader) error {
	message, err := io.ReadAll(r)
	m <- string(message)
	return err
}

func serveMail(t *testing.T) (port string, inbox mailbox) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	inbox = make(mailbox, 10)
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return inbox, nil }))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port, inbox
}
