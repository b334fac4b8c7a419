package ledger

import (
	"context"
	"errors"
	"slices"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Cancel stores a cancel for a task and for every active task below it. Those
// that were waiting in the queue end at once; the others end when their runners
// have stopped them. It returns them all, the task itself first. A task that has
// ended stays as it is, and is an error unless something below it is active.
func (l *Ledger) Cancel(ctx context.Context, id task.ID, reason string) ([]task.Task, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) ([]task.Task, error) {
		if err := tx.checkCancel(ctx, id); err != nil {
			return nil, err
		}
		return tx.CancelTree(ctx, id, reason)
	})
}

// Cancellation is what came of the cancel of one task.
type Cancellation struct {
	// Tasks are the task and those that were active below it, the task itself first.
	Tasks []task.Task
	// Refusal says why there was nothing to cancel, or is nil.
	Refusal error
}

// CancelMany is Ledger.Cancel for several tasks in one change, so that none of them starts in a
// slot that another has left. It returns a Cancellation for each id.
func (tx *Tx) CancelMany(ctx context.Context, ids []task.ID, reason string) ([]Cancellation, error) {
	// One cancel can end a task that is named later, as a child or one that follows it.
	// That is no refusal, so all tasks are checked before any is changed.
	results := make([]Cancellation, len(ids))
	for i, id := range ids {
		err := tx.checkCancel(ctx, id)
		if errors.Is(err, ErrConflict) || errors.Is(err, ErrNotFound) {
			results[i].Refusal = err
		} else if err != nil {
			return nil, err
		}
	}
	for i, id := range ids {
		if results[i].Refusal != nil {
			continue
		}
		cancelled, err := tx.CancelTree(ctx, id, reason)
		if err != nil {
			return nil, err
		}
		results[i].Tasks = cancelled
	}
	return results, nil
}

// checkCancel refuses a task that is not active, and has nothing active below it.
func (tx *Tx) checkCancel(ctx context.Context, id task.ID) error {
	t, err := tx.Task(ctx, id)
	switch {
	case err != nil, t.Status.Active():
		return err
	case !t.Status.Known():
		return unknownStatus(t)
	}
	below, err := tx.activeBelow(ctx, id)
	if err == nil && len(below) == 0 {
		return &EndedError{t}
	}
	return err
}

// Withdraw is Cancel by the session that asked for the task, which is not told of
// the end. A task that has ended is no error.
func (l *Ledger) Withdraw(ctx context.Context, id task.ID, reason string) ([]task.Task, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) ([]task.Task, error) {
		return tx.Withdraw(ctx, id, reason)
	})
}

// Withdraw is Ledger.Withdraw within a change.
func (tx *Tx) Withdraw(ctx context.Context, id task.ID, reason string) ([]task.Task, error) {
	t, err := tx.Task(ctx, id)
	if err == nil && t.Status.Active() {
		err = tx.muteReport(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	return tx.CancelTree(ctx, t.ID, reason)
}

// activeBelow returns the active tasks that a task started, directly or not.
func (tx *Tx) activeBelow(ctx context.Context, id task.ID) ([]task.ID, error) {
	// The walk goes through ended tasks too: their children may still run.
	return sqldb.All(ctx, tx, sqldb.OneText[task.ID], `WITH RECURSIVE below (task_id, status) AS (
			SELECT task_id, status FROM task_runs WHERE parent_task_id = $1
			UNION SELECT c.task_id, c.status FROM task_runs c JOIN below b ON c.parent_task_id = b.task_id)
		SELECT task_id FROM below WHERE status IN ('queued', 'running') AND task_id <> $1`, id)
}

// CancelTree is Cancel within a change, and refuses no task.
func (tx *Tx) CancelTree(ctx context.Context, root task.ID, reason string) ([]task.Task, error) {
	ids, err := tx.activeBelow(ctx, root)
	if err != nil {
		return nil, err
	}
	spared, err := tx.sparedBy(ctx, append([]task.ID{root}, ids...))
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(ids, func(id task.ID) bool { return spared[id] })
	// The tasks below are cancelled with their requester, so their ends must not wake its session.
	for _, id := range ids {
		if err := tx.muteReport(ctx, id); err != nil {
			return nil, err
		}
	}
	var all []task.Task
	for _, id := range append([]task.ID{root}, ids...) {
		t, err := tx.Load(ctx, id)
		if err != nil {
			return nil, err
		}
		if err := tx.cancel(ctx, t, reason); err != nil {
			return nil, err
		}
		all = append(all, t.Task)
		reason = "cancelled with task " + root.Short() + ", which started it"
	}
	return all, nil
}

// sparedBy returns the tasks that the Sparing hooks keep out of the cancel of these.
func (tx *Tx) sparedBy(ctx context.Context, ids []task.ID) (map[task.ID]bool, error) {
	var roots []task.ID
	for _, id := range ids {
		t, err := tx.Load(ctx, id)
		if err != nil {
			return nil, err
		}
		for _, hook := range tx.opts.Hooks.Sparing {
			more, err := hook(ctx, tx, t)
			if err != nil {
				return nil, err
			}
			roots = append(roots, more...)
		}
	}
	spared := map[task.ID]bool{}
	for _, root := range roots {
		below, err := tx.activeBelow(ctx, root)
		if err != nil {
			return nil, err
		}
		for _, id := range append(below, root) {
			spared[id] = true
		}
	}
	return spared, nil
}

// cancel stores the cancel of one task, and ends the task if no runner has to stop it.
func (tx *Tx) cancel(ctx context.Context, t *TxTask, reason string) error {
	if t.CancelRequestedAt != 0 || !t.Status.Active() {
		return nil
	}
	if err := tx.Send(ctx, `UPDATE task_runs SET cancel_reason = $1 WHERE task_id = $2`, reason, t.ID); err != nil {
		return err
	}
	t.CancelRequestedAt = t.MarkActive(tx.Now)
	if err := tx.Record(ctx, t, task.EventCancelRequested, reason); err != nil {
		return err
	}
	if handled, err := tx.runOverrides(ctx, tx.opts.Hooks.Cancelling, t); handled || err != nil {
		return err
	}
	queued, err := tx.Dequeue(ctx, t.ID)
	if err != nil {
		return err
	}
	if queued || t.IsImported() {
		return tx.EndAttempt(ctx, t, task.Ending{Status: task.Cancelled, At: t.CancelRequestedAt})
	}
	return nil
}

// muteReport keeps a task that a session asked for from reporting its end.
func (tx *Tx) muteReport(ctx context.Context, id task.ID) error {
	return tx.Send(ctx, `UPDATE task_delivery_state SET via = $2 WHERE task_id = $1 AND via IS NOT NULL`, id, ViaNobody)
}
