package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/errand-run/errand/task"
)

// CreateFlow stores a new managed flow, which is running. If one has its id
// already, it returns that one.
func (l *Ledger) CreateFlow(ctx context.Context, f task.Flow) (task.Flow, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (task.Flow, error) {
		if earlier, err := tx.Flow(ctx, f.ID); !errors.Is(err, ErrNotFound) {
			return earlier, err
		}
		f.Mode, f.Status, f.CreatedAt, f.UpdatedAt = task.Managed, task.FlowRunning, tx.Now, tx.Now
		return f, tx.insertFlow(ctx, f)
	})
}

// Step is what every change to a managed flow carries.
type Step struct {
	Flow task.FlowID
	// Revision is the one that the controller last read.
	Revision int64
	// CurrentStep and State replace the flow's, unless they are empty.
	CurrentStep string
	State       json.RawMessage
}

// advance changes a managed flow for its controller.
func (l *Ledger) advance(ctx context.Context, step Step, change func(
	context.Context, *Tx, *task.Flow,
) error) (task.Flow, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (task.Flow, error) {
		f, err := tx.Flow(ctx, step.Flow)
		if err != nil {
			return f, err
		}
		if err := controllable(f); err != nil {
			return f, err
		}
		if f.ControllerID == task.FileController {
			return f, Conflict("flow %s runs from a file, and only its steps move it", f.ID.Short())
		}
		if f.Revision != step.Revision {
			return f, Conflict("flow %s is at revision %d, not %d; read it again", f.ID.Short(), f.Revision,
				step.Revision)
		}
		f.CurrentStep, f.UpdatedAt = cmp.Or(step.CurrentStep, f.CurrentStep), max(tx.Now, f.UpdatedAt, f.CreatedAt)
		if len(step.State) > 0 {
			f.State = step.State
		}
		if err := change(ctx, tx, &f); err != nil {
			return f, err
		}
		return tx.saveFlow(ctx, f)
	})
}

func unfinished(f task.Flow) error {
	switch {
	case !f.Status.Known():
		return Conflict("flow %s has the unknown status %q, so errand leaves it as it is", f.ID.Short(), f.Status)
	case f.Finished():
		return Conflict("flow %s has already ended (%s)", f.ID.Short(), f.Status)
	}
	return nil
}

func controllable(f task.Flow) error {
	err := unfinished(f)
	switch {
	case err != nil:
		return err
	case f.Mode != task.Managed:
		return Conflict("flow %s mirrors one task, and only that task moves it", f.ID.Short())
	case f.CancelRequestedAt != 0:
		return Conflict("flow %s is being cancelled", f.ID.Short())
	}
	return nil
}

func acceptsTask(f task.Flow, t task.Task) error {
	if err := controllable(f); err != nil {
		return err
	}
	if f.ControllerID == task.FileController && t.Kind != task.KindStep {
		return Conflict("flow %s runs from a file, and takes no task but its steps", f.ID.Short())
	}
	if f.OwnerKey != t.OwnerKey {
		return Conflict("flow %s belongs to %q and the task to %q; they need the same owner", f.ID.Short(), f.OwnerKey,
			t.OwnerKey)
	}
	return nil
}

// LinkTask makes an existing task a part of a managed flow. A flow that
// mirrored the task has no purpose after that, and is deleted.
func (l *Ledger) LinkTask(ctx context.Context, step Step, id task.ID) (task.Flow, error) {
	return l.advance(ctx, step, func(ctx context.Context, tx *Tx, f *task.Flow) error {
		t, err := tx.Load(ctx, id)
		if err != nil {
			return err
		}
		if err := acceptsTask(*f, t.Task); err != nil {
			return err
		}
		if t.ParentFlowID != "" && t.ParentFlowID != f.ID {
			earlier, err := tx.Flow(ctx, t.ParentFlowID)
			switch {
			case err != nil && !errors.Is(err, ErrNotFound):
				return err
			case err == nil && earlier.Mode != task.Mirrored:
				return Conflict("task %s already belongs to flow %s", id.Short(), t.ParentFlowID.Short())
			}
			if err := tx.pruneFlow(ctx, t.ParentFlowID); err != nil {
				return err
			}
		}
		t.ParentFlowID = f.ID
		return tx.Save(ctx, t)
	})
}

