package queue

import (
	"testing"
	"time"

	"github.com/sluiceq/sluice/shared/internal/store"
)

var oneAtATime = limited(Limits{Concurrency: 1})

// finishBefore runs a job to its end while next waits for its slot. The worker has not read its inbox since.
func (r *rig) finishBefore(next NewJob) (id string, worker *rigWorker) {
	r.t.Helper()
	r.collects = true
	first := r.takeOnly(r.submit(NewJob{}))
	id = r.submit(next)
	first.succeed()
	return id, first.worker
}

func TestAFinishStartsTheNextJobOnceAndWithoutADispatcher(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.resend = true
		id, worker := r.finishBefore(NewJob{Input: []byte(`"next"`)})
		r.is(id, "running")
		r.equal(r.dump().lists["ready"], []string(nil))
		next := r.takeOnly(id)
		r.equal([]any{next.worker, string(next.Input), next.succeed()}, []any{worker, `"next"`, true})
		r.takeNone()
	}, oneAtATime)
}

func TestAFinishLeavesToTheDispatcherWhatItsWorkerShouldNotHave(t *testing.T) {
	for name, next := range map[string]NewJob{
		"another class": {CPUBound: true}, "not to be repeated": {FailIfLost: true}, "longer than the worker lasts": {Timeout: capacity.Life},
	} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(r *rig) {
				id, _ := r.finishBefore(next)
				r.is(id, "queued dispatch")
			}, oneAtATime)
		})
	}
}

func TestAStartedJobThatItsWorkerNeverReadLosesNoAttempt(t *testing.T) {
	for name, end := range map[string]func(*rig, *rigWorker){
		"the worker leaves": func(r *rig, w *rigWorker) { r.must(w.Leave(background, w.cursor)) },
		"the worker dies":   func(r *rig, _ *rigWorker) { r.pass(2 * lease) },
	} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(r *rig) {
				id, worker := r.finishBefore(NewJob{MaxAttempts: 1})
				end(r, worker)
				r.workers = nil
				r.takeOnly(id).succeed()
				r.is(id, "done")
			}, oneAtATime)
		})
	}
}

func TestAStartedJobThatHasMovedOnIsNotRun(t *testing.T) {
	for name, change := range map[string]func(*rig, string){
		"cancelled": func(r *rig, id string) {
			_, err := r.Cancel(background, store.AnyTenant, id)
			r.must(err)
		},
		"deleted":   func(r *rig, id string) { r.must(r.Delete(background, store.AnyTenant, id)) },
		"reclaimed": func(r *rig, _ string) { r.pass(2 * lease) },
	} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(r *rig) {
				id, worker := r.finishBefore(NewJob{})
				mail := r.mail(worker)
				r.equal(len(mail.Started), 1)
				change(r, id)
				r.equal(r.begin(worker, worker.Collect, mail.Started), []attempt(nil))
			}, oneAtATime)
		})
	}
}

func TestAStartedJobThatIsReadLateGetsAWholeLease(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id, _ := r.finishBefore(NewJob{})
		r.pass(lease - time.Second)
		late := r.takeOnly(id)
		r.pass(lease - time.Second)
		r.equal(late.succeed(), true)
	}, oneAtATime)
}
