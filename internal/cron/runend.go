package cron

import (
	"cmp"
	"context"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// maxKeptText bounds each piece of a run's text that its job keeps.
const maxKeptText = 500

// EndRun returns a hook for the end of a task. If that is a run, it updates the job, sends the result
// or an alert, and starts the run that waited for this one.
func EndRun(limit session.WakeLimit) ledger.Hook {
	return func(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
		if !t.IsJobRun() {
			return nil
		}
		return endRun(ctx, tx, limit, t)
	}
}

func endRun(ctx context.Context, tx *ledger.Tx, limit session.WakeLimit, t *ledger.TxTask) error {
	before, found, err := findJob(ctx, tx.Reader, task.JobID(t.SourceID))
	if err != nil {
		return err
	}
	if !found {
		return reportRun(ctx, tx, limit, t, job{}, "") // The job was removed while it ran.
	}
	j := before
	alert := j.recordRun(t.Task)
	paused := before.Enabled && !j.Enabled
	if paused {
		// A webhook or a session gets the task and not the alert's words, so the task says it too.
		t.Note = describe.Join("its job is paused; "+j.howToResume(), t.Note)
		if err := tx.Save(ctx, t); err != nil {
			return err
		}
	}
	if err := reportRun(ctx, tx, limit, t, j, alert); err != nil {
		return err
	}
	if j.State.LastTaskID == t.ID {
		j.State.LastDeliveryStatus, j.State.LastDeliveryError = t.RunDelivery(), ""
	}

	wasLastRun := t.RunDetail().DueAt != 0 && j.dueAt == 0
	if wasLastRun && t.Status == task.Succeeded && j.DeleteAfterRun != nil && *j.DeleteAfterRun {
		err = deleteJob(ctx, tx, j.ID)
	} else {
		err = saveJob(ctx, tx, before, j)
	}
	if err != nil {
		return err
	}
	if paused && !j.hasWebhook() { // A delivery that was accepted is owed its run.
		return skipWaitingRuns(ctx, tx, j.ID, "the job was paused while this run waited")
	}
	return startWaitingRun(ctx, tx, j.ID)
}

// recordRun enters an ended run in the job's state, which may pause the job. It returns the alert
// that is due, or "".
func (j *job) recordRun(run task.Task) (alert string) {
	state, detail := &j.State, run.RunDetail()
	if run.RunStatus() == task.RunSkipped {
		state.ConsecutiveSkipped += max(detail.Count, 1)
		state.LastSkipReason = plain.Cut(run.SkipReason(), maxKeptText)
		// A skip must not hide how the work last went.
		if state.LastRunStatus == "" || state.LastRunStatus == task.RunSkipped {
			j.setLastRun(run)
		}
		return ""
	}
	state.ConsecutiveSkipped, state.LastSkipReason = 0, ""
	j.setLastRun(run)
	// Only a run that was due after the last miss shows that the job keeps its schedule again.
	if state.Missed != nil && cmp.Or(detail.DueAt, run.CreatedAt) > state.Missed.At {
		state.Missed = nil
	}
	switch {
	case run.Status == task.Succeeded:
		alert = j.alertOnSuccess()
		j.forgetFailures()
		return alert
	case !run.Status.Failure():
		return "" // Someone cancelled it.
	}
	paused := j.backOff(run)
	if paused {
		state.Alerted = !j.FailureAlert.Disabled
		return j.pauseAlert()
	}
	return j.alertOnFailure(run)
}

func (j *job) setLastRun(run task.Task) {
	state := &j.State
	state.LastTaskID, state.LastRunStatus = run.ID, run.RunStatus()
	state.LastRunAt = cmp.Or(run.StartedAt, run.CreatedAt)
	state.LastDurationMs = run.EndedAt.Sub(state.LastRunAt).Milliseconds()
	state.LastError, state.LastSummary = plain.Cut(run.Error, maxKeptText), plain.Cut(run.Result(), maxKeptText)
}

// RecordDelivery is a hook for each saved task. It copies the delivery status of a job's last run
// to the job, whose state outlasts the task.
func RecordDelivery(ctx context.Context, tx *ledger.Tx, was task.Task, t *ledger.TxTask) error {
	if !was.Status.Terminal() || !t.IsJobRun() {
		return nil
	}
	before, found, err := findJob(ctx, tx.Reader, task.JobID(t.SourceID))
	if !found || before.State.LastTaskID != t.ID {
		return err
	}
	j := before
	j.State.LastDeliveryStatus, j.State.LastDeliveryError = t.RunDelivery(), t.DeliveryError
	return saveJob(ctx, tx, before, j)
}
