package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/sqldb"
)

// When a send shows that a whole destination is down or rate-limited, a row in outbox_holds keeps
// all of its notices back until the next attempt.

// updateHold lifts the hold on a destination, or renews it if the attempt calls for one.
func (tx *Tx) updateHold(ctx context.Context, destination string, a Attempt) error {
	err := tx.Send(ctx, `DELETE FROM outbox_holds WHERE destination = $1 OR held_until < $2`, destination, tx.Now)
	if err != nil || !a.Hold || a.RetryAt == 0 {
		return err
	}
	err = tx.Send(ctx, `INSERT INTO outbox_holds (destination, held_until, error) VALUES ($1, $2, $3)`,
		destination, a.RetryAt, sqldb.Text(&a.Error))
	if err != nil {
		return err
	}
	// The results that wait behind the failed notice are not tried, and must say why.
	return tx.UpdateTasks(ctx,
		`UPDATE task_runs AS t SET delivery_error = $1 WHERE t.delivery_error IS NULL AND `+awaitsDelivery+`
		AND t.task_id IN (SELECT o.task_id FROM task_outbox o
		WHERE o.failed = 0 AND o.destination = $2 AND o.next_attempt_at <= $3) RETURNING task_id`,
		sqldb.Text(&a.Error), destination, tx.Now)
}

// copyHoldError gives a task whose result has just been enqueued the error that holds its
// destination up, if there is one.
func (tx *Tx) copyHoldError(ctx context.Context, n Notice) error {
	return tx.UpdateTasks(ctx, `UPDATE task_runs AS t
		SET delivery_error = (SELECT error FROM outbox_holds WHERE destination = $1)
		WHERE t.task_id = $2 AND `+awaitsDelivery+`
		AND EXISTS (SELECT 1 FROM outbox_holds WHERE destination = $1 AND held_until > $3)
		RETURNING task_id`, n.Destination, n.TaskID, tx.Now)
}
