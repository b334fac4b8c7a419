package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/internal/ledger"
)

// admissionTime is far longer than it takes from storing a secret to storing its owner.
const admissionTime = 10 * time.Minute

// deleteUnused deletes the secrets, keys and files that nothing has a use for. Logs go with
// their tasks.
func deleteUnused(ctx context.Context, l *ledger.Ledger) error {
	now := l.Now()
	_, ownerless := l.ExecUnordered(ctx, `DELETE FROM parcels WHERE at < $1 AND owner_id <> $2
		AND NOT EXISTS (SELECT 1 FROM task_runs t WHERE t.task_id = owner_id)
		AND NOT EXISTS (SELECT 1 FROM cron_jobs j WHERE j.job_id = owner_id AND j.revision = kind)`,
		now.Add(-admissionTime), ownerFleet)
	_, old := l.ExecUnordered(ctx, `DELETE FROM file_copies WHERE path IN (SELECT path FROM file_copies
		GROUP BY path HAVING MAX(at) < $1)`, now.Add(-l.Retention().Ended))
	return errors.Join(ownerless, old, deleteUnreadRelays(ctx, l))
}

// deleteUnreadRelays deletes what is kept for the readers of ended tasks that have long been silent.
func deleteUnreadRelays(ctx context.Context, l *ledger.Ledger) error {
	const silent = `kind = $1 AND at < $2 AND EXISTS (SELECT 1 FROM task_runs t WHERE t.task_id = owner_id AND ` +
		ledger.HasEndedSQL + `)`
	since := l.Now().Add(-keepRelay)
	_, outputErr := l.ExecUnordered(ctx, `DELETE FROM log_copies WHERE stream = $3 AND task_id IN (SELECT owner_id
		FROM parcels
		WHERE `+silent+`)`,
		SecretReader, since, StreamRelay)
	_, readerErr := l.ExecUnordered(ctx, `DELETE FROM parcels WHERE `+silent, SecretReader, since)
	return errors.Join(outputErr, readerErr)
}
