package queue

import (
	"cmp"
	"context"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/sluiceq/sluice/shared/internal/platform/blob"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	bundleBytes = 1 << 20
	// jobOverhead is about what Redis needs for a job beside its texts. Under smallestBundle, a bundle would free nothing.
	jobOverhead, smallestBundle = 600, 4 << 10
	statesPerRead               = 500
	// A reply takes Redis's memory until it is sent, and that is short just now.
	jobsPerRead = 20
	// mostGathered bounds the ids that wait for their bundle to fill.
	mostGathered  = 200_000
	parallelMoves = 4
	// A job that expires within expiresSoon is left to do so.
	expiresSoon = 10 * time.Second
	// failedKept is as in lua/lib/retention.lua.
	failedKept = 14 * day
	// A rest lasts restTimes as long as its round, or until the use has changed by restBand of maxmemory.
	restTimes, restBand = 20, 0.02
)

// archiveRest follows a round that found nothing to move, and spares Redis the same reads again.
type archiveRest struct {
	until time.Time
	used  float64
}

// ArchiveDue reports whether Archive has work to look for.
func (s *Store) ArchiveDue(ctx context.Context) bool { return s.archiveDue(time.Now(), s.used(ctx)) }

func (s *Store) archiveDue(now time.Time, used float64) bool {
	if rest := s.rest.Load(); rest != nil && now.Before(rest.until) && math.Abs(used-rest.used) < restBand {
		return false
	}
	s.rest.Store(nil)
	return used > archiveFrom
}

// Archive moves finished jobs to the blob store, oldest first, until Redis has room or
// no more can go. Any number of processes may call it at once.
func (s *Store) Archive(ctx context.Context) error { return s.archive(ctx, s.used) }

func (s *Store) archive(ctx context.Context, used func(context.Context) float64) error {
	began, usedBefore := time.Now(), used(ctx)
	queues, err := s.Queues(ctx, store.AnyTenant)
	slices.SortFunc(queues, func(a, b Status) int {
		return cmp.Compare(b.Counts.Done+b.Counts.Failed, a.Counts.Done+a.Counts.Failed)
	})
	round := &archiveRound{Store: s, used: used}
	round.moves.SetLimit(parallelMoves)
	// Failed jobs go last, since they are the likeliest to be wanted back.
	for _, state := range []job.State{job.Done, job.Cancelled, job.Failed} {
		for i := 0; i < len(queues) && err == nil; i++ {
			err = round.walk(ctx, queues[i].Name, sections[state][0])
		}
	}
	if err = cmp.Or(round.moves.Wait(), err); err == nil && !round.moved.Load() {
		s.rest.Store(&archiveRest{time.Now().Add(restTimes * time.Since(began)), usedBefore})
	}
	return err
}

type archiveRound struct {
	*Store
	used          func(context.Context) float64
	moves         errgroup.Group
	moved, failed atomic.Bool
}

func (r *archiveRound) wantsMore(ctx context.Context) bool {
	return !r.failed.Load() && r.used(ctx) > archiveUntil
}

// group is what the jobs of a bundle share, beside their queue and stage.
type group struct {
	tenant, code, batch string
	// expiry is rounded up to within a tenth of how long they are kept, since a bundle stays until its last job may go.
	expiry int64
}

func groupOf(record Record) group {
	g := group{tenant: record.Tenant, batch: record.Batch}
	if record.Error != nil {
		g.code = record.Error.Code
	}
	kept := time.Duration(record.Keep)
	if record.State == job.Failed && !record.ownKeep {
		kept = failedKept
	}
	if record.Batch == "" {
		window := int64(1) << bits.Len64(uint64(kept.Milliseconds()/20))
		g.expiry = record.FinishedAt.Add(kept).UnixMilli() | (window - 1)
	}
	return g
}

// walk goes through one section of a queue's index.
func (r *archiveRound) walk(ctx context.Context, queue string, section int) error {
	groups, gathered := map[group][]string{}, 0
	for after := strconv.Itoa(section) + "e13"; r.wantsMore(ctx); {
		ids, states, last, err := r.statesAfter(ctx, queue, after, strconv.Itoa(section+1)+"e13")
		if err != nil {
			return err
		}
		for i, id := range ids {
			record := stored{state: states.text(i)}.parse()
			if record.Damaged || record.Kind == "" || record.Money.Reserved > 0 { // A bill has yet to add to its cost.
				continue
			}
			g := groupOf(record)
			if groups[g], gathered = append(groups[g], id), gathered+1; len(groups[g]) == MaxPerCall {
				r.move(ctx, g, groups[g])
				delete(groups, g)
				gathered -= MaxPerCall
			}
		}
		if len(ids) < statesPerRead || gathered > mostGathered {
			r.moveRemains(ctx, groups)
			groups, gathered = map[group][]string{}, 0
		}
		if after = last; len(ids) < statesPerRead {
			break
		}
	}
	return nil
}

