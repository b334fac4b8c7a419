package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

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
