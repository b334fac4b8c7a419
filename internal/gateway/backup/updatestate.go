package backup

import (
	"cmp"
	"context"
	"slices"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/sqldb"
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

// advanceJobs moves each job past the due times that have come since the backup, as it may have run
// at any of them. A one-shot with no trace of its run is paused, for a person to decide.
func (u *update) advanceJobs(ctx context.Context) error {
	type dueTime struct {
		job task.JobID
		at  task.Time
	}
	fired := map[dueTime]bool{}
	for _, r := range u.runs {
		if r.Admitted != nil && r.Admitted.Task.IsJobRun() {
			fired[dueTime{task.JobID(r.Admitted.Task.SourceID), r.Admitted.Task.RunDetail().DueAt}] = true
		}
	}
	jobs, err := u.tx.Jobs(ctx, "")
	if err != nil {
		return err
	}
	u.report.Jobs = len(jobs)
	for _, j := range jobs {
		times, err := schedule.Of(j.ID, j.Schedule)
		if err != nil || !j.Enabled || j.DueAt <= 0 || j.DueAt > u.tx.Now {
			continue // The scheduler reports a broken job, and runs nothing for it.
		}
		next := times.Next(u.tx.Now)
		if next == 0 && !fired[dueTime{j.ID, j.DueAt}] {
			u.report.PausedJobs = append(u.report.PausedJobs, j.Name)
			j.State.AutoDisabled = &task.AutoDisabled{
				Reason: "it came due after the backup that the ledger was restored from, and may have run",
				At:     u.tx.Now,
			}
		}
		j.State.LastDueAt = j.DueAt
		err = u.tx.Update(ctx, "cron_jobs", sqldb.Col("job_id", sqldb.Text(&j.ID)), sqldb.Columns{
			sqldb.Col("due_at", sqldb.OptNumber(&next)),
			sqldb.Col("enabled", sqldb.Bool(new(next != 0))),
			sqldb.Col("state_json", sqldb.JSONAlways(&j.State)),
		})
		if err != nil {
			return err
		}
	}
	return nil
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
