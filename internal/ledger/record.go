package ledger

import (
	"context"

	"github.com/errand-run/errand/task"
)

// change runs fn on the task as it stands, inside a transaction.
func (l *Ledger) change(ctx context.Context, id task.ID, fn func(
	context.Context, *tx, task.Task,
) (task.Task, error)) (task.Task, error) {
	return writeFor(ctx, l, func(ctx context.Context, tx *tx) (task.Task, error) {
		t, err := tx.Task(ctx, id)
		if err != nil {
			return t, err
		}
		if !t.Status.Known() {
			return t, unknownStatus(t)
		}
		return fn(ctx, tx, t)
	})
}

func unknownStatus(t task.Task) error {
	return conflict("task %s has the unknown status %q, so errand leaves it as it is", t.ID.Short(), t.Status)
}

// record is the one way in which a task's history grows. It stores the task
// with an event and with all that follows from it.
func (tx *tx) record(ctx context.Context, t task.Task, kind task.EventKind, message string) (task.Task, error) {
	before, err := tx.save(ctx, t)
	if err != nil {
		return t, err
	}
	event, err := tx.addEvent(ctx, t, kind, message)
	if err != nil {
		return t, err
	}
	return t, tx.owe(ctx, before, t, event)
}

// save stores a task if the state machine allows it, and keeps its flow in step.
// It returns the task as it was before.
func (tx *tx) save(ctx context.Context, t task.Task) (before task.Task, err error) {
	before = *tx.lastRead
	if before.ID != t.ID {
		if before, err = tx.Task(ctx, t.ID); err != nil {
			return before, err
		}
	}
	if before.Status != t.Status && !before.Status.CanBecome(t.Status) {
		return before, conflict("task %s is %s, and cannot become %s", t.ID.Short(), before.Status, t.Status)
	}
	cs := tx.scratch.changes(before, t)
	if len(cs) == 0 {
		return before, nil
	}
	err = tx.send(ctx, `UPDATE task_runs SET `+cs.assignments(3)+` WHERE task_id = $1 AND status = $2`,
		append([]any{t.ID, before.Status}, cs.fields()...)...)
	switch {
	case err != nil:
	case before.Status.Active() && t.ParentFlowID != "":
		err = tx.followTask(ctx, t)
	case before.Status.Terminal() && t.IsJobRun():
		err = tx.followDelivery(ctx, t)
	}
	return before, err
}

// touch notes that the work moved at a time. Times never go back, whatever the
// clock does, so created <= started <= ended always holds.
func touch(t *task.Task, at task.Time) task.Time {
	t.LastEventAt = max(at, t.LastEventAt, t.StartedAt, t.CreatedAt)
	return t.LastEventAt
}
