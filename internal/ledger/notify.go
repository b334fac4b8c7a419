package ledger

import (
	"context"

	"github.com/errand-run/errand/task"
)

// SetNotify changes which of a task's future changes are sent.
func (l *Ledger) SetNotify(ctx context.Context, id task.ID, policy task.NotifyPolicy) (task.Task, error) {
	return l.change(ctx, id, func(ctx context.Context, tx *tx, t task.Task) (task.Task, error) {
		if t.Notify == policy {
			return t, nil
		}
		t.Notify = policy
		way, err := tx.way(ctx, t)
		if err != nil {
			return t, err
		}
		if t.Status.Active() && t.Runner != task.RunnerImported {
			t.Delivery = deliveryFor(policy, way)
		}
		if t.Status.Active() && policy == task.Silent {
			t.DeliveryError = ""
			if err := tx.send(ctx, `DELETE FROM task_outbox WHERE task_id = $1 AND type <> $2`, id,
				keptWhenSilent(t)); err != nil {
				return t, err
			}
		}
		return tx.record(ctx, t, task.EventNotifyChanged, string(policy))
	})
}

// Redeliver makes a result that could not be delivered owed again, under the
// same id. One that is still owed is tried again at once.
func (l *Ledger) Redeliver(ctx context.Context, id task.ID) (task.Task, error) {
	return l.change(ctx, id, func(ctx context.Context, tx *tx, t task.Task) (task.Task, error) {
		if t.Runner == task.RunnerImported {
			return t, conflict("task %s was imported, and errand sends nothing for imported tasks", id.Short())
		}
		n, err := tx.exec(ctx, `UPDATE task_outbox SET failed = 0, attempts = 0, next_attempt_at = 0, owed_since = $1
			WHERE task_id = $2`, tx.now, id)
		if err != nil {
			return t, err
		}
		if n == 0 {
			return t, conflict(
				"task %s has no undelivered result; its delivery is %s. To run the task again, use errand tasks rerun",
				id.Short(), t.Delivery)
		}
		way, err := tx.way(ctx, t)
		if err != nil {
			return t, err
		}
		if err := tx.send(ctx, `DELETE FROM outbox_holds WHERE destination = $1`, way.Destination); err != nil {
			return t, err
		}
		if t.Status.Terminal() { // A silent task may owe a permission request, and yet no result.
			t.Delivery = task.DeliveryPending
		}
		tx.changed = append(tx.changed, TopicOutbox, TopicDestination(way.Destination))
		return tx.record(ctx, t, task.EventDeliveryReopened, "")
	})
}

// Dismiss records that an operator knows of a task's loss or of its damaged row,
// or does not want its undelivered result. The audit stops reporting that.
func (l *Ledger) Dismiss(ctx context.Context, id task.ID) (task.Task, error) {
	return writeFor(ctx, l, func(ctx context.Context, tx *tx) (task.Task, error) {
		t, err := tx.Task(ctx, id)
		if err != nil {
			return t, err
		}
		undelivered := t.Delivery == task.DeliveryFailed || t.Delivery == task.DeliveryParentMissing ||
			t.Delivery == task.DeliveryPending && t.Status.Terminal() ||
			t.Delivery == task.DeliverySessionQueued && t.DeliveryError != ""
		unknownEnd := t.Status == task.Lost || !t.Status.Known()
		if !undelivered && !unknownEnd {
			return t, conflict("task %s is not lost and has no undelivered result, so there is nothing to dismiss",
				id.Short())
		}
		if undelivered {
			t.Delivery = task.DeliveryDismissed
		}
		if unknownEnd {
			t.DismissedAt = tx.now
		}
		if err := tx.dropNotices(ctx, id); err != nil {
			return t, err
		}
		return tx.record(ctx, t, task.EventDismissed, "")
	})
}

func (tx *tx) dropNotices(ctx context.Context, id task.ID) error {
	return tx.send(ctx, `DELETE FROM task_outbox WHERE task_id = $1`, id)
}
