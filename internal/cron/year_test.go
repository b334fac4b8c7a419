package cron_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

const day = 24 * time.Hour

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newScheduler returns one whose runs are system events, which end as they start.
func newScheduler(l *ledger.Ledger) *cron.Scheduler {
	return &cron.Scheduler{
		Ledger: l,
		Log:    slog.New(slog.DiscardHandler),
		Fire: func(ctx context.Context, j ledger.Job, runs []ledger.Run, next task.Time) error {
			for i := range runs {
				runs[i].Event = &ledger.SystemEvent{
					To:   ledger.SessionRef{Key: "s", Kind: task.SessionChat},
					Text: "due",
				}
			}
			_, err := l.Fire(ctx, j, runs, next)
			return err
		},
	}
}

func addJob(t *testing.T, l *ledger.Ledger, id task.JobID, s task.Schedule, missed task.MissedPolicy) {
	j := ledger.Job{
		Job: task.Job{ID: id, Enabled: true, JobSpec: task.JobSpec{Name: string(id), Schedule: s, Missed: missed}},
	}
	j.DueAt = must(schedule.Of(id, s)).Next(l.Now())
	must(l.AddJob(t.Context(), j, nil))
}

// catchUp steps until nothing is due, and returns when something is.
func catchUp(t *testing.T, s *cron.Scheduler) task.Time {
	for {
		next := must(s.Step(t.Context()))
		if next == 0 || next > s.Ledger.Now() {
			return next
		}
	}
}

func runsOf(t *testing.T, l *ledger.Ledger, id task.JobID) []task.Task {
	runs, _, err := l.JobRuns(t.Context(), id, ledger.Cursor{}, 1_000_000)
	slices.SortFunc(must(runs, err), func(a, b task.Task) int { return int(a.RunDetail().DueAt - b.RunDetail().DueAt) })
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
			f := ledgertest.SQLite(t)
			zone := must(time.LoadLocation(name))
			random := rand.New(rand.NewPCG(6, uint64(seed)))
			start, end := f.Now(), f.Now().Add(366*day)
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
				addJob(t, f.Ledger, task.JobID(fmt.Sprint(i)), j.schedule, j.missed)
			}

			// A gap is a stretch that the scheduler did not see. It looked again at the end.
			var gaps [][2]task.Time
			s, latest := newScheduler(f.Ledger), start
			for longGap := true; latest < end; {
				next, to := catchUp(t, s), task.Time(0)
				n := random.IntN(100)
				switch {
				case longGap && latest > start.Add(120*day):
					longGap, to = false, latest.Add(55*day)+1
				case n < 3:
					to = latest.Add(time.Duration(random.Int64N(int64(3*day))).Truncate(time.Second)) + 1
				case n < 6:
					f.Clock.Advance(-time.Duration(random.Int64N(int64(2 * day))))
					continue
				}
				if to == 0 {
					to = next
				} else if gaps = append(gaps, [2]task.Time{latest, to}); random.IntN(2) == 0 {
					s = newScheduler(f.Ledger) // It was down, and not asleep.
				}
				f.Clock.Set(to)
				latest = to
			}
			catchUp(t, s)

			for i, j := range jobs {
				var due []task.Time
				if j.matches != nil {
					due = byWallClock(zone, start, latest, j.matches)
				}
				for at := start.Add(31 * time.Hour); j.matches == nil && at <= latest; at = at.Add(31 * time.Hour) {
					due = append(due, at)
				}
				checkRuns(t, runsOf(t, f.Ledger, task.JobID(fmt.Sprint(i))), due, j.missed, gaps)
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
	ledgertest.Each(t, func(t *testing.T, f *ledgertest.Fixture) {
		addJob(t, f.Ledger, "j", task.Schedule{Kind: task.ScheduleEvery, EveryMs: 1000, Anchor: f.Now()},
			task.MissedAll)
		f.Clock.Advance(day)
		catchUp(t, newScheduler(f.Ledger))
		ran, skipped, runs := 0, 0, runsOf(t, f.Ledger, "j")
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
	f := ledgertest.SQLite(t)
	for _, id := range []task.JobID{"time", "spec", "good"} {
		addJob(t, f.Ledger, id, task.Schedule{Kind: task.ScheduleEvery, EveryMs: 1000, Anchor: f.Now()},
			task.MissedOnce)
	}
	must(f.DB.ExecContext(t.Context(), `UPDATE cron_jobs SET due_at = 'soon' WHERE job_id = 'time'; UPDATE cron_jobs
		SET spec_json = '{' WHERE job_id = 'spec'`))
	f.Clock.Advance(time.Second)
	next := catchUp(t, newScheduler(f.Ledger))
	if next != f.Now().Add(time.Second) || len(runsOf(t, f.Ledger, "good")) != 1 {
		t.Errorf("the good job did not run, or is next due at %d", next)
	}
	for _, id := range []task.JobID{"time", "spec"} {
		if _, err := cron.Times(must(f.Job(t.Context(), id))); err == nil {
			t.Errorf("the job %s does not show as broken", id)
		}
	}
	var spec string
	if err := f.DB.QueryRowContext(t.Context(),
		`SELECT spec_json FROM cron_jobs WHERE job_id = 'spec'`).Scan(&spec); err != nil || spec != "{" {
		t.Errorf("the damaged value became %q (%v)", spec, err)
	}
}
