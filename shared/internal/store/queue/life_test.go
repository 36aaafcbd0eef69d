package queue

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

func TestJobGoesFromSubmitToDoneAndExpires(t *testing.T) {
	onEachServer(t, func(r *rig) {
		const input = `{"text":"한글 | \n 😀","big":12345678901234567890}`
		id := r.submit(NewJob{Tenant: "a|b:c 팀", Input: []byte(input)})
		r.is(id, "queued dispatch")

		item, err := r.Pop(background)
		r.must(err)
		claimed, launches, err := r.Claim(background, NewID(), item, capacity)
		r.must(err)
		r.equal([]int{claimed, len(launches)}, []int{1, 1})
		r.join(launches[0])
		running := r.takeOnly(id)
		r.equal([]string{string(running.Input), running.Tenant}, []string{input, "a|b:c 팀"})
		r.is(id, "running")

		began := r.now
		r.pass(time.Second)
		r.equal(running.succeed(), true)
		done := r.is(id, "done")
		r.equal(string(done.Result), `"ok"`)
		r.equal(done.Attempts, []job.Attempt{{StartedAt: began, FinishedAt: r.now, Queue: "q", RequestID: "request"}})

		r.pass(time.Hour - time.Millisecond)
		r.is(id, "done")
		r.pass(time.Millisecond)
		_, err = r.Get(background, store.AnyTenant, id)
		r.equal(err, store.ErrNotFound)
		r.checkMemoryReturns()
	})
}

func TestJobsStartInSubmitOrder(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.submitMany(30, NewJob{})
		r.equal(*r.is(ids[7], "queued concurrency").Waiting.Ahead, 6)
		r.equal(idsOf(r.drain()), ids)
	}, limited(Limits{Concurrency: 1}))
}

func TestFailedJobBacksOffWithoutASlotThenFailsAndCanBeRetried(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{MaxAttempts: 2})
		r.takeOnly(id).fail(Failure{Wait: 4 * time.Second})
		r.equal(r.is(id, "queued backoff").Waiting.Until, r.now.Add(4*time.Second))
		r.equal(r.status("q").SlotsUsed, 0)
		r.pass(4*time.Second - time.Millisecond)
		r.takeNone()
		r.pass(time.Millisecond)
		r.takeOnly(id).fail(Failure{})
		r.equal(len(r.is(id, "failed boom").Attempts), 2)

		r.pass(13 * 24 * time.Hour)
		_, err := r.Retry(background, store.AnyTenant, id)
		r.must(err)
		r.takeOnly(id).fail(Failure{})
		r.takeOnly(id).succeed()
		r.is(id, "done")
		_, err = r.Retry(background, store.AnyTenant, id)
		r.refused(err, WrongState)
		r.checkMemoryReturns()
	})
}

func TestPermanentFailureSpendsNoMoreAttempts(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{})
		r.takeOnly(id).fail(Failure{Permanent: true})
		r.is(id, "failed boom")
		r.equal(r.status("q").Causes, map[string]int{"boom": 1})
		r.checkMemoryReturns()
	})
}

func TestUnknownOutcomeFailsOnlyAJobThatAskedForIt(t *testing.T) {
	onEachServer(t, func(r *rig) {
		careful, bold := r.submit(NewJob{FailIfLost: true}), r.submit(NewJob{})
		for _, a := range r.take() {
			a.fail(Failure{Unknown: true})
		}
		r.is(careful, "failed outcome_unknown")
		r.takeOnly(bold)
	})
}

// The rig's clock is years from this process's, so nothing here can be going by the wrong one.
func TestDelayOfWeeksEndsByRedisClockAndUsesNoDeadline(t *testing.T) {
	onEachServer(t, func(r *rig) {
		const weeks = 21 * 24 * time.Hour
		delayed := r.submit(NewJob{Spec: Spec{Delay: job.Duration(weeks)}})
		timed := r.submit(NewJob{Spec: Spec{RunAt: r.now.Add(weeks)}})
		r.equal(r.is(delayed, "queued scheduled").Waiting.Until, r.now.Add(weeks))
		r.pass(weeks - time.Millisecond)
		r.takeNone()
		r.pass(time.Millisecond)
		r.equal(idsOf(r.drain()), []string{delayed, timed})
	})
}

