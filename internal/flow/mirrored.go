package flow

import (
	"context"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// addMirror gives a new task of a coding agent or a sub-agent a flow of its own, as OpenClaw does.
func addMirror(ctx context.Context, tx *ledger.Tx, t *task.Task) error {
	if !t.IsDelegated() {
		return nil
	}
	t.ParentFlowID = task.FlowID(uuid.NewString())
	f := task.Flow{
		ID: t.ParentFlowID, Mode: task.Mirrored, OwnerKey: t.OwnerKey, Origin: t.Origin,
		Notify: t.Notify, Goal: describe.Title(*t, 500), CreatedAt: t.CreatedAt,
	}
	return insert(ctx, tx, mirror(f, *t))
}

func updateMirror(ctx context.Context, tx *ledger.Tx, f task.Flow, t task.Task) error {
	next := mirror(f, t)
	if next.Status == f.Status && next.UpdatedAt == f.UpdatedAt {
		return nil
	}
	return save(ctx, tx, f, next)
}

// mirror returns a flow with the status and the times of its one task.
func mirror(f task.Flow, t task.Task) task.Flow {
	f.Status = task.FlowStatus(t.Status)
	if t.Status == task.TimedOut {
		f.Status = task.FlowFailed
	}
	f.UpdatedAt = max(t.LastActive(), f.CreatedAt)
	if t.Status.Terminal() {
		f.EndedAt = max(t.EndedAt, f.CreatedAt)
		f.UpdatedAt = f.EndedAt
	}
	return f
}
