package schedule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// This file rewrites the forms that other crons take into those that the parser does.

// field is one of the six of an expression, with the range of its values.
type field struct {
	name        string
	first, last int
}

var (
	second  = field{"second", 0, 59}
	minute  = field{"minute", 0, 59}
	hour    = field{"hour", 0, 23}
	day     = field{"day", 1, 31}
	month   = field{"month", 1, 12}
	weekday = field{"weekday", 0, 6}
)

// fieldsOf says what each of an expression's five or six words stands for.
func fieldsOf(words []string) []field {
	all := []field{second, minute, hour, day, month, weekday}
	return all[len(all)-len(words):]
}

var (
	longName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)\b(sunday|monday|tuesday|wednesday|thursday|friday|saturday|january|february|` +
			`march|april|june|july|august|september|october|november|december)\b`)
	})
	// lastWeekday matches Quartz's 5L and FRIL, for the last Friday of the month.
	lastWeekday = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^(\+?(?:[0-7]|[a-z]{3}))L$`)
	})
	stepped = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\*|\d+)(?:-(\d+))?/(\d+)$`)
	})
)

// usualForm returns the words of an expression as the parser takes them.
func usualForm(words []string) ([]string, error) {
	if len(words) == 7 {
		if words[6] != "*" {
			return nil, errors.New(
				"its seventh field names years, which errand does not take; leave it out, or use --at")
		}
		words = words[:6]
	}
	for i, f := range fieldsOf(words) {
		items := strings.Split(longName().ReplaceAllStringFunc(words[i], func(name string) string { return name[:3] }),
			",")
		for k, item := range items {
			var err error
			if items[k], err = f.withoutLongStep(item); err != nil {
				return nil, err
			}
			if f == weekday {
				items[k] = lastWeekday().ReplaceAllString(items[k], "$1#L")
			}
		}
		words[i] = strings.Join(items, ",")
	}
	return words, nil
}

// withoutLongStep turns a range that its step crosses at once, such as */60, into its first value.
func (f field) withoutLongStep(item string) (string, error) {
	parts := stepped().FindStringSubmatch(item)
	if parts == nil {
		return item, nil
	}
	from, to := numberOr(parts[1], f.first), numberOr(parts[2], f.last)
	step := numberOr(parts[3], 0)
	if f == weekday && parts[2] == "" && parts[1] != "*" {
		to = 7 // The parser counts on to the second Sunday.
	}
	size := f.last - f.first + 1
	switch {
	case step > size:
		// Other crons take */90 for hourly, which is never what its writer meant.
		return "", fmt.Errorf("the step in %.40q is over %d, and the count of each %s starts afresh after that; "+
			"use --every for such a period", item, size, f.name)
	case from <= to && to <= f.last && step > to-from && step > 1:
		return strconv.Itoa(from), nil
	}
	return item, nil
}

func numberOr(text string, fallback int) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		return fallback
	}
	return n
}

// CheckNew refuses an expression for a new schedule that would be read, but not as it was meant.
// AWS puts a year after the five fields, where errand and most others put seconds before them. One
// of its day fields is always ?, which gives it away.
func CheckNew(expr string) error {
	words := strings.Fields(expr)
	if len(words) == 6 && slices.Contains([]string{words[2], words[4]}, "?") && words[3] != "?" && words[5] != "?" {
		return fmt.Errorf("the cron expression %.80q seems to end with a year, as in AWS; errand reads 6 fields as "+
			"starting with seconds, so leave the year out, and count weekdays from 0 for Sunday", expr)
	}
	return nil
}
