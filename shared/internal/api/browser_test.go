package api_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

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

// servePage gives a page's address, and what it reports once a browser has opened it with a query.
func servePage(t *testing.T, html string) (origin string, open func(t *testing.T, query string) (reports <-chan string)) {
	browser := kit.Browser(t)
	// One browser at a time, since they share the page's server.
	reports, turn := make(chan string, 2), make(chan struct{}, 1)
	origin = kit.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			report, _ := io.ReadAll(r.Body)
			reports <- string(report)
		}
		fmt.Fprint(w, html)
	})
	return origin, func(t *testing.T, query string) <-chan string {
		turn <- struct{}{}
		// Not t.TempDir: the browser's children may still be writing as it is removed.
		profile, err := os.MkdirTemp("", "sluice-browser")
		kit.Check(t, err)
		command := exec.Command(browser, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-proxy-server",
			"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+profile, origin+"/?"+query)
		command.Env = append(os.Environ(), "TMPDIR="+profile) // It is killed, and would leave a folder there.
		kit.Check(t, command.Start())
		t.Cleanup(func() {
			_ = command.Process.Kill()
			_ = command.Wait()
			_ = os.RemoveAll(profile)
			<-turn
		})
		return reports
	}
}

func TestBrowserOnAnotherOriginUploadsFollowsAndDownloads(t *testing.T) {
	page, open := servePage(t, uploadingPage)
	onBothBlobStores(t, func(s *config.Settings) { s.File.CORSOrigins = []string{page} }, func(t *testing.T, server *testapp.Server, _ config.Settings) {
		reports := open(t, "api="+server.URL+"&key="+keyFor(server.Client, "tenant", "acme").Key)
		if report := kit.Receive(t, "the page's report", reports); report != "done: 안녕, browser" {
			t.Errorf("the page reports %q", report)
		}
	})
}

func TestDocumentedSocketCodeShowsTheTextInABrowser(t *testing.T) {
	blocks := kit.Blocks(kit.Read("docs/reference/api.md"), "js")
	documented := blocks[slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, "new WebSocket") })]
	_, open := servePage(t, `<!doctype html><meta charset="utf-8"><output id="output"></output><script type="module">
const job = {socket_url: decodeURIComponent(location.search.slice(1))}
const report = () => fetch('/report', {method: 'POST', body: output.textContent})
new MutationObserver((_, observer) => { observer.disconnect(); report() }).observe(output, {childList: true})
`+documented+`socket.onclose = report
</script>`)
	puppet := make(puppetStrings)
	server := startKeyed(t, nil, puppet.kind())

	reports := open(t, url.QueryEscape(server.Submit(puppetLiveJob).SocketURL))
	puppet.say(t, "given up")
	first := kit.Receive(t, "the first text", reports)
	puppet.end(t, errors.New("once more"))
	puppet.say(t, "안녕, ", "<b>browser</b>")
	puppet.end(t, nil)
	if last := kit.Receive(t, "the last text", reports); first != "given up" || last != "안녕, <b>browser</b>" {
		t.Errorf("the page shows %q, and then %q", first, last)
	}
}
