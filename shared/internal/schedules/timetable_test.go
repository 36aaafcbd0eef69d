package schedules

import (
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func mustParse(t *testing.T, expression, zone string) timetable {
	t.Helper()
	times, err := parseTimetable(expression, zone)
	kit.Check(t, err)
	return times
}

func TestTicksFallWhereTheDocsSay(t *testing.T) {
	const layout = "2006-01-02T15:04Z07:00"
	// Each case gives a start, and the ticks that follow it.
	for _, c := range []struct{ name, cron, zone, times string }{
		{"a zone", "30 2 * * *", "Asia/Seoul", "2027-01-01T02:30+09:00 2027-01-02T02:30+09:00"},
		{"a skipped time", "30 2 * * *", "America/New_York", "2027-03-13T02:30-05:00 2027-03-14T03:00-04:00 2027-03-15T02:30-04:00"},
		{"several skipped times", "*/20 2,3 * * *", "America/New_York", "2027-03-14T01:00-05:00 2027-03-14T03:00-04:00 2027-03-14T03:20-04:00"},
		{"a repeated time", "30 1 * * *", "America/New_York", "2027-11-06T01:30-04:00 2027-11-07T01:30-04:00 2027-11-08T01:30-05:00"},
		{"from within the repeat", "30 1 * * *", "America/New_York", "2027-11-07T01:10-05:00 2027-11-08T01:30-05:00"},
		{"just after the repeat", "0 2 * * *", "America/New_York", "2027-11-07T00:00-04:00 2027-11-07T02:00-05:00"},
		{"hourly over a gap", "30 * * * *", "Europe/Berlin", "2027-03-28T01:30+01:00 2027-03-28T03:30+02:00"},
		{"hourly over a repeat", "0 * * * *", "Europe/Berlin", "2027-10-31T01:00+02:00 2027-10-31T02:00+02:00 2027-10-31T02:00+01:00 2027-10-31T03:00+01:00"},
		{"a skipped midnight", "@daily", "America/Sao_Paulo", "2018-11-03T00:00-03:00 2018-11-04T01:00-02:00 2018-11-05T00:00-02:00"},
		{"a gap of half an hour", "15 2 * * *", "Australia/Lord_Howe", "2027-10-02T02:15+10:30 2027-10-03T02:30+11:00 2027-10-04T02:15+11:00"},
		{"a skipped day", "0 12 * * *", "Pacific/Apia", "2011-12-29T12:00-10:00 2011-12-31T00:00+14:00 2011-12-31T12:00+14:00"},
		{"the end of a leap year", "0 12 * * *", "Europe/Berlin", "2040-12-30T12:00+01:00 2040-12-31T12:00+01:00 2041-01-01T12:00+01:00"},
		{"leap days", "0 0 29 2 *", "Europe/Berlin", "2092-03-01T00:00+01:00 2096-02-29T00:00+01:00 2104-02-29T00:00+01:00"},
		{"weekdays", "0 9 * * MON-FRI", "UTC", "2027-01-01T09:00Z 2027-01-04T09:00Z"},
		{"Sunday as 7", "0 9 * * 7", "UTC", "2027-01-01T09:00Z 2027-01-03T09:00Z"},
		{"either day field", "0 0 1 * MON", "UTC", "2027-03-28T00:00Z 2027-03-29T00:00Z 2027-04-01T00:00Z"},
		{"a step of the whole field", "*/60 */24 * * *", "UTC", "2027-01-01T00:00Z 2027-01-02T00:00Z"},
		{"a step past its range", "5-10/10,40/30 * * * *", "UTC", "2027-01-01T00:00Z 2027-01-01T00:05Z 2027-01-01T00:40Z 2027-01-01T01:05Z"},
		{"yearly by steps", "0 0 */31 */12 *", "UTC", "2027-01-01T00:00Z 2028-01-01T00:00Z"},
		{"Quartz's form", "0 0 12 ? * mon", "UTC", "2027-01-01T00:00Z 2027-01-04T12:00Z"},
		{"tabs and spaces", " 0\t9  * * *\r\n", "UTC", "2027-01-01T00:00Z 2027-01-01T09:00Z"},
		{"the last day", "0 18 L * *", "UTC", "2027-01-31T18:00Z 2027-02-28T18:00Z"},
		{"the third Friday", "0 10 * * FRI#3", "UTC", "2027-01-01T00:00Z 2027-01-15T10:00Z 2027-02-19T10:00Z"},
	} {
		timetable, times := mustParse(t, c.cron, c.zone), strings.Fields(c.times)
		at, err := time.Parse(layout, times[0])
		kit.Check(t, err)
		for _, want := range times[1:] {
			if at = timetable.next(at); at.In(timetable.zone.Location).Format(layout) != want {
				t.Errorf("%s: got %s, want %s", c.name, at.In(timetable.zone.Location), want)
			}
		}
	}
}

func TestAYearHasOneTickForEachDayOrHour(t *testing.T) {
	for _, zone := range []string{"America/New_York", "Europe/Dublin", "America/Santiago", "Australia/Lord_Howe", "Africa/Casablanca", "Antarctica/Troll", "Asia/Kathmandu"} {
		for cron, want := range map[string]int{"0 0 * * *": 366, "30 1 * * *": 366, "0 2 * * *": 366, "59 2 * * *": 366, "30 23 * * *": 366, "*/30 * * * *": 366 * 48} {
			times, ticks := mustParse(t, cron, zone), 0
			start := time.Date(2028, 1, 1, 0, 0, 0, -1, times.zone.Location)
			for at := times.next(start); at.In(times.zone.Location).Year() == 2028 && ticks <= want; at = times.next(at) {
				ticks++
			}
			if ticks != want {
				t.Errorf("%q in %s: %d ticks, want %d", cron, zone, ticks, want)
			}
		}
	}
}

func TestRefusalNamesItsCauseInTheUsersWords(t *testing.T) {
	for expression, cause := range map[string]string{
		"0 12 * * ? *": "EventBridge", "0 12 ? * 2 *": "EventBridge", "cron(0 12 * * ? *)": "EventBridge", "rate(5 minutes)": "EventBridge",
		"0 9, 18 * * *": `comma with nothing beside it in "9,"`, "0 9 ,18 * * *": "comma", "0 9,,18 * * *": "comma",
		"*/90 * * * *": "step of 90 in its minute", "*/0 * * * *": "as its minute", "0 24 * * *": `"24" as its hour, which takes 0 to 23`,
		"0 9 * * MONDAY": "as its day of the week", "0 9 - 18 * * *": "has 7 fields", "0 12 * * * 2027": "as its day of the week",
		"x * * * *": "as its minute", "0 0 L/2 * *": "day of the month", "* * *": "has 3 fields", "@reboot": "@hourly", "@every 5m": "times of the clock",
	} {
		if _, err := parseCron(expression); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "parse") {
			t.Errorf("%q gives %v, want %q", expression, err, cause)
		}
	}
}

func FuzzTimetable(f *testing.F) {
	for _, seed := range []string{"*/15 * * * *", "*/10 * * * * *", "0 0 30 2 *", "0 18 L * *", "0 10 * * FRI#3", "@daily", "@every 1s", "TZ=UTC"} {
		f.Add(seed, uint32(1_825_000_000))
	}
	f.Fuzz(func(t *testing.T, expression string, seconds uint32) {
		times, err := parseTimetable(expression, "America/New_York")
		if err != nil {
			return
		}
		after := time.Unix(int64(seconds), 0)
		if next := times.next(after); !next.IsZero() && !next.After(after) {
			t.Fatalf("%q after %s gives %s", expression, after, next)
		}
	})
}
