package queue

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

// bulky makes one job worth a bundle.
var bulky = []byte(strconv.Quote(strings.Repeat("x", smallestBundle)))

// archiveAll archives as if Redis stayed full, and gives how many jobs have left it.
func (r *rig) archiveAll() int {
	r.t.Helper()
	before := r.inRedis()
	r.must(r.archive(background, func(context.Context) float64 { return 1 }))
	return before - r.inRedis()
}

func (r *rig) inRedis() int {
	node, err := r.redis.Primary(background)
	r.must(err)
	return len(node.Keys(background, r.key("job:*")).Val())
}

func (r *rig) list(filter Filter, size int) (all []Record) {
	r.t.Helper()
	for cursor := Cursor(0); ; {
		page, next, err := r.List(background, filter, cursor, size)
		r.must(err)
		if all, cursor = append(all, page...), next; next == 0 {
			return all
		}
	}
}

// checkListsAgreeWithCounts shows visit every job, and gives how many the queues count.
func (r *rig) checkListsAgreeWithCounts(visit func(Record)) (total int) {
	r.t.Helper()
	queues, err := r.Queues(background, store.AnyTenant)
	r.must(err)
	for _, queue := range queues {
		listed := map[job.State]int{}
		for _, record := range r.list(Filter{Queue: queue.Name}, 7) {
			listed[record.State]++
			total++
			visit(record)
		}
		r.equal(queue.Counts, Counts{listed[job.Queued], listed[job.Running], listed[job.Done], listed[job.Failed], listed[job.Cancelled]})
	}
	return total
}

// finishMixed runs jobs of two tenants, of which every third fails.
func (r *rig) finishMixed(count int) (ids []string) {
	for i := range count {
		ids = append(ids, r.submit(NewJob{Tenant: []string{"a", "b"}[i%2], Input: bulky, Dedupe: Dedupe{Key: strconv.Itoa(i)}}))
	}
	for started := r.take(); len(started) > 0; started = r.take() {
		for _, a := range started {
			if slices.Index(ids, a.ID)%3 == 0 {
				a.fail(Failure{Permanent: true})
			} else {
				a.succeed()
			}
		}
	}
	return ids
}

func TestArchivedJobsReadAsBefore(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.finishMixed(30)
		look := func() (seen []any) {
			records, err := r.GetMany(background, "a", ids)
			r.must(err)
			keyed, err := r.Lookup(background, "b", "7")
			r.must(err)
			causes, err := r.Causes(background)
			r.must(err)
			waited, err := r.Wait(background, "b", ids[1], time.Minute)
			r.must(err)
			own, err := r.Queue(background, "a", "q")
			r.must(err)
			seen = append(seen, records, keyed, causes, waited, own.Counts, r.status("q").Counts)
			for _, filter := range []Filter{{}, {Tenant: "a"}, {State: job.Done}, {State: job.Failed, Code: "boom", Tenant: "b"}} {
				seen = append(seen, r.list(filter, 4))
				for page, err := range r.Failed(background, filter) {
					r.must(err)
					seen = append(seen, page)
				}
			}
			return seen
		}
		before := look()
		r.equal(r.archiveAll(), 30)
		r.equal(look(), before)
		_, err := r.Lookup(background, "a", "7")
		r.equal(err, store.ErrNotFound)
		r.checkMemoryReturns()
	})
}

func TestArchivedJobsCanBeRepeatedRetriedDeletedAndWaitedFor(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.finishMixed(12)
		r.equal(r.archiveAll(), 12)
		repeated, err := r.try(NewJob{Tenant: "a", Dedupe: Dedupe{Key: "2"}})
		r.must(err)
		r.equal(repeated, Submitted{ID: ids[2], Repeated: true})

		r.archiveAll()
		afterDone, afterFailed := r.submit(NewJob{Tenant: "a", After: ids[2:3]}), r.submit(NewJob{Tenant: "a", After: ids[:1], Input: bulky})
		r.is(afterFailed, "failed dependency_failed")
		r.equal(idsOf(r.drain()), []string{afterDone})
		r.equal(r.archiveAll(), 1)
		retried, err := r.RetryMany(background, store.AnyTenant, ids)
		r.must(err)
		r.sweep()
		r.equal([]int{retried, len(r.drain())}, []int{4, 5})
		r.is(afterFailed, "done")

		r.archiveAll()
		r.equal(r.Delete(background, "a", ids[1]), store.ErrNotFound)
		r.must(r.Delete(background, "b", ids[1]))
		r.emptyTrash()
		for _, key := range r.blobs.live {
			texts, err := r.readPack(background, key)
			r.must(err)
			r.equal(slices.Contains(texts, ids[1]), false)
		}
		r.checkMemoryReturns()
	})
}

