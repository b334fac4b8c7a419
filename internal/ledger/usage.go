package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// AddUsage adds a model's usage to a task, which the caller saves, and to the totals of the tasks
// above it.
func (tx *Tx) AddUsage(ctx context.Context, t *TxTask, used task.Usage) error {
	if used == (task.Usage{}) {
		return nil
	}
	t.Usage, t.TreeUsage = t.Usage.Plus(used), t.TreeUsage.Plus(used)
	line, err := tx.Lineage(ctx, t.Task)
	if err != nil {
		return err
	}
	for _, ancestor := range line[1:] {
		above, err := tx.Load(ctx, ancestor.ID)
		if err != nil {
			return err
		}
		above.TreeUsage = above.TreeUsage.Plus(used)
		if err := tx.Save(ctx, above); err != nil {
			return err
		}
	}
	return nil
}

// TaskUsage is one task's own usage.
type TaskUsage struct {
	AgentID string
	// EndedAt is zero while the task is active.
	EndedAt task.Time
	Usage   task.Usage
}

// UsageSince returns the usage of the tasks that have any, and are active or ended at a time or later.
func (r Reader) UsageSince(ctx context.Context, since task.Time) ([]TaskUsage, error) {
	fields := func(u *TaskUsage) []any {
		return []any{sqldb.OptText(&u.AgentID), sqldb.OptNumber(&u.EndedAt), sqldb.JSONValue(&u.Usage)}
	}
	const used = `SELECT t.agent_id, t.ended_at, t.usage_json FROM task_runs t WHERE t.usage_json IS NOT NULL AND `
	return sqldb.All(ctx, r, fields, used+`t.ended_at >= $1 UNION ALL `+used+`t.ended_at IS NULL`, since)
}
