package ledger

import (
	"context"
	"errors"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// MarkRerun notes that an ended task, with its steps if it stands for a flow, has been repeated.
func (tx *Tx) MarkRerun(ctx context.Context, id, as task.ID) error {
	t, err := tx.Load(ctx, id)
	if errors.Is(err, ErrNotFound) || err == nil && !t.Status.Terminal() {
		return nil // It was pruned meanwhile, or it may yet fail in a way that nobody has seen.
	}
	if err != nil {
		return err
	}
	parts, err := tx.parts(ctx, t.Task)
	if err != nil {
		return err
	}
	for _, repeated := range append(parts, t) {
		if repeated != t && repeated.Status == task.Succeeded {
			continue // A resumed flow reuses it.
		}
		repeated.RerunAs, repeated.DeletedRerunStatus = as, ""
		if err := tx.Save(ctx, repeated); err != nil {
			return err
		}
	}
	return nil
}

// LatestRerun follows a task's reruns to the last that is still kept. That is t itself if it has none.
func (r Reader) LatestRerun(ctx context.Context, t task.Task) (task.Task, error) {
	for t.RerunAs != "" {
		next, found, err := r.FindTask(ctx, t.RerunAs)
		if !found {
			return t, err
		}
		t = next
	}
	return t, nil
}

// RepeatedBy returns the tasks of which t is the latest rerun, without the parts that were repeated with them.
func (r Reader) RepeatedBy(ctx context.Context, t task.Task) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE t.rerun_as = $1 AND NOT EXISTS (
		SELECT 1 FROM task_runs p WHERE p.task_id = t.parent_task_id AND p.rerun_as = $1)`+NewestFirstSQL, t.ID)
}

// handOnRerun keeps what a deleted task said about the tasks that it repeated. They get its own rerun
// or, if it was the last, its outcome. Otherwise a clean-up would bring their failures back.
func (tx *Tx) handOnRerun(ctx context.Context, deleted task.Task) error {
	if deleted.RerunAs != "" {
		return tx.Send(ctx, `UPDATE task_runs SET rerun_as = $2, deleted_rerun_status = $3 WHERE rerun_as = $1`,
			deleted.ID, deleted.RerunAs, sqldb.OptText(&deleted.DeletedRerunStatus))
	}
	return tx.Send(ctx, `UPDATE task_runs SET deleted_rerun_status = $2, dismissed_at = COALESCE(dismissed_at, $3)
		WHERE rerun_as = $1`, deleted.ID, sqldb.Text(&deleted.Status), sqldb.OptNumber(&deleted.DismissedAt))
}
