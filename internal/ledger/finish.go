package ledger

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/task"
)

// retryBackoff spaces the attempts of a task.
var retryBackoff = pace.Backoff{First: time.Second, Max: 5 * time.Minute}

// EndAttempt records how seen's attempt ended, with its last progress. That ends the task unless it
// has a retry left. It changes nothing if the attempt is not under way, so the gateway and the CLI
// can both report the same end.
func (l *Ledger) EndAttempt(ctx context.Context, seen task.Task, end task.Ending, last Progress) (task.Task, error) {
	return l.ChangeTask(ctx, seen.ID, func(ctx context.Context, tx *Tx, t *TxTask) error {
		endedOtherwise := t.Status.Terminal() && t.Attempt == seen.Attempt && end.Status != t.Status
		if endedOtherwise && end.Status != task.Lost { // Lost is the lack of a result, and not a late one.
			return tx.addLateResult(ctx, t.Task, end)
		}
		underway, err := tx.isUnderway(ctx, t.Task, seen.Attempt)
		if !underway || t.Continuations != seen.Continuations {
			return err
		}
		if err := tx.syncApprovals(ctx, t, last.Approvals); err != nil {
			return err
		}
		if err := tx.recordHosts(ctx, t.Task, last.Hosts); err != nil {
			return err
		}
		last.applyTo(&t.Task)
		if err := tx.AddUsage(ctx, t, last.Usage); err != nil {
			return err
		}
		if last.AlsoRecord != nil {
			if err := last.AlsoRecord(ctx, tx, t); err != nil {
				return err
			}
		}
		return tx.EndAttempt(ctx, t, end)
	})
}

// ReportEnd records the end of work that runs elsewhere. If the task has ended
// some other way, the report goes into its history and changes nothing.
func (l *Ledger) ReportEnd(ctx context.Context, id task.ID, end task.Ending) (task.Task, error) {
	return l.ChangeTask(ctx, id, func(ctx context.Context, tx *Tx, t *TxTask) error {
		end.At = max(tx.Now, t.LastActive()) // This counts as after any cancel, even if the clock went back.
		switch {
		case t.Runner.Local():
			return Conflict("errand runs task %s itself, so nothing else can report its end", id.Short())
		case t.Status.Active():
			return tx.EndAttempt(ctx, t, end)
		case t.Status == end.Status && t.Result() == sqldb.Clean(end.Summary):
			return nil // The same report again.
		}
		return tx.addLateResult(ctx, t.Task, end)
	})
}

// addLateResult keeps an outcome that did not decide the status, once.
func (tx *Tx) addLateResult(ctx context.Context, t task.Task, end task.Ending) error {
	message := DescribeEnding(end)
	known, err := tx.Number(ctx, `SELECT COUNT(*) FROM task_events WHERE task_id = $1 AND kind = $2 AND message = $3`,
		t.ID, task.EventLateResult, message)
	if err == nil && known == 0 {
		_, err = tx.AddEvent(ctx, t, task.EventLateResult, message)
	}
	return err
}

// EndAttempt ends the attempt of a task that is not in the queue. The task is then retried or
// ended, as cancelled if a cancel came first.
func (tx *Tx) EndAttempt(ctx context.Context, t *TxTask, end task.Ending) error {
	if !end.Status.Terminal() {
		return Conflict("task %s cannot end as %q", t.ID.Short(), end.Status)
	}
	end.At = cmp.Or(end.At, max(tx.Now, t.LastActive()))
	if err := tx.withdrawApprovals(ctx, t); err != nil {
		return err
	}
	if t.Status == task.Queued && !t.Status.CanBecome(end.Status) && t.IsImported() {
		// An imported row can be queued and yet have an outcome, which shows that it ran.
		t.Status, t.StartedAt = task.Running, t.CreatedAt
		if err := tx.Record(ctx, t, task.EventStarted, "judging by its stored outcome"); err != nil {
			return err
		}
	}
	tx.WakeOnCommit(TopicQueue(t.Lane)) // Its slot is free.
	if t.CancelRequestedAt == 0 {
		for _, hook := range tx.opts.Hooks.AttemptEnding {
			if handled, err := hook(ctx, tx, t, &end); handled || err != nil {
				return err
			}
		}
	}
	canRetry := t.RetriesAfter(end)
	endedBeforeCancel := end.Status != task.Cancelled && end.At < t.CancelRequestedAt
	switch {
	case t.CancelRequestedAt == 0 && canRetry:
		return tx.retry(ctx, t, end)
	case t.CancelRequestedAt == 0, endedBeforeCancel && !canRetry:
		return tx.recordEnd(ctx, t, end)
	}
	return tx.endCancelled(ctx, t, end)
}

// endCancelled ends a task as cancelled. If its work had another outcome, that goes into its history.
func (tx *Tx) endCancelled(ctx context.Context, t *TxTask, end task.Ending) error {
	reason, err := tx.CancelReason(ctx, t.ID)
	if err != nil {
		return err
	}
	cancelled := end
	cancelled.Status, cancelled.Error, cancelled.At = task.Cancelled, reason, max(end.At, t.CancelRequestedAt)
	if err := tx.recordEnd(ctx, t, cancelled); err != nil || end.Status == task.Cancelled {
		return err
	}
	return tx.addLateResult(ctx, t.Task, end)
}

