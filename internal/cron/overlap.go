package cron

import (
	"cmp"
	"context"
	"fmt"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// This file decides what becomes of a run while earlier ones of its job are active.

// isUnfinishedRun is the condition of the index task_runs_unfinished.
const isUnfinishedRun = `t.lane = 'cron' AND t.source_id IS NOT NULL AND t.ended_at IS NULL`

// whyOverlapSkips returns the reason to skip a new run, or "" if there is none. earlier are the runs
// that were active before the job fired, and active also counts those that it has stored since.
func whyOverlapSkips(policy task.OverlapPolicy, earlier []task.ID, active int) string {
	switch {
	case len(earlier) > 0 && policy == task.OverlapSkip:
		return "the run before it, task " + earlier[0].Short() + ", was still going"
	case active >= task.MaxWaitingRuns:
		return fmt.Sprintf("%d earlier runs were still active, which is the limit", active)
	}
	return ""
}

// activeRuns returns the runs of a job that wait or are still going. One whose runner is gone is
// not going, though it stays unfinished for the grace period.
func activeRuns(ctx context.Context, tx *ledger.Tx, id task.JobID) ([]task.ID, error) {
	return sqldb.All(ctx, tx.Reader, sqldb.OneText[task.ID],
		`SELECT t.task_id FROM task_runs t WHERE `+isUnfinishedRun+` AND t.source_id = $1 AND t.gone_since IS NULL`, id)
}

// Running returns, for each job that has an unfinished run, when the oldest was made.
func Running(ctx context.Context, r ledger.Reader) (map[task.JobID]task.Time, error) {
	type row struct {
		job       task.JobID
		createdAt task.Time
	}
	fields := func(r *row) []any { return []any{sqldb.Text(&r.job), sqldb.Number(&r.createdAt)} }
	rows, err := sqldb.All(ctx, r, fields, `SELECT t.source_id, t.created_at FROM task_runs t WHERE `+isUnfinishedRun)
	since := map[task.JobID]task.Time{}
	for _, r := range rows {
		since[r.job] = min(r.createdAt, cmp.Or(since[r.job], r.createdAt))
	}
	return since, err
}

// refreshActiveRuns records what has become of a job's active runs. Just after a start, a reboot or
// a sleep, the ledger still shows as going a run that is over, and the next would be skipped for it.
func (c *Jobs) refreshActiveRuns(ctx context.Context, id task.JobID) error {
	work, err := c.Ledger.SelectTasks(ctx, `WHERE `+isUnfinishedRun+` AND t.source_id = $1`, id)
	if err != nil {
		return err
	}
	for _, run := range work {
		if run.Status != task.Running || !run.LeadsFlow() {
			continue
		}
		steps, err := c.Ledger.Children(ctx, run.ID)
		if err != nil {
			return err
		}
		work = append(work, steps...)
	}
	return c.Refresh(ctx, work)
}

// lineOf names the line, in the ledger's queue, of the runs that wait for an earlier run of a job.
func lineOf(id task.JobID) string { return "job " + string(id) }

// startWaitingRun starts the run that has waited longest, if no other is under way.
func startWaitingRun(ctx context.Context, tx *ledger.Tx, id task.JobID) error {
	waiting, err := tx.WaitingBehind(ctx, lineOf(id))
	if len(waiting) == 0 {
		return err
	}
	active, err := activeRuns(ctx, tx, id)
	if err != nil || len(active) > len(waiting) {
		return err
	}
	t, err := tx.Load(ctx, waiting[0])
	if err != nil {
		return err
	}
	return tx.Launch(ctx, t, nil)
}

func skipWaitingRuns(ctx context.Context, tx *ledger.Tx, id task.JobID, reason string) error {
	waiting, err := tx.WaitingBehind(ctx, lineOf(id))
	if len(waiting) == 0 {
		return err
	}
	// Clear the line first, or cancelling one run would start the next.
	if err := tx.ClearLine(ctx, lineOf(id)); err != nil {
		return err
	}
	for _, run := range waiting {
		if _, err := tx.CancelTree(ctx, run, describe.Skipped+reason); err != nil {
			return err
		}
	}
	return nil
}
