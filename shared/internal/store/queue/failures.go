package queue

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// Cause is the failed jobs of one queue that share an error's code.
type Cause struct {
	Queue, Code string
	Count       int
	// Latest is the one that was queued last.
	Latest Record
}

// Causes gives up to MaxPerCall groups of all tenants' failed jobs, largest first.
func (s *Store) Causes(ctx context.Context) ([]Cause, error) {
	queues, err := s.Queues(ctx, store.AnyTenant)
	if err != nil {
		return nil, err
	}
	var groups []Cause
	for _, status := range queues {
		for code, count := range status.Causes {
			groups = append(groups, Cause{Queue: status.Name, Code: code, Count: count})
		}
	}
	slices.SortFunc(groups, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Code, b.Code))
	})
	groups = groups[:min(len(groups), MaxPerCall)]
	latest, err := s.latestOf(ctx, groups)
	if err != nil {
		return nil, err
	}
	for i, record := range latest {
		if record != nil {
			groups[i].Latest = *record
			continue
		}
		archived, _, err := s.List(ctx, Filter{Queue: groups[i].Queue, State: job.Failed, Code: groups[i].Code}, 0, 1)
		if err != nil {
			return nil, err
		}
		if len(archived) > 0 {
			groups[i].Latest = archived[0]
		}
	}
	// A group may have been redriven between the reads.
	return slices.DeleteFunc(groups, func(group Cause) bool { return group.Latest.Error == nil }), nil
}

func (s *Store) latestOf(ctx context.Context, groups []Cause) ([]*Record, error) {
	newest := make([]*redis.StringSliceCmd, len(groups))
	err := s.pipeline(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
		for i, group := range groups {
			newest[i] = pipe.ZRange(ctx, s.key("cause:"+group.Queue+":"+group.Code), -1, -1)
		}
	})
	if err != nil {
		return nil, err
	}
	ids := make([]string, len(groups))
	for i := range ids {
		if found := newest[i].Val(); len(found) > 0 {
			ids[i] = found[0]
		}
	}
	return s.GetMany(ctx, store.AnyTenant, ids)
}