// CancelReason returns the reason that was given for a task's cancel.
func (r Reader) CancelReason(ctx context.Context, id task.ID) (string, error) {
	reason, _, err := sqldb.First(ctx, r, sqldb.OneText[string],
		`SELECT cancel_reason FROM task_runs WHERE task_id = $1`, id)
	return reason, err
}

// retry records a failed attempt, and puts the task at the head of the queue for when its pause is over.
func (tx *Tx) retry(ctx context.Context, t *TxTask, end task.Ending) error {
	outcome := describe.Attempt(t.Attempt, t.MaxAttempts) + " " + DescribeEnding(end)
	due := min(end.At, tx.Now).Add(retryBackoff.Delay(t.Attempt))
	t.MarkActive(end.At)
	t.GoneSince, t.Progress = 0, outcome
	t.recordCheck(end)
	next := describe.Attempt(t.Attempt+1, t.MaxAttempts)
	t.SetWait(task.Wait{For: fmt.Sprintf("%s, after %s", next, cmp.Or(end.Error, "a failure"))})
	if err := tx.Record(ctx, t, task.EventAttemptEnded, outcome); err != nil {
		return err
	}
	t.Attempt, t.AttemptStartedAt = t.Attempt+1, 0
	if !t.HasAgent() { // An agent goes on where its files and its conversation are.
		t.Node = ""
	}
	if err := tx.Save(ctx, t); err != nil {
		return err
	}
	if err := tx.endWaits(ctx, t.Task); err != nil {
		return err
	}
	if err := tx.runHooks(ctx, tx.opts.Hooks.Retrying, t); err != nil {
		return err
	}
	return tx.PutInQueue(ctx, t, t.Lane, 0, due)
}

// recordEnd is the one place where a task ends. In order: the Ending hooks run, the end is stored
// with its event and its notice, the Ended hooks run, and the tasks that waited for this one go on.
// The last two may end other tasks, and so call recordEnd again.
func (tx *Tx) recordEnd(ctx context.Context, t *TxTask, end task.Ending) error {
	t.Status, t.ExitCode, t.Signal, t.Error = end.Status, end.ExitCode, end.Signal, end.Error
	t.Note, t.Files, t.DismissedAt, t.PausedAt = end.Note, end.Files, 0, 0
	switch {
	case end.Check != "":
		t.recordCheck(end)
	case end.Status == task.Succeeded: // Nothing succeeds with a check that has not passed.
		t.setCheck(task.CheckPassed)
	case t.Check != nil && t.Check.Status == task.CheckPending:
		t.setCheck(task.CheckSkipped)
	}
	t.Outputs = end.Outputs
	if end.Summary != "" {
		t.Summary = new(end.Summary)
	}
	t.EndedAt = max(end.At, t.StartedAt, t.CreatedAt)
	t.MarkActive(t.EndedAt)
	if t.Runner.Local() || t.GoneSince != 0 {
		t.Progress = "" // The outcome replaces it.
	}
	t.GoneSince = 0
	t.SetWait(task.Wait{})
	t.CleanupAfter = 0 // Or CleanupTime would keep it.
	t.CleanupAfter = tx.Retention().CleanupTime(t.Task)
	if err := tx.runHooks(ctx, tx.opts.Hooks.Ending, t); err != nil {
		return err
	}
	tx.ended = append(tx.ended, t.Task)
	if err := tx.Record(ctx, t, task.EventEnded, describe.WhyWithNote(t.Task, 300)); err != nil {
		return err
	}
	if err := tx.endWaits(ctx, t.Task); err != nil {
		return err
	}
	if err := tx.runHooks(ctx, tx.opts.Hooks.Ended, t); err != nil {
		return err
	}
	return tx.advanceDependents(ctx, t.Task)
}

// recordCheck is setCheck for the end of an attempt, which may have the check's output.
func (t *TxTask) recordCheck(end task.Ending) {
	t.setCheck(end.Check)
	if t.Check != nil && end.FailedCheck != nil {
		t.Check = &task.Check{Command: t.Check.Command, Status: task.CheckFailed, Output: end.FailedCheck.Output}
	}
}

// setCheck notes how the task's check went, if it has one and the status is not empty.
func (t *TxTask) setCheck(status task.CheckStatus) {
	if t.Check != nil && status != "" {
		t.Check = &task.Check{Command: t.Check.Command, Status: status}
	}
}

// DescribeEnding puts an outcome into words for a task's history.
func DescribeEnding(end task.Ending) string {
	return describe.Join(describe.Status(end.Status), cmp.Or(end.Error, end.Summary))
}

// Finish ends a task that has no attempt under way, and so has no retry. It takes the task out of
// the queue, and marks it started first if the state machine requires that.
func (tx *Tx) Finish(ctx context.Context, t *TxTask, end task.Ending) error {
	_, err := tx.Dequeue(ctx, t.ID)
	if err == nil && !t.Status.CanBecome(end.Status) {
		err = tx.Start(ctx, t)
	}
	if err != nil {
		return err
	}
	end.At = max(tx.Now, t.LastActive())
	return tx.recordEnd(ctx, t, end)
}

// Skip ends a task that is not to run. It counts as cancelled.
func (tx *Tx) Skip(ctx context.Context, t *TxTask, reason string) error {
	return tx.Finish(ctx, t, task.Ending{Status: task.Cancelled, Error: describe.Skipped + reason})
}
