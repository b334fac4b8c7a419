package cron

import (
	"fmt"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

const (
	// itemised is how many of a job's latest due times get a record each. Those before
	// them share one, or a week of downtime could leave a million.
	itemised = task.MaxWaitingRuns
	// countedAtOnce keeps one job's long absence from holding up the others.
	countedAtOnce = 20_000

	wasMissed = "it was due while the gateway was down or the machine asleep"
)

// plan accounts for a job's due times up to now, and returns the first that it has not.
// awake is since when the scheduler has been watching the clock.
func plan(j ledger.Job, times schedule.Times, awake, now task.Time) (runs []ledger.Run, next task.Time) {
	var due []task.Time
	for next = j.DueAt; next != 0 && next <= now && len(due) < countedAtOnce; next = times.Next(next) {
		due = append(due, next)
	}
	old := len(due) - itemised
	if old > 0 {
		r := newRun(due[0])
		r.Detail.Count, r.Detail.Through, r.Detail.Missed = old, due[old-1], true
		r.Skip = fmt.Sprintf("%s up to %s, missed while the gateway was down or the machine asleep",
			describe.Count(old, "run", "runs"), describe.JobTime(j.Schedule, due[old-1]))
		runs, due = append(runs, r), due[old:]
		if next != 0 && next <= now {
			return runs, due[0]
		}
	}
	for i, at := range due {
		r := newRun(at)
		if at < j.State.BackoffUntil && j.Schedule.Kind != task.ScheduleAt {
			r.Skip = fmt.Sprintf("the job was backing off until %s, after %d failures in a row",
				describe.JobTime(j.Schedule, j.State.BackoffUntil), j.State.ConsecutiveErrors)
		} else {
			r.Skip = whyMissed(j, at < awake, i == len(due)-1)
			r.Detail.Missed = r.Skip != ""
		}
		runs = append(runs, r)
	}
	return runs, next
}

// whyMissed returns the reason that a due time is too late to run, or "" if it is not.
func whyMissed(j ledger.Job, missed, latest bool) string {
	switch {
	case j.Missed == task.MissedAll:
	case missed && j.Missed == task.MissedSkip:
		return wasMissed + ", and the job skips missed runs"
	case missed && !latest:
		return wasMissed + ", and only the latest missed run is made up"
	case !latest:
		return "the gateway was too busy to start it before the next run was due"
	}
	return ""
}

func newRun(at task.Time) (r ledger.Run) {
	r.Task.ID, r.Detail.DueAt = task.ID(uuid.NewString()), at
	return r
}