func TestDeadlineFailsWaitingAndRunningJobs(t *testing.T) {
	onEachServer(t, func(r *rig) {
		first, second := r.submit(NewJob{Deadline: 10 * time.Second}), r.submit(NewJob{Deadline: 5 * time.Second})
		running := r.takeOnly(first)
		r.pass(5 * time.Second)
		r.equal(r.is(second, "failed deadline_exceeded").Error.Message, "the deadline passed while the job was waiting for: concurrency")
		r.pass(5 * time.Second)
		r.equal(r.mail(running.worker).Stop, []Ticket{running.ticket})
		r.equal(running.succeed(), false)
		r.is(first, "failed deadline_exceeded")
		r.checkMemoryReturns()
	}, limited(Limits{Concurrency: 1}))
}

func TestCancelWorksInEveryUnfinishedPlace(t *testing.T) {
	onEachServer(t, func(r *rig) {
		running := r.takeOnly(r.submit(NewJob{}))
		admitted, waiting, held := r.submit(NewJob{}), r.submit(NewJob{}), r.submit(NewJob{Spec: Spec{Delay: job.Duration(time.Second)}})
		for _, id := range []string{held, waiting, admitted, running.ID, running.ID} {
			_, err := r.Cancel(background, store.AnyTenant, id)
			r.must(err)
			r.is(id, "cancelled cancelled")
		}
		r.equal(r.mail(running.worker).Stop, []Ticket{running.ticket})
		r.equal([]bool{running.renew(), running.succeed()}, []bool{false, false})
		r.pass(time.Second)
		r.takeNone()
		r.equal(r.status("q").Counts, Counts{Cancelled: 4})
		r.checkMemoryReturns()
	}, limited(Limits{Concurrency: 2}))
}

func TestDoneJobCannotBeCancelled(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{})
		r.drain()
		_, err := r.Cancel(background, store.AnyTenant, id)
		r.refused(err, WrongState)
		r.is(id, "done")
	})
}

func TestDeleteErasesAJobWithItsBlobsAndFreesItsKey(t *testing.T) {
	onEachServer(t, func(r *rig) {
		keyed := NewJob{Dedupe: Dedupe{Key: "k"}, Folder: "folder/", CallbackURL: "https://example.com/"}
		running := r.takeOnly(r.submit(keyed))
		r.must(running.worker.Report(background, []Report{{Ticket: running.ticket, Progress: new(0.5), Deltas: []Delta{{Number: 1, Text: "a"}}}}))
		r.must(r.Delete(background, store.AnyTenant, running.ID))
		r.equal(running.succeed(), false)
		r.equal(r.emptyTrash(), []string{"folder/"})
		r.takeNone()
		again, err := r.try(keyed)
		r.must(err)
		r.equal(again.Repeated, false)
		r.checkMemoryReturns()
	})
}

func TestErasedTenantIsGoneBeforeTheNextSweep(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.pause(true)
		loader := r.submit(NewJob{LoadsBatch: true})
		parent := r.submit(NewJob{After: []string{BatchID(loader)}})
		r.submit(NewJob{After: []string{parent}})
		r.must(r.EraseTenant(background, "default"))
		r.equal(slices.DeleteFunc(r.dump().keys, lastingKey.MatchString), []string{})
	})
}

