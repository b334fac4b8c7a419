package cron

import (
	"context"
	"os"
	"slices"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// This file carries the jobs, and the ids of their webhooks' deliveries, across a restore.

// jobCopy is a job in the journal. It is written when the job's settings change, and not for each run.
type jobCopy struct {
	Job   task.Job  `json:"job"`
	DueAt task.Time `json:"dueAt"`
}

var jobCopies = ledger.Copies[jobCopy]{
	Dir: "jobs",
	Find: func(ctx context.Context, r ledger.Reader, id string) (jobCopy, bool, error) {
		j, found, err := findJob(ctx, r, task.JobID(id))
		return jobCopy{j.Job, j.dueAt}, found, err
	},
}

var deliveryEntries = ledger.Entries[deliveryRecord]{Dir: "deliveries", Keep: keepDeliveryID}

func (j job) hasSettingsOf(other job) bool {
	return j.Revision == other.Revision && j.Enabled == other.Enabled && j.UpdatedAt == other.UpdatedAt &&
		j.State.ApprovalTaskID == other.State.ApprovalTaskID
}

// Restore brings the jobs of a backup up to date. Its methods are called in the order in which they stand.
type Restore struct {
	Root home.Root

	// Total counts the jobs. MayHaveRun and LackSecrets name those that had to be paused.
	Total                   int
	MayHaveRun, LackSecrets []string

	// enabled are the jobs that are known to have been enabled at the last.
	enabled []task.JobID
}

// Begin makes each job as it last was, and moves it on. known are the runs that have left a trace.
func (r *Restore) Begin(ctx context.Context, tx *ledger.Tx, known []task.Task) error {
	copies, err := jobCopies.Read(ledger.Journal(r.Root.Journal()))
	if err != nil {
		return err
	}
	for _, last := range copies {
		if last.Record == nil {
			err = deleteJob(ctx, tx, task.JobID(last.ID))
		} else {
			err = r.putBack(ctx, tx, job{last.Record.Job, last.Record.DueAt})
		}
		if err != nil {
			return err
		}
	}
	r.MayHaveRun, err = skipDueTimes(ctx, tx, known)
	return err
}

func (r *Restore) putBack(ctx context.Context, tx *ledger.Tx, last job) error {
	stored, found, err := findJob(ctx, tx.Reader, last.ID)
	if err != nil || stored.UpdatedAt > last.UpdatedAt { // A crash can come between a commit and its copy.
		return err
	}
	if last.Enabled {
		r.enabled = append(r.enabled, last.ID)
	}
	if found && stored.hasSettingsOf(last) {
		return nil
	}
	if last.Enabled { // The failures since the backup are about to be counted again.
		last.State.ConsecutiveErrors = min(last.State.ConsecutiveErrors, stored.State.ConsecutiveErrors)
	}
	err = tx.Send(ctx, `DELETE FROM cron_jobs WHERE job_id = $1 OR declaration_key = $2`,
		last.ID, sqldb.OptText(&last.DeclarationKey))
	if err != nil {
		return err
	}
	return tx.Insert(ctx, "cron_jobs", last.columns())
}

// UndoOldPauses follows the repeat of the runs' ends. Those may have paused a job again, which
// somebody had enabled since.
func (r *Restore) UndoOldPauses(ctx context.Context, tx *ledger.Tx) error {
	for _, id := range r.enabled {
		before, found, err := findJob(ctx, tx.Reader, id)
		if err != nil {
			return err
		}
		if !found || before.Enabled || before.dueAt == 0 {
			continue
		}
		j := before
		j.setEnabled(true)
		j.forgetFailures()
		if err := saveJob(ctx, tx, before, j); err != nil {
			return err
		}
	}
	return nil
}

// RememberDeliveries enters the ids of the webhooks' deliveries, so that a repeat starts no second run.
// One whose run was given up before it started is left out, and can be sent again.
func (r *Restore) RememberDeliveries(ctx context.Context, tx *ledger.Tx, neverStarted func(task.ID) bool) error {
	deliveries, err := deliveryEntries.Read(ledger.Journal(r.Root.Journal()))
	if err != nil {
		return err
	}
	for _, d := range deliveries {
		if neverStarted(d.TaskID) {
			continue
		}
		if err := d.store(ctx, tx); err != nil {
			return err
		}
	}
	return tx.Send(ctx, `DELETE FROM cron_deliveries WHERE job_id NOT IN (SELECT job_id FROM cron_jobs)`)
}

// Finish pauses each job whose secrets are gone, since every run of it would fail.
func (r *Restore) Finish(ctx context.Context, tx *ledger.Tx) error {
	jobs, err := selectJobs(ctx, tx.Reader, `ORDER BY created_at, job_id`)
	r.Total = len(jobs)
	files := &Jobs{Root: r.Root}
	for _, before := range jobs {
		if _, err := os.Stat(files.secretsFile(before)); err == nil || !before.Enabled || !before.needsSecrets() {
			continue
		}
		j := before
		j.Enabled = false
		j.State.AutoDisabled = &task.AutoDisabled{
			Reason: "its secrets were gone when the ledger was restored; give them again with errand cron edit",
			At:     tx.Now,
		}
		r.LackSecrets = append(r.LackSecrets, j.Name)
		if err := saveJob(ctx, tx, before, j); err != nil {
			return err
		}
	}
	return err
}

// skipDueTimes moves each job past the due times that have come, as it may have run at any of them.
// A one-shot whose run is not among those known is paused, for a person to decide. It returns their names.
func skipDueTimes(ctx context.Context, tx *ledger.Tx, known []task.Task) (paused []string, err error) {
	jobs, err := selectJobs(ctx, tx.Reader, `ORDER BY created_at, job_id`)
	if err != nil {
		return nil, err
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
			return nil, err
		}
	}
	return paused, nil
}
