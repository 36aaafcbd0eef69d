package schedules

import (
	"time"
	_ "time/tzdata" // Lambda's provided runtimes have no zone database to rely on.

	cron "github.com/netresearch/go-cron"

	"github.com/sluiceq/sluice/shared/job"
)

const allHours = 1<<24 - 1

// timetable is a cron expression in a time zone. The library finds the next
// reading of a clock that is never changed, and next maps that to an instant.
type timetable struct {
	spec *cron.SpecSchedule
	zone *time.Location
}

func parseTimetable(expression, zoneName string) (timetable, error) {
	zone, err := time.LoadLocation(zoneName)
	if err != nil || zoneName == "Local" {
		return timetable{}, job.Invalid("timezone", "%.80q is not an IANA time zone, such as Asia/Seoul", zoneName)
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
		start, end := t.periodOf(within)
		offset := t.offsetAt(within)
		reading := after.Add(offset)
		if keepsToTimesOfDay && !start.IsZero() {
			lastInstant := start.Add(-time.Nanosecond)
			if shown := lastInstant.Add(t.offsetAt(lastInstant)); shown.After(reading) {
				reading = shown
			}
		}
		if reading = t.spec.Next(reading.UTC()); reading.IsZero() {
			return time.Time{}
		}
		if tick := reading.Add(-offset); end.IsZero() || tick.Before(end) {
			return tick
		}
		if keepsToTimesOfDay && reading.Before(end.Add(t.offsetAt(end))) {
			return end.UTC()
		}
		within, after = end, end.Add(-time.Nanosecond)
	}
}

func (t timetable) periodOf(instant time.Time) (start, end time.Time) {
	start, end = instant.In(t.zone).ZoneBounds()
	if !end.IsZero() && !end.After(instant) {
		// ZoneBounds ends a leap year's last period a day early.
		end = instant.Add(24 * time.Hour)
	}
	return start, end
}

func (t timetable) offsetAt(instant time.Time) time.Duration {
	_, seconds := instant.In(t.zone).Zone()
	return time.Duration(seconds) * time.Second
}
