package ledger

import (
	"context"
	"fmt"
	"sync"

	"github.com/errand-run/errand/task"
)

var updateTask = sync.OnceValue(func() string {
	return `UPDATE task_runs SET ` + changingColumns(&task.Task{}).assignments(3) + ` WHERE task_id = $1 AND status = $2`
})

// change runs fn on the task as it stands, inside a transaction.
func (l *Ledger) change(ctx context.Context, id task.ID, fn func(context.Context, *tx, task.Task) (task.Task, error)) (task.Task, error) {
	return writeFor(ctx, l, func(ctx context.Context, tx *tx) (task.Task, error) {
		t, err := tx.Task(ctx, id)
		if err != nil {
			return t, err
		}
		if !t.Status.Known() {
			return t, conflict("task %s has the unknown status %q, so errand leaves it as it is", id.Short(), t.Status)
		}
		return fn(ctx, tx, t)
	})
}

// record is the one way in which a task's history grows. It stores the task,
// whose status was `from`, with an event and with all that follows from it.
func (tx *tx) record(ctx context.Context, from task.Status, t task.Task, kind task.EventKind, message string) (task.Task, error) {
	if err := tx.save(ctx, from, t); err != nil {
		return t, err
	}
	event, err := tx.addEvent(ctx, t, kind, message)
	if err != nil {
		return t, err
	}
	return t, tx.owe(ctx, from, t, event)
}

// save stores a task if the state machine allows it, and keeps its flow in step.
func (tx *tx) save(ctx context.Context, from task.Status, t task.Task) error {
	if from != t.Status && !from.CanBecome(t.Status) {
		return conflict("task %s is %s, and cannot become %s", t.ID.Short(), from, t.Status)
	}
	n, err := tx.exec(ctx, updateTask(), append([]any{t.ID, from}, changingColumns(&t).fields()...)...)
	if err != nil {
		return err
	}
	if n != 1 {
		return fmt.Errorf("task %s is no longer %s", t.ID.Short(), from)
	}
	if from.Active() && t.ParentFlowID != "" {
		return tx.followTask(ctx, t)
	}
	return nil
}

// touch notes that the work moved at a time. Times never go back, whatever the
// clock does, so created <= started <= ended always holds.
func touch(t *task.Task, at task.Time) task.Time {
	t.LastEventAt = max(at, t.LastEventAt, t.StartedAt, t.CreatedAt)
	return t.LastEventAt
}