// Wait is what a flow stops for. With a blocked task or summary the flow is
// blocked; otherwise it is waiting.
type Wait struct {
	For            json.RawMessage
	BlockedTaskID  task.ID
	BlockedSummary string
}

// WaitFlow pauses a managed flow until its controller resumes it.
func (l *Ledger) WaitFlow(ctx context.Context, step Step, wait Wait) (task.Flow, error) {
	return l.advance(ctx, step, func(ctx context.Context, tx *Tx, f *task.Flow) error {
		f.Status = task.FlowWaiting
		f.Wait = wait.For
		f.BlockedTaskID = wait.BlockedTaskID
		f.BlockedSummary = wait.BlockedSummary
		if f.BlockedTaskID != "" || f.BlockedSummary != "" {
			f.Status = task.FlowBlocked
		}
		if f.BlockedTaskID == "" {
			return nil
		}
		t, err := tx.Task(ctx, f.BlockedTaskID)
		if err == nil && t.ParentFlowID != f.ID {
			return Conflict("task %s is not a part of flow %s; link it first", t.ID.Short(), f.ID.Short())
		}
		return err
	})
}

// ResumeFlow makes a managed flow run again.
func (l *Ledger) ResumeFlow(ctx context.Context, step Step) (task.Flow, error) {
	return l.advance(ctx, step, func(_ context.Context, _ *Tx, f *task.Flow) error {
		f.Status, f.Wait, f.BlockedTaskID, f.BlockedSummary = task.FlowRunning, nil, "", ""
		return nil
	})
}

// FinishFlow ends a managed flow as succeeded or failed.
func (l *Ledger) FinishFlow(ctx context.Context, step Step, status task.FlowStatus) (task.Flow, error) {
	return l.advance(ctx, step, func(_ context.Context, tx *Tx, f *task.Flow) error {
		if status != task.FlowSucceeded && status != task.FlowFailed {
			return Conflict("flow %s can finish as succeeded or failed, not as %q", f.ID.Short(), status)
		}
		endFlow(f, status, tx.Now)
		return nil
	})
}

// CancelFlow stores a cancel for a flow of either mode and for its tasks. From
// then on no task joins it, and it ends with its last active task. One that has
// ended stays as it is, and is an error unless it has an active task.
func (l *Ledger) CancelFlow(ctx context.Context, id task.FlowID) (task.Flow, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (task.Flow, error) {
		f, err := tx.Flow(ctx, id)
		if err != nil {
			return f, err
		}
		// A controller can finish a flow and leave its tasks running.
		if active, err := tx.activeIn(ctx, id); err != nil || len(active) == 0 && unfinished(f) != nil {
			return f, cmp.Or(err, unfinished(f))
		}
		if f.CancelRequestedAt == 0 && unfinished(f) == nil {
			f.UpdatedAt = max(tx.Now, f.UpdatedAt, f.CreatedAt)
			f.CancelRequestedAt = f.UpdatedAt
			if _, err := tx.saveFlow(ctx, f); err != nil {
				return f, err
			}
		}
		// Ended tasks count too: what they started may still run.
		tasks, err := tx.FlowTasks(ctx, id)
		if err != nil {
			return f, err
		}
		for _, t := range tasks {
			if _, err := tx.CancelTree(ctx, t.ID, "cancelled with flow "+id.Short()); err != nil {
				return f, err
			}
		}
		if f, err = tx.Flow(ctx, id); err != nil {
			return f, err
		}
		return tx.settleCancel(ctx, f)
	})
}
