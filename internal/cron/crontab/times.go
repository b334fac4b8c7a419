package crontab

import (
	"fmt"
	"hash/fnv"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// This file rewrites cron's time fields as an expression that errand reads to mean the same times.

type timeField struct {
	name        string
	first, last int
}

var timeFields = [...]timeField{{"minute", 0, 59}, {"hour", 0, 23}, {"day", 1, 31}, {"month", 1, 12}, {"weekday", 0, 6}}

// The places of the two fields that choose a day.
const day, weekday = 2, 4

var (
	randomRange = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\d{0,2})~(\d{0,2})$`)
	})
	numberRange = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\d{1,2})-(\d{1,2})(/\d+)?$`)
	})
	starStep = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\*/(\d{1,9})$`)
	})
)

// translate returns the expression for a name or five fields. seed settles cronie's random ranges,
// so that a line always gives the same one.
func translate(fields []string, seed string) (expr string, notes []string, err error) {
	if len(fields) == 1 {
		return strings.ToLower(fields[0]), nil, nil
	}
	// To cron, a field that only begins with a star is unrestricted too, and then both day fields must match.
	needsBoth := (fields[day][0] == '*' || fields[weekday][0] == '*') && fields[day] != "*" && fields[weekday] != "*"
	words := make([]string, len(fields))
	for i, field := range timeFields {
		items := strings.Split(fields[i], ",")
		for k, item := range items {
			var note string
			if items[k], note, err = field.translate(item, seed); err != nil {
				return "", nil, err
			}
			if note != "" {
				notes = append(notes, note)
			}
			if k > 0 && items[k] == "*" {
				items[k] = fmt.Sprintf("%d-%d", field.first, field.last) // To cron, this star leaves it restricted.
			}
		}
		words[i] = strings.Join(items, ",")
	}
	if needsBoth {
		words[weekday] = "+" + words[weekday]
	}
	return strings.Join(words, " "), notes, nil
}

// translate rewrites one item of a field's list.
func (f timeField) translate(item, seed string) (rewritten, note string, err error) {
	random, span, step := randomRange().FindStringSubmatch(item), numberRange().FindStringSubmatch(item),
		starStep().FindStringSubmatch(item)
	switch {
	case random != nil:
		from, to := numberOr(random[1], f.first), numberOr(random[2], f.last)
		if from > to {
			return "", "", f.backwards(item)
		}
		hash := fnv.New32a()
		hash.Write([]byte(f.name + seed))
		return strconv.Itoa(from + int(hash.Sum32()%uint32(to-from+1))), "", nil
	case span != nil && numberOr(span[1], 0) > numberOr(span[2], 0):
		return "", "", f.backwards(item)
	case step != nil && numberOr(step[1], 0) > f.last-f.first+1:
		note = fmt.Sprintf("as in cron, %s means only the %s %d; for a period, edit the job with --every",
			item, f.name, f.first)
		return strconv.Itoa(f.first), note, nil
	}
	return item, "", nil
}

func (f timeField) backwards(item string) error {
	return fmt.Errorf("the range %s in its %s field runs backwards, which cron does not follow; write two ranges",
		item, f.name)
}

func numberOr(text string, fallback int) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		return fallback
	}
	return n
}
