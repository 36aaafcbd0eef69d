package queue

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/store"
)

func numbered(count int, j NewJob) (jobs []NewJob) {
	for i := range count {
		j.Input = fmt.Append(nil, i)
		jobs = append(jobs, j)
	}
	return jobs
}

func (r *rig) isGone(id string) {
	r.t.Helper()
	_, err := r.Get(background, store.AnyTenant, id)
	r.equal(err, store.ErrNotFound)
}

func TestChildrenAreMadeOnceAndWaitPastABacklogCapAndAQuota(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.resend = true
		r.setQuotas(Quotas{Everyone: 10})
		id := r.submit(NewJob{Deadline: 72 * time.Hour})
		children := r.takeOnly(id).call("ask", numbered(3, NewJob{Tokens: 5})...)
		r.equal([]any{r.status("q").Counts.Queued, r.get(children[2]).Parent}, []any{4, id})
		r.takeOnly(children[0]).end(Outcome{Result: []byte("1"), Usage: &Usage{Model: "m", PromptTokens: 10}})
		r.is(children[1], "queued tenant_limit")
		r.pass(13 * time.Hour)
		r.takeOnly(children[1]).fail(Failure{Permanent: true})
		r.is(id, "queued children")
		r.takeOnly(children[2]).succeed()

		// Their own hour has passed, and their parent may yet be retried.
		r.takeOnly(id).fail(Failure{Permanent: true})
		r.pass(2 * time.Hour)
		r.is(children[0], "done")
		r.checkMemoryReturns()
	}, limited(Limits{Concurrency: 1, MaxBacklog: 1}))
}

func TestRetryMakesAgainOnlyTheChildrenThatAreNotDone(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id, asked := r.submit(NewJob{}), numbered(3, NewJob{})
		first := r.takeOnly(id).call("ask", asked...)
		started := r.take()
		started[0].succeed()
		started[1].gets(valueStep("paid", "1"), "1")
		started[1].fail(Failure{Permanent: true})
		started[2].fail(Failure{Permanent: true})
		a := r.takeOnly(id)
		a.gets(callStep("ask", asked...), "")
		a.fail(Failure{Permanent: true})
		_, err := r.Retry(background, "", first[1])
		r.refused(err, NotRetryable)

		r.archiveAll()
		kit.Must(r.Retry(background, "", id))
		r.equal(r.stepsOf(id)[0].BeforeRetry, true)
		// The code has been mended meanwhile, and asks in another order.
		second := r.takeOnly(id).call("ask", NewJob{Input: []byte(`"mended"`)}, asked[1], asked[0])
		r.equal([]any{slices.Contains(first, second[0]), second[1:]}, []any{false, []string{first[1], first[0]}})
		r.equal(r.valuesOf(first[1]), "paid=1")
		r.equal(idsOf(r.drain()), []string{second[0], first[1], id})
		r.checkMemoryReturns()
	})
}

func TestChildrenEndWithTheirParentAtAnyDepthAndGoWithItsDeletion(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{})
		middle := r.takeOnly(id).call("ask", NewJob{})[0]
		leaves := r.takeOnly(middle).call("ask", numbered(250, NewJob{})...)
		running := r.take()[0]
		kit.Must(r.Cancel(background, "", id))
		r.sweep()
		r.equal([]any{r.status("q").Counts.Cancelled, running.renew()}, []any{252, false})

		r.archiveAll()
		r.must(r.Delete(background, "", id))
		r.sweep()
		r.isGone(middle)
		r.isGone(leaves[0])
		r.equal(r.status("q").Counts.Cancelled, 0)
		r.checkMemoryReturns()
	})
}

