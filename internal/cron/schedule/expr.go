package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

const (
	maxExpr = 1 << 10
	// searchYears covers the longest wait for 29 February to fall on a given weekday.
	searchYears = 41
	allHours    = 1<<24 - 1
)

// expr is a cron expression in a zone.
//
// An expression that names its hours follows the wall clock: a time that the spring
// skips is due when the gap ends, and one that the autumn repeats is due the first
// time. One that runs in every hour follows real time, and keeps its pace through both.
type expr struct {
	// wall works in UTC, where no time is skipped or repeated, on readings of the zone's clock.
	wall      cron.Schedule
	everyHour bool
	zone      *time.Location
	delay     task.Time
}

// reading is a schedule of one reading of a clock.
type reading time.Time

func (r reading) Next(after time.Time) time.Time {
	if time.Time(r).After(after) {
		return time.Time(r)
	}
	return time.Time{}
}

// firstShown returns when a zone's clock comes to a reading, which is given in UTC.
// time.Date would be an hour early in some zones' gaps, and late in others' repeats.
func firstShown(shown time.Time, zone *time.Location) time.Time {
	return expr{wall: reading(shown), zone: zone}.next(shown.AddDate(0, 0, -2))
}

// splitExpr returns an expression's five or six fields, or its one name.
func splitExpr(text string) ([]string, error) {
	if len(text) > maxExpr {
		return nil, fmt.Errorf("the cron expression is over the limit of %d bytes", maxExpr)
	}
	fields := strings.Fields(text)
	lower := strings.ToLower(strings.TrimSpace(text))
	switch {
	case lower == "@reboot":
		return nil, errors.New("@reboot names no time; give the job a schedule of the kind boot")
	case strings.HasPrefix(lower, "@every"):
		return nil, fmt.Errorf("the cron expression %.80q is a period; give that with --every", text)
	case len(fields) == 1 && strings.HasPrefix(lower, "@"):
		return []string{lower}, nil
	case strings.Contains(text, "TZ="):
		return nil, fmt.Errorf("the cron expression %.80q names a zone; give that with --tz", text)
	case len(fields) < 5 || len(fields) > 7 || strings.HasPrefix(lower, "@"):
		return nil, fmt.Errorf(`the cron expression %.80q needs 5 fields (minute, hour, day, month, weekday), `+
			`6 with seconds first, or a name such as @daily; put it in quotes, as in "0 7 * * 1-5"`, text)
	}
	fields, err := usualForm(fields)
	if err != nil {
		return nil, fmt.Errorf("the cron expression %.80q cannot be used: %w", text, err)
	}
	return fields, nil
}

func parseExpr(text, tz string, delay task.Time) (Times, error) {
	zone, err := Zone(tz)
	if err != nil {
		return nil, err
	}
	fields, err := splitExpr(text)
	if err != nil {
		return nil, err
	}
	options := cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor |
		cron.Extended
	// A + alone stays: with six fields, dropping it would make the seconds the minutes.
	days, both := strings.CutPrefix(fields[len(fields)-1], "+")
	if both && days != "" {
		fields[len(fields)-1] = days
	} else {
		options |= cron.DowOrDom
	}
	parsed, err := cron.MustNewParser(options).Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, fmt.Errorf("the cron expression %.80q cannot be read: %s", text, plain.Fit(err.Error(), 200))
	}
	wall, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf(
			"the cron expression %.80q names no times; use @hourly, @daily, @weekly, @monthly or @yearly", text)
	}
	wall.Location, wall.MaxSearchYears = time.UTC, searchYears
	if wall.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, fmt.Errorf(
			"the cron expression %.80q is never due, as no such date exists; check its day and its month", text)
	}
	return expr{wall, wall.Hour&allHours == allHours, zone, delay}, nil
}

func (e expr) Next(after task.Time) task.Time {
	at := e.next((after - e.delay).Time().UTC())
	if at.IsZero() {
		return 0
	}
	return task.TimeOf(at) + e.delay
}

// next goes through the periods in which the zone keeps one offset.
func (e expr) next(after time.Time) time.Time {
	start, _ := after.In(e.zone).ZoneBounds()
	for within := after; ; within = start {
		offset, eve := e.offset(within), start.UTC().Add(-time.Nanosecond)
		from := later(after, eve).Add(offset)
		if !e.everyHour && !start.IsZero() {
			// The clock has shown all the times up to this one, and no others.
			shown := eve.Add(e.offset(eve))
			if after.Before(start) || shown.After(from) {
				from = shown
			}
		}
		due := e.wall.Next(from)
		if due.IsZero() {
			return due
		}
		at := later(due.Add(-offset), start)
		_, end := within.In(e.zone).ZoneBounds()
		if !end.IsZero() && !end.After(within) {
			end = within.Add(time.Hour) // On the last day of a leap year, Go's bound is in the past.
		}
		if end.IsZero() || at.Before(end) {
			return at
		}
		start = end
	}
}

func (e expr) offset(at time.Time) time.Duration {
	_, seconds := at.In(e.zone).Zone()
	return time.Duration(seconds) * time.Second
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
