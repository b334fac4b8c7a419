package cron

import (
	"context"
	"fmt"
	"slices"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// This file has what queues and their pauses mean for jobs.
//
// A job does not fire while its queue, or all work, is paused. Afterwards it catches up as it does
// after downtime. But someone asked for the pause, so what it cost is not missed, and alerts nobody.

// isNotPaused is the condition that no pause holds a row of cron_jobs.
const isNotPaused = `NOT EXISTS (SELECT 1 FROM queues n
	WHERE n.name IN ('', cron_jobs.queue) AND n.paused_at IS NOT NULL)`

// skipPaused returns one record for the due times up to resumedAt that the job does not make up, and
// the first due time after those. The record is nil if there are none.
func skipPaused(j job, times schedule.Times, resumedAt task.Time) (skipped *run, next task.Time) {
	var due []task.Time
	for at := j.dueAt; at != 0 && at <= resumedAt && len(due) < maxDueAtOnce; at = times.Next(at) {
		due = append(due, at)
	}
	madeUp := 1
	switch j.Missed {
	case task.MissedSkip:
		madeUp = 0
	case task.MissedAll:
		madeUp = maxRecords
	}
	count := len(due) - madeUp
	if count <= 0 {
		return nil, j.dueAt
	}
	last := due[count-1]
	skipped = newRun(due[0])
	skipped.skip = "it was due during a pause"
	if count > 1 {
		skipped.detail.Count, skipped.detail.Through = count, last
		skipped.skip = fmt.Sprintf("%d runs up to %s were due during a pause", count,
			describe.JobTime(j.Schedule, last))
	}
	return skipped, times.Next(last)
}

// excusePaused marks the new runs that a pause has made late, or has left an earlier run in the way of.
func excusePaused(ctx context.Context, tx *ledger.Tx, j job, runs []*run) error {
	pauses, err := tx.Pauses(ctx)
	if err != nil {
		return err
	}
	heldUntil := pauses.HeldUntil(j.Queue, tx.Now)
	overlapHeldUntil, err := stepsHeldUntil(ctx, tx, j.ID, pauses)
	overlapHeldUntil = max(overlapHeldUntil, heldUntil)
	for _, r := range runs {
		if r.lastDueAt() <= heldUntil {
			r.detail.Missed = false
		}
		// Only the first due time after a pause is excused, so a run that hangs is still reported.
		r.overlapExcused = overlapHeldUntil != 0 && j.State.LastDueAt <= overlapHeldUntil
	}
	return err
}

// stepsHeldUntil returns the latest time at which a pause held an active step of the job's runs, or zero.
// A step can be in another queue than its job.
func stepsHeldUntil(ctx context.Context, tx *ledger.Tx, id task.JobID, pauses task.Pauses) (task.Time, error) {
	if len(pauses) == 1 { // There are no named queues.
		return 0, nil
	}
	var until task.Time
	runs, err := activeRuns(ctx, tx, id)
	for _, run := range runs {
		steps, err := tx.Children(ctx, run)
		if err != nil {
			return 0, err
		}
		for _, step := range slices.DeleteFunc(steps, func(t task.Task) bool { return !t.Status.Active() }) {
			until = max(until, pauses.HeldUntil(step.Queue, tx.Now))
		}
	}
	return until, err
}

// CheckQueueUnused refuses a queue that some job's runs go to.
func CheckQueueUnused(ctx context.Context, r ledger.Reader, queue string) error {
	j, found, err := firstJob(ctx, r, `WHERE queue = $1 ORDER BY created_at LIMIT 1`, queue)
	if !found {
		return err
	}
	return input.Conflict("errand cron edit "+describe.Quote(j.Name)+" --clear-queue",
		"the %s runs in the queue %s; move or remove the job first", describe.Job(j.Job), queue)
}
