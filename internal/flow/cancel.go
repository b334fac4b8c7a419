package flow

import (
	"context"
	"slices"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// Cancel stores a cancel for a flow of any kind and for its tasks. From then on no task joins the flow,
// and it ends with its last active task. A flow that has ended stays as it is, and is an error unless it
// has an active task: a controller can finish a flow and leave its tasks running.
func (fs Flows) Cancel(ctx context.Context, lookup string) (api.Flow, error) {
	return fs.change(ctx, lookup, cancel)
}

func cancel(ctx context.Context, tx *ledger.Tx, f task.Flow) error {
	active, err := hasActiveTask(ctx, tx.Reader, f.ID)
	if err != nil {
		return err
	}
	if err := checkUnfinished(f); err != nil && !active {
		return err
	}
	spared, err := cleanupsToSpare(ctx, tx, f)
	if err != nil {
		return err
	}
	if err := requestCancel(ctx, tx, f); err != nil {
		return err
	}
	tasks, err := tasksOf(ctx, tx.Reader, f.ID)
	if err != nil {
		return err
	}
	for _, t := range tasks { // Ended tasks too, since what they started may still run.
		if slices.Contains(spared, t.ID) {
			continue
		}
		if _, err := tx.CancelTree(ctx, t.ID, cancelReason(f.ID)); err != nil {
			return err
		}
	}
	if f, err = Get(ctx, tx.Reader, f.ID); err != nil {
		return err
	}
	return completeCancel(ctx, tx, f)
}

func cancelReason(id task.FlowID) string { return "cancelled with flow " + id.Short() }

// requestCancel notes on an unfinished flow when it was first asked to stop.
func requestCancel(ctx context.Context, tx *ledger.Tx, f task.Flow) error {
	if f.CancelRequestedAt != 0 || checkUnfinished(f) != nil {
		return nil
	}
	next := f
	markUpdated(&next, tx.Now)
	next.CancelRequestedAt = next.UpdatedAt
	return save(ctx, tx, f, next)
}

// completeCancel ends a flow that was asked to stop, once none of its tasks is active.
func completeCancel(ctx context.Context, tx *ledger.Tx, f task.Flow) error {
	active, err := hasActiveTask(ctx, tx.Reader, f.ID)
	if err != nil || active || checkUnfinished(f) != nil {
		return err
	}
	next := f
	markEnded(&next, task.FlowCancelled, tx.Now)
	return save(ctx, tx, f, next)
}
