package flow

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// This file has a flow's part in the removal of a task before its time.

// CheckRemoval refuses a task that a flow still needs.
func CheckRemoval(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if t.IsStep() {
		// The flow need not be the task's own: one that was resumed reuses the steps that had succeeded.
		user, isUsed, err := sqldb.First(ctx, tx, sqldb.OneText[task.FlowID],
			`SELECT s.flow_id FROM flow_steps s WHERE s.task_id = $1
			AND EXISTS (SELECT 1 FROM task_runs t WHERE t.task_id = s.flow_id)`, t.ID)
		if isUsed {
			return ledger.Conflict("task %s is a step of flow %s, which needs it to go on or be resumed; "+
				"errand tasks rm %[2]s deletes the flow with its steps", t.ID.Short(), user.Short())
		}
		return err
	}
	f, found, err := flowOf(ctx, tx, t.Task)
	if found && f.Mode == task.Managed && !f.Finished() {
		return ledger.Conflict("task %s is a part of flow %s, which has not ended", t.ID.Short(), f.ID.Short())
	}
	return err
}

// RemoveWithTask deletes the flow that a removed task stood for, or that mirrored only that task.
func RemoveWithTask(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) error {
	if t.LeadsFlow() {
		return remove(ctx, tx, task.FlowID(t.ID))
	}
	f, found, err := flowOf(ctx, tx, t.Task)
	if !found || f.Mode != task.Mirrored {
		return err
	}
	tasks, err := tasksOf(ctx, tx.Reader, f.ID)
	if err != nil || len(tasks) > 1 { // An imported one can have several.
		return err
	}
	return remove(ctx, tx, f.ID)
}
