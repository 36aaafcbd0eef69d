package batches_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

const (
	crashLease  = 2 * time.Second
	crashStatus = 37
)

// dieInMidLoad is the child process: it works on the batch, and exits without
// any cleanup as soon as it has loaded some more of it.
func dieInMidLoad(t *testing.T, id string) {
	settings := testapp.SettingsOn(t, os.Getenv("CRASH_REDIS"))
	settings.DataDir, settings.Lease = os.Getenv("CRASH_DATA"), crashLease
	client, lines := kit.Connect(t, settings.RedisURL), "{sluice}:lines:"+id
	before := client.ZCard(t.Context(), lines).Val()
	start(t, settings).Pause("batch", false)
	for giveUp := time.Now().Add(kit.Patience); time.Now().Before(giveUp); time.Sleep(time.Millisecond) {
		if client.ZCard(t.Context(), lines).Val() > before {
			os.Exit(crashStatus)
		}
	}
}

func TestCrashesInMidLoadNeitherLoseNorDoubleALine(t *testing.T) {
	if id := os.Getenv("CRASH_BATCH"); id != "" {
		dieInMidLoad(t, id)
		return
	}
	t.Parallel()
	const lines = 6000
	settings := testapp.SettingsOn(t, kit.StartRedis(t).URL())
	settings.Lease = crashLease
	s := start(t, settings)
	s.Pause("batch", true)
	s.Pause("echo", true)
	id := s.submit("", s.upload(strings.ReplaceAll(echoLines(lines), "0}\n", "0}\n\n"))).ID
	s.Stop()

	for range 2 {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "CRASH_BATCH="+id, "CRASH_REDIS="+settings.RedisURL, "CRASH_DATA="+settings.DataDir, "TMPDIR="+t.TempDir())
		if output, _ := child.CombinedOutput(); child.ProcessState.ExitCode() != crashStatus {
			t.Fatalf("the child did not crash:\n%s", output)
		}
	}
	if loaded := kit.Connect(t, settings.RedisURL).ZCard(t.Context(), "{sluice}:lines:"+id).Val(); loaded == 0 || loaded == lines {
		t.Fatalf("the last crash came at line %d, which is not in mid-load", loaded)
	}

	settings.Lease = testapp.SettingsOn(t, "").Lease
	s = start(t, settings)
	s.awaitCounts(id, queue.Counts{Queued: lines})
	s.Pause("echo", false)
	s.wantEchoes(id, lines)
	var echo struct{ Counts queue.Counts }
	if s.Do("GET", "/v1/queues/echo", nil).Into(&echo); echo.Counts != (queue.Counts{Done: lines}) {
		t.Errorf("the queue has %+v", echo.Counts)
	}
}
