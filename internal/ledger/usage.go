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

// Ticket returns what SaveTicket stored for a task.
func (r Reader) Ticket(ctx context.Context, id task.ID) (string, error) {
	ticket, _, err := sqldb.First(ctx, r, sqldb.OneText[string], `SELECT ticket FROM task_runs WHERE task_id = $1`, id)
	return ticket, err
}

// SaveTicket stores what is needed to take up a paid media job after a restart, without paying again.
func (l *Ledger) SaveTicket(ctx context.Context, id task.ID, ticket string) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		return tx.Send(ctx, `UPDATE task_runs SET ticket = $1 WHERE task_id = $2`, ticket, id)
	})
}
