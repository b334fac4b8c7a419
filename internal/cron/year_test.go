package cron_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/errand-run/errand/client/api"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// addEvent adds a job whose runs are system events, which end as they start.
func (w *world) addEvent(name string, s task.Schedule, missed task.MissedPolicy) {
	w.T.Helper()
	event := task.Payload{Kind: task.PayloadSystemEvent, Text: "due"}
	w.add(func(spec *task.JobSpec) {
		*spec = task.JobSpec{Name: name, Schedule: s, Missed: missed, Payload: event}
	})
}

// runsOf returns the tasks of a job's runs, by their due times.
func (w *world) runsOf(name string) []task.Task {
	runs := Got(w.SelectTasks(w.Ctx, `WHERE t.label = $1`, name)).Must(w.T)
	slices.SortFunc(runs, func(a, b task.Task) int { return int(a.RunDetail().DueAt - b.RunDetail().DueAt) })
	return runs
}

// byWallClock is the independent calculation. It watches a clock in the zone minute by
// minute, and a time is due when that first shows it or anything later.
func byWallClock(zone *time.Location, from, to task.Time, matches func(time.Time) bool) (due []task.Time) {
	reading := func(at task.Time) time.Time {
		c := at.Time().In(zone)
		return time.Date(c.Year(), c.Month(), c.Day(), c.Hour(), c.Minute(), 0, 0, time.UTC)
	}
	for at, shown := from.Add(time.Minute), reading(from); at <= to; at = at.Add(time.Minute) {
		hit := false
		for now := reading(at); shown.Before(now); {
			shown = shown.Add(time.Minute)
			hit = hit || matches(shown)
		}
		if hit {
			due = append(due, at)
		}
	}
	return due
}

func TestAYearOfDowntimeAndClockJumpsAccountsForEveryDueTimeOnce(t *testing.T) {
	// They change their clocks at 02:00, at midnight, by half an hour, and never.
	for seed, name := range []string{
		"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, SQLite(t))
			zone := Got(time.LoadLocation(name)).Must(t)
			random := rand.New(rand.NewPCG(6, uint64(seed)))
			start, end := w.Now(), w.Now().Add(366*day)
			expr := func(text string) task.Schedule {
				return task.Schedule{Kind: task.ScheduleCron, Expr: text, TZ: name}
			}
			jobs := []struct {
				schedule task.Schedule
				missed   task.MissedPolicy
				matches  func(time.Time) bool
			}{
				{
					expr("30 1,2 * * *"), task.MissedOnce, func(c time.Time) bool {
						return c.Minute() == 30 && (c.Hour() == 1 || c.Hour() == 2)
					},
				},
				{expr("@daily"), task.MissedSkip, func(c time.Time) bool { return c.Minute() == 0 && c.Hour() == 0 }},
				{expr("15 2,23 31 * sat,sun"), task.MissedAll, func(c time.Time) bool {
					return c.Minute() == 15 && (c.Hour() == 2 || c.Hour() == 23) &&
						(c.Day() == 31 || c.Weekday()%6 == 0)
				}},
				{
					task.Schedule{Kind: task.ScheduleEvery, EveryMs: (31 * time.Hour).Milliseconds(), Anchor: start},
					task.MissedOnce, nil,
				},
			}
			for i, j := range jobs {
				w.addEvent(fmt.Sprint(i), j.schedule, j.missed)
			}

			// A gap is a stretch that the scheduler did not see. It looked again at the end.
			var gaps [][2]task.Time
			latest := start
			for longGap := true; latest < end; {
				next, to := w.catchUp(), task.Time(0)
				if next == 0 {
					t.Fatal("no job is due any more")
				}
				w.SQL(`DELETE FROM session_inbox`) // No agent takes the events, and a full inbox would fail the runs.
				n := random.IntN(100)
				switch {
				case longGap && latest > start.Add(120*day):
					longGap, to = false, latest.Add(55*day)+1
				case n < 3:
					to = latest.Add(time.Duration(random.Int64N(int64(3*day))).Truncate(time.Second)) + 1
				case n < 6:
					w.Clock.Advance(-time.Duration(random.Int64N(int64(2 * day))))
					continue
				}
				if to == 0 {
					to = next
				} else {
					gaps = append(gaps, [2]task.Time{latest, to})
					if random.IntN(2) == 0 {
						w.restart() // It was down, and not asleep.
					}
				}
				w.Clock.Set(to)
				latest = to
			}
			w.catchUp()

			for i, j := range jobs {
				var due []task.Time
				if j.matches != nil {
					due = byWallClock(zone, start, latest, j.matches)
				}
				for at := start.Add(31 * time.Hour); j.matches == nil && at <= latest; at = at.Add(31 * time.Hour) {
					due = append(due, at)
				}
				checkRuns(t, w.runsOf(fmt.Sprint(i)), due, j.missed, gaps)
			}
		})
	}
}

