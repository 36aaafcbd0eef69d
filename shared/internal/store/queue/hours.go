package queue

import (
	"time"

	"github.com/sluiceq/sluice/shared/internal/platform/wallclock"
)

// yearsKnown is how far ahead the scripts, which have no time zones, are told of a zone's changes.
const yearsKnown = 10

// Hours are the only ones in which a queue starts jobs.
type Hours struct {
	From     string `json:"from" doc:"A time of day, such as 08:00"`
	To       string `json:"to"`
	Timezone string `json:"timezone"`
}

// Check gives a *job.FieldError for hours that cannot be read.
func (h Hours) Check() error {
	_, err := wallclock.ReadHours(h.From, h.To, h.Timezone)
	return err
}

// stored spells checked hours as lua/lib/hours.lua has them. false takes earlier ones away.
func (h Hours) stored() any {
	read, err := wallclock.ReadHours(h.From, h.To, h.Timezone)
	if err != nil {
		return false
	}
	var periods [][2]int64
	// It begins early, since Redis's clock may be behind.
	for at, last := time.Now().AddDate(0, 0, -2), time.Now().AddDate(yearsKnown, 0, 0); !at.IsZero() && at.Before(last); _, at = read.Zone.PeriodOf(at) {
		if offset := read.Zone.OffsetAt(at).Milliseconds(); len(periods) == 0 || offset != periods[len(periods)-1][1] {
			periods = append(periods, [2]int64{at.UnixMilli(), offset})
		}
	}
	return struct {
		Hours
		Opens   int64      `json:"opens"`
		Closes  int64      `json:"closes"`
		Periods [][2]int64 `json:"periods"`
	}{h, read.From.Milliseconds(), read.To.Milliseconds(), periods}
}
