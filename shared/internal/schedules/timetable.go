package schedules

import (
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/sluiceq/sluice/shared/internal/platform/wallclock"
	"github.com/sluiceq/sluice/shared/job"
)

const allHours = 1<<24 - 1

// timetable is a cron expression in a time zone. The library finds the next
// reading of a clock that is never changed, and next maps that to an instant.
type timetable struct {
	spec *cron.SpecSchedule
	zone wallclock.Zone
}

func parseTimetable(expression, zoneName string) (timetable, error) {
	zone, err := wallclock.Load(zoneName)
	if err != nil {
		return timetable{}, job.Invalid("timezone", "%v", err)
	}
	spec, err := parseCron(expression)
	return timetable{spec, zone}, err
}

// next gives the first tick after a time, or zero if there is none. A timetable
// that ticks in every hour follows the clock as it is. Any other ticks once for
// each time of day: at the end of a gap that swallows it, and in the first of two repeats.
func (t timetable) next(after time.Time) time.Time {
	keepsToTimesOfDay := t.spec.Hour&allHours != allHours
	// Each round looks at one period in which the zone's offset stays the same.
	for within := after; ; {
		start, end := t.zone.PeriodOf(within)
		offset := t.zone.OffsetAt(within)
		reading := after.Add(offset)
		if keepsToTimesOfDay && !start.IsZero() {
			lastInstant := start.Add(-time.Nanosecond)
			if shown := lastInstant.Add(t.zone.OffsetAt(lastInstant)); shown.After(reading) {
				reading = shown
			}
		}
		if reading = t.spec.Next(reading.UTC()); reading.IsZero() {
			return time.Time{}
		}
		if tick := reading.Add(-offset); end.IsZero() || tick.Before(end) {
			return tick
		}
		if keepsToTimesOfDay && reading.Before(end.Add(t.zone.OffsetAt(end))) {
			return end.UTC()
		}
		within, after = end, end.Add(-time.Nanosecond)
	}
}
