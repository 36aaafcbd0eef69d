package api_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
)

const uploadingPage = `<!doctype html><meta charset="utf-8"><script type="module">
const query = new URLSearchParams(location.search)
const post = async (path, body) => (await fetch(query.get('api') + path, {
  method: 'POST', body: JSON.stringify(body), headers: {'Authorization': 'Bearer ' + query.get('key'), 'Content-Type': 'application/json'},
})).json()
async function run() {
  const file = new Blob(['안녕, browser'], {type: 'text/plain'})
  const upload = await post('/v1/uploads', {bytes: file.size})
  await fetch(upload.upload_url, {method: 'PUT', body: file})
  const job = await post('/v1/jobs', {kind: 'puppet.act', input: {copy: upload.source}})
  const events = new EventSource(job.events_url)
  let last
  events.addEventListener('state', event => { last = JSON.parse(event.data) })
  // The source closes only when it connects again after the end, and is told to stop.
  await new Promise(closed => { events.onerror = () => events.readyState === EventSource.CLOSED && closed() })
  return last.state + ': ' + await (await fetch(last.result.url)).text()
}
fetch('/report', {method: 'POST', body: await run().catch(String)})
</script>`

func TestBrowserOnAnotherOriginUploadsFollowsAndDownloads(t *testing.T) {
	browser := kit.Browser(t)
	// One browser at a time, since they share the page's server.
	reports, turn := make(chan string, 2), make(chan struct{}, 1)
	page := kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			report, _ := io.ReadAll(r.Body)
			reports <- string(report)
		}
		fmt.Fprint(w, uploadingPage)
	})

	onBothBlobStores(t, func(s *config.Settings) { s.File.CORSOrigins = []string{page} }, func(t *testing.T, server *testapp.Server, _ config.Settings) {
		turn <- struct{}{}
		defer func() { <-turn }()
		// Not t.TempDir: the browser's children may still be writing as it is removed.
		profile, err := os.MkdirTemp("", "sluice-browser")
		kit.Check(t, err)
		defer os.RemoveAll(profile)
		command := exec.Command(browser, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-proxy-server",
			"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+profile,
			page+"/?api="+server.URL+"&key="+keyFor(server.Client, "tenant", "acme").Key)
		command.Env = append(os.Environ(), "TMPDIR="+profile) // It is killed, and would leave a folder there.
		kit.Check(t, command.Start())
		defer func() {
			_ = command.Process.Kill()
			_ = command.Wait()
		}()
		select {
		case report := <-reports:
			if report != "done: 안녕, browser" {
				t.Errorf("the page reports %q", report)
			}
		case <-time.After(kit.Patience):
			t.Error("the page did not report")
		}
	})
}
