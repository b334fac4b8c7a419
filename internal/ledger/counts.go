package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// classCount is how many tasks have one status and runtime.
type classCount struct {
	status  task.Status
	runtime task.Runtime
	count   int
	// settled is how many of them are no issue even if they failed.
	settled int
}

// countByClass counts all tasks. Those that have ended are in the table ended_counts, and are not read.
func (r Reader) countByClass(ctx context.Context) ([]classCount, error) {
	fields := func(g *classCount) []any {
		return []any{sqldb.Text(&g.status), sqldb.Text(&g.runtime), sqldb.Number(&g.count), sqldb.Number(&g.settled)}
	}
	return sqldb.All(ctx, r, fields, `SELECT t.status, t.runtime, COUNT(*), 0 FROM task_runs t
		WHERE `+IsActiveSQL+` GROUP BY t.status, t.runtime
		UNION ALL SELECT status, runtime, CAST(SUM(tasks) AS BIGINT), CAST(SUM(tasks * settled) AS BIGINT)
		FROM ended_counts GROUP BY status, runtime`)
}

// countInserted adds a new row to ended_counts, if it belongs there. Triggers count all later changes.
func (tx *Tx) countInserted(ctx context.Context, t task.Task) error {
	if t.Status.Active() {
		return nil
	}
	return tx.Send(ctx, `INSERT INTO ended_counts (status, runtime, settled, tasks) VALUES ($1, $2, $3, 1)
		ON CONFLICT (status, runtime, settled) DO UPDATE SET tasks = ended_counts.tasks + 1`,
		sqldb.Text(&t.Status), sqldb.Text(&t.Runtime), sqldb.Bool(new(t.IsSettled())))
}
