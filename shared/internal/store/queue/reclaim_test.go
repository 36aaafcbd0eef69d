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

// sharers run jobs in a process whose death takes them all. Each gives what starts now.
var sharers = map[string]func(r *rig) (j NewJob, take func() []attempt){
	"serve": func(r *rig) (NewJob, func() []attempt) {
		r.capacity.Process = "serve"
		return NewJob{}, r.take
	},
	"standing": func(r *rig) (NewJob, func() []attempt) {
		r.capacity.Kinds = []string{"other"}
		s := r.standing(IO, 100)
		return NewJob{}, func() []attempt { r.stand(s); return r.take() }
	},
	"remote": func(r *rig) (NewJob, func() []attempt) {
		return remoteJob("q.a"), func() []attempt { return r.claimRemote(100, "q.a") }
	},
}

func TestPoisonJobOfASharedProcessFailsAloneAndARestartKeepsNobodyApart(t *testing.T) {
	for name, sharer := range sharers {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(r *rig) {
				j, take := sharer(r)
				j.MaxAttempts = 1
				ids := r.submitMany(40, j)
				guilty, rounds := ids[17], []int{}
				for started := take(); len(started) > 0; started = take() {
					rounds = append(rounds, len(started))
					if slices.Contains(idsOf(started), guilty) {
						r.pass(5 * lease)
						for _, a := range started {
							a.worker.earned = a.worker.earned.After(a.ticket)
						}
						continue
					}
					for _, a := range started {
						a.succeed()
					}
					r.sweep()
				}
				r.is(guilty, "failed worker_lost")
				r.equal(r.status("q").Counts, Counts{Done: len(ids) - 1, Failed: 1})
				r.equal(rounds[:3], []int{40, 40, 4})
				r.checkMemoryReturns()
			})
		})
	}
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
