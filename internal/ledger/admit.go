package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/task"
)

// Admission is a task that is to enter the ledger.
type Admission struct {
	// Task needs its identity, text, runner, policy and origin. The ledger sets
	// the status, the delivery status and the times.
	Task task.Task
	// Request is set for work that errand runs, which joins the queue. Without
	// it the work runs elsewhere, and is running from the start.
	Request *task.Request
	// Lease is how long work that runs elsewhere may stay silent.
	Lease time.Duration
	// Destination names the receiver of the task's notices, if it has one.
	Destination string
}

// Admit stores a new task. If one has its id or its key already, it returns
// that one instead, so a caller that never got its answer can ask again.
func (l *Ledger) Admit(ctx context.Context, a Admission) (task.Task, error) {
	return writeFor(ctx, l, func(ctx context.Context, tx *tx) (task.Task, error) {
		if earlier, found, err := tx.Existing(ctx, a.Task.ID, a.Task.Key); found || err != nil {
			return earlier, err
		}
		return tx.admit(ctx, a)
	})
}

// Existing returns the task that has this id or this idempotency key.
func (r reader) Existing(ctx context.Context, id task.ID, key string) (task.Task, bool, error) {
	return first(ctx, r.statements, taskFields,
		`SELECT `+selectTasks()+`WHERE t.task_id = $1 OR t.idempotency_key = $2`, id, optText(&key))
}

func (tx *tx) admit(ctx context.Context, a Admission) (task.Task, error) {
	t := a.Task
	t.Status, t.WaitingFor, t.Attempt, t.MaxAttempts = task.Queued, waitingForSlot, 1, 1
	t.CreatedAt, t.LastEventAt = tx.now, tx.now
	t.Delivery = deliveryFor(t.Notify, a.Destination)
	if a.Request != nil {
		t.MaxAttempts += a.Request.Retries
	}
	if err := tx.checkParent(ctx, &t); err != nil {
		return t, err
	}
	if err := tx.joinFlow(ctx, &t); err != nil {
		return t, err
	}
	lease := a.Lease.Milliseconds()
	err := tx.insertTask(ctx, t, tx.lastEventID+1, column{"request_json", asJSON(&a.Request)}, column{"lease_ms", optNumber(&lease)})
	if err != nil {
		return t, err
	}
	if err := tx.insertOrigin(ctx, t, 0, a.Destination); err != nil {
		return t, err
	}
	if _, err := tx.addEvent(ctx, t, task.EventCreated, ""); err != nil {
		return t, err
	}
	if a.Request == nil {
		return tx.start(ctx, t)
	}
	return t, tx.enqueue(ctx, t)
}

func (tx *tx) checkParent(ctx context.Context, t *task.Task) error {
	if t.ParentTaskID == "" {
		return nil
	}
	parent, err := tx.Task(ctx, t.ParentTaskID)
	switch {
	case errors.Is(err, ErrNotFound):
		t.ParentTaskID = "" // The caller runs under another errand.
		return nil
	case err == nil && parent.CancelRequestedAt != 0:
		return conflict("task %s has been cancelled, so it cannot start more work", parent.ID.Short())
	}
	return err
}

func (tx *tx) insertTask(ctx context.Context, t task.Task, order int64, extra ...column) error {
	cs := append(append(taskColumns(&t), column{"created_order", number(&order)}), extra...)
	_, err := tx.exec(ctx, cs.insertInto("task_runs"), cs.fields()...)
	return err
}

func (tx *tx) insertOrigin(ctx context.Context, t task.Task, notifiedAt task.Time, destination string) error {
	if t.Origin == nil && notifiedAt == 0 && destination == "" {
		return nil
	}
	_, err := tx.exec(ctx, `INSERT INTO task_delivery_state (task_id, requester_origin_json, last_notified_event_at, destination)
		VALUES ($1, $2, $3, $4)`, text(&t.ID), asJSON(&t.Origin), optNumber(&notifiedAt), optText(&destination))
	return err
}

// Lease returns how long a task that runs elsewhere may stay silent.
func (r reader) Lease(ctx context.Context, id task.ID) (time.Duration, error) {
	ms, err := r.number(ctx, `SELECT lease_ms FROM task_runs WHERE task_id = $1`, id)
	return time.Duration(ms) * time.Millisecond, err
}
