// Package wallclock is about what the clocks of a time zone show.
package wallclock

import (
	"fmt"
	"time"
	_ "time/tzdata" // Lambda's provided runtimes have no zone database to rely on.
)

// Zone is an IANA time zone.
type Zone struct{ *time.Location }

// Load's error reads on from a field's name.
func Load(name string) (Zone, error) {
	location, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return Zone{}, fmt.Errorf("%.80q is not an IANA time zone, such as Asia/Seoul", name)
	}
	return Zone{location}, nil
}

// PeriodOf gives the time around an instant in which the offset stays the same. A side without a bound is zero.
func (z Zone) PeriodOf(instant time.Time) (start, end time.Time) {
	start, end = instant.In(z.Location).ZoneBounds()
	if !end.IsZero() && !end.After(instant) {
		// ZoneBounds ends a leap year's last period a day early.
		end = instant.Add(24 * time.Hour)
	}
	return start, end
}

// OffsetAt gives how far its clocks are ahead of UTC.
func (z Zone) OffsetAt(instant time.Time) time.Duration {
	_, seconds := instant.In(z.Location).Zone()
	return time.Duration(seconds) * time.Second
}
