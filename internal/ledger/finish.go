package ledger

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/errand-run/errand/internal/describe"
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
	return l.change(ctx, seen.ID, func(ctx context.Context, tx *tx, t task.Task) (task.Task, error) {
		// A loss is the lack of a result, so it is never a late one.
		if t.Status.Terminal() && t.Attempt == seen.Attempt && end.Status != t.Status && end.Status != task.Lost {
			return t, tx.addLateResult(ctx, t, end)
		}
		underway, err := tx.isUnderway(ctx, t, seen.Attempt)
		if !underway {
			return t, err
		}
		t, err = tx.syncApprovals(ctx, t, last.Approvals)
		if err != nil {
			return t, err
		}
		last.applyTo(&t)
		if t, err = tx.charge(ctx, t, Move{Usage: last.Usage}); err != nil {
			return t, err
		}
		return tx.endAttempt(ctx, t, end)
	})
}

// ReportEnd records the end of work that runs elsewhere. If the task has ended
// some other way, the report goes into its history and changes nothing.
func (l *Ledger) ReportEnd(ctx context.Context, id task.ID, end task.Ending) (task.Task, error) {
	return l.change(ctx, id, func(ctx context.Context, tx *tx, t task.Task) (task.Task, error) {
		end.At = max(tx.now, t.LastActive()) // It is after any cancel, whatever the clock did.
		switch {
		case t.Runner.Local():
			return t, conflict("errand runs task %s itself, so nothing else can report its end", id.Short())
		case t.Status.Active():
			return tx.endAttempt(ctx, t, end)
		case t.Status == end.Status && t.Result() == clean(end.Summary):
			return t, nil // The same report again.
		}
		return t, tx.addLateResult(ctx, t, end)
	})
}

// addLateResult keeps an outcome that did not decide the status, once.
func (tx *tx) addLateResult(ctx context.Context, t task.Task, end task.Ending) error {
	message := describeEnding(end)
	known, err := tx.number(ctx, `SELECT COUNT(*) FROM task_events WHERE task_id = $1 AND kind = $2 AND message = $3`,
		t.ID, task.EventLateResult, message)
	if err == nil && known == 0 {
		_, err = tx.addEvent(ctx, t, task.EventLateResult, message)
	}
	return err
}

func (tx *tx) endAttempt(ctx context.Context, t task.Task, end task.Ending) (task.Task, error) {
	if !end.Status.Terminal() {
		return t, conflict("task %s cannot end as %q", t.ID.Short(), end.Status)
	}
	end.At = cmp.Or(end.At, max(tx.now, t.LastActive()))
	t, err := tx.withdrawApprovals(ctx, t)
	if err != nil {
		return t, err
	}
	if t.Status == task.Queued && !t.Status.CanBecome(end.Status) && t.Runner == task.RunnerImported {
		// It has an outcome, so it ran, though its row never said so.
		t.Status, t.StartedAt = task.Running, t.CreatedAt
		if t, err = tx.record(ctx, t, task.EventStarted, "judging by its stored outcome"); err != nil {
			return t, err
		}
	}
	tx.changed = append(tx.changed, TopicQueue(t.Lane))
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

	reason, _, err := first(ctx, tx.statements, oneText[string], `SELECT cancel_reason FROM task_runs
		WHERE task_id = $1`, t.ID)
	if err != nil {
		return t, err
	}
	cancelled := end
	cancelled.Status, cancelled.Error, cancelled.At = task.Cancelled, reason, max(end.At, t.CancelRequestedAt)
	if t, err = tx.finish(ctx, t, cancelled); err != nil || end.Status == task.Cancelled {
		return t, err
	}
	return t, tx.addLateResult(ctx, t, end)
}

func (tx *tx) retry(ctx context.Context, t task.Task, end task.Ending) (task.Task, error) {
	outcome := describe.Attempt(t.Attempt, t.MaxAttempts) + " " + describeEnding(end)
	due := min(end.At, tx.now).Add(retryBackoff.Delay(t.Attempt))
	touch(&t, end.At)
	t.GoneSince, t.Progress = 0, outcome
	t.WaitingFor = fmt.Sprintf("%s, after %s", describe.Attempt(t.Attempt+1, t.MaxAttempts),
		cmp.Or(end.Error, "a failure"))
	t, err := tx.record(ctx, t, task.EventAttemptEnded, outcome)
	if err != nil {
		return t, err
	}
	t.Attempt, t.AttemptStartedAt, t.Node = t.Attempt+1, 0, ""
	if _, err := tx.save(ctx, t); err != nil {
		return t, err
	}
	if err := tx.leaveSession(ctx, t); err != nil {
		return t, err
	}
	if t.Runner == task.RunnerAgent {
		again := task.Request{Prompt: "That " + outcome + ". Try the same job again."}
		if err := tx.prompt(ctx, t, again, 0); err != nil {
			return t, err
		}
	}
	return t, tx.putInQueue(ctx, t, t.Lane, 0, due)
}

func (tx *tx) finish(ctx context.Context, t task.Task, end task.Ending) (task.Task, error) {
	t.Status, t.ExitCode, t.Signal, t.Error = end.Status, end.ExitCode, end.Signal, end.Error
	t.Note, t.Files, t.DismissedAt, t.PausedAt = end.Note, end.Files, 0, 0
	if end.Summary != "" {
		t.Summary = new(end.Summary)
	}
	t.EndedAt = max(end.At, t.StartedAt, t.CreatedAt)
	touch(&t, t.EndedAt)
	if t.Runner.Local() || t.GoneSince != 0 {
		t.Progress = "" // The outcome says it better.
	}
	t.WaitingFor, t.GoneSince, t.CleanupAfter = "", 0, 0
	t.CleanupAfter = tx.opts.Retention().CleanupTime(t)
	t, err := tx.reportEnd(ctx, t)
	if err != nil {
		return t, err
	}
	tx.ended = append(tx.ended, t)
	if t, err = tx.record(ctx, t, task.EventEnded, describe.Why(t, 300)); err != nil {
		return t, err
	}
	if err := tx.leaveSession(ctx, t); err != nil {
		return t, err
	}
	switch {
	case t.IsJobRun():
		t, err = tx.endRun(ctx, t)
	case t.Kind == task.KindJobApproval && t.Runner == task.RunnerLedger:
		err = tx.followApproval(ctx, t)
	}
	if err != nil {
		return t, err
	}
	return t, tx.passOn(ctx, t)
}

func describeEnding(end task.Ending) string {
	return describe.Join(describe.Status(end.Status), cmp.Or(end.Error, end.Summary))
}
