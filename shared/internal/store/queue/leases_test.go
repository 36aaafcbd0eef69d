package queue

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

func TestRenewedLeaseOutlastsALongJob(t *testing.T) {
	onEachServer(t, func(r *rig) {
		running := r.takeOnly(r.submit(NewJob{Timeout: 14 * time.Minute}))
		for range 14 * 6 {
			r.pass(10 * time.Second)
			r.equal(running.renew(), true)
		}
		r.takeNone()
		r.equal(running.succeed(), true)
	})
}

func TestSweepNamesTheJobsThatItReclaims(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.takeOnly(r.submit(NewJob{})).ID
		r.pass(lease - time.Second)
		r.now = r.now.Add(time.Second)
		r.equal(r.sweep().Reclaimed, []string{id})
	})
}

func TestStaleWorkerCannotRenewReportOrFinish(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{})
		stale := r.takeOnly(id)
		r.pass(lease)
		current := r.takeOnly(id)

		r.equal(stale.renew(), false)
		r.must(stale.worker.Report(background, []Report{{Ticket: stale.ticket, Progress: new(0.9), Deltas: []Delta{{Number: 1, Text: "stale"}}}}))
		r.equal(stale.end(Outcome{Result: []byte(`"stale"`), Reserved: "stale/"}), false)
		r.equal(r.is(id, "running").Progress, 0.0)
		r.equal(r.redis.Client.Exists(background, r.key("events:"+id)).Val(), int64(0))
		r.equal(r.emptyTrash(), []string{"stale/"})

		r.equal([]bool{current.succeed(), stale.fail(Failure{Permanent: true})}, []bool{true, false})
		r.equal(string(r.is(id, "done").Result), `"ok"`)
		r.checkMemoryReturns()
	})
}

func TestOldTokenIsRefusedOnTheSameWorkerToo(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{})
		first := r.takeOnly(id)
		first.fail(Failure{})
		second := r.takeOnly(id)
		r.equal(second.worker, first.worker)
		r.equal(first.fail(Failure{}), false)
		r.equal(r.is(id, "running").Spent, 1)
	})
}

func TestOnlyOneInvocationOfADuplicatedEventJoins(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.submit(NewJob{})
		worker := r.claim()[0].Worker
		var errs []error
		for _, nonce := range []string{"first", "second", "first"} {
			_, err := r.Join(background, worker, nonce, "", time.Minute)
			errs = append(errs, err)
		}
		r.equal(errs, []error{nil, store.ErrNotFound, nil})
	})
}

func TestItemLeftInProcessingRunsWithNoAttemptSpent(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{})
		_, err := r.Pop(background)
		r.must(err)
		r.takeNone()
		r.sweep()
		r.equal(len(r.takeOnly(id).Attempts), 1)
	})
}

func TestJobThatNeverStartedKeepsItsPlaceAndGetsLongerLeases(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.submitMany(2, NewJob{MaxAttempts: 1, FailIfLost: true})
		for _, length := range []time.Duration{lease, 2 * lease, 4 * lease} {
			r.equal(len(r.claim()), 1)
			r.pass(length - time.Second)
			r.equal(len(r.claim()), 0)
			r.pass(time.Second)
		}
		r.equal(idsOf(r.drain()), ids)
		r.checkMemoryReturns()
	}, limited(Limits{Concurrency: 1}))
}

func TestJobsOfAFailedInvokeGoBackAtOnce(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{})
		r.must(r.AbortLaunch(background, r.claim()[0].Worker, time.Second))
		r.pass(time.Second)
		r.takeOnly(id)
	})
}

func TestJobsOfADeadSharedWorkerRetryApartAndOnlyThePoisonOneFails(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.submitMany(3, NewJob{MaxAttempts: 1})
		r.equal(len(r.take()), 3)
		r.equal(len(r.workers), 1)
		r.pass(lease)
		apart := r.take()
		r.equal(len(r.workers), 4)
		apart[0].succeed()
		apart[2].succeed()
		r.pass(lease)
		r.is(ids[0], "done")
		r.is(ids[1], "failed worker_lost")
		r.is(ids[2], "done")
		r.checkMemoryReturns()
	})
}

func TestNothingIsReclaimedForOneLeaseAfterAGapInSweeps(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.submitMany(2, NewJob{})
		running := r.take()
		r.now = r.now.Add(30 * time.Second)
		r.equal(r.sweep().GraceLeft, lease)
		r.equal(running[0].succeed(), true)
		r.pass(lease - time.Second)
		r.takeNone()
		r.pass(time.Second)
		r.takeOnly(running[1].ID)
	})
}

