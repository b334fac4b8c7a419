package ledger

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

const maxRetryDelay = 5 * time.Minute

// retryDelay is the pause after the nth attempt: 1s, 2s, 4s and so on.
func retryDelay(n int) time.Duration { return min(time.Second<<min(n-1, 20), maxRetryDelay) }

// EndAttempt records how seen's attempt ended, with the last that was heard of
// it. That ends the task unless it has a retry left. A second report of the same
// end changes nothing, so the gateway and the CLI can race to make it.
func (l *Ledger) EndAttempt(ctx context.Context, seen task.Task, end task.Ending, last Progress) (task.Task, error) {
	return l.changeAttempt(ctx, seen, func(ctx context.Context, tx *tx, t task.Task) (task.Task, error) {
		t, err := tx.syncApprovals(ctx, t, last.Approvals)
		if err != nil {
			return t, err
		}
		last.applyTo(&t)
		return tx.endAttempt(ctx, t, end)
	})
}

// ReportEnd records the end of work that runs elsewhere. If the task has ended
// some other way, the report goes into its history and changes nothing.
func (l *Ledger) ReportEnd(ctx context.Context, id task.ID, end task.Ending) (task.Task, error) {
	return l.change(ctx, id, func(ctx context.Context, tx *tx, t task.Task) (task.Task, error) {
		end.At = tx.now
		switch {
		case t.Status.Active():
			return tx.endAttempt(ctx, t, end)
		case t.Status == end.Status && t.Result() == end.Summary:
			return t, nil // The same report again.
		}
		_, err := tx.addEvent(ctx, t, task.EventLateResult, describeEnding(end))
		return t, err
	})
}

func (tx *tx) endAttempt(ctx context.Context, t task.Task, end task.Ending) (task.Task, error) {
	t, err := tx.withdrawApprovals(ctx, t)
	if err != nil {
		return t, err
	}
	tx.changed = append(tx.changed, TopicQueue)
	retry := end.Status.Failure() && t.Attempt < t.MaxAttempts
	if t.CancelRequestedAt == 0 {
		if retry {
			return tx.retry(ctx, t, end)
		}
		return tx.finish(ctx, t, end)
	}
	if end.Status != task.Cancelled && end.At < t.CancelRequestedAt && !retry {
		return tx.finish(ctx, t, end) // It was over before the cancel came.
	}

	reason, _, err := first(ctx, tx.statements, oneText[string], `SELECT cancel_reason FROM task_runs WHERE task_id = $1`, t.ID)
	if err != nil {
		return t, err
	}
	cancelled := end
	cancelled.Status, cancelled.Error, cancelled.At = task.Cancelled, reason, max(end.At, t.CancelRequestedAt)
	if t, err = tx.finish(ctx, t, cancelled); err != nil || end.Status == task.Cancelled {
		return t, err
	}
	_, err = tx.addEvent(ctx, t, task.EventLateResult, describeEnding(end))
	return t, err
}

func (tx *tx) retry(ctx context.Context, t task.Task, end task.Ending) (task.Task, error) {
	outcome := describe.Attempt(t.Attempt, t.MaxAttempts) + " " + describeEnding(end)
	due := min(end.At, tx.now).Add(retryDelay(t.Attempt))
	touch(&t, end.At)
	t.GoneSince, t.Progress = 0, outcome
	t.WaitingFor = fmt.Sprintf("%s, after %s", describe.Attempt(t.Attempt+1, t.MaxAttempts), cmp.Or(end.Error, "a failure"))
	t, err := tx.record(ctx, t.Status, t, task.EventAttemptEnded, outcome)
	if err != nil {
		return t, err
	}
	t.Attempt++
	if err := tx.save(ctx, t.Status, t); err != nil {
		return t, err
	}
	return t, tx.putInQueue(ctx, t, 0, due)
}

func (tx *tx) finish(ctx context.Context, t task.Task, end task.Ending) (task.Task, error) {
	from := t.Status
	t.Status, t.ExitCode, t.Signal, t.Error = end.Status, end.ExitCode, end.Signal, end.Error
	if end.Summary != "" {
		t.Summary = &end.Summary
	}
	t.EndedAt = max(end.At, t.StartedAt, t.CreatedAt)
	touch(&t, t.EndedAt)
	if t.Runner == task.RunnerProcess || t.GoneSince != 0 {
		t.Progress = "" // The outcome says it better.
	}
	t.WaitingFor, t.GoneSince, t.CleanupAfter = "", 0, 0
	t.CleanupAfter = tx.opts.Retention().CleanupTime(t)
	return tx.record(ctx, from, t, task.EventEnded, describe.Why(t, 300))
}

func describeEnding(end task.Ending) string {
	return describe.Join(describe.Status(end.Status), cmp.Or(end.Error, end.Summary))
}
