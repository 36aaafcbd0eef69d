package queue

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// DependencyFailed is the error's code of a job that failed because one that it comes after did.
const DependencyFailed = "dependency_failed"

const (
	// mostCompared bounds the jobs that one call of Causes reads, over all groups.
	mostCompared = 2000
	// Each job in the archive may cost a read of the blob store.
	mostFromArchive = 10
	mostVariants    = 5
)

// Cause is the failed jobs of one queue that share an error's code.
type Cause struct {
	Queue, Code string
	Count       int
	// Latest is the one that was queued last.
	Latest FailedJob
	// Compared is how many of the latest were told apart by their messages. Variants are the largest sets of those.
	Compared int
	Variants []Variant
	// Traced is how many of its jobs are among the Dependants of some Variant.
	Traced int
}

// Variant is the jobs of a Cause whose messages are alike.
type Variant struct {
	Pattern string
	Count   int
	Latest  FailedJob
	// Dependants have failed only because they come after one of these.
	Dependants int
}

// FailedJob stands for a Cause or a Variant.
type FailedJob struct {
	ID         string
	FinishedAt time.Time
	Error      job.Error
}

func failedJob(record Record) FailedJob {
	return FailedJob{record.ID, record.FinishedAt, *record.Error}
}

// varying matches an HTTP status, which tells variants apart, or else a long id or a number, which does not.
var varying = regexp.MustCompile(`(?:answered|status) [1-5]\d\d\b|\b[\w-]{16,}\b|\b\d+(?:[.,]\d+)*`)

// PatternOf gives what the messages of one variant have in common.
func PatternOf(message string) string {
	line, _, _ := strings.Cut(message, "\n")
	pattern := []rune(varying.ReplaceAllStringFunc(line, func(part string) string {
		if strings.Contains(part, " ") || !strings.ContainsAny(part, "0123456789") {
			return part
		}
		return "…"
	}))
	return cmp.Or(string(pattern[:min(len(pattern), 300)]), "…")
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
	for i := range groups {
		groups[i].compare(latest[i])
	}
	err = s.traceDependants(ctx, groups, latest)
	// A group may have been redriven between the reads.
	return slices.DeleteFunc(groups, func(group Cause) bool { return group.Compared == 0 }), err
}

// latestOf gives some jobs of each group, newest first.
func (s *Store) latestOf(ctx context.Context, groups []Cause) ([][]Record, error) {
	newest := make([]*redis.StringSliceCmd, len(groups))
	err := s.pipeline(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
		for i, group := range groups {
			newest[i] = pipe.ZRevRange(ctx, s.key("cause:"+group.Queue+":"+group.Code), 0, int64(min(MaxPerCall, mostCompared/len(groups))-1))
		}
	})
	latest := make([][]Record, len(groups))
	for i := 0; i < len(groups) && err == nil; i++ {
		filter := Filter{Queue: groups[i].Queue, State: job.Failed, Code: groups[i].Code}
		if latest[i], err = s.outlines(ctx, newest[i].Val()); err == nil && len(latest[i]) == 0 {
			latest[i], _, err = s.List(ctx, filter, 0, mostFromArchive) // They are all in the archive.
		}
		latest[i] = slices.DeleteFunc(latest[i], func(record Record) bool { return !filter.selects(&record) })
	}
	return latest, err
}

// Outlines gives those of the jobs that are still kept. They may lack their input and result.
func (s *Store) Outlines(ctx context.Context, ids []string) ([]Record, error) {
	found, err := s.outlines(ctx, ids)
	if err != nil || len(found) == len(ids) {
		return found, err
	}
	records, err := s.GetMany(ctx, store.AnyTenant, ids)
	found = nil
	for _, record := range records {
		if record != nil {
			found = append(found, *record)
		}
	}
	return found, err
}

// outlines gives those of the jobs that are in Redis, with no input or result.
func (s *Store) outlines(ctx context.Context, ids []string) (found []Record, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = s.key("job:" + id)
	}
	states, err := store.Command(ctx, s.redis, func(ctx context.Context) (reply, error) { return s.redis.Client.MGet(ctx, keys...).Result() })
	for i, state := range states.texts() {
		if state != "" {
			found = append(found, stored{id: ids[i], state: state}.parse())
		}
	}
	return found, err
}

func (c *Cause) compare(latest []Record) {
	if c.Compared = len(latest); c.Compared == 0 {
		return
	}
	c.Latest = failedJob(latest[0])
	for _, record := range latest {
		pattern := PatternOf(record.Error.Message)
		if variant := c.variant(pattern); variant != nil {
			variant.Count++
		} else {
			c.Variants = append(c.Variants, Variant{Pattern: pattern, Count: 1, Latest: failedJob(record)})
		}
	}
	slices.SortStableFunc(c.Variants, func(a, b Variant) int { return b.Count - a.Count })
	c.Variants = c.Variants[:min(len(c.Variants), mostVariants)]
}

func (c *Cause) variant(pattern string) *Variant {
	if at := slices.IndexFunc(c.Variants, func(variant Variant) bool { return variant.Pattern == pattern }); at >= 0 {
		return &c.Variants[at]
	}
	return nil
}

// firstToFail finds its id in a message of lua/lib/dependencies.lua.
var firstToFail = regexp.MustCompile(`^(?:\S+ [a-z_ ]+, because )?(\S*)`)

// traceDependants counts each job that failed with its parent towards the variant of the one that failed first.
func (s *Store) traceDependants(ctx context.Context, groups []Cause, latest [][]Record) error {
	var ids []string
	followers := map[string][]*Cause{}
	for i := range groups {
		for j := 0; j < len(latest[i]) && groups[i].Code == DependencyFailed; j++ {
			id := firstToFail.FindStringSubmatch(latest[i][j].Error.Message)[1]
			if followers[id] = append(followers[id], &groups[i]); len(followers[id]) == 1 {
				ids = append(ids, id)
			}
		}
	}
	firsts, err := s.outlines(ctx, ids)
	for _, first := range firsts {
		at := slices.IndexFunc(groups, func(group Cause) bool {
			return group.Code != DependencyFailed && Filter{Queue: group.Queue, Code: group.Code}.selects(&first)
		})
		if at < 0 {
			continue
		}
		if variant := groups[at].variant(PatternOf(first.Error.Message)); variant != nil {
			for _, group := range followers[first.ID] {
				variant.Dependants++
				group.Traced++
			}
		}
	}
	return err
}
