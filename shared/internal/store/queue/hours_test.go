package queue

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func withHours(from, to, timezone string) Config {
	config := limited(Limits{})
	config.Hours = Hours{from, to, timezone}
	return config
}

// nextYear is within the years that the scripts are told of.
var nextYear = time.Now().Year() + 1

func (r *rig) jumpTo(now time.Time) {
	r.now = now
	r.sweep()
}

func TestNothingStartsOutsideTheHours(t *testing.T) {
	onEachServer(t, func(r *rig) {
		seoul := func(day, hour, minute int) time.Time {
			return time.Date(2030, 1, day, hour, minute, 0, 0, kit.Must(time.LoadLocation("Asia/Seoul"))).UTC()
		}
		long := NewJob{Deadline: 72 * time.Hour, Timeout: 14 * time.Minute}
		r.jumpTo(seoul(2, 20, 59))
		failing := r.takeOnly(r.submit(long))
		finishing := r.takeOnly(r.submit(long))
		r.now = seoul(2, 21, 0).Add(-time.Millisecond)
		admitted := r.submit(long)

		r.now = seoul(2, 21, 0)
		r.takeNone()
		failing.fail(Failure{})
		finishing.succeed()
		r.is(finishing.ID, "done")
		remote := remoteJob("q.remote")
		remote.Deadline = long.Deadline
		waiting := []string{failing.ID, admitted, r.submit(long), r.submit(remote)}
		hurried := r.submit(NewJob{Deadline: time.Hour})
		for _, now := range []time.Time{seoul(2, 23, 0), seoul(3, 8, 0).Add(-time.Millisecond)} {
			r.jumpTo(now)
			r.takeNone()
			r.equal(len(r.claimRemote(1, "q.remote")), 0)
			for _, id := range waiting {
				r.equal(r.is(id, "queued hours").Waiting.Until.UTC(), seoul(3, 8, 0))
			}
			r.equal(r.status("q").OldestWait, time.Duration(0))
		}
		r.equal(r.is(hurried, "failed deadline_exceeded").Error.Message, "the deadline passed while the job was waiting for: hours")

		r.jumpTo(seoul(3, 8, 1))
		r.equal(r.status("q").OldestWait, time.Minute)
		r.equal(idsOf(r.drain()), waiting[:3])
		r.equal(idsOf(r.claimRemote(1, "q.remote")), waiting[3:])
	}, withHours("08:00", "21:00", "Asia/Seoul"))
}

// The reference reads the zone's clock minute by minute.
func TestHoursFollowTheClockAcrossDaylightSaving(t *testing.T) {
	t.Parallel()
	where, random := startInMemory(t), rand.New(rand.NewPCG(3, 4))
	for _, hours := range []Hours{
		{"08:00", "21:00", "America/New_York"}, {"02:30", "05:00", "America/New_York"}, {"02:10", "02:40", "America/New_York"},
		{"22:00", "01:30", "America/New_York"}, {"00:00", "09:00", "America/Santiago"}, {"01:45", "24:00", "Australia/Lord_Howe"},
	} {
		r, zone := newRig(t, where, withHours(hours.From, hours.To, hours.Timezone)), kit.Must(time.LoadLocation(hours.Timezone))
		isOpen := func(at time.Time) bool {
			shown := at.In(zone).Format("15:04")
			if hours.From < hours.To {
				return shown >= hours.From && shown < hours.To
			}
			return shown >= hours.From || shown < hours.To
		}
		change := time.Date(nextYear, 1, 1, 0, 0, 0, 0, zone)
		for range 2 {
			_, change = change.Add(time.Hour).ZoneBounds()
			for range 80 {
				span := []int{90, 26 * 60}[random.IntN(2)]
				r.now = change.Add(time.Duration(random.IntN(2*span)-span) * time.Minute)
				want, got := r.now, r.now
				for !isOpen(want) {
					want = want.Add(time.Minute)
				}
				if held := r.status("q").HeldBy; held != nil && held.Reason == "hours" {
					got = held.Until
				}
				if !got.Equal(want) {
					t.Fatalf("%v at %v: opens at %v, want %v", hours, r.now, got.In(zone), want)
				}
			}
		}
	}
}

func TestHoursGoWithTheConfigurationThatHadThem(t *testing.T) {
	onEachServer(t, func(r *rig) {
		id := r.submit(NewJob{})
		r.is(id, "queued hours")
		r.equal(r.status("q").Hours, Hours{"13:00", "14:00", "UTC"})
		r.options.Queues = []Config{limited(Limits{})}
		kit.Must(r.Impose(background, time.Time{}))
		r.sweep()
		r.takeOnly(id)
		r.equal(r.status("q").Hours, Hours{})
	}, withHours("13:00", "14:00", "UTC"))
}
