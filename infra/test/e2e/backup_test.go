package e2e

import (
	"bytes"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/fakeprovider"
	"github.com/sluiceq/sluice/shared/job"
)

// site is Sluice and its Redis, set up as docs/guides/running.md says, with folders and ports of their own.
type site struct {
	t                    *testing.T
	page                 string
	home, redisDir, data string
	redis                *kit.Redis
}

// newSite takes the folder that commands run in.
func newSite(t *testing.T, home string) *site {
	return &site{t: t, page: kit.Read("docs/guides/running.md"), home: home, redisDir: t.TempDir(), data: t.TempDir()}
}

// commands gives the first shell block under a heading.
func (s *site) commands(heading string) string {
	_, section, _ := strings.Cut(s.page, "# "+heading+"\n")
	return kit.Blocks(section, "sh")[0]
}

func (s *site) startRedis() {
	settings := kit.TempFile(s.t, "redis.conf", kit.Blocks(s.page, "conf")[0])
	s.redis = kit.StartRedis(s.t, "--include", settings, "--dir", s.redisDir, "--repl-diskless-sync-delay", "0")
}

// shell runs a script after the page's exports.
func (s *site) shell(script string) *exec.Cmd {
	exports, _, _ := strings.Cut(s.commands("On your own machines"), "sluice serve")
	redis := "127.0.0.1:0"
	if s.redis != nil {
		redis = s.redis.Addr()
	}
	exports = strings.NewReplacer("redis.internal:6379", redis, "/srv/sluice", s.data, "/etc/", s.home+"/").Replace(exports)
	command := exec.Command("bash", "-e", "-c", exports+script)
	command.Dir = s.home
	return command
}

func (s *site) run(script string) {
	s.t.Helper()
	command := s.shell(script)
	command.Env = kit.Environment("REDIS_DIR=" + s.redisDir)
	if output, err := command.CombinedOutput(); err != nil {
		s.t.Fatalf("%s\n%v: %s", script, err, output)
	}
}

func (s *site) serve() *process {
	s.t.Helper()
	p := launch(s.t, s.shell("sluice serve"), "PATH="+programsDir+":"+os.Getenv("PATH"), "SLUICE_ACCEPT_LOSS=", "SLUICE_LEASE="+shortLease.String())
	p.Key = operatorKey
	return p
}

// download follows a file's link, as the proxy at the public address would.
func (c client) download(source string) string {
	c.T.Helper()
	link := kit.Decode[struct{ URL string }](c.T, c.ok("GET", "/v1/files/"+filepath.Base(source), nil)).URL
	path, public := strings.CutPrefix(link, "https://jobs.example.com/")
	if !public {
		c.T.Fatalf("the link %s is not to the public address", link)
	}
	return string(c.ok("GET", "/"+path, nil))
}

func TestDocumentedBackupOfRunningServersRestoresEveryJob(t *testing.T) {
	kit.Needs(t, "rsync", "rsync")
	kit.Needs(t, "redis-cli", "redis-tools")
	takeTurn(t, ordinary)
	provider, home := fakeprovider.ForTest(t, fakeprovider.Always(fakeprovider.Hang())), t.TempDir()
	kit.Write(t, filepath.Join(home, "sluice.key"), operatorKey+"\n")
	kit.Write(t, filepath.Join(home, "sluice.yaml"), "providers: {llm: {concurrency: 2, url: "+strconv.Quote(provider.URL())+"}}")
	lost := newSite(t, home)
	lost.startRedis()
	a, b := lost.serve(), lost.serve()

	key := kit.Decode[struct{ Key string }](t, a.ok("POST", "/v1/keys", object{"tenant": "acme"})).Key
	a.ok("PUT", "/v1/schedules/yearly", `{"cron":"0 0 1 1 *","job":{"kind":"echo","input":1}}`)
	schedule := b.ok("GET", "/v1/schedules/yearly", nil)
	finished := b.done(a.submit(largeEcho)).ID
	earlyBlobs := kit.Blobs(lost.data)
	file := a.Upload("a,b\n")
	chats := b.submitMany(10, numberedChat)
	kit.Eventually(t, "two jobs run", func() bool { return provider.Active() == 2 })
	a.Pause("echo", true)

	// One job comes just before Redis's snapshot, and one goes just after it. Each needs one of the two copies.
	var waiting, tooLate string
	for line := range strings.Lines(lost.commands("Back up")) {
		if !strings.HasPrefix(line, "redis-cli") {
			lost.run(line)
			continue
		}
		waiting = a.submit(largeEcho)
		lost.run(line)
		tooLate = a.submit(largeEcho)
		a.ok("DELETE", "/v1/jobs/"+finished, nil)
		kit.Eventually(t, "its blobs are gone", func() bool {
			return !slices.ContainsFunc(kit.Blobs(lost.data), func(blob string) bool { return slices.Contains(earlyBlobs, blob) })
		})
	}
	a.Kill()
	b.Kill()
	lost.redis.Kill()
	kit.Check(t, os.RemoveAll(lost.data), os.RemoveAll(lost.redisDir))

	restored := newSite(t, home)
	restored.run(restored.commands("Restore"))
	restored.startRedis()
	provider.Behave(nil)
	p := restored.serve()
	for i, id := range chats {
		equal(t, "an answer", answerOf(t, p.done(id)), strconv.Itoa(i))
	}
	p.waitsFor(waiting, "paused")
	p.Pause("echo", false)
	p.done(waiting)

	// What was restored, and what was done since, outlasts a crash of the new Redis.
	kit.Check(t, restored.redis.Restart())
	for _, id := range []string{finished, waiting} {
		j := p.Job(id)
		equal(t, "a large result is whole", bytes.Equal(j.Result, largeEcho.Input), true)
		equal(t, "its attempts", len(j.Attempts), 1)
	}
	p.Do("GET", "/v1/jobs/"+tooLate, nil).Want(http.StatusNotFound)
	equal(t, "the file", p.download(file), "a,b\n")
	equal(t, "the schedule", string(p.ok("GET", "/v1/schedules/yearly", nil)), string(schedule))
	equal(t, "the key's tenant", p.As(key).Submit(job.Request{Kind: "echo", Input: kit.Encode(1)}).Tenant, "acme")
}
