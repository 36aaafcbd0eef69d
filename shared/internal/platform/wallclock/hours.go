package wallclock

import (
	"errors"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

const day = 24 * time.Hour

// Hours is a part of each day, by the clocks of a zone.
type Hours struct {
	// From and To count from midnight, and are less than a day. To is the lower for a part that spans midnight.
	From, To time.Duration
	Zone     Zone
}

// ReadHours gives a *job.FieldError for from, to or timezone.
func ReadHours(from, to, timezone string) (hours Hours, err error) {
	if hours.From, err = sinceMidnight(from); err != nil {
		return hours, job.Invalid("from", "%v", err)
	}
	if hours.To, err = sinceMidnight(to); err != nil {
		return hours, job.Invalid("to", "%v", err)
	}
	if hours.From == hours.To {
		return hours, job.Invalid("to", "must differ from from; for the whole day, leave hours out")
	}
	// UTC, taken for granted, would send at night what was meant for the day.
	if timezone == "" {
		return hours, job.Invalid("timezone", "is required, such as Asia/Seoul or UTC")
	}
	if hours.Zone, err = Load(timezone); err != nil {
		return hours, job.Invalid("timezone", "%v", err)
	}
	return hours, nil
}

func sinceMidnight(text string) (time.Duration, error) {
	if text == "24:00" {
		return 0, nil
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if read, err := time.Parse(layout, text); err == nil {
			return read.Sub(read.Truncate(day)), nil
		}
	}
	return 0, errors.New(`must be a time of day on the 24-hour clock, such as "08:00"`)
}