func TestIdempotencyKeyGivesTheEarlierJobOrAConflict(t *testing.T) {
	onEachServer(t, func(r *rig) {
		key := Dedupe{Key: "k", Fingerprint: "same"}
		id := r.submit(NewJob{Dedupe: key})
		r.takeOnly(id).fail(Failure{Permanent: true})
		repeated, err := r.try(NewJob{Dedupe: key})
		r.must(err)
		r.equal(repeated, Submitted{ID: id, Repeated: true})
		_, err = r.try(NewJob{Dedupe: Dedupe{Key: "k", Fingerprint: "other"}})
		r.refused(err, KeyConflict)

		key.Mode = JoinUnlessFailed
		fresh := r.submit(NewJob{Dedupe: key})
		r.equal([]bool{fresh == id, r.submit(NewJob{Dedupe: key}) == fresh}, []bool{false, true})
		r.checkMemoryReturns()
	})
}

func TestAnotherTenantsJobIsNotFound(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{Tenant: "a"})
		_, getErr := r.Get(background, "b", id)
		_, cancelErr := r.Cancel(background, "b", id)
		_, retryErr := r.Retry(background, "b", id)
		r.equal([]error{getErr, cancelErr, retryErr, r.Delete(background, "b", id)}, []error{store.ErrNotFound, store.ErrNotFound, store.ErrNotFound, store.ErrNotFound})
		_, err := r.try(NewJob{Tenant: "b", After: []string{id}})
		r.refused(err, NoParent)
		r.is(id, "queued dispatch")
	})
}

func TestListPagesNewestFirstAndRedriveFollowsItsFilter(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.submitMany(7, NewJob{})
		for i, a := range r.take() {
			a.fail(Failure{Error: job.Error{Code: []string{"even", "odd"}[i%2]}, Permanent: true})
		}
		var listed []string
		for cursor := Cursor(0); ; {
			page, next, err := r.List(background, Filter{State: job.Failed}, cursor, 3)
			r.must(err)
			for _, record := range page {
				listed = append([]string{record.ID}, listed...)
			}
			if cursor = next; next == 0 {
				break
			}
		}
		r.equal(listed, ids)
		var odd []string
		for page, err := range r.Failed(background, Filter{Queue: "q", Code: "odd"}) {
			r.must(err)
			for _, record := range page {
				odd = append(odd, record.ID)
			}
		}
		retried, err := r.RetryMany(background, store.AnyTenant, odd)
		r.must(err)
		r.equal(retried, 3)
		r.equal(idsOf(r.drain()), []string{ids[1], ids[3], ids[5]})
	})
}

func TestCorruptOrMissingRecordFailsItsOwnJobOnly(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ordered := NewJob{Spec: Spec{OrderKey: "k"}}
		ids := append(r.submitMany(5, NewJob{}), r.submitMany(3, ordered)...)
		r.redis.Client.Set(background, r.key("job:"+ids[0]), "garbage", 0)
		r.redis.Client.Del(background, r.key("job:"+ids[1]), r.key("job:"+ids[2]), r.key("job:"+ids[6]))
		r.redis.Client.LPush(background, r.key("job:"+ids[2]), "of the wrong type")
		r.redis.Client.LPush(background, r.key("ready"), "no ticket")
		r.takeNone()
		ran := r.drain()
		r.sweep()
		r.equal(idsOf(append(ran, r.drain()...)), []string{ids[3], ids[4], ids[5], ids[7]})
		for _, i := range []int{0, 1, 2, 6} {
			r.is(ids[i], "failed corrupt_record")
		}
		r.checkMemoryReturns()
	}, limited(Limits{Concurrency: 1}))
}

func TestDataOfANewerFormatIsLeftAlone(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.redis.Client.HSet(background, r.key("meta"), "format", 3)
		r.configured.Store(false)
		_, err := r.try(NewJob{})
		r.equal(errors.Is(err, store.ErrNewerFormat), true)
		r.equal(r.redis.Client.HGet(background, r.key("meta"), "format").Val(), "3")
	})
}

func TestLimitsAreStoredAgainInAnEmptiedRedis(t *testing.T) {
	onEachServer(t, func(r *rig) {
		for _, name := range r.dump().keys {
			r.redis.Client.Del(background, r.key(name))
		}
		r.sweep()
		r.submitMany(3, NewJob{})
		r.equal(len(r.take()), 2)
	}, limited(Limits{Concurrency: 2}))
}
