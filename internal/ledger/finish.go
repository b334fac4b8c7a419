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

// EndAttempt records how seen's attempt ended, with the last that was heard of
// it. That ends the task unless it has a retry left. A second report of the same
// end changes nothing, so the gateway and the CLI can race to make it. Nor does
// one of an attempt that is still in the queue.
func (l *Ledger) EndAttempt(ctx context.Context, seen task.Task, end task.Ending, last Progress) (task.Task, error) {
	return l.ChangeTask(ctx, seen.ID, func(ctx context.Context, tx *Tx, t *TxTask) error {
		// A loss is the lack of a result, so it is never a late one.
		if t.Status.Terminal() && t.Attempt == seen.Attempt && end.Status != t.Status && end.Status != task.Lost {
			return tx.addLateResult(ctx, t.Task, end)
		}
		underway, err := tx.isUnderway(ctx, t.Task, seen.Attempt)
		if !underway {
			return err
		}
		if err := tx.syncApprovals(ctx, t, last.Approvals); err != nil {
			return err
		}
		last.applyTo(&t.Task)
		if err := tx.AddUsage(ctx, t, last.Usage); err != nil {
			return err
		}
		return tx.EndAttempt(ctx, t, end)
	})
}

// ReportEnd records the end of work that runs elsewhere. If the task has ended
// some other way, the report goes into its history and changes nothing.
func (l *Ledger) ReportEnd(ctx context.Context, id task.ID, end task.Ending) (task.Task, error) {
	return l.ChangeTask(ctx, id, func(ctx context.Context, tx *Tx, t *TxTask) error {
		end.At = max(tx.Now, t.LastActive()) // It is after any cancel, whatever the clock did.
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
	if t.Status == task.Queued && !t.Status.CanBecome(end.Status) && t.Runner == task.RunnerImported {
		// It has an outcome, so it ran, though its row never said so.
		t.Status, t.StartedAt = task.Running, t.CreatedAt
		if err := tx.Record(ctx, t, task.EventStarted, "judging by its stored outcome"); err != nil {
			return err
		}
	}
	tx.WakeOnCommit(TopicQueue(t.Lane))
	retry := end.Status.Failure() && t.Attempt < t.MaxAttempts
	if t.CancelRequestedAt == 0 {
		if retry {
			return tx.retry(ctx, t, end)
		}
		return tx.recordEnd(ctx, t, end)
	}
	if end.Status != task.Cancelled && end.At < t.CancelRequestedAt && !retry {
		return tx.recordEnd(ctx, t, end) // It was over before the cancel came.
	}

	reason, _, err := sqldb.First(ctx, tx, sqldb.OneText[string], `SELECT cancel_reason FROM task_runs
		WHERE task_id = $1`, t.ID)
	if err != nil {
		return err
	}
	cancelled := end
	cancelled.Status, cancelled.Error, cancelled.At = task.Cancelled, reason, max(end.At, t.CancelRequestedAt)
	if err = tx.recordEnd(ctx, t, cancelled); err != nil || end.Status == task.Cancelled {
		return err
	}
	return tx.addLateResult(ctx, t.Task, end)
}

func (tx *Tx) retry(ctx context.Context, t *TxTask, end task.Ending) error {
	outcome := describe.Attempt(t.Attempt, t.MaxAttempts) + " " + DescribeEnding(end)
	due := min(end.At, tx.Now).Add(retryBackoff.Delay(t.Attempt))
	t.MarkActive(end.At)
	t.GoneSince, t.Progress = 0, outcome
	t.WaitingFor = fmt.Sprintf("%s, after %s", describe.Attempt(t.Attempt+1, t.MaxAttempts),
		cmp.Or(end.Error, "a failure"))
	if err := tx.Record(ctx, t, task.EventAttemptEnded, outcome); err != nil {
		return err
	}
	t.Attempt, t.AttemptStartedAt, t.Node = t.Attempt+1, 0, ""
	if err := tx.Save(ctx, t); err != nil {
		return err
	}
	if err := tx.runHooks(ctx, tx.opts.Hooks.Retrying, t); err != nil {
		return err
	}
	return tx.PutInQueue(ctx, t, t.Lane, 0, due)
}

func (tx *Tx) recordEnd(ctx context.Context, t *TxTask, end task.Ending) error {
	t.Status, t.ExitCode, t.Signal, t.Error = end.Status, end.ExitCode, end.Signal, end.Error
	t.Note, t.Files, t.DismissedAt, t.PausedAt = end.Note, end.Files, 0, 0
	if end.Summary != "" {
		t.Summary = new(end.Summary)
	}
	t.EndedAt = max(end.At, t.StartedAt, t.CreatedAt)
	t.MarkActive(t.EndedAt)
	if t.Runner.Local() || t.GoneSince != 0 {
		t.Progress = "" // The outcome says it better.
	}
	t.WaitingFor, t.GoneSince, t.CleanupAfter = "", 0, 0
	t.CleanupAfter = tx.Retention().CleanupTime(t.Task)
	if err := tx.runHooks(ctx, tx.opts.Hooks.Ending, t); err != nil {
		return err
	}
	tx.ended = append(tx.ended, t.Task)
	if err := tx.Record(ctx, t, task.EventEnded, describe.Why(t.Task, 300)); err != nil {
		return err
	}
	if err := tx.runHooks(ctx, tx.opts.Hooks.Ended, t); err != nil {
		return err
	}
	return tx.advanceDependents(ctx, t.Task)
}

// DescribeEnding puts an outcome into words for a task's history.
func DescribeEnding(end task.Ending) string {
	return describe.Join(describe.Status(end.Status), cmp.Or(end.Error, end.Summary))
}

// Finish ends a task for which nothing runs.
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

// Skip ends a task that is not to run. A step or a run sends nothing, but whoever
// asked for any other task is told.
func (tx *Tx) Skip(ctx context.Context, t *TxTask, reason string) error {
	return tx.Finish(ctx, t, task.Ending{Status: task.Cancelled, Error: describe.Skipped + reason})
}