func TestArchivedJobExpiresWithinATenthOfItsTime(t *testing.T) {
	onEachServer(t, func(r *rig) {
		var ids []string
		for range 12 {
			ids = append(ids, r.submit(NewJob{Input: bulky, Keep: 10 * time.Hour}))
			r.drain()
			r.pass(20 * time.Minute)
		}
		r.equal(r.archiveAll(), 12)
		r.pass(6*time.Hour - time.Minute)
		r.is(ids[0], "done")
		r.pass(time.Hour + time.Minute)
		_, err := r.Get(background, store.AnyTenant, ids[0])
		r.equal(err, store.ErrNotFound)
		r.is(ids[4], "done")
		r.checkMemoryReturns()
	})
}

func TestBatchInTheArchiveIsCountedRetriedAndExpired(t *testing.T) {
	onEachServer(t, func(r *rig) {
		loader := r.takeOnly(r.submit(NewJob{LoadsBatch: true, Input: bulky, Dedupe: Dedupe{Key: "k"}}))
		id := BatchID(loader.ID)
		var lines []NewJob
		for line := range 10 {
			lines = append(lines, filled(NewJob{ID: LineID(id, line+1), Input: bulky}))
		}
		r.must(r.SubmitLines(background, id, 1, 10, lines))
		loader.succeed()
		for i, a := range r.take() {
			if i%2 == 0 {
				a.succeed()
			} else {
				a.fail(Failure{Permanent: true})
			}
		}
		stands := func(state BatchState, counts Counts) {
			t.Helper()
			batch, err := r.Batch(background, "default", id)
			r.must(err)
			r.equal([]any{batch.State, batch.Counts}, []any{state, counts})
		}
		failed := r.list(Filter{Batch: id, State: job.Failed}, 2)
		r.equal(r.archiveAll(), 11)
		r.equal(r.list(Filter{Batch: id, State: job.Failed}, 2), failed)
		r.equal([]any{len(failed), r.list(Filter{Batch: id, Code: "boom"}, 2)}, []any{5, failed})
		stands(BatchDone, Counts{Done: 5, Failed: 5})

		_, err := r.RetryBatch(background, "default", id, "", r.now)
		r.must(err)
		r.sweep()
		r.equal(len(r.drain()), 5)
		r.equal(r.archiveAll(), 5)
		r.pass(6 * day)
		stands(BatchDone, Counts{Done: 10})
		r.equal(r.list(Filter{Key: "k"}, 1)[0].ID, loader.ID)
		r.checkMemoryReturns()
	})
}

func TestErasedTenantLeavesNothingInTheArchive(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.finishMixed(12)
		r.archiveAll()
		// One bundle is lost, which must not keep the others.
		r.must(r.blobs.DeleteFolder(background, strings.TrimSuffix(r.blobs.live[0], bundleBlob)))
		r.must(errors.Join(r.EraseTenant(background, "a"), r.EraseTenant(background, "b")))
		left := slices.ContainsFunc(r.dump().keys, regexp.MustCompile(`^(job|bundle|archived|dedupe|cause)`).MatchString)
		r.equal([]any{left, len(r.blobs.live)}, []any{false, 0})
	})
}

func TestOutageOfTheBlobStoreLosesNoFinishedJob(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.finishMixed(2)[1]
		r.blobs.down = true
		err := r.archive(background, func(context.Context) float64 { return 1 })
		r.equal([]any{errors.Is(err, store.ErrBlobStore), r.inRedis()}, []any{true, 2})
		r.blobs.down = false
		r.equal(r.archiveAll(), 2)

		r.blobs.down = true
		_, err = r.Get(background, "b", id)
		r.equal([]bool{errors.Is(err, store.ErrBlobStore), errors.Is(r.Delete(background, "b", id), store.ErrBlobStore)}, []bool{true, true})
		r.blobs.down = false
		r.is(id, "done")
		r.checkMemoryReturns()
	})
}

func TestArchivingRestsOnlyWhileThereIsNothingNewToMove(t *testing.T) {
	onEachServer(t, func(r *rig) {
		const used = tight + 0.05
		began := time.Now()
		round := func(ctx context.Context) error { return r.archive(ctx, func(context.Context) float64 { return used }) }
		r.equal([]bool{r.archiveDue(began, archiveFrom), r.archiveDue(began, used)}, []bool{false, true})

		// However slow the round was, Redis must not fill up during the rest.
		for _, seen := range []struct {
			at   time.Time
			used float64
		}{{began.Add(day), used}, {began, used + 0.03}, {began, archiveUntil}} {
			r.must(round(background))
			r.equal(r.archiveDue(began, used+0.01), false)
			r.equal(r.archiveDue(seen.at, seen.used), seen.used > archiveFrom)
			r.equal(r.archiveDue(began, used), true)
		}

		ended, end := context.WithCancel(background)
		end()
		r.equal(errors.Is(round(ended), store.ErrUnavailable), true)
		r.equal(r.archiveDue(began, used), true)

		r.finishMixed(2)
		r.must(round(background))
		r.equal(r.inRedis(), 0)
		r.equal(r.archiveDue(began, used), true)
	})
}
