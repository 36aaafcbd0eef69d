package queue

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/internal/store"
	"github.com/sluiceq/sluice/shared/internal/store/script"
)

// spoil gives one of a job's optional fields a value on which the scripts fail.
func (r *rig) spoil(id, field string) {
	state := r.redis.Client.Get(background, r.key("job:"+id)).Val()
	r.must(r.redis.Client.Set(background, r.key("job:"+id), state+`{`+field+`}`, 0).Err())
}

func (r *rig) wantFault(id, place string) {
	r.t.Helper()
	faults := kit.Must(r.Sweep(background, "dispatcher")).Faults
	if len(faults) != 1 || faults[0].Job != id || !strings.Contains(faults[0].Text, place) {
		r.t.Fatalf("got the faults %+v, want one of %q in %s", faults, id, place)
	}
}

func TestErrorInTheWorkOnOneJobFailsThatJobAlone(t *testing.T) {
	onEachServer(t, func(r *rig) {
		ids := r.submitMany(3, NewJob{})
		started := r.take()
		r.spoil(ids[1], `"spent":"many"`)
		var outcomes []Outcome
		for _, a := range started {
			outcomes = append(outcomes, Outcome{Ticket: a.ticket, Result: []byte("1")})
		}
		outcomes[1].Failure = &Failure{}
		outcomes[1].Failure.Code = "boom"
		_, _, err := started[0].worker.Finish(background, Closed, outcomes)
		r.must(err)
		r.wantFault(ids[1], "lib/retry.lua:")
		r.is(ids[0], "done")
		r.is(ids[1], "failed internal_error")
		r.is(ids[2], "done")
	})
}

func TestErrorInOneJobsTimerDoesNotStopTheSweep(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.pause(true)
		ids := r.submitMany(2, NewJob{Deadline: time.Second})
		r.spoil(ids[0], `"parents_due":"soon"`)
		r.now = r.now.Add(time.Second)
		r.wantFault(ids[0], "lib/life.lua:")
		r.is(ids[0], "failed internal_error")
		r.is(ids[1], "failed deadline_exceeded")
	})
}

func TestUsageThatCannotBeWrittenCostsNoResult(t *testing.T) {
	onEachServer(t, func(r *rig) {
		r.must(r.redis.Client.Set(background, r.usageKey(r.now)+":default", "not a hash", 0).Err())
		id := r.submit(call)
		r.equal(r.takeOnly(id).end(Outcome{Result: []byte("1"), Usage: used(1)}), true)
		r.wantFault("", "wrong kind of value")
		r.is(id, "done")
	})
}

func TestDamagedIndexOrCounterLeavesNoOtherJobBehind(t *testing.T) {
	for _, key := range []string{"jobs:q:damaged", "stats:q"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, store.Options{URL: kit.StartRedis(t).URL()}, limited(Limits{Concurrency: 2}))
			r.submit(NewJob{Tenant: "damaged"})
			r.submitMany(3, NewJob{})
			started := r.take()
			r.must(r.redis.Client.Set(background, r.key(key), "text", 0).Err())
			_, _, err := started[0].worker.Finish(background, Closed, []Outcome{{Ticket: started[0].ticket, Result: []byte("1")}, {Ticket: started[1].ticket, Result: []byte("1")}})
			r.must(err)
			r.wantFault("", "wrong kind of value")
			r.drain()
			r.equal(kit.Must(r.Queue(background, "default", "q")).Counts, Counts{Done: 3})
		})
	}
}

func TestScriptsErrorDoesNotPassForAnOutage(t *testing.T) {
	onEachServer(t, func(r *rig) {
		for _, mistake := range []string{"return { 1 + {} }", "redis.call('LLEN', KEYS[1])"} {
			var files fs.FS = fstest.MapFS{"mistake.lua": {Data: []byte("#!lua\n" + mistake + "\n")}}
			if _, err := r.run(background, script.New(files, "mistake.lua")); !errors.Is(err, store.ErrScript) || errors.Is(err, store.ErrUnavailable) {
				r.t.Errorf("%s gave %v", mistake, err)
			}
		}
	})
}
