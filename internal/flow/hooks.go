package flow

import (
	"context"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// This file has what the ledger calls inside its own transactions. Package gateway/hooks wires it.

// Join checks the flow that a new task names. An agent's task that names none gets a flow that mirrors it.
func Join(ctx context.Context, tx *ledger.Tx, t *task.Task) error {
	if t.ParentFlowID == "" {
		return addMirror(ctx, tx, t)
	}
	f, err := Get(ctx, tx.Reader, t.ParentFlowID)
	if err != nil {
		return err
	}
	return checkAccepts(f, *t)
}

// FollowTask gives a task's change its effect on the task's flow.
func FollowTask(ctx context.Context, tx *ledger.Tx, before task.Task, t *ledger.TxTask) error {
	if !before.Status.Active() {
		return nil
	}
	f, found, err := flowOf(ctx, tx, t.Task)
	switch {
	case !found || checkUnfinished(f) != nil:
		return err
	case f.Mode == task.Mirrored:
		return updateMirror(ctx, tx, f, t.Task)
	case isFromFile(f):
		return updateCurrentSteps(ctx, tx, f)
	case f.CancelRequestedAt != 0 && t.Status.Terminal():
		return completeCancel(ctx, tx, f)
	}
	return nil
}

// StartSteps starts the steps of a flow whose own task is launched.
func StartSteps(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) (handled bool, err error) {
	if !t.LeadsFlow() {
		return false, nil
	}
	return true, start(ctx, tx, t)
}

// AdvanceSteps acts on the end of a step, for a step or a flow's own task that needs it.
func AdvanceSteps(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) (handled bool, err error) {
	switch {
	case t.LeadsFlow():
		if t.Status == task.Running {
			if err := reviewCleanups(ctx, tx, task.FlowID(t.ID)); err != nil {
				return true, err
			}
		}
		return true, endIfDone(ctx, tx, t)
	case t.IsStep() && t.WaitsForNeeds():
		defer seam.At(seam.FlowAdvanced)
		return true, reviewStep(ctx, tx, t)
	}
	return false, nil
}

// SpareCleanups keeps a flow's clean-up steps out of the first cancel of its own task.
func SpareCleanups(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) ([]task.ID, error) {
	if !t.LeadsFlow() || t.Status != task.Running {
		return nil, nil
	}
	f, err := Get(ctx, tx.Reader, task.FlowID(t.ID))
	if err != nil {
		return nil, err
	}
	return cleanupsToSpare(ctx, tx, f)
}

// StopSteps marks a flow as cancelled when its own task is. The ledger goes on to cancel the steps,
// which are that task's children, and the task ends with the last of them.
func StopSteps(ctx context.Context, tx *ledger.Tx, t *ledger.TxTask) (handled bool, err error) {
	if !t.LeadsFlow() {
		return false, nil
	}
	f, err := Get(ctx, tx.Reader, task.FlowID(t.ID))
	if err != nil {
		return true, err
	}
	return true, requestCancel(ctx, tx, f)
}
