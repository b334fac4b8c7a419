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
	Notes   RequestNotes
	// Lease is how long work that runs elsewhere may stay silent.
	Lease time.Duration
	Way
	// Session is the one that the task runs in, if that is kept here. Requester is the
	// one that asked for it, if that may have to be made.
	Session, Requester *SessionRef
	// InTurn, if set, is the turn of Requester that must still be open, and this process's.
	InTurn string
	// Gate, if set, holds the task until a person approves it.
	Gate *Gate
	// Needs are the tasks that must succeed first.
	Needs []Need
	// Steps makes the task that of a new flow, which gets its id.
	Steps []PlannedStep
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
	// There is seldom one, and a query pays for its columns even if it finds no row.
	id, found, err := first(ctx, r.statements, oneText[task.ID],
		`SELECT task_id FROM task_runs WHERE task_id = $1 UNION ALL SELECT task_id FROM task_runs
			WHERE idempotency_key = $2`, id, optText(&key))
	if !found {
		return task.Task{}, false, err
	}
	return r.findTask(ctx, id)
}

func (tx *tx) admit(ctx context.Context, a Admission) (task.Task, error) {
	t, err := tx.enter(ctx, a)
	switch {
	case err != nil:
		return t, err
	case a.Request == nil:
		return tx.start(ctx, t)
	case a.Steps != nil:
		return tx.beginSteps(ctx, t)
	case a.Needs != nil:
		return tx.review(ctx, t)
	}
	if err := tx.prompt(ctx, t, *a.Request, a.Depth); err != nil {
		return t, err
	}
	if a.Gate != nil {
		return tx.holdAtGate(ctx, t, *a.Gate)
	}
	return t, tx.enqueue(ctx, t)
}

// enter stores a task and all that belongs to it, and leaves it out of the queue.
func (tx *tx) enter(ctx context.Context, a Admission) (t task.Task, err error) {
	t = a.Task
	t.Status, t.Attempt, t.MaxAttempts = task.Queued, 1, 1
	t.CreatedAt, t.LastEventAt = tx.now, tx.now
	t.Delivery = deliveryFor(t.Notify, a.Way)
	if a.Request != nil {
		t.MaxAttempts += a.Request.Retries
	}
	if err := tx.checkParent(ctx, &t); err != nil {
		return t, err
	}
	if err := tx.joinFlow(ctx, &t); err != nil {
		return t, err
	}
	if t.IsToolCall() {
		t.Node = tx.node // It needs the workspace.
	}
	if t.WaitingFor, err = tx.slotFor(ctx, t); err != nil {
		return t, err
	}
	lease := a.Lease.Milliseconds()
	request := column{"request_json", asJSON(new(a.storedRequest()))}
	err = tx.insertTask(ctx, t, tx.lastEventID+1, request, column{"lease_ms", optNumber(&lease)})
	if err != nil {
		return t, err
	}
	if err := tx.insertOrigin(ctx, t, 0, a.Way); err != nil {
		return t, err
	}
	if _, err := tx.addEvent(ctx, t, task.EventCreated, ""); err != nil {
		return t, err
	}
	for _, ref := range []*SessionRef{a.Session, a.Requester} {
		if ref == nil {
			continue
		}
		s, err := tx.openSession(ctx, *ref)
		if err != nil {
			return t, err
		}
		if ref == a.Requester && a.InTurn != "" &&
			(s.Turn == nil || s.Turn.ID != a.InTurn || s.Turn.RunBy != tx.process) {
			return t, ErrTurnOver
		}
	}
	if a.Steps != nil {
		return t, tx.addSteps(ctx, t, a.Steps)
	}
	return t, tx.addNeeds(ctx, t.ID, a.Needs)
}

// prompt gives a built-in agent's task what its attempt starts from.
func (tx *tx) prompt(ctx context.Context, t task.Task, r task.Request, depth int) error {
	if t.Runner != task.RunnerAgent {
		return nil
	}
	item := Item{Role: task.RoleUser, Text: r.Prompt, ForTask: t.ID, Depth: depth}
	if depth > 0 {
		// A turn takes no depth from a quiet item, and the jobs that it adds would escape the breaker.
		item.Urgency = IfWaiting
	}
	return tx.post(ctx, t.ChildSessionKey, item)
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
	cs := tx.scratch.whole(t, append(extra, column{"created_order", number(&order)})...)
	return tx.send(ctx, cs.insertInto("task_runs"), cs.fields()...)
}

func (tx *tx) insertOrigin(ctx context.Context, t task.Task, notifiedAt task.Time, w Way) error {
	if t.Origin == nil && notifiedAt == 0 && w == (Way{}) {
		return nil
	}
	cs := append(wayColumns(&w), column{"task_id", text(new(t.ID))}, column{
		"requester_origin_json", asJSON(new(t.Origin)),
	},
		column{"last_notified_event_at", optNumber(&notifiedAt)})
	return tx.send(ctx, cs.insertInto("task_delivery_state"), cs.fields()...)
}

// Lease returns how long a task that runs elsewhere may stay silent.
func (r reader) Lease(ctx context.Context, id task.ID) (time.Duration, error) {
	ms, err := r.number(ctx, `SELECT lease_ms FROM task_runs WHERE task_id = $1`, id)
	return time.Duration(ms) * time.Millisecond, err
}