func TestDoneParentLetsItsChildrenExpireAndANewInputLetsThemGo(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{Keep: 24 * time.Hour})
		old := r.takeOnly(id).call("ask", NewJob{})[0]
		r.takeOnly(old).succeed()
		r.takeOnly(id).fail(Failure{Permanent: true})
		kit.Must(r.RetryAs(background, filled(NewJob{ID: id})))
		child := r.takeOnly(id).call("ask", NewJob{})[0]
		r.takeOnly(child).succeed()
		r.pause(true)
		r.pass(2 * time.Hour)
		r.isGone(old)
		r.is(child, "done")
		r.pause(false)
		r.drain()
		r.sweep()
		r.isGone(child)
	})
}

func TestChildThatWouldWaitForAnAncestorIsRefused(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ordered := func(key string, after ...string) NewJob { return NewJob{Spec: Spec{OrderKey: key}, After: after} }
		top := r.submit(ordered("top"))
		middle := r.takeOnly(top).call("ask", ordered("middle"))[0]
		a := r.takeOnly(middle)
		dependant, behind := r.submit(ordered("dependant", top)), r.submit(ordered("top"))
		far := r.submit(ordered("far", behind))
		for _, id := range []string{top, middle, dependant, behind, far} {
			_, err := a.try(callStep("ask", NewJob{}, ordered("", id)))
			r.equal(err, error(&Refusal{Reason: AfterCycle, Detail: id, Index: 1}))
		}
		for _, key := range []string{"top", "middle", "dependant", "far"} {
			_, err := a.try(callStep("ask", ordered(key)))
			r.refused(err, OrderCycle)
		}
		r.equal(r.status("q").Counts.Queued, 4)

		// Two jobs would each call a child under the other's key.
		other := r.submit(ordered("other"))
		b := r.takeOnly(other)
		a.call("ask", ordered("other"), ordered("free"), ordered("free"))
		_, err := b.try(callStep("ask", ordered("top")))
		r.refused(err, OrderCycle)
		b.succeed()
		r.drain()
		r.is(far, "done")
	})
}

func TestChildThatEndsAsItIsMadeOrIsLostWakesItsParent(t *testing.T) {
	onEachServer(t, func(r *rig) {
		failed := r.submit(NewJob{})
		r.takeOnly(failed).fail(Failure{Permanent: true})
		id := r.submit(NewJob{})
		blocked := r.takeOnly(id).call("blocked", NewJob{After: []string{failed}})[0]
		lost := r.takeOnly(id).call("lost", NewJob{})[0]
		r.must(r.redis.Client.Set(background, r.key("job:"+lost), "garbage", 0).Err())
		r.is(lost, "failed corrupt_record")
		r.takeOnly(id).gets(callStep("none"), "")

		// The value of a finished step does not change by itself.
		kit.Must(r.Retry(background, "", failed))
		r.is(blocked, "failed dependency_failed")
	})
}

func TestLimitsOfChildrenAreNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.Options{URL: kit.StartRedis(t).URL()}, limited(Limits{}), named("idle", Limits{}))
	top := r.submit(NewJob{})
	id := top
	for range 16 {
		id = r.takeOnly(id).call("ask", NewJob{})[0]
	}
	_, err := r.takeOnly(id).try(callStep("ask", NewJob{}))
	r.refused(err, TooDeep)
	kit.Must(r.Cancel(background, "", top))

	id = r.submit(NewJob{})
	children := r.takeOnly(id).call("ask", numbered(3, NewJob{})...)
	for _, a := range r.take()[:2] {
		a.end(Outcome{Output: Output{ResultBlob: "key"}, Folder: "job/", BlobBytes: 17 << 20})
	}
	r.is(id, "failed steps_too_large")
	r.is(children[2], "cancelled cancelled")

	id = r.submit(NewJob{})
	for i := range 10 {
		r.takeOnly(id).call(fmt.Sprint(i), numbered(1000, NewJob{Queue: "idle", Remote: true, Deadline: time.Second})...)
		r.pass(2 * time.Second)
	}
	_, err = r.takeOnly(id).try(callStep("more", NewJob{}))
	r.refused(err, TooManyChildren)
}
