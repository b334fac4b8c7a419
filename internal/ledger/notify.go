package ledger

import (
	"context"

	"github.com/errand-run/errand/task"
)

// SetNotify changes which of a task's future changes are sent.
func (l *Ledger) SetNotify(ctx context.Context, id task.ID, policy task.NotifyPolicy) (task.Task, error) {
	return l.ChangeTask(ctx, id, func(ctx context.Context, tx *Tx, t *TxTask) error {
		if t.Notify == policy {
			return nil
		}
		t.Notify = policy
		route, err := tx.DeliveryRoute(ctx, t.ID)
		if err != nil {
			return err
		}
		if t.Status.Active() && !t.IsImported() {
			t.Delivery = deliveryFor(policy, route)
		}
		if t.Status.Active() && policy == task.Silent {
			t.DeliveryError = ""
			if err := tx.Send(ctx, `DELETE FROM task_outbox WHERE task_id = $1 AND type <> $2`, id,
				sentDespiteSilence(t.Task)); err != nil {
				return err
			}
		}
		return tx.Record(ctx, t, task.EventNotifyChanged, string(policy))
	})
}

// Redeliver enqueues again a result that could not be delivered, under the
// same id. One that is still in the outbox is tried again at once.
func (l *Ledger) Redeliver(ctx context.Context, id task.ID) (task.Task, error) {
	return l.ChangeTask(ctx, id, func(ctx context.Context, tx *Tx, t *TxTask) error {
		if t.IsImported() {
			return Conflict("task %s was imported, and errand sends nothing for imported tasks", id.Short())
		}
		n, err := tx.Exec(ctx, `UPDATE task_outbox SET failed = 0, attempts = 0, next_attempt_at = 0, owed_since = $1
			WHERE task_id = $2`, tx.Now, id)
		if err != nil {
			return err
		}
		if n == 0 {
			return Conflict(
				"task %s has no undelivered result; its delivery is %s. To run the task again, use errand tasks rerun",
				id.Short(), t.Delivery)
		}
		route, err := tx.DeliveryRoute(ctx, t.ID)
		if err != nil {
			return err
		}
		if err := tx.Send(ctx, `DELETE FROM outbox_holds WHERE destination = $1`, route.Destination); err != nil {
			return err
		}
		if t.Status.Terminal() { // A silent task may have a permission request to send, and yet no result.
			t.Delivery = task.DeliveryPending
		}
		tx.WakeOnCommit(TopicOutbox, TopicDestination(route.Destination))
		return tx.Record(ctx, t, task.EventDeliveryReopened, "")
	})
}

// Dismiss records that an operator knows of a task's failure or of its damaged row, and gives up
// its result if that is undelivered. The failures among a flow's steps or a batch's tasks go with it.
func (l *Ledger) Dismiss(ctx context.Context, id task.ID) (task.Task, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (task.Task, error) {
		t, err := tx.Load(ctx, id)
		if err != nil {
			return task.Task{}, err
		}
		undelivered := t.Delivery == task.DeliveryFailed || t.Delivery == task.DeliveryParentMissing ||
			t.Delivery == task.DeliveryPending && t.Status.Terminal() ||
			t.Delivery == task.DeliverySessionQueued && t.DeliveryError != ""
		failed := t.Status.Failure() || !t.Status.Known()
		if !undelivered && !failed {
			return task.Task{}, Conflict(
				"task %s has not failed and has no undelivered result, so there is nothing to dismiss", id.Short())
		}
		if failed {
			t.DismissedAt = tx.Now
			if err := tx.dismissParts(ctx, t.Task); err != nil {
				return task.Task{}, err
			}
		}
		if undelivered {
			t.Delivery = task.DeliveryDismissed
		}
		if undelivered || t.Status == task.Lost || !t.Status.Known() {
			if err := tx.DropNotices(ctx, id); err != nil {
				return task.Task{}, err
			}
		}
		err = tx.Record(ctx, t, task.EventDismissed, "")
		return t.Task, err
	})
}

func (tx *Tx) dismissParts(ctx context.Context, whole task.Task) error {
	parts, err := tx.parts(ctx, whole)
	for _, part := range parts {
		if !part.Status.Failure() || part.IsSettled() {
			continue
		}
		part.DismissedAt = tx.Now
		if err := tx.Record(ctx, part, task.EventDismissed, "with task "+whole.ID.Short()); err != nil {
			return err
		}
	}
	return err
}

// DropNotices takes all of a task's notices out of the outbox.
func (tx *Tx) DropNotices(ctx context.Context, id task.ID) error {
	return tx.Send(ctx, `DELETE FROM task_outbox WHERE task_id = $1`, id)
}
