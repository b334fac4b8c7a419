package session

import (
	"context"
	"errors"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// restoreMark is stored like the id of a message, with the time of the ledger's last restore.
const restoreMark = "restored from a backup"

// ResetAfterRestore keeps agents from acting again on what they may have read since a backup was made.
func ResetAfterRestore(ctx context.Context, tx *ledger.Tx) error {
	return errors.Join(
		tx.Send(ctx, `UPDATE sessions SET busy = 0, turn_json = NULL WHERE busy = 1 AND task_id IS NULL`),
		tx.Send(ctx, `DELETE FROM session_inbox WHERE for_task_id IS NULL AND role <> $1`, task.RoleTask),
		// The results of tasks stay for the next turn, and wake nobody.
		tx.Send(ctx, `UPDATE session_inbox SET urgency = 0 WHERE for_task_id IS NULL`),
		// A kept coding agent that is in a turn takes no other.
		tx.Send(ctx, `UPDATE sessions SET busy = 1, task_id = t.task_id FROM task_runs t
			WHERE sessions.busy = 0 AND t.child_session_key = sessions.session_key AND t.status = 'running'
			AND t.runner = 'process' AND t.task_id NOT IN (SELECT task_id FROM task_queue)`),
		tx.Send(ctx, `INSERT INTO heard (message_id, at) VALUES ($1, $2)
			ON CONFLICT (message_id) DO UPDATE SET at = $2`, restoreMark, tx.Now),
	)
}

// RestoredAt returns when the ledger was last restored, or zero if that is not remembered.
func RestoredAt(ctx context.Context, r ledger.Reader) (task.Time, error) {
	_, at, err := LastReceived(ctx, r, restoreMark)
	return at, err
}
