package queue

import (
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/store"
)

func inOrder(key string, after ...string) NewJob {
	return NewJob{Spec: Spec{OrderKey: key}, After: after, MaxAttempts: 1}
}

// beginBatch starts a loader, whose part the test then plays.
func (r *rig) beginBatch() string {
	loader := r.submit(NewJob{Queue: LoadersQueue, LoadsBatch: true})
	r.takeOnly(loader)
	return BatchID(loader)
}

func (r *rig) loadLine(batch string, line, total int, j NewJob) string {
	j.ID = LineID(batch, line)
	r.must(r.SubmitLines(background, batch, line, total, []NewJob{filled(j)}))
	return j.ID
}

var withLoaders = []Config{limited(Limits{}), named(LoadersQueue, Limits{})}

func TestLinesThatLoadLateRunBeforeAJobThatWaitsForTheirBatch(t *testing.T) {
	onEachServer(t, func(r *rig) {
		batch := r.beginBatch()
		between := r.submit(NewJob{After: []string{batch}})
		last := r.submit(inOrder("k", between))
		behind := r.submit(inOrder("k"))
		lines := []string{r.loadLine(batch, 1, 2, inOrder("k")), r.loadLine(batch, 2, 2, inOrder("k"))}
		r.equal(idsOf(r.drain()), append(lines, between, last, behind))
	}, withLoaders...)
}

func TestLateLineDoesNotRunBesideALaterJobThatHasBegun(t *testing.T) {
	onEachServer(t, func(r *rig) {
		batch := r.beginBatch()
		running := r.takeOnly(r.submit(inOrder("k")))
		line := r.loadLine(batch, 1, 1, inOrder("k"))
		r.takeNone()
		running.succeed()
		r.takeOnly(line)
	}, withLoaders...)
}

func TestRetriedLineDoesNotStandBehindAJobThatWaitsForItsBatch(t *testing.T) {
	onEachServer(t, func(r *rig) {
		batch := r.beginBatch()
		first, second := r.loadLine(batch, 1, 2, inOrder("k")), r.loadLine(batch, 2, 2, inOrder("k"))
		last := r.submit(inOrder("k", batch))
		r.takeOnly(first).fail(Failure{})
		running := r.takeOnly(second)
		kit.Must(r.Retry(background, store.AnyTenant, first))
		r.takeNone()
		running.succeed()
		r.equal(idsOf(r.drain()), []string{first, last})
	}, withLoaders...)
}

func TestJobsThatWaitForABatchCannotTakeAllTheRoomThatItNeeds(t *testing.T) {
	onEachServer(t, func(r *rig) {
		batch := r.beginBatch()
		r.submitMany(4, NewJob{After: []string{batch}})
		for line := 1; line <= 6; line += 2 {
			r.loadLine(batch, line, 7, NewJob{})
			r.loadLine(batch, line+1, 7, NewJob{})
			r.refused(r.SubmitLines(background, batch, line+2, 7, []NewJob{filled(NewJob{ID: LineID(batch, line+2)})}), TenantBacklog)
			r.equal(len(r.drain()), 2)
		}
		r.loadLine(batch, 7, 7, NewJob{})
		r.equal(len(r.drain()), 1+4)
	}, limited(Limits{TenantBacklog: 4}), named(LoadersQueue, Limits{}))
}
