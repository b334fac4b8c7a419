package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// This file reads and writes the table cron_jobs.

// maxJobs bounds the jobs of a ledger, and maxSessionJobs those that an agent adds to a session.
const maxJobs, maxSessionJobs = 100_000, 100

// TopicJobs is woken when a job has a new due time.
const TopicJobs sqldb.Topic = "jobs"

// job is a job as it is stored. Its State lacks NextRunAt and RunningAt, which viewOf works out.
type job struct {
	task.Job
	// dueAt is the earliest due time that has been neither run nor skipped, or zero. It is
	// ledger.Never while the job waits for a boot or a webhook.
	dueAt task.Time
}

// byAgent reports whether an agent added the job, or was the last to edit it.
func (j job) byAgent() bool { return j.State.WakeDepth > 0 }

func (j *job) columns() sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("job_id", sqldb.Text(&j.ID)),
		// If the JSON is damaged, the job keeps what the four columns after it say.
		sqldb.Col("spec_json", sqldb.JSONAlways(&j.JobSpec)),
		sqldb.Col("name", sqldb.Text(&j.Name)),
		sqldb.Col("declaration_key", sqldb.OptText(&j.DeclarationKey)),
		sqldb.Col("session_key", sqldb.OptText(&j.SessionKey)),
		sqldb.Col("queue", sqldb.OptText(&j.Queue)),
		sqldb.Col("enabled", sqldb.Bool(&j.Enabled)),
		sqldb.Col("revision", sqldb.Text(&j.Revision)),
		sqldb.Col("created_at", sqldb.Number(&j.CreatedAt)),
		sqldb.Col("updated_at", sqldb.Number(&j.UpdatedAt)),
		sqldb.Col("due_at", sqldb.OptNumber(&j.dueAt)),
		sqldb.Col("state_json", sqldb.JSONValue(&j.State)),
	}
}

func selectJobs(ctx context.Context, r ledger.Reader, rest string, args ...any) ([]job, error) {
	return sqldb.Select(ctx, r, (*job).columns, `FROM cron_jobs `+rest, args...)
}

func firstJob(ctx context.Context, r ledger.Reader, rest string, args ...any) (j job, found bool, err error) {
	jobs, err := selectJobs(ctx, r, rest, args...)
	if len(jobs) == 0 {
		return job{}, false, err
	}
	return jobs[0], true, nil
}

func findJob(ctx context.Context, r ledger.Reader, id task.JobID) (j job, found bool, err error) {
	return firstJob(ctx, r, `WHERE job_id = $1`, id)
}

// getJob is findJob for a job that must exist.
func getJob(ctx context.Context, r ledger.Reader, id task.JobID) (job, error) {
	j, found, err := findJob(ctx, r, id)
	if !found {
		return j, cmp.Or(err, ledger.NotFound("no job matches %q", id))
	}
	return j, nil
}

// findDuplicate returns the stored job that has a new job's id or its declaration key.
func findDuplicate(ctx context.Context, r ledger.Reader, j job) (stored job, found bool, err error) {
	return firstJob(ctx, r, `WHERE job_id = $1 OR declaration_key = $2`, j.ID, sqldb.OptText(&j.DeclarationKey))
}

// lookup finds the job that a person means by an id, a name, or a unique prefix of an id.
func (c *Jobs) lookup(ctx context.Context, name string) (job, error) {
	if err := input.CheckSize("the id", len(name), input.MaxLabel); err != nil {
		return job{}, err
	}
	name, r := strings.TrimSpace(name), c.Ledger.Reader
	j, notFound := getJob(ctx, r, task.JobID(name))
	if name == "" || !errors.Is(notFound, ledger.ErrNotFound) {
		return j, notFound
	}
	jobs, err := selectJobs(ctx, r, `WHERE name = $1 ORDER BY created_at LIMIT $2`, name, ledger.MaxCandidates)
	if len(jobs) == 0 && err == nil {
		jobs, err = ledger.FindByPrefix(name, "job_id", func(rest string, args ...any) ([]job, error) {
			return selectJobs(ctx, r, `WHERE `+rest, args...)
		})
	}
	switch len(jobs) {
	case 0:
		return j, cmp.Or(err, notFound)
	case 1:
		return jobs[0], nil
	}
	var lines []string
	for _, j := range jobs {
		lines = append(lines, plain.Line(string(j.ID))+"  "+plain.Fit(j.Name, 40)+"  "+describe.Schedule(j.Schedule))
	}
	return j, input.Ambiguous(fmt.Sprintf("%q matches more than one job", name), lines)
}

