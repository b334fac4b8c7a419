package ledger

import (
	"context"

	"github.com/errand-run/errand/task"
)

// ErrMoved is the answer to a node about an attempt that is no longer its own.
var ErrMoved = Conflict("the task has been taken from this node")

// UnderwayHere returns the tasks that this node must answer for.
func (r Reader) UnderwayHere(ctx context.Context) ([]task.Task, error) {
	return r.SelectTasks(ctx, `WHERE t.status = 'running' AND t.node = $1 AND `+IsUnderwaySQL, r.Node())
}

// MarkLaunched is called just before a process is started whose directory was not made with its task,
// as in a fleet or a batch. From then on the attempt may have run, and is never started anew.
func (l *Ledger) MarkLaunched(ctx context.Context, t task.Task) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		n, err := tx.Exec(ctx, `UPDATE task_runs AS t SET launched = attempt
			WHERE t.task_id = $1 AND t.attempt = $2 AND COALESCE(t.node, '') = $3 AND `+IsUnderwaySQL,
			t.ID, t.Attempt, l.Node())
		if n == 0 && err == nil {
			return ErrMoved
		}
		return err
	})
}

// Launched reports whether MarkLaunched has succeeded for a task's current attempt.
func (r Reader) Launched(ctx context.Context, t task.Task) (bool, error) {
	attempt, err := r.Number(ctx, `SELECT launched FROM task_runs WHERE task_id = $1`, t.ID)
	return attempt > 0 && int(attempt) >= t.Attempt, err
}
