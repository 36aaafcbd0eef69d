package batches_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
	"github.com/sluiceq/sluice/shared/job"
)

// isStored looks in every string of Redis, and in every blob.
func isStored(t *testing.T, settings config.Settings, text string) bool {
	client := kit.Connect(t, settings.RedisURL)
	defer client.Close()
	all := fmt.Sprint(kit.Must(client.MGet(t.Context(), kit.Must(client.Keys(t.Context(), "*").Result())...).Result()))
	for _, key := range kit.Blobs(settings.DataDir) {
		content, _ := os.ReadFile(filepath.Join(settings.DataDir, key)) // It may have just been deleted.
		all += string(content)
	}
	return strings.Contains(all, text)
}

func TestDeletedLineIsGoneFromItsLoaderToo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ padding, backlog int }{
		"in the record": {0, 0}, "in a blob": {9000, 0}, "in the record, while loading": {0, 3}, "in a blob, while loading": {9000, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			settings := testapp.Settings(t)
			settings.Lease = 3 * time.Second
			settings.File.Queues = map[string]config.Limits{"echo": {MaxBacklog: c.backlog}}
			s := start(t, settings)
			s.Pause("echo", true)
			var text string
			for line := 1; line <= 6; line++ {
				text += fmt.Sprintf("\r\n{\"kind\": \"echo\", \"input\": \"private-%d%s\"}\r\n", line, strings.Repeat("x", c.padding))
			}
			id := s.submit("", text).ID
			// A batch is left loading, and lines are deleted, above all when Redis is full. The embedded one never is.
			admin := kit.Connect(t, settings.RedisURL)
			if admin.ConfigSet(t.Context(), "maxmemory", "1").Err() == nil {
				kit.Eventually(t, "Redis is full", func() bool { return strings.Contains(string(s.Do(http.MethodGet, "/healthz", nil).Body), "redis_full") })
			}
			for _, line := range []string{"-2", "-1"} {
				if !isStored(t, settings, "private"+line) {
					t.Fatal("the line cannot be found even before it is deleted")
				}
				s.Do(http.MethodDelete, "/v1/jobs/"+strings.TrimPrefix(id, "batch_")+line, nil).Want(http.StatusNoContent)
				kit.Eventually(t, "the line is gone", func() bool { return !isStored(t, settings, "private"+line) })
			}
			admin.ConfigSet(t.Context(), "maxmemory", "0")
			s.Pause("echo", false)
			s.awaitEnd(id, queue.BatchDone, queue.Counts{Done: 4})
			for i, result := range s.results(id, "?offset=2") {
				if !strings.HasPrefix(string(result.Result), fmt.Sprint(`"private-`, i+3)) {
					t.Errorf("line %d gives %.40s", i+3, result.Result)
				}
			}
		})
	}
}

func TestBatchIsKeptForAWeekThoughSingleJobsGoSooner(t *testing.T) {
	t.Parallel()
	settings := testapp.Settings(t)
	settings.ResultTTLSec = 1
	s := start(t, settings)
	id := s.submit("", echoLines(3)).ID
	finished := kit.Must(time.Parse(time.RFC3339, s.awaitEnd(id, queue.BatchDone, queue.Counts{Done: 3}).FinishedAt))
	later := s.Await(s.Submit(`{"kind": "echo", "input": 1}`).ID, job.Done).ID
	kit.Eventually(t, "a later job has expired", func() bool { return s.Do(http.MethodGet, "/v1/jobs/"+later, nil).Status == http.StatusNotFound })
	s.wantEchoes(id, 3)
	expires := kit.Must(kit.Connect(t, settings.RedisURL).ZScore(t.Context(), "{sluice}:timers", id).Result())
	if kept := time.UnixMilli(int64(expires)).Sub(finished); kept != 7*24*time.Hour {
		t.Errorf("it is kept for %s", kept)
	}
}
