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

// Hooks are the points at which features take part in the life of a task. Each list runs in order.
type Hooks struct {
	// Creating runs before a new task is stored. It may fill in fields, or refuse the task.
	Creating []CreatingHook

	// Stored runs once a new task has its row, and before it is queued.
	Stored []StoredHook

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
}

func (tx *Tx) runHooks(ctx context.Context, hooks []Hook, t *TxTask) error {
	for _, hook := range hooks {
		if err := hook(ctx, tx, t); err != nil {
			return err
		}
	}
	return nil
}
