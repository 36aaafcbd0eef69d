package promises

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

// shellPrelude sends every curl to the test's server, whatever host it names, and puts the last
// new id in place of one that the page shortens. The commands that set up a server do nothing.
const shellPrelude = `
set -e -o pipefail
shopt -s extglob
make() { :; }; sam() { :; }; docker() { :; }; aws() { :; }
openssl() { echo "$SLUICE_KEY"; }
curl() {
  command curl -q --noproxy '*' --max-time 120 --connect-to "::$SERVER" --no-progress-meter \
    --dump-header headers "${@//?(batch_)01+([0-9A-Z])…/$(<id)}" | tee reply
  echo "$(grep ^HTTP/ headers | tail -n 1) $*" >>calls
  jq -ers '.[0].id' reply >new-id 2>/dev/null && mv new-id id || true
}
`

// wantEveryJobDone waits for them all, since a request that is accepted and then fails does not work.
func wantEveryJobDone(t *testing.T, api kit.Client) {
	t.Helper()
	var list struct{ Jobs []job.Job }
	api.Get("/v1/jobs?limit=100", &list)
	for _, listed := range list.Jobs {
		kit.Eventually(t, "job "+listed.ID+" ends", func() bool { return api.Job(listed.ID).State.Final() })
		if ended := api.Job(listed.ID); ended.Error != nil && ended.Error.Code == "missing_glyph" {
			t.Skip("needs the Nanum fonts: apt-get install fonts-nanum")
		}
		api.Await(listed.ID, job.Done)
	}
}

func TestReleasedShellExamplesWork(t *testing.T) {
	t.Parallel()
	pages, tested := upgradedPages(t), 0
	for name, page := range pages {
		script := strings.Join(kit.Blocks(page, "sh"), "")
		for _, line := range regexp.MustCompile(`(?m)^\$ (.*\n)`).FindAllStringSubmatch(strings.Join(kit.Blocks(page, "console"), ""), -1) {
			script += line[1]
		}
		if !strings.Contains(script, "curl ") {
			continue
		}
		tested++
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bash, _, _ := kit.Needs(t, "bash", "bash"), kit.Needs(t, "curl", "curl"), kit.Needs(t, "jq", "jq")
			key := ""
			if strings.Contains(script, "Bearer") {
				key = adminKey
			}
			_, api := kit.Launch(t, sluice(t, "serve"), append(newWorld(t).env, "SLUICE_ADMIN_KEY="+key)...)

			shell := exec.Command(bash, "-c", shellPrelude+script)
			shell.Env = kit.Environment("SERVER="+strings.TrimPrefix(api.URL, "http://"), "SLUICE_URL="+api.URL, "SLUICE_KEY="+adminKey)
			shell.Dir = writeFiles(t, map[string]string{
				"id": "", "photo.jpg": photo(), "video.mp4": "some video",
				"jobs.jsonl": kit.Blocks(pages["batches.md"], "jsonl")[0], "orders.csv": kit.Blocks(pages["kinds-messaging.md"], "csv")[0],
			})
			output, err := shell.CombinedOutput()
			calls, _ := os.ReadFile(filepath.Join(shell.Dir, "calls"))
			if err != nil || len(calls) == 0 || regexp.MustCompile(`(?m)^HTTP/1.1 [345]`).Match(calls) {
				t.Fatalf("bash ended with %v after these calls:\n%s\nIt printed:\n%s", err, calls, output)
			}
			wantEveryJobDone(t, api.As(key))
		})
	}
	atLeast(t, 9, tested, "pages with curl")
}

// routeFor tells a request from the other JSON in the docs, by its fields.
func routeFor(block string) (method, path string) {
	var fields struct {
		Kind, Cron string
		Jobs       []any
		Input      any
	}
	switch err := json.Unmarshal([]byte(block), &fields); {
	case err != nil || fields.Kind == "data.tally": // That kind runs in the user's own module.
	case fields.Kind != "" && fields.Input != nil:
		return http.MethodPost, "/v1/jobs"
	case fields.Jobs != nil:
		return http.MethodPost, "/v1/graphs"
	case fields.Cron != "":
		return http.MethodPut, "/v1/schedules/nightly-report"
	}
	return "", ""
}

func TestReleasedRequestBodiesRunToTheirEnd(t *testing.T) {
	t.Parallel()
	tested := 0
	for name, page := range upgradedPages(t) {
		for i, block := range kit.Blocks(page, "json") {
			method, path := routeFor(block)
			if method == "" {
				continue
			}
			tested++
			t.Run(fmt.Sprint(name, "#", i), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				if strings.Contains(block, "clip.mov") {
					clip := filepath.Join(t.TempDir(), "clip.mov")
					kit.Check(t, kit.Run(".", kit.Needs(t, "ffmpeg", "ffmpeg"), "-f", "lavfi", "-i", "testsrc=s=320x240:r=2:d=1", clip))
					w.serve("/clip.mov", string(kit.Must(os.ReadFile(clip))))
				}
				_, api := kit.Launch(t, sluice(t, "serve"), w.env...)
				body := strings.NewReplacer("https://example.com", w.siteURL, "sluice://files/01KD3W5M2N", api.Upload("city,amount\n")).Replace(block)
				if strings.Count(body, "http://")+strings.Count(body, "https://") != strings.Count(body, w.siteURL) {
					t.Fatalf("this would call a host outside the test: %s", body)
				}
				if reply := api.Do(method, path, body); reply.Status/100 != 2 {
					t.Fatalf("%d %s for %s", reply.Status, reply.Body, body)
				}
				wantEveryJobDone(t, api)
			})
		}
	}
	atLeast(t, 12, tested, "request bodies")
}
