package queue

import (
	"context"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

// Health is the state of the namespace as a whole. Its times are on Redis's clock.
type Health struct {
	Now time.Time
	// DispatcherAt and ReaperAt are their last sweeps, or zero.
	DispatcherAt, ReaperAt time.Time
	DispatcherLive         bool
	Memory                 Memory
}

// Health fails unless Redis would take a write.
func (s *Store) Health(ctx context.Context) (Health, error) {
	ctx, cancel := context.WithTimeout(ctx, store.CallTimeout)
	defer cancel()
	answer, err := s.run(ctx, healthScript)
	if err != nil {
		return Health{}, err
	}
	memory, err := s.Memory(ctx)
	return Health{Now: answer.time(0), DispatcherAt: answer.time(1), ReaperAt: answer.time(2), DispatcherLive: answer.flag(3), Memory: memory}, err
}

// Sample is a queue's totals at the start of a minute, and the largest backlog seen in it.
type Sample struct {
	Minute       time.Time
	Done, Failed int64
	Queued       int
}

// Samples gives up to count of the latest samples, oldest first. A day's are
// kept, and a minute without a sweep has none.
func (s *Store) Samples(ctx context.Context, queue string, count int) ([]Sample, error) {
	lines, err := store.Command(ctx, s.redis, func(ctx context.Context) ([]string, error) {
		return s.redis.Client.LRange(ctx, s.key("samples:"+queue), int64(-count), -1).Result()
	})
	var samples []Sample
	for _, line := range lines {
		if field := strings.Fields(line); len(field) >= 4 {
			samples = append(samples, Sample{
				Minute: timeAt(integer(field[0]) * time.Minute.Milliseconds()), Done: integer(field[1]), Failed: integer(field[2]), Queued: int(integer(field[3])),
			})
		}
	}
	return samples, err
}

// SwapReported stores the totals that the reaper now reports, and gives those of
// the report before in the same order, so that each event is reported once.
func (s *Store) SwapReported(ctx context.Context, queues []Status) ([]Totals, error) {
	var args []any
	for _, status := range queues {
		args = append(args, status.Name, writeLine(status.Totals))
	}
	answer, err := s.run(ctx, reportedScript, args...)
	before := make([]Totals, len(queues))
	for i := range before {
		readLine(answer.text(i), &before[i])
	}
	return before, err
}
