package ledger

import (
	"context"

	"github.com/errand-run/errand/task"
)

// Hook is a feature's part in the change of a task. It runs inside the ledger's transaction, and
// its error undoes the whole change. It is called for every task, so it first checks that the task
// is its concern.
type Hook func(ctx context.Context, tx *Tx, t *TxTask) error

// CreatingHook is a Hook for a task that has no row yet.
type CreatingHook func(ctx context.Context, tx *Tx, t *task.Task) error

// StoredHook is a Hook that also gets the admission that the task was made from.
type StoredHook func(ctx context.Context, tx *Tx, t *TxTask, a Admission) error

// SavedHook is a Hook that also gets the task as it was stored before.
type SavedHook func(ctx context.Context, tx *Tx, before task.Task, t *TxTask) error


// ReadyHook is a Hook that also gets the task's prompt, with the results of the tasks that it needed.
type ReadyHook func(ctx context.Context, tx *Tx, t *TxTask, prompt string) error

// StartingHook is a Hook that may keep a task from starting. It must then pause the task. seq is
// the place that the task had in the queue.
type StartingHook func(ctx context.Context, tx *Tx, t *TxTask, seq int64) (mayStart bool, err error)

// ChangeHook is a Hook that also gets the task's route, and whether the change is more than progress.
type ChangeHook func(ctx context.Context, tx *Tx, t *TxTask, route DeliveryRoute, newStatus bool) error

// PrunedHook gets a task whose row has just been deleted.
type PrunedHook func(ctx context.Context, tx *Tx, t PrunedTask) error

// PrunedTask is what is still known of a deleted task.
type PrunedTask struct {
	ID              task.ID
	Runtime         task.Runtime
	Runner          task.Runner
	ChildSessionKey string
}

// Hooks are the points at which features take part in the life of a task. Each list runs in order.
type Hooks struct {
	// Creating runs before a new task is stored. It may fill in fields, or refuse the task.
	Creating []CreatingHook

	// Stored runs once a new task has its row, and before it is queued.
	Stored []StoredHook

	// Ready runs when a task needs no other task any more, before it first joins the queue.
	Ready []ReadyHook

	// Starting runs when a task has been taken from the queue to start.
	Starting []StartingHook

	// ChangedForSession runs in place of a notice, for an active task that reports through ViaSession.
	ChangedForSession []ChangeHook

	// Saved runs whenever a task's row has changed.
	Saved []SavedHook

	// Retrying runs between a failed attempt and the queueing of the next. t.Progress says how
	// the failed one ended.
	Retrying []Hook

	// Ending runs when a task has its final status, and that is not yet stored. What it sets,
	// such as the delivery status, is stored with the end and decides which notice is sent.
	Ending []Hook

	// Ended runs once the end is stored with its event and its notice, and before the tasks
	// that waited for it go on.
	Ended []Hook

	// Undelivered runs when errand gives up on sending a task's result.
	Undelivered []Hook

	// Pruned runs when a task is deleted.
	Pruned []PrunedHook

	// Jobs is how the runs of jobs reach sessions.
	Jobs JobSessions
}

// MarkReady runs the Ready hooks.
func (tx *Tx) MarkReady(ctx context.Context, t *TxTask, prompt string) error {
	for _, hook := range tx.opts.Hooks.Ready {
		if err := hook(ctx, tx, t, prompt); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) runHooks(ctx context.Context, hooks []Hook, t *TxTask) error {
	for _, hook := range hooks {
		if err := hook(ctx, tx, t); err != nil {
			return err
		}
	}
	return nil
}
