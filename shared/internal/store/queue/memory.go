package queue

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// What happens at each share of maxmemory, from the lowest.
const (
	// Finished jobs move to the archive from archiveFrom, until the use is down to archiveUntil.
	archiveUntil, archiveFrom = 0.45, 0.5
	// A batch stops loading at bulkUntil, and goes on at bulkFrom.
	bulkFrom, bulkUntil = 0.55, 0.6
	// From resultsUntil, all but small results go to the blob store, since jobs can finish faster than the archive takes them.
	resultsUntil = 0.65
	// tight is where even a few finished jobs are worth a bundle, and bulk work takes the least that keeps it going.
	tight = 0.7
	// watermark is where nothing new is taken. The rest is room to drain in.
	watermark = 0.85
	// brim is where jobs that have begun get no more children, without which they could not drain.
	brim = 0.93
)

const (
	// A reading of the memory is good for this long, or for this many bytes written.
	readingLasts      = 250 * time.Millisecond
	readingLastsBytes = 512 << 10
)

// Memory is what Redis says of its memory. All is zero where it does not say.
type Memory struct {
	UsedBytes, MaxBytes int64
	// Policy is maxmemory-policy.
	Policy string
}

// Full reports whether the use is above the watermark.
func (m Memory) Full() bool { return m.share() > watermark }

func (m Memory) share() float64 {
	if m.MaxBytes == 0 {
		return 0
	}
	return float64(m.UsedBytes) / float64(m.MaxBytes)
}

// Warnings describes the settings under which jobs can be lost.
func (m Memory) Warnings() (warnings []string) {
	if m.Policy != "" && m.Policy != "noeviction" {
		warnings = append(warnings, "Redis's maxmemory-policy is "+m.Policy+", so it may drop data when full: set it to noeviction")
	}
	if m.Policy != "" && m.MaxBytes == 0 {
		warnings = append(warnings, "Redis has no maxmemory, so a backlog can grow until the system kills it: set one")
	}
	return warnings
}

type memoryGauge struct {
	mu      sync.Mutex
	readAt  time.Time
	share   float64
	written atomic.Int64
}

func (g *memoryGauge) expect(args []any) {
	bytes := 0
	for _, arg := range args {
		text, _ := arg.(string)
		bytes += len(text)
	}
	g.written.Add(int64(bytes))
}

// Full reports whether Redis was above the watermark at a recent reading.
func (s *Store) Full(ctx context.Context) bool { return s.used(ctx) > watermark }

// Brimming is Full for the children of a job that has begun.
func (s *Store) Brimming(ctx context.Context) bool { return s.used(ctx) > brim }

// roomForSignals is as lua/signal.lua takes it. Those that no wait has asked for yet must not crowd out others' jobs.
func (s *Store) roomForSignals(ctx context.Context) any {
	switch used := s.used(ctx); {
	case used > watermark:
		return 0
	case used > bulkUntil:
		return InlineMax
	}
	return ""
}

// smallResult takes little more of Redis than a blob's key and folder would.
const smallResult = 512

// TakesResult reports whether a result of that size may go into Redis, and not to the blob store.
func (s *Store) TakesResult(ctx context.Context, bytes int) bool {
	used := s.used(ctx)
	return bytes <= InlineMax && used <= resultsUntil || bytes <= smallResult && used <= watermark
}

// MayLoad reports whether a loading batch may add more lines. It leaves room for
// other work, but a batch that has few lines left to run always gets some more.
// One that was told no should ask with paused, so that it does not stop again at once.
func (s *Store) MayLoad(ctx context.Context, batchID string, paused bool) (bool, error) {
	used := s.used(ctx)
	if used < bulkFrom || used < bulkUntil && !paused {
		return true, nil
	}
	batch, err := s.Batch(ctx, store.AnyTenant, batchID)
	unfinished := batch.Counts.Queued + batch.Counts.Running
	return batch.State != BatchLoading || unfinished == 0 || unfinished < MaxPerCall && used < tight, err
}

// used gives the share of maxmemory that was in use at a recent reading.
func (s *Store) used(ctx context.Context) float64 {
	g := &s.memory
	g.mu.Lock()
	share, stale := g.share, time.Since(g.readAt) > readingLasts || g.written.Load() > readingLastsBytes
	if stale {
		g.readAt = time.Now() // Others go by the old reading meanwhile.
		g.written.Store(0)
	}
	g.mu.Unlock()
	if !stale {
		return share
	}
	memory, err := s.Memory(ctx)
	if err != nil {
		return share
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.share = memory.share()
	return g.share
}

// Memory asks INFO, since ElastiCache refuses CONFIG.
func (s *Store) Memory(ctx context.Context) (Memory, error) {
	fields, err := s.redis.Info(ctx, "memory")
	return Memory{
		UsedBytes: integer(fields["used_memory"]) - integer(fields["mem_not_counted_for_evict"]),
		MaxBytes:  integer(fields["maxmemory"]), Policy: fields["maxmemory_policy"],
	}, err
}
