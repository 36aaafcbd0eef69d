package queue

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

var long = NewJob{Timeout: time.Hour}

func TestJobThatNoWorkerCanTakeHoldsNoSlotAndCountsAsTheOldest(t *testing.T) {
	for name, j := range map[string]NewJob{"remote": remoteJob("q.a"), "too long": long, "unknown kind": {Kind: "new"}} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(r *rig) {
				r.capacity.Kinds, r.resend = []string{"echo"}, true
				j.Deadline = time.Minute
				stuck := r.submitMany(3, j)
				behind := r.submit(NewJob{})
				var started []attempt
				for range 4 { // Each claim meets one of them.
					started = append(started, r.take()...)
					r.pass(time.Second)
				}
				r.equal(idsOf(started), []string{behind})
				started[0].succeed()
				r.pass(16 * time.Second)
				r.equal(*r.is(stuck[2], "queued no_worker").Waiting.Ahead, 2)
				status, own := r.status("q"), kit.Must(r.Queue(background, "default", "q"))
				r.equal([]any{status.SlotsUsed, status.OldestWait, own.OldestWait, status.HeldBy.Reason}, []any{0, 20 * time.Second, 20 * time.Second, job.ReasonNoWorker})
				r.equal(kit.Must(r.Queue(background, "other", "q")).HeldBy, (*job.Waiting)(nil))
				r.checkInvariants()
				r.pass(time.Minute)
				r.equal(r.is(stuck[0], "failed deadline_exceeded").Error.Message, "the deadline passed while the job was waiting for: no_worker")
				r.checkMemoryReturns()
			}, limited(Limits{Concurrency: 1, RequestsPerMinute: 60}))
		})
	}
}

func TestDispatcherThatCanRunAJobGetsItBackInItsPlace(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.capacity.Kinds = []string{"echo"}
		old := r.takeOnly(r.submit(NewJob{}))
		ids := append(r.submitMany(2, NewJob{Kind: "new"}), r.submit(long))
		r.takeNone()
		r.capacity.Kinds = []string{"echo", "new"}
		r.sweep()
		started := r.take()
		r.equal(idsOf(started), ids[:2])
		r.equal(started[0].worker != old.worker, true)
		r.is(ids[2], "queued no_worker")
		r.capacity.Life = Forever
		r.sweep()
		r.equal(len(r.takeOnly(ids[2]).Attempts), 1)
	})
}

func TestWorkersOfAnEarlierDeployFinishWhatTheyHoldAndTakeNoMore(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.collects, r.capacity.Deploy = true, "monday"
		r.must(r.Attend(background, r.capacity))
		old := r.takeOnly(r.submit(NewJob{}))
		r.must(r.Attend(background, r.capacity))
		r.equal(r.takeOnly(r.submit(NewJob{})).worker, old.worker)
		waiting := r.submit(NewJob{})
		r.capacity.Deploy = "tuesday"
		r.must(r.Attend(background, r.capacity))
		r.equal(old.succeed(), true)
		r.equal(r.takeOnly(waiting).worker != old.worker, true)
	}, limited(Limits{Concurrency: 2}))
}

func TestStandingWorkerRunsWhatFitsItsSlotsAndPutsLongJobsFirst(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.collects = true
		s := r.standing(IO, 1)
		short := r.takeOnly(r.submit(NewJob{}))
		r.equal(short.worker, s) // It is paid for already.
		longs := r.submitMany(2, long)
		r.takeNone()
		r.is(longs[0], "queued no_worker")
		r.equal(r.takeOnly(r.submit(NewJob{})).worker != s, true)
		short.succeed()
		first := r.takeOnly(longs[0])
		// An inbox that is made anew in the same millisecond would repeat its ids. No worker is given up so soon.
		started := kit.Must(r.Now(background))
		kit.Eventually(r.t, "time has passed", func() bool { return kit.Must(r.Now(background)).Sub(started) > time.Millisecond })
		// Taken for dead, it is back with no more room than it had.
		r.must(r.redis.Client.Del(background, r.key("worker:"+s.id), r.key("inbox:"+s.id)).Err())
		r.stand(s)
		r.takeNone()
		first.succeed()
		r.equal(r.takeOnly(longs[1]).worker, s)
	})
}

func TestStandingWorkersShareTheLoadAndOneWithAnotherConfigurationGetsOnlyWhatIsLeft(t *testing.T) {
	onEachServer(t, func(r *rig) {
		a, b := r.standing(IO, 10), r.standing(IO, 10, "echo")
		r.standing(IO, 50, "other")
		r.submitMany(6, NewJob{})
		load := map[*rigWorker]int{}
		for _, started := range r.take() {
			load[started.worker]++
		}
		r.equal([]int{load[a], load[b]}, []int{3, 3})
		r.options.Digest = "a newer configuration"
		r.equal(r.takeOnly(r.submit(NewJob{})).worker.post.Process, "")
		r.equal(r.takeOnly(r.submit(long)).worker.post.Process != "", true)
	})
}

func TestLongJobsProbeAnOpenCircuit(t *testing.T) {
	onEachServer(t, func(r *rig) {
		s := r.standing(IO, 1)
		ids := r.submitMany(8, NewJob{Timeout: time.Hour, Tokens: 1, MaxAttempts: 10})
		for !r.status("q").Circuit.Open {
			r.take()[0].fail(down)
		}
		for range 20 {
			r.stand(s)
			r.drain()
			r.pass(lease / 3)
		}
		r.equal(r.status("q").Counts, Counts{Done: len(ids)})
	})
}

