package queue

import (
	"slices"
	"testing"
	"time"
)

func TestPoisonJobIsFoundWithoutAWorkerForEachBystander(t *testing.T) {
	forEach(t, []int{1, 3}, func(t *testing.T, maxAttempts int) {
		onEachServer(t, func(r *rig) {
			ids := r.submitMany(capacity.IOSlots, NewJob{MaxAttempts: maxAttempts})
			guilty, runs := ids[40], map[string]int{}
			for started := r.take(); len(started) > 0; started = r.take() {
				dead := started[slices.IndexFunc(started, func(a attempt) bool { return a.ID == guilty })].worker
				for _, a := range started {
					if runs[a.ID]++; a.worker != dead {
						a.succeed()
					}
				}
				r.pass(lease)
			}
			r.is(guilty, "failed worker_lost")
			r.equal(r.status("q").Counts, Counts{Done: len(ids) - 1, Failed: 1})
			r.equal(runs[guilty], max(3, 1+maxAttempts))
			r.between(len(r.workers), 1, len(ids)/3)
		})
	})
}

func TestWorkersThatShareAProcessDoNotKeepSuspectsApart(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.submitMany(capacity.IOSlots, NewJob{})
		r.take()
		r.pass(lease)
		shared := capacity
		shared.OneProcess = true
		claimed, launches, err := r.Claim(background, NewID(), "", shared)
		r.equal([]any{claimed, len(launches), err}, []any{capacity.IOSlots, 1, nil})
	})
}

func TestOldestWaitCountsABackoffButNoSnooze(t *testing.T) {
	for code, want := range map[string]time.Duration{"boom": 20 * time.Second, "snoozed": 0} {
		t.Run(code, func(t *testing.T) {
			onEachServer(t, func(r *rig) {
				failure := Failure{Wait: time.Hour}
				failure.Code = code
				r.takeOnly(r.submit(NewJob{})).fail(failure)
				r.pass(20 * time.Second)
				own, err := r.Queue(background, "default", "q")
				other, _ := r.Queue(background, "other", "q")
				r.equal([]any{r.status("q").OldestWait, own.OldestWait, other.OldestWait, err}, []any{want, want, time.Duration(0), nil})
				r.checkMemoryReturns()
			})
		})
	}
}
