package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// ParseStart reads when a task is to start. That is what ParseAt reads, or a time of day, which means
// the next time that the clock in the zone tz shows it. A time that has passed is most likely mistyped,
// and is refused.
func ParseStart(text, tz string, now time.Time) (time.Time, error) {
	zone, err := Zone(tz)
	if err != nil {
		return time.Time{}, err
	}
	clock, ok := parseTimeOfDay(text)
	if ok {
		year, month, day := now.In(zone).Date()
		for ; ; day++ {
			shown := time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), 0, time.UTC)
			at := firstShown(shown, zone)
			if at.After(now) {
				return at, nil
			}
		}
	}
	at, err := ParseAt(text, tz, now)
	switch {
	case err != nil:
		return at, errors.New("give a time of day (18:00), a delay (2h) or a date (2027-01-31 09:00)")
	case at.Before(now.Add(-time.Minute)):
		return at, fmt.Errorf("%s has passed; give a time to come", at.In(zone).Format("2006-01-02 15:04 MST"))
	}
	return at, nil
}

func parseTimeOfDay(text string) (clock time.Time, ok bool) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), ""))
	for _, layout := range []string{"15:04", "15:04:05", "3PM", "3:04PM"} {
		if clock, err := time.Parse(layout, text); err == nil {
			return clock, true
		}
	}
	return clock, false
}
