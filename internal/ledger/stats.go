package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// Totals counts the tasks and the unsent notices at one moment.
type Totals struct {
	Tasks map[Class]int
	// QueuedSince is when the oldest task that lacks only a slot was made, or zero.
	QueuedSince task.Time
	// Notices counts those in the outbox, and EnqueuedAt is when the oldest was enqueued.
	Notices    int
	EnqueuedAt task.Time
}

// Class is the tasks of one status and runtime.
type Class struct {
	Status  task.Status
	Runtime task.Runtime
}

// Totals counts tasks and notices.
func (l *Ledger) Totals(ctx context.Context) (Totals, error) {
	c, _, err := sqldb.First(ctx, l, func(c *Totals) []any {
		return []any{sqldb.Number(&c.Notices), sqldb.OptNumber(&c.EnqueuedAt)}
	},
		`SELECT COUNT(*), MIN(owed_since) FROM task_outbox WHERE failed = 0`)
	if err != nil {
		return c, err
	}
	since, err := l.Number(ctx, `SELECT MIN(t.created_at) FROM task_queue q JOIN task_runs t ON t.task_id = q.task_id
		WHERE t.status = 'queued' AND t.paused_at IS NULL AND q.not_before <= $1
		AND NOT EXISTS (SELECT 1 FROM queues n WHERE n.name IN ('', q.queue) AND n.paused_at IS NOT NULL)`, l.Now())
	if err != nil {
		return c, err
	}
	groups, err := l.countByClass(ctx)
	c.QueuedSince, c.Tasks = task.Time(since), map[Class]int{}
	for _, g := range groups {
		c.Tasks[Class{g.status, g.runtime}] = g.count
	}
	return c, err
}
