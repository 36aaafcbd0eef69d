package queue

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/job"
)

func valueStep(name, value string) NewStep {
	return NewStep{Name: name, Type: "value", Value: []byte(value), Bytes: len(value)}
}

func sleepStep(name string, length time.Duration) NewStep {
	return NewStep{Name: name, Type: "sleep", Wait: &length}
}

func signalStep(name, signal string, timeout time.Duration) NewStep {
	step := NewStep{Name: name, Type: "signal", Signal: signal}
	if timeout > 0 {
		step.Wait = &timeout
	}
	return step
}

// callStep takes each child's input for its request.
func callStep(name string, children ...NewJob) NewStep {
	step := NewStep{Name: name, Type: "call", Many: true}
	for _, child := range children {
		step.Children, step.Asked = append(step.Children, filled(child)), append(step.Asked, Digest(string(child.Input)))
	}
	return step
}

func (a attempt) try(step NewStep) (*Step, error) {
	return a.worker.TakeStep(background, a.ticket, step)
}

// gets wants a step to be finished at once.
func (a attempt) gets(step NewStep, value string) {
	a.r.t.Helper()
	taken, err := a.try(step)
	a.r.must(err)
	a.r.equal(taken != nil && string(taken.Value) == value, true)
}

// suspend also gives its worker's room back, as a worker does.
func (a attempt) suspend(step NewStep) {
	a.r.t.Helper()
	taken, err := a.try(step)
	a.r.must(err)
	a.r.equal(taken, (*Step)(nil))
	a.r.equal(a.fail(Failure{}), false)
}

// call gives the children's ids.
func (a attempt) call(name string, children ...NewJob) []string {
	a.r.t.Helper()
	a.suspend(callStep(name, children...))
	for _, step := range a.r.stepsOf(a.ID) {
		if step.Name == name {
			return step.Children
		}
	}
	return nil
}

func (r *rig) stepsOf(id string) []Step { return kit.Must(r.Steps(background, r.get(id), true)) }

// valuesOf spells the finished steps.
func (r *rig) valuesOf(id string) string {
	var finished []string
	for _, step := range r.stepsOf(id) {
		if !step.FinishedAt.IsZero() {
			finished = append(finished, step.Name+"="+string(step.Value))
		}
	}
	return strings.Join(finished, " ")
}

func (r *rig) signal(id, name, key, payload string) error {
	_, err := r.Signal(background, store.AnyTenant, id, name, key, []byte(payload))
	return err
}

func TestSuspendedJobHoldsNoSlotAndCountsAsNeitherWaitNorBacklog(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.resend = true
		id := r.submit(NewJob{})
		r.takeOnly(id).suspend(sleepStep("rest", 2*time.Hour))
		r.equal(r.is(id, "queued sleeping").Waiting.Until, r.now.Add(2*time.Hour))
		r.takeOnly(r.submit(NewJob{})).succeed()
		r.pass(2*time.Hour - time.Second)
		status := r.status("q")
		r.equal([]any{status.Counts.Queued, status.SlotsUsed, status.OldestWait}, []any{1, 0, time.Duration(0)})
		r.equal(r.list(Filter{State: job.Queued}, 10)[0].ID, id)

		r.pause(true)
		r.pass(3 * time.Second)
		r.equal(r.status("q").OldestWait, time.Duration(0))
		r.pass(time.Second)
		r.equal(r.status("q").OldestWait, time.Second)
		r.pause(false)
		r.takeOnly(id).succeed()
		r.equal(len(r.is(id, "done").Attempts), 1)
		r.checkMemoryReturns()
	}, limited(Limits{Concurrency: 1, MaxBacklog: 1, TenantBacklog: 1}))
}

func TestWaitsThatHaveRunOutStaySoThroughACrash(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{})
		for _, name := range []string{"first", "second"} {
			r.takeOnly(id).suspend(signalStep(name, "go", time.Minute))
			r.pass(time.Minute)
		}
		r.takeOnly(id)
		r.must(r.signal(id, "go", "", "1"))
		r.pass(2 * lease)
		a := r.takeOnly(id)
		a.gets(signalStep("first", "go", time.Minute), `{"timed_out":true}`)
		a.gets(signalStep("second", "go", time.Minute), `{"timed_out":true}`)
		a.gets(signalStep("third", "go", time.Minute), `{"payload":1}`)
	})
}

func TestSignalsQueueByNameAndCountOnce(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.resend = true
		id := r.submit(NewJob{})
		r.must(r.signal(id, "go", "key", "1"))
		r.must(r.signal(id, "go", "key", "1"))
		r.refused(r.signal(id, "go", "key", "9"), SignalConflict)
		r.must(r.signal(id, "go", "", "2"))
		a := r.takeOnly(id)
		a.gets(signalStep("a", "go", 0), `{"payload":1}`)
		a.gets(signalStep("b", "go", 0), `{"payload":2}`)
		a.suspend(signalStep("c", "go", 0))
		r.must(r.signal(id, "other", "key", "3"))
		r.is(id, "queued signal")
		r.must(r.signal(id, "go", "last", "4"))
		r.takeOnly(id).succeed()
		r.equal(r.valuesOf(id), `a={"payload":1} b={"payload":2} c={"payload":4}`)
		r.must(r.signal(id, "go", "last", "4"))
		r.refused(r.signal(id, "go", "", "5"), WrongState)
		r.checkMemoryReturns()
	})
}