func TestNothingIsAdmittedWithoutADispatcherAndOneCallerWakesIt(t *testing.T) {
	onEachServer(t, func(r *rig) {
		var woke []bool
		var last Submitted
		for _, wait := range []time.Duration{5 * time.Second, 9 * time.Second, time.Second} {
			r.now = r.now.Add(wait)
			var err error
			last, err = r.try(NewJob{})
			r.must(err)
			woke = append(woke, last.WakeDispatcher)
		}
		r.equal(woke, []bool{true, false, true})
		r.is(last.ID, "queued no_dispatcher")
		r.takeNone()
		r.sweep()
		r.equal(len(r.take()), 3)
	})
}

func TestLiveWorkerGetsJobsOnlyWhileItHasRoomAndTime(t *testing.T) {
	onEachServer(t, func(r *rig) {
		first := r.takeOnly(r.submit(NewJob{}))
		second := r.takeOnly(r.submit(NewJob{}))
		r.equal([]any{second.worker, second.succeed()}, []any{first.worker, true})
		for range 10 {
			r.pass(lease / 3)
			first.renew()
		}
		if r.takeOnly(r.submit(NewJob{Timeout: capacity.longestTimeout()})).worker == first.worker {
			r.t.Fatal("a job went to a worker that would end before its timeout")
		}
		r.submitMany(2, NewJob{CPUBound: true})
		launches := r.claim()
		r.equal([]Class{launches[0].Class, launches[1].Class}, []Class{CPU, CPU})
	})
}

func TestWorkerCannotLeaveAsIdleWhileJobsAreInItsInbox(t *testing.T) {
	onEachServer(t, func(r *rig) {
		first := r.takeOnly(r.submit(NewJob{}))
		first.succeed()
		id := r.submit(NewJob{})
		r.equal(len(r.claim()), 0)
		left, err := first.worker.LeaveIfIdle(background, first.worker.cursor)
		r.must(err)
		r.equal(left, false)
		r.must(first.worker.Leave(background, first.worker.cursor))
		r.equal(r.takeOnly(id).Spent, 0)
	})
}

func TestEveryScriptIsSafeToSendTwice(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.resend = true
		id := r.submit(NewJob{MaxAttempts: 2, Dedupe: Dedupe{Key: "k"}})
		r.takeOnly(id).fail(Failure{})
		r.takeOnly(id).fail(Failure{})
		r.equal(len(r.is(id, "failed boom").Attempts), 2)
		_, err := r.Retry(background, store.AnyTenant, id)
		r.must(err)
		r.equal(r.takeOnly(id).end(Outcome{Result: []byte("1"), Usage: &Usage{Model: "m", PromptTokens: 7}}), true)
		r.equal(string(r.is(id, "done").Result), "1")
		totals := r.status("q").Totals
		r.equal([]int64{totals.Done, totals.Failed, totals.Retried, totals.Tokens}, []int64{1, 1, 1, 7})
		if err := r.Delete(background, store.AnyTenant, id); !errors.Is(err, store.ErrNotFound) {
			r.must(err)
		}
		r.checkMemoryReturns()
	})
}

func TestWorkerIsGivenJobsByBytesAsWellAsByCount(t *testing.T) {
	onEachServer(t, func(r *rig) {
		perWorker := func(started []attempt) (counts []int) {
			counts = make([]int, len(r.workers))
			for _, a := range started {
				counts[slices.Index(r.workers, a.worker)]++
			}
			return counts
		}
		heavy := NewJob{BlobBytes: capacity.Bytes/3 + 1}
		r.submitMany(7, heavy)
		started := r.take()
		r.equal(perWorker(started), []int{3, 3, 1})

		// One that ends makes room for another, and a parent's large result weighs on the job that takes it in.
		started[0].end(Outcome{Output: Output{ResultBlob: "folder/result"}, BlobBytes: capacity.Bytes, Folder: "folder/"})
		r.submitMany(4, NewJob{After: []string{started[0].ID}, Refers: true})
		r.equal(perWorker(r.take()), []int{1, 0, 1, 1, 1})

		// So does a reply that is expected to be large.
		r.submitMany(2, NewJob{ReplyBytes: capacity.Bytes})
		r.equal(perWorker(r.take()), []int{0, 0, 0, 0, 0, 1, 1})
	})
}
