package schedule

import (
	"errors"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/config"
)

// ParsePast reads a time that a person looks back to, in the zone tz. A period such as 1d is that long
// ago, a time of day is the last time that the clock showed it, and a day is its start.
func ParsePast(text, tz string, now time.Time) (time.Time, error) {
	zone, err := Zone(tz)
	if err != nil {
		return time.Time{}, err
	}
	words := strings.ToLower(strings.TrimSpace(text))
	period := strings.TrimSuffix(strings.TrimPrefix(words, "-"), "ago")
	if d, err := config.ParseDuration(period); err == nil {
		return now.Add(-d), nil
	}
	daysAgo := func(days int, clock time.Time) time.Time {
		year, month, day := now.In(zone).Date()
		shown := time.Date(year, month, day-days, clock.Hour(), clock.Minute(), clock.Second(), 0, time.UTC)
		return firstShown(shown, zone)
	}
	clock, ok := parseTimeOfDay(words)
	if ok {
		if daysAgo(0, clock).After(now) {
			return daysAgo(1, clock), nil
		}
		return daysAgo(0, clock), nil
	}
	for days, name := range []string{"today", "yesterday"} {
		rest, isNamed := strings.CutPrefix(words, name)
		clock, hasClock := parseTimeOfDay(rest)
		if isNamed && (hasClock || rest == "") {
			return daysAgo(days, clock), nil
		}
	}
	if words == "now" {
		return now, nil
	}
	at, err := ParseAt(text, tz, now)
	if err != nil || strings.HasPrefix(words, "+") {
		return time.Time{}, errors.New(
			"give how long ago (90m, 1d), a time of day (18:00), today, yesterday or a date (2027-01-31 09:00)")
	}
	return at, nil
}