func (r *archiveRound) statesAfter(ctx context.Context, queue, after, end string) (ids []string, states reply, last string, err error) {
	states, err = store.Command(ctx, r.redis, func(ctx context.Context) ([]any, error) {
		between := &redis.ZRangeBy{Min: "(" + after, Max: "(" + end, Count: statesPerRead}
		entries, err := r.redis.Client.ZRangeByScoreWithScores(ctx, r.key("jobs:"+queue), between).Result()
		if len(entries) == 0 {
			return nil, err
		}
		for _, entry := range entries {
			ids, last = append(ids, entry.Member.(string)), strconv.FormatInt(int64(entry.Score), 10)
		}
		return r.redis.Client.MGet(ctx, r.keysOf("job:", ids)...).Result()
	})
	return ids, states, last, err
}

func (s *Store) keysOf(part string, ids []string) []string {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = s.redis.Prefix + part + id
	}
	return keys
}

// moveRemains takes the groups that did not fill a bundle, largest first, while memory is tight.
func (r *archiveRound) moveRemains(ctx context.Context, groups map[group][]string) {
	for _, g := range slices.SortedFunc(maps.Keys(groups), func(a, b group) int { return len(groups[b]) - len(groups[a]) }) {
		if r.used(ctx) > tight {
			r.move(ctx, g, groups[g])
		}
	}
}

func (r *archiveRound) move(ctx context.Context, g group, ids []string) {
	if !r.wantsMore(ctx) {
		return
	}
	r.moves.Go(func() error {
		var jobs []stored
		var err error
		for first := 0; first < len(ids) && err == nil; first += jobsPerRead {
			var some []stored
			some, err = r.readMovable(ctx, g, ids[first:min(first+jobsPerRead, len(ids))])
			jobs = append(jobs, some...)
		}
		for len(jobs) > 0 && err == nil {
			count, bytes := 0, 0
			for ; count < len(jobs) && bytes < bundleBytes; count++ {
				bytes += jobOverhead + len(jobs[count].request) + len(jobs[count].result) + len(jobs[count].replay) + len(jobs[count].steps)
			}
			if bytes >= smallestBundle {
				err = r.putBundle(ctx, g.tenant, jobs[:count])
			}
			jobs = jobs[count:]
		}
		if err != nil {
			r.failed.Store(true)
		}
		return err
	})
}

// readMovable leaves out the jobs that have changed, that are about to expire, and whose streams are yet to be packed.
func (r *archiveRound) readMovable(ctx context.Context, g group, ids []string) (jobs []stored, err error) {
	health, err := r.run(ctx, healthScript)
	if err != nil {
		return nil, err
	}
	var unpacked, timers *redis.FloatSliceCmd
	var parts []*redis.SliceCmd
	// The state comes first, so that any change which the later reads see makes lua/archive.lua refuse.
	err = r.pipeline(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
		parts = append(parts, pipe.MGet(ctx, r.keysOf("job:", ids)...))
		unpacked, timers = pipe.ZMScore(ctx, r.key("unpacked"), ids...), pipe.ZMScore(ctx, r.key("timers"), ids...)
		for _, part := range []string{"request:", "result:", "progress:", "replay:"} {
			parts = append(parts, pipe.MGet(ctx, r.keysOf(part, ids)...))
		}
	})
	if err != nil {
		return nil, err
	}
	soon := float64(health.time(0).Add(expiresSoon).UnixMilli())
	for i, id := range ids {
		part := func(n int) string { return reply(parts[n].Val()).text(i) }
		j := stored{id, part(0), part(1), part(2), part(3), part(4), ""}
		record, timer := stored{state: j.state}.parse(), timers.Val()[i]
		whole := record.State.Final() && (record.State != job.Done || j.result != "")
		if !whole || groupOf(record) != g || unpacked.Val()[i] != 0 || timer != 0 && timer <= soon {
			continue
		}
		if record.hasStepsKey {
			if j.steps, err = r.stepsForArchive(ctx, id); err != nil {
				return nil, err
			}
		}
		jobs = append(jobs, j)
	}
	return jobs, nil
}

func (r *archiveRound) putBundle(ctx context.Context, tenant string, jobs []stored) error {
	var texts []string
	var states []any
	for _, j := range jobs {
		texts, states = append(texts, j.texts()...), append(states, j.id, j.state)
	}
	return r.putAndAdopt(ctx, blob.Folder(tenant, "archive"), bundleBlob, pack(texts), func(folder string) error {
		answer, err := r.run(ctx, archiveScript, append([]any{folder}, states...)...)
		if answer.flag(0) {
			r.moved.Store(true)
		}
		return err
	})
}
