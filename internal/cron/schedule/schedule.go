// Package schedule reads the times, periods and cron expressions of jobs, and works out
// when each is due. It owns the rules for zones and clock changes, and has no clock of its own.
package schedule

import (
	"errors"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/task"
)

const (
	// MinEvery is the shortest period of a job.
	MinEvery = time.Second
	// maxStagger is longer than any use for spreading load.
	maxStagger = 24 * time.Hour
)

// Times are the times at which a job is due.
type Times interface {
	// Next returns the first that is later than after, or zero if there is none.
	Next(after task.Time) task.Time
}

// Of checks a job's schedule, and returns its times.
func Of(id task.JobID, s task.Schedule) (Times, error) {
	switch s.Kind {
	case task.ScheduleAt:
		at, err := time.Parse(time.RFC3339, s.At)
		if err != nil {
			return nil, fmt.Errorf("the time %.60q is not in the form 2027-01-31T09:00:00Z", s.At)
		}
		return once(task.TimeOf(at)), nil
	case task.ScheduleEvery:
		if s.EveryMs < MinEvery.Milliseconds() || s.EveryMs > config.MaxDuration.Milliseconds() {
			return nil, errors.New("the period must be from 1s to 100 years")
		}
		if s.Anchor < 0 || s.Anchor.Time().Year() > 9999 {
			return nil, errors.New("the anchor must be a time in milliseconds since 1970")
		}
		return periodic{s.Anchor, task.Time(s.EveryMs)}, nil
	case task.ScheduleCron:
		if s.StaggerMs < 0 || s.StaggerMs > maxStagger.Milliseconds() {
			return nil, errors.New("the stagger must be at most 24h")
		}
		return parseExpr(s.Expr, s.TZ, delay(id, s.StaggerMs))
	case task.ScheduleBoot, task.ScheduleWebhook:
		return once(0), nil // No time makes it due.
	case "":
		return nil, errors.New("the job has no schedule; give --at, --every, --cron or --on-webhook")
	}
	return nil, fmt.Errorf("errand has no schedule of the kind %.40q; it has at, every, cron, boot and webhook", s.Kind)
}

// delay returns a job's own part of a period.
func delay(id task.JobID, periodMs int64) task.Time {
	if periodMs == 0 {
		return 0
	}
	h := fnv.New64a()
	h.Write([]byte(id))
	return task.Time(h.Sum64() % uint64(periodMs))
}

// Upcoming returns up to n times, from first on.
func Upcoming(times Times, first task.Time, n int) []task.Time {
	all := []task.Time{}
	for at := first; at != 0 && len(all) < n; at = times.Next(at) {
		all = append(all, at)
	}
	return all
}

type once task.Time

func (o once) Next(after task.Time) task.Time {
	if task.Time(o) > after {
		return task.Time(o)
	}
	return 0
}

type periodic struct{ anchor, period task.Time }

func (p periodic) Next(after task.Time) task.Time {
	if after < p.anchor {
		return p.anchor
	}
	return after + p.period - (after-p.anchor)%p.period
}

// ParseAt reads a time, or a period from now such as 20m. A time with no offset is in the zone tz.
func ParseAt(text, tz string, now time.Time) (time.Time, error) {
	zone, err := Zone(tz)
	if err != nil {
		return time.Time{}, err
	}
	text = strings.TrimSpace(text)
	if d, err := config.ParseDuration(strings.TrimPrefix(text, "+")); err == nil {
		return now.Add(d), nil
	}
	iso := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, clock := range []string{"T15:04:05", "T15:04", ""} {
		for _, offset := range []string{"", "Z07:00", "Z0700", " Z07:00", " Z0700"} {
			at, err := time.Parse(time.DateOnly+clock+offset, iso)
			if err == nil && offset == "" {
				at = firstShown(at, zone)
			}
			year := at.UTC().Year()
			if year < 1 || year > 9999 {
				return time.Time{}, fmt.Errorf("the time %.60q is outside the years 1 to 9999", text)
			}
			if err == nil {
				return at, nil
			}
			if e, ok := errors.AsType[*time.ParseError](err); ok && strings.HasSuffix(e.Message, "out of range") {
				return time.Time{}, fmt.Errorf("the time %.60q does not exist%s", text, e.Message)
			}
		}
	}
	return time.Time{}, fmt.Errorf(
		"%.60q is neither a time nor a period; write 2027-01-31T09:00, perhaps with an offset, or 20m", text)
}

// At returns the schedule of a job that runs once. tz only says how to show its time.
func At(at time.Time, tz string) task.Schedule {
	return task.Schedule{Kind: task.ScheduleAt, At: at.UTC().Format(time.RFC3339Nano), TZ: tz}
}
