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

// Override is a Hook that may take the ledger's place for a task. If it reports that it has handled the
// task, later overrides do not run, and the ledger does not do what it usually would.
type Override func(ctx context.Context, tx *Tx, t *TxTask) (handled bool, err error)

// AttemptHook is an Override that also gets, and may change, how an attempt has ended.
type AttemptHook func(ctx context.Context, tx *Tx, t *TxTask, end *task.Ending) (handled bool, err error)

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

	// AttemptEnding runs when the work of an attempt has stopped, unless it was cancelled. Usually the
	// task is then retried or ended.
	AttemptEnding []AttemptHook

	// Retrying runs between a failed attempt and the queueing of the next. t.Progress says how
	// the failed one ended.
	Retrying []Hook

	// Ending runs when a task has its final status, and that is not yet stored. What it sets,
	// such as the delivery status, is stored with the end and decides which notice is sent.
	Ending []Hook

	// Ended runs once the end is stored with its event and its notice, and before the tasks
	// that waited for it go on.
	Ended []Hook

	// Launching runs when a task has nothing more to wait for. Usually it is then queued.
	Launching []Override

	// NeedEnded runs for each task that needs one which has just ended. Usually it is then launched
	// if all have succeeded, or skipped if one has not.
	NeedEnded []Override

	// Cancelling runs once a task's cancel is stored. Usually a task in the queue then ends at once.
	Cancelling []Override

	// Sparing runs for each task that a cancel reaches, before any is changed. It returns tasks below
	// that one which are to go on, with all that they have started.
	Sparing []func(ctx context.Context, tx *Tx, t *TxTask) ([]task.ID, error)

	// Chores find a sweep's work on the features' own records. They only read.
	Chores []func(context.Context, *Ledger) ([]Chore, error)

	// Undelivered runs when errand gives up on sending a task's result.
	Undelivered []Hook

	// CheckRemoval runs when someone asks for an ended task to be deleted before its time. It only
	// reads, and returns a Conflict if the task is still needed.
	CheckRemoval []Hook

	// Removed runs once such a task has been made due for pruning.
	Removed []Hook

	// Pruned runs when a task is deleted.
	Pruned []PrunedHook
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

func (tx *Tx) runOverrides(ctx context.Context, overrides []Override, t *TxTask) (handled bool, err error) {
	for _, override := range overrides {
		if handled, err := override(ctx, tx, t); handled || err != nil {
			return handled, err
		}
	}
	return false, nil
}