func TestAttemptsCountFromTheLastStep(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{MaxAttempts: 3})
		a := r.takeOnly(id)
		for i := range 5 {
			for range 2 {
				a.fail(Failure{})
				a = r.takeOnly(id)
			}
			a.gets(valueStep(fmt.Sprint(i), "1"), "1")
		}
		// Asking again for a finished step is no progress.
		for range 2 {
			a.fail(Failure{})
			a = r.takeOnly(id)
			a.gets(valueStep("4", "2"), "1")
		}
		a.fail(Failure{})
		r.is(id, "failed boom")
	})
}

func TestDeadlineBoundsTheWholeAndARetryKeepsStepsUnlessTheInputIsNew(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id, ends := r.submit(NewJob{Deadline: time.Hour}), r.now.Add(90*time.Minute)
		a, file := r.takeOnly(id), valueStep("paid", "1")
		file.File, file.Folder = "job/first/file", "job/"
		r.must(r.ReserveFolder(background, "job/first/"))
		a.gets(file, "1")
		a.suspend(sleepStep("rest", 90*time.Minute))
		r.pass(61 * time.Minute)
		r.equal(r.is(id, "failed deadline_exceeded").Error.Message, "the deadline passed while the job was waiting for: sleeping")
		r.equal(len(r.emptyTrash()), 0)

		kit.Must(r.Retry(background, "", id))
		r.equal(r.valuesOf(id), "paid=1")
		r.takeOnly(id).suspend(sleepStep("rest", 90*time.Minute))
		r.equal(r.get(id).Waiting.Until, ends)
		r.must(r.signal(id, "approval", "", "true"))
		kit.Must(r.Cancel(background, "", id))

		kit.Must(r.RetryAs(background, filled(NewJob{ID: id, Input: []byte("2")})))
		r.equal([]any{len(r.stepsOf(id)), r.get(id).KeptFile, r.emptyTrash()}, []any{0, "", []string{"job/first/"}})
		r.takeOnly(id).suspend(signalStep("approval", "approval", 0))
	})
}

func TestStepsGoToTheArchiveAndComeBack(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id, text := r.submit(NewJob{Input: bulky}), `"한\u0000\"\\/\ud83d\ude00"`
		r.submitMany(10, NewJob{Input: bulky})
		for _, a := range r.take() {
			a.gets(valueStep("이름 #1", text), text)
			r.must(r.signal(a.ID, "go", "", "7"))
			a.fail(Failure{Permanent: true})
		}
		r.archiveAll()
		r.equal([]any{r.inRedis(), r.valuesOf(id)}, []any{0, "이름 #1=" + text})
		r.checkInvariants()
		kit.Must(r.Retry(background, "", id))
		a := r.takeOnly(id)
		a.gets(valueStep("이름 #1", "0"), text)
		a.gets(signalStep("go", "go", 0), `{"payload":7}`)
		a.succeed()
		r.checkMemoryReturns()
	})
}

func TestJobsLimitsAreNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.Options{URL: kit.StartRedis(t).URL()})
	id := r.submit(NewJob{})
	a, large := r.takeOnly(id), NewStep{Name: "large", Type: "value", Blob: "key", Bytes: 32<<20 - 9999}
	a.gets(large, "")
	large.Name = "more"
	_, err := a.try(large)
	r.refused(err, StepsTooLarge)
	for i := range 9999 {
		a.gets(valueStep(fmt.Sprint(i), "1"), "1")
	}
	_, err = a.try(sleepStep("one more", 0))
	r.refused(err, TooManySteps)
	r.equal(len(r.stepsOf(id)), 10000)

	payload := `"` + strings.Repeat("x", 60<<10) + `"`
	for range 17 {
		r.must(r.signal(id, "go", "", payload))
	}
	r.refused(r.signal(id, "go", "", payload), TooManySignals)
	id = r.submit(NewJob{})
	for range 10000 {
		r.must(r.signal(id, "go", "", "1"))
	}
	r.refused(r.signal(id, "go", "", "1"), TooManySignals)
}

func TestSuspendedJobKeepsItsOrderKeyAndItsBatchOpen(t *testing.T) {
	onEachServer(t, func(r *rig) {
		batch, ordered := r.beginBatch(), NewJob{Spec: Spec{OrderKey: "k"}}
		line := r.loadLine(batch, 1, 1, ordered)
		next := r.submit(ordered)
		for _, a := range r.take() {
			if a.ID == line {
				a.suspend(signalStep("go", "go", 0))
			} else {
				a.succeed()
			}
		}
		r.is(next, "queued order")
		r.equal(kit.Must(r.Batch(background, "", batch)).State, BatchRunning)
		kit.Must(r.CancelBatch(background, "", batch))
		r.is(line, "cancelled cancelled")
		r.takeOnly(next)
	}, limited(Limits{}), named(LoadersQueue, Limits{}))
}

func TestRunThatSuspendsClearsItsJobOfSuspicion(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.submitMany(2, NewJob{})
		r.take()
		r.pass(2 * lease)
		for _, a := range r.take() {
			a.suspend(sleepStep("rest", time.Second))
		}
		r.pass(time.Second)
		started := r.take()
		r.equal([]any{idsOf(started), started[0].worker == started[1].worker}, []any{ids, true})
	})
}
