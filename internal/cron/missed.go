package cron

import (
	"context"
	"fmt"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// This file decides which due times are too late to run, and records that they were missed.

const (
	// maxRecords is how many of a job's latest due times get a record each. Those before
	// them share one, or a week of downtime could leave a million.
	maxRecords = task.MaxWaitingRuns
	// maxDueAtOnce keeps one job's long absence from holding up the others.
	maxDueAtOnce = 20_000

	dueWhileDown = "it was due while the gateway was down or the machine asleep"
)

// dueRuns returns the runs for a job's due times up to now, oldest first, and the first due time
// that they do not cover. The scheduler has been watching the clock since awakeSince.
func dueRuns(j job, times schedule.Times, awakeSince, now task.Time) (runs []*run, next task.Time) {
	var due []task.Time
	for next = j.dueAt; next != 0 && next <= now && len(due) < maxDueAtOnce; next = times.Next(next) {
		due = append(due, next)
	}
	old := len(due) - maxRecords
	if old > 0 {
		r := newRun(due[0])
		r.detail.Count, r.detail.Through, r.detail.Missed = old, due[old-1], true
		r.skip = fmt.Sprintf("%s up to %s, missed while the gateway was down or the machine asleep",
			plain.Count(old, "run", "runs"), describe.JobTime(j.Schedule, due[old-1]))
		runs, due = append(runs, r), due[old:]
		if next != 0 && next <= now {
			return runs, due[0] // These are not the latest yet.
		}
	}
	for i, at := range due {
		r := newRun(at)
		if j.backsOffAt(at) {
			r.skip = fmt.Sprintf("the job was backing off until %s, after %d failures in a row",
				describe.JobTime(j.Schedule, j.State.BackoffUntil), j.State.ConsecutiveErrors)
		} else {
			r.skip = whyTooLate(j.Missed, at < awakeSince, i == len(due)-1)
			r.detail.Missed = r.skip != ""
		}
		runs = append(runs, r)
	}
	return runs, next
}

// whyTooLate returns the reason that a due time is too late to run, or "" if it is not.
func whyTooLate(policy task.MissedPolicy, wasDown, isLatest bool) string {
	switch {
	case policy == task.MissedAll:
		return ""
	case wasDown && policy == task.MissedSkip:
		return dueWhileDown + ", and the job skips missed runs"
	case isLatest:
		return ""
	case wasDown:
		return dueWhileDown + ", and only the latest missed run is made up"
	}
	return "the gateway was too busy to start it before the next run was due"
}

// recordMissed notes which of a job's new runs did not happen, and alerts the job's owner.
// waiting is how many earlier runs had not started by the time that these were due.
func (c *Jobs) recordMissed(ctx context.Context, tx *ledger.Tx, id task.JobID, runs []*run, waiting int) error {
	missed := task.MissedRuns{At: tx.Now}
	var latest *ledger.TxTask
	for _, r := range runs {
		switch {
		case r.detail.Missed:
			missed.Count += max(r.detail.Count, 1)
			missed.Reason = r.stored.SkipReason()
		case missed.Count == 0 && waiting > 0 && r.stored.Status == task.Queued && !r.overlapExcused:
			missed.Reason = plain.Count(waiting+1, "run waits", "runs wait") + " behind one that is still going"
		default:
			continue
		}
		latest, missed.DueAt = r.stored, r.lastDueAt()
	}
	if latest == nil {
		return nil
	}
	before, err := getJob(ctx, tx.Reader, id) // The ends of the skipped runs have changed it.
	if err != nil {
		return err
	}
	j := before
	alert := j.alertOnMiss(missed)
	if err := saveJob(ctx, tx, before, j); err != nil || alert == "" {
		return err
	}
	if latest.Status.Active() {
		return reportWaitingRun(ctx, tx, latest.Task, j, alert)
	}
	return reportRun(ctx, tx, c.MaxWakes, latest, j, alert)
}
