package ledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/task"
)

// Children returns the tasks that a task started, oldest first.
func (r Reader) Children(ctx context.Context, id task.ID) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE t.parent_task_id = $1 ORDER BY t.created_order`, id)
}

// LastChildren returns the newest of the tasks that a task started, oldest first, and how many there are in all.
func (r Reader) LastChildren(ctx context.Context, id task.ID, most int) (last []task.Task, all int, err error) {
	count, countErr := r.Number(ctx, `SELECT COUNT(*) FROM task_runs WHERE parent_task_id = $1`, id)
	last, err = r.SelectTasks(ctx, `WHERE t.parent_task_id = $1 ORDER BY t.created_order DESC LIMIT $2`, id, most)
	slices.Reverse(last)
	return last, int(count), cmp.Or(countErr, err)
}

// parts returns the steps of a flow's own task, or the members of a batch's. Other tasks have none.
func (tx *Tx) parts(ctx context.Context, t task.Task) (parts []*TxTask, err error) {
	if !t.LeadsFlow() && !t.LeadsBatch() {
		return nil, nil
	}
	children, err := tx.Children(ctx, t.ID)
	for _, child := range children {
		part, isLoaded := tx.loaded[child.ID]
		if !isLoaded {
			part = tx.track(child)
		}
		parts = append(parts, part)
	}
	return parts, err
}

// Lineage returns a task and then each task above it.
func (r Reader) Lineage(ctx context.Context, t task.Task) ([]task.Task, error) {
	const longest = 100 // Imported rows could form a loop.
	line := []task.Task{t}
	for t.ParentTaskID != "" && len(line) < longest {
		above, err := r.SelectTasks(ctx, `WHERE t.task_id = $1`, t.ParentTaskID)
		if len(above) == 0 {
			return line, err
		}
		t = above[0]
		line = append(line, t)
	}
	return line, nil
}

// RunsInSession reports whether errand runs the task in a session that it keeps.
func (t *TxTask) RunsInSession() bool { return t.ChildSessionKey != "" && t.Runner.Local() }
