package ledger

import (
	"context"
	"time"

	"github.com/errand-run/errand/internal/audit"
	"github.com/errand-run/errand/internal/sqldb"
)

// A message that belongs to no task, such as an agent's reply, has no record to show that it
// failed. Its row in the outbox has the error instead. Once errand has given up on it, the row
// stays until another message reaches its destination, or for keepRefused.
const keepRefused = 24 * time.Hour

// unsentMessages returns, for each destination, the messages that belong to no task, and that errand
// has given up on or has been failing to send for task.DeliveryOverdueAfter.
func (l *Ledger) unsentMessages(ctx context.Context) ([]audit.UnsentMessages, error) {
	rows, err := sqldb.All(ctx, l,
		func(u *audit.UnsentMessages) []any {
			return []any{sqldb.Text(&u.Destination), sqldb.Number(&u.Since), sqldb.Text(&u.Error)}
		},
		`SELECT destination, owed_since, error FROM task_outbox WHERE error IS NOT NULL
		AND (failed = 0 AND owed_since <= $1 OR failed = 1 AND next_attempt_at > $2) ORDER BY destination, event_id`,
		l.overdueSince(), l.Now().Add(-keepRefused))
	var all []audit.UnsentMessages
	for _, row := range rows {
		if len(all) == 0 || all[len(all)-1].Destination != row.Destination {
			all = append(all, row)
		}
		last := &all[len(all)-1]
		last.Count, last.Error = last.Count+1, row.Error
	}
	return all, err
}

// recordMessageFailure notes a failed attempt at a message that belongs to no task.
func (tx *Tx) recordMessageFailure(ctx context.Context, n Notice, a Attempt) error {
	if a.RetryAt != 0 {
		return tx.Send(ctx, `UPDATE task_outbox SET error = $1, attempts = attempts + 1, next_attempt_at = $2
			WHERE event_id = $3`,
			sqldb.Text(&a.Error), a.RetryAt, n.EventID)
	}
	// With no next attempt, that column has the time of the last.
	return tx.Send(ctx, `UPDATE task_outbox SET error = $1, failed = 1, next_attempt_at = $2 WHERE event_id = $3`,
		sqldb.Text(&a.Error), tx.Now, n.EventID)
}

// forgetRefused deletes the refused messages that are past keepRefused, and those to a
// destination that has just been reached, if one is given.
func (tx *Tx) forgetRefused(ctx context.Context, reached string) error {
	return tx.Send(ctx,
		`DELETE FROM task_outbox WHERE error IS NOT NULL AND failed = 1 AND (destination = $1
			OR next_attempt_at <= $2)`,
		reached, tx.Now.Add(-keepRefused))
}
