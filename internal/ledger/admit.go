package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/internal/sqldb"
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
	DeliveryRoute
	// Session is the one that the task runs in, if that is kept here. Requester is the
	// one that asked for it, if that may have to be made.
	Session, Requester *SessionRef
	// InTurn, if set, is the turn of Requester that must still be open, and this process's.
	InTurn string
	// RerunOf is the task that this one repeats, if any.
	RerunOf task.ID
	// Precondition, if set, runs before anything is stored, and may refuse the task.
	Precondition func(context.Context, *Tx) error
	// Gate, if set, holds the task until a person approves it.
	Gate *Gate
	// Needs are the tasks that must succeed first.
	Needs []Need
	// AlsoStore run once the task has its row, and store what features keep of it.
	AlsoStore []Hook
	// CreateChildren, if set, runs once the task is stored, and stores the tasks that it stands for.
	CreateChildren Hook
}

// SessionRef names a session, and says what to make if there is none.
type SessionRef struct {
	Key, AgentID string
	Kind         task.SessionKind
	// Route, if set, becomes its last route.
	Route *task.Route
}

// Admit stores a new task. If one has its id or its key already, it returns
// that one instead, so a caller that never got its answer can ask again.
func (l *Ledger) Admit(ctx context.Context, a Admission) (task.Task, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (task.Task, error) {
		if earlier, found, err := tx.Existing(ctx, a.Task.ID, a.Task.Key); found || err != nil {
			return earlier, err
		}
		t, err := tx.Admit(ctx, a)
		if err != nil {
			return task.Task{}, err
		}
		return t.Task, nil
	})
}

// Existing returns the task that has this id or this idempotency key.
func (r Reader) Existing(ctx context.Context, id task.ID, key string) (task.Task, bool, error) {
	// Look for the id alone first. There is seldom one, and a query for all columns is slow even then.
	id, found, err := sqldb.First(ctx, r, sqldb.OneText[task.ID],
		`SELECT task_id FROM task_runs WHERE task_id = $1
		UNION ALL SELECT task_id FROM task_runs WHERE idempotency_key = $2`, id, sqldb.OptText(&key))
	if !found {
		return task.Task{}, false, err
	}
	return r.FindTask(ctx, id)
}

// Admit is Create, and then queues, starts or pauses the task, as the admission calls for.
func (tx *Tx) Admit(ctx context.Context, a Admission) (*TxTask, error) {
	t, err := tx.Create(ctx, a)
	switch {
	case err != nil:
		return t, err
	case a.Request == nil:
		return t, tx.Start(ctx, t)
	case a.CreateChildren != nil:
		return t, tx.Launch(ctx, t, nil)
	case a.Needs != nil, t.StartAt > tx.Now:
		return t, tx.CheckNeeds(ctx, t)
	}
	if err := tx.MarkReady(ctx, t, a.Request.Prompt); err != nil {
		return t, err
	}
	if a.Gate != nil {
		return t, tx.HoldAtGate(ctx, t, *a.Gate)
	}
	return t, tx.Enqueue(ctx, t)
}

// Create stores a task and all that belongs to it, and leaves it out of the queue.
func (tx *Tx) Create(ctx context.Context, a Admission) (*TxTask, error) {
	if a.Precondition != nil {
		if err := a.Precondition(ctx, tx); err != nil {
			return nil, err
		}
	}
	row := a.Task
	row.Status, row.Attempt, row.MaxAttempts = task.Queued, 1, 1
	row.CreatedAt, row.LastEventAt = tx.Now, tx.Now
	row.Delivery = deliveryFor(row.Notify, a.DeliveryRoute)
	if a.Request != nil {
		row.MaxAttempts += a.Request.Retries
	}
	if err := tx.checkParent(ctx, &row); err != nil {
		return nil, err
	}
	if err := tx.checkQueue(ctx, row.Queue); err != nil {
		return nil, err
	}
	for _, hook := range tx.opts.Hooks.Creating {
		if err := hook(ctx, tx, &row); err != nil {
			return nil, err
		}
	}
	if row.IsToolCall() {
		row.Node = tx.Node() // It must run where its agent's workspace is.
	}
	if err := tx.setReadyWait(ctx, &row); err != nil {
		return nil, err
	}
	err := tx.insertTask(ctx, row, tx.LastID()+1,
		sqldb.Col("request_json", sqldb.JSON(new(a.storedRequest()))),
		sqldb.Col("lease_ms", sqldb.OptNumber(new(a.Lease.Milliseconds()))))
	if err != nil {
		return nil, err
	}
	if err := tx.insertOrigin(ctx, row, 0, a.DeliveryRoute); err != nil {
		return nil, err
	}
	if _, err := tx.AddEvent(ctx, row, task.EventCreated, ""); err != nil {
		return nil, err
	}
	t := tx.track(row)
	if a.RerunOf != "" {
		if err := tx.MarkRerun(ctx, a.RerunOf, t.ID); err != nil {
			return nil, err
		}
	}
	for _, hook := range tx.opts.Hooks.Stored {
		if err := hook(ctx, tx, t, a); err != nil {
			return nil, err
		}
	}
	if err := tx.runHooks(ctx, a.AlsoStore, t); err != nil {
		return nil, err
	}
	if a.CreateChildren != nil {
		return t, a.CreateChildren(ctx, tx, t)
	}
	return t, tx.AddNeeds(ctx, t.ID, a.Needs)
}

// checkParent refuses the child of a cancelled task, and drops a parent that this ledger lacks.
func (tx *Tx) checkParent(ctx context.Context, t *task.Task) error {
	if t.ParentTaskID == "" {
		return nil
	}
	parent, err := tx.Load(ctx, t.ParentTaskID) // Loaded, so that a batch reads it once for all its tasks.
	switch {
	case errors.Is(err, ErrNotFound):
		t.ParentTaskID = "" // The caller runs under another errand.
		return nil
	case err == nil && parent.CancelRequestedAt != 0:
		return Conflict("task %s has been cancelled, so it cannot start more work", parent.ID.Short())
	}
	return err
}

func (tx *Tx) insertTask(ctx context.Context, t task.Task, order int64, extra ...sqldb.Column) error {
	cs := tx.ledger.buffer.forInsert(t, append(extra, sqldb.Col("created_order", sqldb.Number(&order)))...)
	if err := tx.Insert(ctx, "task_runs", cs); err != nil {
		return err
	}
	return tx.countInserted(ctx, t)
}

func (tx *Tx) insertOrigin(ctx context.Context, t task.Task, notifiedAt task.Time, route DeliveryRoute) error {
	if t.Origin == nil && notifiedAt == 0 && route == (DeliveryRoute{}) {
		return nil
	}
	cs := append(routeColumns(&route), sqldb.Col("task_id", sqldb.Text(new(t.ID))),
		sqldb.Col("requester_origin_json", sqldb.JSON(new(t.Origin))),
		sqldb.Col("last_notified_event_at", sqldb.OptNumber(&notifiedAt)))
	return tx.Insert(ctx, "task_delivery_state", cs)
}

// Lease returns how long a task that runs elsewhere may stay silent.
func (r Reader) Lease(ctx context.Context, id task.ID) (time.Duration, error) {
	ms, err := r.Number(ctx, `SELECT lease_ms FROM task_runs WHERE task_id = $1`, id)
	return time.Duration(ms) * time.Millisecond, err
}
