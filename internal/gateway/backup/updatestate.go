package backup

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/task"
)

// This file has the parts of an update that concern no one task.

func (u *update) revokeTokens(ctx context.Context) error {
	for _, id := range u.revoked {
		err := u.tx.Send(ctx, `UPDATE api_tokens SET revoked_at = $2 WHERE token_id = $1 AND revoked_at IS NULL`,
			id, u.tx.Now)
		if err != nil {
			return err
		}
	}
	return nil
}

// ensureQueue makes a queue that is newer than the backup. Its limit is not known, and 1 is never too high.
func (u *update) ensureQueue(ctx context.Context, name string) error {
	pauses, err := u.tx.Pauses(ctx)
	if _, exists := pauses[name]; exists || err != nil {
		return err
	}
	return u.tx.SetQueue(ctx, name, 1)
}

// advanceJobs moves each job past the due times that have come since the backup.
func (u *update) advanceJobs(ctx context.Context) (err error) {
	var known []task.Task
	for _, r := range u.runs {
		if r.Admitted != nil && r.Admitted.Task.IsJobRun() {
			known = append(known, r.Admitted.Task)
		}
	}
	u.report.Jobs, u.report.PausedJobs, err = cron.AfterRestore(ctx, u.tx, known)
	return err
}

// skipEventIDs passes over the ids that the old ledger may have given out since the backup. A client
// that follows the events from one of those would otherwise miss the new ones.
func (u *update) skipEventIDs(ctx context.Context) error {
	const mostPerMillisecond = 10
	backupAt, err := u.tx.Number(ctx, `SELECT at FROM task_events ORDER BY event_id DESC LIMIT 1`)
	since := task.Time(backupAt)
	first := slices.IndexFunc(u.runs, func(r run) bool { return r.Admitted != nil })
	if since == 0 && first >= 0 {
		since = u.runs[first].createdAt()
	}
	u.tx.SkipIDs(mostPerMillisecond * int64(max(u.tx.Now-cmp.Or(since, u.tx.Now), 0)))
	return err
}
