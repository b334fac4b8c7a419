package cron

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// AfterRestore moves each job of a restored backup past the due times that have come since, as it may
// have run at any of them. A one-shot whose run is not among those known is paused, for a person to
// decide. It returns how many jobs there are, and the names of the paused ones.
func AfterRestore(ctx context.Context, tx *ledger.Tx, known []task.Task) (total int, paused []string, err error) {
	jobs, err := selectJobs(ctx, tx.Reader, `ORDER BY created_at, job_id`)
	if err != nil {
		return 0, nil, err
	}
	for _, before := range jobs {
		j := before
		times, err := j.times()
		if err != nil || !j.Enabled || j.dueAt > tx.Now {
			continue // The scheduler reports a broken job, and runs nothing for it.
		}
		j.State.LastDueAt, j.dueAt = before.dueAt, times.Next(tx.Now)
		if j.Schedule.Kind.IsTrigger() {
			j.dueAt = ledger.Never
		}
		j.Enabled = j.dueAt != 0
		isItsRun := func(t task.Task) bool { return t.SourceID == string(j.ID) && t.RunDetail().DueAt == before.dueAt }
		if !j.Enabled && !slices.ContainsFunc(known, isItsRun) {
			paused = append(paused, j.Name)
			j.State.AutoDisabled = &task.AutoDisabled{
				Reason: "it came due after the backup that the ledger was restored from, and may have run",
				At:     tx.Now,
			}
		}
		if err := saveJob(ctx, tx, before, j); err != nil {
			return 0, nil, err
		}
	}
	return len(jobs), paused, nil
}