// AnyEnabled reports whether some job waits for a gateway to run it.
func (c *Jobs) AnyEnabled(ctx context.Context) (bool, error) {
	n, err := c.Ledger.Number(ctx, `SELECT enabled FROM cron_jobs WHERE enabled = 1 LIMIT 1`)
	return n > 0, err
}

// dueJobs returns up to n of the jobs that are due at a time, the most overdue first.
func dueJobs(ctx context.Context, r ledger.Reader, at task.Time, n int) ([]job, error) {
	return selectJobs(ctx, r, `WHERE enabled = 1 AND due_at <= $1 AND `+isNotPaused+` ORDER BY due_at LIMIT $2`, at, n)
}

// nextDue returns when the first job is due, or zero if none ever is.
func nextDue(ctx context.Context, r ledger.Reader) (task.Time, error) {
	due, err := r.Number(ctx,
		`SELECT due_at FROM cron_jobs WHERE enabled = 1 AND due_at < $1 AND `+isNotPaused+` ORDER BY due_at LIMIT 1`,
		ledger.Never)
	return task.Time(due), err
}

// checkNameIsFree refuses a second job with a name, which would do the work twice. An agent sees only
// its session's jobs, and may use the name of a one-shot again once that has come due.
func checkNameIsFree(ctx context.Context, tx *ledger.Tx, j job) error {
	where, args := `WHERE name = $1 AND job_id <> $2`, []any{j.Name, j.ID}
	remedy := "change it with errand cron edit " + describe.Quote(j.Name)
	if j.byAgent() {
		where, args = where+` AND session_key = $3 AND due_at IS NOT NULL`, append(args, j.SessionKey)
		remedy = "change it with the action update"
	}
	other, found, err := firstJob(ctx, tx.Reader, where+` LIMIT 1`, args...)
	if found {
		return ledger.Conflict("there is a %s already; %s, or choose another name", describe.Job(other.Job), remedy)
	}
	return err
}

func insertJob(ctx context.Context, tx *ledger.Tx, j job) error {
	all, err := tx.Number(ctx, `SELECT COUNT(*) FROM cron_jobs`)
	if err != nil {
		return err
	}
	own, err := tx.Number(ctx, `SELECT COUNT(*) FROM cron_jobs WHERE session_key = $1`, j.SessionKey)
	switch {
	case err != nil:
		return err
	case all >= maxJobs:
		return ledger.Conflict("there are %d jobs, which is the limit; remove some", maxJobs)
	case own >= maxSessionJobs && j.byAgent():
		return ledger.Conflict("this session has %d jobs, which is the limit for an agent; remove some", maxSessionJobs)
	}
	tx.WakeOnCommit(TopicJobs)
	jobCopies.Update(ctx, tx, string(j.ID))
	return tx.Insert(ctx, "cron_jobs", j.columns())
}

// saveJob stores what has changed since before. The other columns are left alone, even damaged ones.
func saveJob(ctx context.Context, tx *ledger.Tx, before, j job) error {
	if j.Enabled != before.Enabled || j.dueAt != before.dueAt {
		tx.WakeOnCommit(TopicJobs)
	}
	if !j.hasSettingsOf(before) {
		jobCopies.Update(ctx, tx, string(j.ID))
	}
	return tx.Update(ctx, "cron_jobs", sqldb.Col("job_id", sqldb.Text(&j.ID)),
		j.columns().ChangedFrom(before.columns()))
}

func deleteJob(ctx context.Context, tx *ledger.Tx, id task.JobID) error {
	jobCopies.Update(ctx, tx, string(id))
	if err := tx.Send(ctx, `DELETE FROM cron_deliveries WHERE job_id = $1`, id); err != nil {
		return err
	}
	return tx.Send(ctx, `DELETE FROM cron_jobs WHERE job_id = $1`, id)
}