func TestRemoteJobsKeepTheirOrderTurnsAndPriorities(t *testing.T) {
	onEachServer(t, func(r *rig) {
		var want []string
		submit := func(kind, tenant string, priority job.Priority) string {
			j := remoteJob(kind)
			j.Tenant, j.Priority = tenant, priority
			return r.submit(j)
		}
		submit("q.unclaimed", "large", job.High)
		for i := range 6 {
			want = append(want, submit([]string{"q.a", "q.a", "q.b"}[i%3], "large", job.Normal))
		}
		// Two kinds give a tenant no second turn.
		want = slices.Insert(want, 1, submit("q.b", "small", job.Normal))
		want = slices.Insert(want, 3, submit("q.b", "small", job.Normal))
		want = slices.Insert(want, 0, submit("q.a", "large", job.High))
		var got []string
		for range 4 {
			got = append(got, idsOf(r.claimRemote(1, "q.a", "q.b"))...)
		}
		r.equal(append(got, idsOf(r.claimRemote(100, "q.a", "q.b"))...), want)
		r.checkInvariants()
	})
}

func TestRemoteJobsKeepToEachLimit(t *testing.T) {
	for _, limits := range []Limits{{Concurrency: 2}, {TenantConcurrency: 2}, {RequestsPerMinute: 60}} {
		t.Run(fmt.Sprint(limits), func(t *testing.T) {
			onEachServer(t, func(r *rig) {
				r.submitMany(10, remoteJob("q.a"))
				started := r.claimRemote(10, "q.a")
				r.equal(len(started), 2)
				r.equal(len(r.claimRemote(10, "q.a")), 0)
				started[0].succeed()
				r.pass(time.Second)
				r.pause(true)
				r.equal(len(r.claimRemote(10, "q.a")), 0)
				r.pause(false)
				r.equal(len(r.claimRemote(10, "q.a")), 1)
			}, limited(limits))
		})
	}
}

func TestWaitingClaimGetsItsTurnInAQueueThatOthersKeepFull(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.collects = true
		first := r.takeOnly(r.submit(NewJob{}))
		id := r.submit(remoteJob("q.a"))
		r.submitMany(3, NewJob{})
		waits, err := r.run(background, takeScript, sharedMark+"claim", "box", " q.a ", 1, 1<<20, true, false)
		r.equal([]any{waits.flag(0), err}, []any{true, nil})
		first.succeed()
		r.takeNone()
		r.equal(r.lease("claim", 1, "q.a")[0].JobID(), id)
	}, oneAtATime)
}

func TestClaimThatNeverStartsItsJobSpendsNothing(t *testing.T) {
	onEachServer(t, func(r *rig) {
		j := remoteJob("q.a")
		j.FailIfLost, j.MaxAttempts = true, 1
		id := r.submit(j)
		r.submit(j)
		lost := r.lease("claim", 1, "q.a")
		r.equal(r.lease("claim", 1, "q.a"), lost)
		r.pass(5 * lease)
		again := r.claimRemote(1, "q.a")[0]
		stale := again
		stale.ticket = lost[0]
		r.equal([]any{again.ID, again.Spent, len(again.Attempts), stale.renew(), stale.succeed()}, []any{id, 0, 1, false, false})
	})
}

func TestRemoteLeaseOutlastsAMinutesOutageThatBeginsAsAHeartbeatIsDue(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(remoteJob("q.a"))
		a := r.claimRemote(1, "q.a")[0]
		r.pass(lease / 3)
		r.pass(time.Minute)
		r.pass(2 * time.Second)
		r.equal(a.renew(), true)
		r.pass(time.Minute)
		r.pass(11 * time.Second)
		r.equal(r.is(id, "queued no_worker").Attempts[0].Error.Code, "worker_lost")
	})
}

func TestHeartbeatsCannotKeepARemoteAttemptPastItsTimeout(t *testing.T) {
	onEachServer(t, func(r *rig) {
		j := remoteJob("q.a")
		j.Timeout, j.MaxAttempts = time.Minute, 1
		id := r.submit(j)
		a := r.claimRemote(1, "q.a")[0]
		r.pass(time.Minute)
		r.equal(a.renew(), true)
		r.pass(lease / 3)
		r.equal([]bool{a.renew(), a.succeed()}, []bool{false, false})
		r.is(id, "failed timeout")
	})
}

func TestFileOfALongJobLastsWhileItRuns(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.standing(IO, 1)
		local := r.takeOnly(r.submit(NewJob{Timeout: 3 * time.Hour}))
		j := remoteJob("q.a")
		j.Timeout = 3 * time.Hour
		r.submit(j)
		remote := r.claimRemote(1, "q.a")[0]
		r.must(r.ReserveForAttempt(background, local.Record, "local/1/"))
		r.must(r.ReserveForRemote(background, remote.Record, "remote/", "remote/1/", "remote/1/file"))
		r.now = r.now.Add(3 * time.Hour)
		r.equal(r.emptyTrash(), []string(nil))
		// Nor does an outage of Redis at its end cost the file.
		r.now = r.now.Add(3 * time.Hour)
		r.equal(r.sweep().TrashDue, false)
		r.equal(remote.end(Outcome{Result: []byte("1"), Folder: "remote/", Reserved: "remote/1/"}), true)
		r.equal(r.ReserveForRemote(background, remote.Record, "remote/", "remote/1/", ""), store.ErrNotFound)
		r.equal(r.emptyTrash(), []string{"local/1/"})
	})
}

func TestDamagedJobInASideLaneHoldsUpNoOther(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.submitMany(2, remoteJob("q.a"))
		r.must(r.redis.Client.Set(background, r.key("job:"+ids[0]), "rubbish", 0).Err())
		r.equal(idsOf(r.claimRemote(1, "q.a")), ids[1:])
		r.is(ids[0], "failed corrupt_record")
		r.equal(r.status("q").OldestWait, time.Duration(0))
		r.checkMemoryReturns()
	})
}
