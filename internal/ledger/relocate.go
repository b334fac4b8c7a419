package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/sqldb"
)

// CheckEmpty refuses a ledger that has any records, as the target of a move.
func (l *Ledger) CheckEmpty(ctx context.Context) error {
	used, err := l.Number(ctx, `SELECT last_event_id + (SELECT COUNT(*) FROM cron_jobs) + (SELECT COUNT(*)
		FROM api_tokens)
		+ (SELECT COUNT(*) FROM flow_runs) + (SELECT COUNT(*) FROM sessions)
		+ (SELECT COUNT(*) FROM queues WHERE name <> '') FROM event_counter`)
	if used > 0 {
		return Conflict(
			"the database %s has a ledger with records already, and nothing was copied; give an empty database",
			l.Name())
	}
	return err
}

// MoveTo copies a SQLite ledger into an empty one on PostgreSQL. Active tasks become those of the
// target's node, which has their files.
func (l *Ledger) MoveTo(ctx context.Context, target *Ledger) ([]sqldb.TableCount, error) {
	return l.CopyTo(ctx, target.DB, sqldb.Copy{
		Check: target.CheckEmpty,
		Last: `WITH placed AS (UPDATE task_queue SET place = $1
			WHERE not_before < $2 AND lane <> 'free')
			UPDATE task_runs t SET node = $1, placement = NULL, launched = CASE WHEN runner = 'process'
			AND ` + IsUnderwaySQL + ` THEN attempt END
			WHERE ` + IsActiveSQL + ` AND runner NOT IN ('ledger', 'imported')`,
		LastArgs: []any{target.node, int64(Never)},
	})
}
