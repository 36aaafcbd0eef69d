package schedules

import (
	"slices"
	"strconv"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxCronBytes = 256
	// searchYears spans the longest time between two 29ths of February.
	searchYears = 9
)

// cronField is a position in an expression of six fields.
type cronField struct {
	name, takes string
	first, size int
	isDay       bool
}

var cronFields = []cronField{
	{"second", "0 to 59", 0, 60, false},
	{"minute", "0 to 59", 0, 60, false},
	{"hour", "0 to 23", 0, 24, false},
	{"day of the month", "1 to 31, L or 15W", 1, 31, true},
	{"month", "1 to 12, or JAN to DEC", 1, 12, false},
	{"day of the week", "0 to 7, SUN to SAT, or FRI#3", 0, 7, true},
}

func parseCron(expression string) (*cron.SpecSchedule, error) {
	switch expression = strings.TrimSpace(expression); {
	case expression == "":
		return nil, job.Invalid("cron", `is required, as in "30 2 * * *"`)
	case len(expression) > maxCronBytes:
		return nil, job.Invalid("cron", "is longer than %d bytes", maxCronBytes)
	case strings.Contains(expression, "TZ="):
		return nil, job.Invalid("cron", "must not name a time zone: give that as timezone")
	case strings.HasPrefix(expression, "@"):
		if spec := specOf(expression); spec != nil {
			return spec, nil
		}
		return nil, job.Invalid("cron", `must name times of the clock, as in "*/5 * * * *", or be @hourly, @daily, @weekly, @monthly or @yearly`)
	}
	fields, err := splitCron(expression)
	if err != nil {
		return nil, err
	}
	for position, field := range fields {
		items := strings.Split(field, ",")
		for i := range items {
			if items[i], err = readItem(position, items[i]); err != nil {
				return nil, err
			}
		}
		fields[position] = strings.Join(items, ",")
	}
	if spec := specOf(strings.Join(fields, " ")); spec != nil {
		return spec, nil
	}
	return nil, job.Invalid("cron", "is not a cron expression")
}

// splitCron gives six fields. It refuses what would be read otherwise than it was meant.
func splitCron(expression string) ([]string, error) {
	fields := strings.Fields(expression)
	for position, field := range fields {
		if slices.Contains(strings.Split(field, ","), "") {
			return nil, job.Invalid("cron", `has a comma with nothing beside it in %.40q: write a list without spaces, as in "9,18"`, field)
		}
		// EventBridge needs a ? in one of its day fields, which come one place earlier than ours.
		if strings.Contains(field, "(") || len(fields) == len(cronFields) && strings.Contains(field, "?") && !cronFields[position].isDay {
			return nil, job.Invalid("cron", "looks like EventBridge's form, whose sixth field is the year; here the first of six is the second. "+
				`Give five fields and name the weekdays, which it numbers differently, as in "0 12 * * MON"`)
		}
	}
	if len(fields) == len(cronFields)-1 {
		fields = slices.Insert(fields, 0, "0")
	}
	if len(fields) != len(cronFields) {
		return nil, job.Invalid("cron", "has %d fields: give the minute, hour, day of the month, month and day of the week, or six with the second first", len(fields))
	}
	return fields, nil
}

// readItem gives one item of a field's list as the library takes it.
func readItem(position int, item string) (string, error) {
	field := cronFields[position]
	isValid := func(item string) bool {
		alone := slices.Repeat([]string{"*"}, len(cronFields))
		alone[position] = item
		return specOf(strings.Join(alone, " ")) != nil
	}
	if isValid(item) {
		return item, nil
	}
	span, stepText, _ := strings.Cut(item, "/")
	step, _ := strconv.Atoi(stepText)
	switch {
	case step < 2 || !isValid(span+"/1"):
		return "", job.Invalid("cron", "has %.40q as its %s, which takes %s, with *, lists, ranges and steps", item, field.name, field.takes)
	case step > field.size:
		return "", job.Invalid("cron", "has a step of %d in its %s, which starts anew after %d: it would not tick at that interval", step, field.name, field.size)
	}
	// A step as long as its range, as in */60, leaves only the start. The library refuses that; crontab does not.
	if start, _, _ := strings.Cut(span, "-"); start != "*" && start != "?" {
		return start, nil
	}
	return strconv.Itoa(field.first), nil
}

// specOf gives nil for what the library refuses. Its errors speak of its own code.
func specOf(expression string) *cron.SpecSchedule {
	const options = cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom | cron.Extended
	parsed, _ := cron.MustNewParser(options).WithMaxSearchYears(searchYears).Parse(expression)
	spec, _ := parsed.(*cron.SpecSchedule)
	if spec != nil {
		spec.Location = time.UTC
	}
	return spec
}