func checkRuns(t *testing.T, runs []task.Task, due []task.Time, policy task.MissedPolicy, gaps [][2]task.Time) {
	t.Helper()
	i, skipped := 0, 0
	for _, run := range runs {
		d := run.RunDetail()
		last := i + max(d.Count, 1) - 1
		if last >= len(due) || due[i] != d.DueAt || due[last] != max(d.DueAt, d.Through) {
			t.Fatalf("%s: the record %s does not go on from due time %d of %d: %v", policy, run.Detail, i, len(due),
				due[i:min(i+2, len(due))])
		}
		want := task.RunOK
		for _, gap := range gaps {
			superseded := last+1 < len(due) && due[last+1] <= gap[1]
			missed := gap[0] < d.DueAt && d.DueAt < gap[1]
			if missed && (policy == task.MissedSkip || policy == task.MissedOnce && superseded) {
				want, skipped = task.RunSkipped, skipped+1
			}
		}
		if run.RunStatus() != want || want == task.RunSkipped && run.Error == "" {
			t.Fatalf("%s: the run due at %s is %s (%s), want %s", policy, d.DueAt.Time(), run.RunStatus(), run.Error,
				want)
		}
		i = last + 1
	}
	if i != len(due) || len(due) < 200 || (skipped == 0) != (policy == task.MissedAll) {
		t.Fatalf("%s: %d of %d due times are on record, %d as skipped", policy, i, len(due), skipped)
	}
}

func TestCatchingUpIsBoundedAndTheRestIsCounted(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.addEvent("job", every(time.Second), task.MissedAll)
		w.Clock.Advance(day)
		w.catchUp()
		ran, skipped, runs := 0, 0, w.runsOf("job")
		for _, run := range runs {
			skipped += run.RunDetail().Count
			if run.Status == task.Succeeded {
				ran++
			}
		}
		if ran != task.MaxWaitingRuns || ran+skipped != 86_400 || len(runs) > 110 {
			t.Errorf("%d ran and %d were skipped, in %d records", ran, skipped, len(runs))
		}
	})
}

func TestABrokenJobStopsNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t, SQLite(t))
	for _, name := range []string{"time", "spec", "good"} {
		w.addEvent(name, every(time.Second), task.MissedOnce)
	}
	w.SQL(`UPDATE cron_jobs SET due_at = 'soon' WHERE name = 'time'`)
	w.SQL(`UPDATE cron_jobs SET spec_json = '{' WHERE name = 'spec'`)
	w.Clock.Advance(time.Second)
	Same(t, "the next due time", w.catchUp(), w.Now().Add(time.Second))
	Same(t, "runs of the good job", len(w.runsOf("good")), 1)
	for _, name := range []string{"time", "spec"} {
		Same(t, name, Got(w.jobs.Get(w.Ctx, name)).Must(t).Status, api.JobBroken)
	}
	Same(t, "the damaged value", w.Column(`SELECT spec_json FROM cron_jobs WHERE name = 'spec'`), []string{"{"})
}
