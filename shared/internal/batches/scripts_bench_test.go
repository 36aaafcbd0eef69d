package batches_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

const (
	dependants    = 10_000
	longestScript = 20 * time.Millisecond
)

// slowlog gathers how long scripts held Redis, for each step of a benchmark.
// SLOWLOG goes by the wall clock, so a busy machine adds its own pauses.
type slowlog struct {
	b      *testing.B
	client *redis.Client
	steps  map[string][]time.Duration
}

func (l *slowlog) during(step string, work func()) {
	ctx := l.b.Context()
	// Commands inside a script are logged too, so the threshold keeps the log to the point.
	kit.Check(l.b, l.client.Do(ctx, "CONFIG", "SET", "slowlog-log-slower-than", 500, "slowlog-max-len", 1_000_000).Err())
	l.client.Do(ctx, "SLOWLOG", "RESET")
	work()
	entries, err := l.client.SlowLogGet(ctx, -1).Result()
	entries = slices.DeleteFunc(entries, func(entry redis.SlowLog) bool { return !strings.HasPrefix(strings.ToLower(entry.Args[0]), "eval") })
	if err != nil || len(entries) == 0 {
		l.b.Fatalf("SLOWLOG has no script for %s: %v", step, err)
	}
	for _, entry := range entries {
		l.steps[step] = append(l.steps[step], entry.Duration)
	}
}

// benchmarkScripts reports each step's slowest script, and the median of those over 0.5 ms.
func benchmarkScripts(b *testing.B, scenario func(s *sluice, log *slowlog)) {
	steps := map[string][]time.Duration{}
	for b.Loop() {
		s, settings, stop := startAlone(b)
		scenario(s, &slowlog{b, kit.Connect(b, settings.RedisURL), steps})
		stop()
	}
	b.ReportMetric(0, "ns/op")
	for step, times := range steps {
		slices.Sort(times)
		median, slowest := times[len(times)/2], times[len(times)-1]
		b.ReportMetric(median.Seconds()*1000, step+"-median-ms")
		b.ReportMetric(slowest.Seconds()*1000, step+"-max-ms")
		if slowest > longestScript {
			b.Errorf("%s: a script held Redis for %s, past the target of %s; the median of %d is %s", step, slowest, longestScript, len(times), median)
		}
	}
}

// withInputs runs a benchmark with small inputs, and with the largest that stay in Redis.
func withInputs(b *testing.B, scenario func(s *sluice, log *slowlog, input string)) {
	for _, size := range []int{100, queue.InlineMax - 2} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			benchmarkScripts(b, func(s *sluice, log *slowlog) { scenario(s, log, strings.Repeat("x", size)) })
		})
	}
}

// BenchmarkScriptsWhenAParentEnds has the parent of 10,000 jobs fail, be retried and succeed.
func BenchmarkScriptsWhenAParentEnds(b *testing.B) {
	withInputs(b, func(s *sluice, log *slowlog, input string) {
		s.Pause("test", true)
		parent := s.Submit(map[string]any{"kind": "test", "input": "flaky"}).ID
		line := `{"kind":"echo","input":"` + input + `","after":["` + parent + "\"]}\n"
		id := s.load(s.upload(strings.Repeat(line, dependants)), dependants, nap)
		log.during("fail", func() {
			s.Pause("test", false)
			s.awaitCounts(id, queue.Counts{Failed: dependants})
		})
		s.Pause("test", true)
		s.mended.Store(true)
		log.during("revive", func() {
			s.Do(http.MethodPost, "/v1/jobs/"+parent+"/retry", nil).Want(http.StatusOK)
			s.awaitCounts(id, queue.Counts{Queued: dependants})
		})
		// The dependants run as they are released, so this step has every other script in it too.
		log.during("release", func() {
			s.Pause("test", false)
			s.awaitCounts(id, queue.Counts{Done: dependants})
		})
	})
}

// BenchmarkScriptsWhenABatchIsCancelled loads and cancels 100,000 small lines, or 10,000 large ones.
func BenchmarkScriptsWhenABatchIsCancelled(b *testing.B) {
	withInputs(b, func(s *sluice, log *slowlog, input string) {
		lines := batches.MaxLines
		if len(input) > 1000 {
			lines /= 10
		}
		s.Pause("echo", true)
		file := s.upload(strings.Repeat(`{"kind":"echo","input":"`+input+"\"}\n", lines))
		var id string
		log.during("load", func() { id = s.load(file, lines, nap) })
		log.during("cancel", func() {
			s.act(id, "cancel").Want(http.StatusOK)
			s.Pause("echo", false)
			s.awaitCounts(id, queue.Counts{Cancelled: lines})
		})
	})
}
