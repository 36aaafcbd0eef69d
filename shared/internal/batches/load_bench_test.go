package batches_test

import (
	"fmt"
	"log/slog"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testapp"
	"github.com/sluiceq/sluice/shared/config"
	"github.com/sluiceq/sluice/shared/internal/batches"
	"github.com/sluiceq/sluice/shared/internal/store/queue"
)

// The targets. A benchmark that misses one fails.
const (
	fewLines     = batches.MaxLines / 10
	longestLoad  = 20 * time.Second
	mostSlowdown = 1.5
	// mostHeapGrowth allows for garbage that is made during a collection. It is 4% of the added text.
	mostHeapGrowth = 2 << 20
)

// chatLines gives lines of OpenAI's format, each of about 600 bytes.
func chatLines(count int) string {
	const format = `{"custom_id":"%d","method":"POST","url":"/v1/chat/completions","body":{"model":"m","messages":[{"role":"user","content":"%d: %s"}]}}` + "\n"
	prompt := strings.Repeat("Is this review kind? ", 22)
	var text strings.Builder
	for n := 1; n <= count; n++ {
		fmt.Fprintf(&text, format, n, n, prompt)
	}
	return text.String()
}

// startAlone starts a server on a Redis of its own. Its LLM queue is paused, and it logs nothing.
func startAlone(b *testing.B) (s *sluice, settings config.Settings, stop func()) {
	logger := slog.Default()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	redis := kit.StartRedis(b)
	settings = withProvider(b, testapp.SettingsOn(b, redis.URL()), config.Limits{})
	s = start(b, settings)
	s.Pause("llm", true)
	return s, settings, func() { s.Stop(); redis.Stop(); slog.SetDefault(logger) }
}

// load submits an uploaded file, and calls meanwhile again and again until its last line is a job.
func (s *sluice) load(file map[string]string, lines int, meanwhile func()) (id string) {
	s.T.Helper()
	found := s.submit("", file)
	for ; found.State == queue.BatchLoading; found = s.batch(found.ID) {
		meanwhile()
	}
	if found.Loaded != lines {
		s.T.Fatalf("%d of %d lines were loaded: %+v", found.Loaded, lines, found.Error)
	}
	return found.ID
}

func timeLoad(b *testing.B, linesOf func(int) string, lines int) time.Duration {
	s, _, stop := startAlone(b)
	defer stop()
	file := s.upload(linesOf(lines))
	runtime.GC()
	began := time.Now()
	s.load(file, lines, nap)
	return time.Since(began)
}

// BenchmarkLoad times a batch from its request until its last line is a job.
// The chat lines wait in a paused queue. The echo lines run while the rest load.
func BenchmarkLoad(b *testing.B) {
	for _, c := range []struct {
		name    string
		linesOf func(int) string
	}{{"chat", chatLines}, {"echo", echoLines}} {
		b.Run(c.name, func(b *testing.B) {
			var few, most time.Duration
			for b.Loop() {
				// A short load on either side evens out a machine whose speed drifts.
				few += timeLoad(b, c.linesOf, fewLines) / 2
				most += timeLoad(b, c.linesOf, batches.MaxLines)
				few += timeLoad(b, c.linesOf, fewLines) / 2
			}
			few, most = few/time.Duration(b.N), most/time.Duration(b.N)
			slowdown := (most.Seconds() / batches.MaxLines) / (few.Seconds() / fewLines)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(few.Seconds(), "s/10k-lines")
			b.ReportMetric(most.Seconds(), "s/100k-lines")
			b.ReportMetric(slowdown, "x-per-line")
			if most > longestLoad || slowdown > mostSlowdown {
				b.Errorf("100,000 lines took %s, %.2f times as long a line as 10,000: the targets are %s and %.1f", most, slowdown, longestLoad, mostSlowdown)
			}
		})
	}
}

func liveHeap() int64 {
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// heapOfLoad gives the most that a load adds to the live heap of the process, which is all of Sluice.
func heapOfLoad(b *testing.B, lines int) (peak int64) {
	s, _, stop := startAlone(b)
	defer stop()
	file := s.upload(chatLines(lines))
	liveHeap() // A sync.Pool lets go only at the second collection.
	before := liveHeap()
	s.load(file, lines, func() { peak = max(peak, liveHeap()-before); nap() })
	return peak
}

// BenchmarkLoaderMemory loads a file of 6 MB and one of 60 MB.
func BenchmarkLoaderMemory(b *testing.B) {
	var few, most int64
	for b.Loop() {
		few, most = max(few, heapOfLoad(b, fewLines)), max(most, heapOfLoad(b, batches.MaxLines))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(few)/(1<<20), "MiB/10k-lines")
	b.ReportMetric(float64(most)/(1<<20), "MiB/100k-lines")
	if most-few > mostHeapGrowth {
		b.Errorf("the heap grew by %d KiB for 10,000 lines, and by %d KiB for 100,000", few>>10, most>>10)
	}
}
