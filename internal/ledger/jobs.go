package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// maxJobs bounds the jobs of a ledger, and maxSessionJobs those that an agent adds to a session.
const maxJobs, maxSessionJobs = 100_000, 100

// Job is a job as it is stored. Its State lacks NextRunAt and RunningAt, which follow
// from the rest.
type Job struct {
	task.Job
	// DueAt is the earliest due time that has been neither run nor skipped, or zero.
	DueAt task.Time
	// Unnamed marks a new job whose name errand made up, so that it may be another's too. It is not stored.
	Unnamed bool
}

func jobColumns(j *Job) sqldb.Columns {
	return sqldb.Columns{
		sqldb.Col("job_id", sqldb.Text(&j.ID)),
		sqldb.Col("spec_json", sqldb.JSONAlways(&j.JobSpec)),
		sqldb.Col("name", sqldb.Text(&j.Name)),
		sqldb.Col("declaration_key", sqldb.OptText(&j.DeclarationKey)),
		sqldb.Col("session_key", sqldb.OptText(&j.SessionKey)),
		sqldb.Col("enabled", sqldb.Bool(&j.Enabled)),
		sqldb.Col("revision", sqldb.Text(&j.Revision)),
		sqldb.Col("created_at", sqldb.Number(&j.CreatedAt)),
		sqldb.Col("updated_at", sqldb.Number(&j.UpdatedAt)),
		sqldb.Col("due_at", sqldb.OptNumber(&j.DueAt)),
		sqldb.Col("state_json", sqldb.JSONValue(&j.State)),
	}
}

func (r Reader) jobs(ctx context.Context, rest string, args ...any) ([]Job, error) {
	return sqldb.All(ctx, r, func(j *Job) []any { return jobColumns(j).Fields() },
		`SELECT `+jobColumns(&Job{}).Names("")+` FROM cron_jobs `+rest, args...)
}

// Job returns the job with exactly this id.
func (r Reader) Job(ctx context.Context, id task.JobID) (Job, error) {
	jobs, err := r.jobs(ctx, `WHERE job_id = $1`, id)
	if len(jobs) == 0 {
		return Job{}, cmp.Or(err, NotFound("no job matches %q", id))
	}
	return jobs[0], nil
}

// LookupJob finds the job that a person means by an id, a name, or a unique prefix of an id.
func (r Reader) LookupJob(ctx context.Context, token string) (Job, error) {
	token = strings.TrimSpace(token)
	j, notFound := r.Job(ctx, task.JobID(token))
	if token == "" || !errors.Is(notFound, ErrNotFound) {
		return j, notFound
	}
	jobs, err := r.jobs(ctx, `WHERE name = $1 ORDER BY created_at LIMIT $2`, token, MaxCandidates)
	if len(jobs) == 0 && err == nil {
		jobs, err = FindByPrefix(token, "job_id", func(rest string, args ...any) ([]Job, error) {
			return r.jobs(ctx, `WHERE `+rest, args...)
		})
	}
	switch len(jobs) {
	case 0:
		return j, cmp.Or(err, notFound)
	case 1:
		return jobs[0], nil
	}
	return j, &AmbiguousError{Prefix: token, Jobs: jobs}
}

// Jobs returns a session's jobs or, for no session, all jobs, oldest first.
func (r Reader) Jobs(ctx context.Context, sessionKey string) ([]Job, error) {
	if sessionKey != "" {
		return r.jobs(ctx, `WHERE session_key = $1 ORDER BY created_at, job_id`, sessionKey)
	}
	return r.jobs(ctx, `ORDER BY created_at, job_id`)
}

// DeclaredJob returns the job that has a declaration key.
func (r Reader) DeclaredJob(ctx context.Context, key string) (Job, bool, error) {
	jobs, err := r.jobs(ctx, `WHERE declaration_key = $1`, key)
	if len(jobs) == 0 {
		return Job{}, false, err
	}
	return jobs[0], true, nil
}

// DueJobs returns up to n of the jobs that are due at a time, the most overdue first.
func (r Reader) DueJobs(ctx context.Context, at task.Time, n int) ([]Job, error) {
	return r.jobs(ctx, `WHERE enabled = 1 AND due_at <= $1 ORDER BY due_at LIMIT $2`, at, n)
}

// NextJobDue returns when the first job is due, or zero if none ever is.
func (r Reader) NextJobDue(ctx context.Context) (task.Time, error) {
	due, err := r.Number(ctx, `SELECT due_at FROM cron_jobs WHERE enabled = 1 AND due_at < $1
		ORDER BY due_at LIMIT 1`, Never)
	return task.Time(due), err
}

// AddJob stores a new job. If one has its id or its declaration key already, it returns
// that one instead. approval, if set, is the task that State.ApprovalTaskID names.
func (l *Ledger) AddJob(ctx context.Context, j Job, approval *Admission) (Job, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (Job, error) {
		earlier, err := tx.jobs(ctx, `WHERE job_id = $1 OR declaration_key = $2`, j.ID,
			sqldb.OptText(&j.DeclarationKey))
		if err != nil {
			return j, err
		}
		if len(earlier) > 0 {
			return earlier[0], nil
		}
		if err := tx.checkNameIsFree(ctx, j); err != nil {
			return j, err
		}
		j.CreatedAt, j.UpdatedAt = tx.Now, tx.Now
		if err := tx.insertJob(ctx, j); err != nil || approval == nil {
			return j, err
		}
		_, err = tx.Admit(ctx, *approval)
		return j, err
	})
}

// checkNameIsFree refuses a second job with a name, which would do the work twice. An agent sees only
// its session's jobs, and may use the name of a one-shot again once that has come due.
func (tx *Tx) checkNameIsFree(ctx context.Context, j Job) error {
	if j.Unnamed {
		return nil
	}
	where, args := `WHERE name = $1 AND job_id <> $2`, []any{j.Name, j.ID}
	remedy := "change it with errand cron edit " + describe.Quote(j.Name)
	if j.State.WakeDepth > 0 {
		where, args = where+` AND session_key = $3 AND due_at IS NOT NULL`, append(args, j.SessionKey)
		remedy = "change it with the action update"
	}
	others, err := tx.jobs(ctx, where+` LIMIT 1`, args...)
	if len(others) > 0 {
		return Conflict("there is a %s already; %s, or choose another name", describe.Job(others[0].Job), remedy)
	}
	return err
}

func (tx *Tx) insertJob(ctx context.Context, j Job) error {
	all, err := tx.Number(ctx, `SELECT COUNT(*) FROM cron_jobs`)
	if err != nil {
		return err
	}
	own, err := tx.Number(ctx, `SELECT COUNT(*) FROM cron_jobs WHERE session_key = $1`, j.SessionKey)
	switch {
	case err != nil:
		return err
	case all >= maxJobs:
		return Conflict("there are %d jobs, which is the limit; remove some", maxJobs)
	case own >= maxSessionJobs && j.State.WakeDepth > 0:
		return Conflict("this session has %d jobs, which is the limit for an agent; remove some", maxSessionJobs)
	}
	tx.WakeOnCommit(TopicJobs)
	cs := jobColumns(&j)
	return tx.Insert(ctx, "cron_jobs", cs)
}

// ChangeJob has change edit a job as it stands. Runs that have started are left alone.
// approval is as for AddJob.
func (l *Ledger) ChangeJob(ctx context.Context, id task.JobID, approval *Admission, change func(
	*Job,
) error) (Job, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (Job, error) {
		before, err := tx.Job(ctx, id)
		if err != nil {
			return before, err
		}
		j := before
		if err := change(&j); err != nil {
			return j, err
		}
		if j.Name != before.Name {
			if err := tx.checkNameIsFree(ctx, j); err != nil {
				return j, err
			}
		}
		j.UpdatedAt = max(tx.Now, j.UpdatedAt)
		if err := tx.saveJob(ctx, before, j); err != nil {
			return j, err
		}
		if err := tx.dropApproval(ctx, before, j.State.ApprovalTaskID); err != nil {
			return j, err
		}
		if approval != nil {
			if _, err := tx.Admit(ctx, *approval); err != nil {
				return j, err
			}
		}
		if before.Enabled && !j.Enabled {
			return j, tx.skipWaiting(ctx, id, "the job was disabled while this run waited")
		}
		return j, nil
	})
}

func (tx *Tx) saveJob(ctx context.Context, before, j Job) error {
	cs := jobColumns(&j).ChangedFrom(jobColumns(&before))
	if len(cs) == 0 {
		return nil
	}
	if j.Enabled != before.Enabled || j.DueAt != before.DueAt {
		tx.WakeOnCommit(TopicJobs)
	}
	return tx.Update(ctx, "cron_jobs", sqldb.Col("job_id", sqldb.Text(&j.ID)), cs)
}

// RemoveJob deletes a job. Its history stays, and so does a run that has started.
func (l *Ledger) RemoveJob(ctx context.Context, id task.JobID) error {
	return l.Write(ctx, func(ctx context.Context, tx *Tx) error {
		j, err := tx.Job(ctx, id)
		if err != nil {
			return err
		}
		if err := tx.Send(ctx, `DELETE FROM cron_jobs WHERE job_id = $1`, id); err != nil {
			return err
		}
		if err := tx.dropApproval(ctx, j, ""); err != nil {
			return err
		}
		return tx.skipWaiting(ctx, id, "the job was removed while this run waited")
	})
}

// dropApproval withdraws the request for a job's approval, unless that is still the one.
func (tx *Tx) dropApproval(ctx context.Context, j Job, current task.ID) error {
	id := j.State.ApprovalTaskID
	if id != "" && id != current {
		if _, err := tx.Withdraw(ctx, id, "the job was changed before anyone answered"); !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

// followApproval enables the job that a task was to get approved, or says why not.
func (tx *Tx) followApproval(ctx context.Context, t task.Task) error {
	jobs, err := tx.jobs(ctx, `WHERE job_id = $1`, t.SourceID)
	if len(jobs) == 0 || jobs[0].State.ApprovalTaskID != t.ID {
		return err
	}
	j := jobs[0]
	j.State.ApprovalTaskID, j.Enabled = "", t.Status == task.Succeeded
	if !j.Enabled {
		j.State.AutoDisabled = &task.AutoDisabled{Reason: "an agent asked for it, and " + t.Error, At: tx.Now}
	}
	// A job that has run before was taken off its schedule by the agent's edit.
	if !j.Enabled && j.State.LastDueAt != 0 && t.Origin != nil {
		if err := tx.EnqueueMessage(ctx, Content{To: *t.Origin, Text: describe.Paused(j.Job), Plain: true},
			nil); err != nil {
			return err
		}
	}
	return tx.saveJob(ctx, jobs[0], j)
}

// ImportJobs is ImportTasks for jobs.
func (l *Ledger) ImportJobs(ctx context.Context, jobs []Job) ([]Job, error) {
	return WriteResult(ctx, l, func(ctx context.Context, tx *Tx) (added []Job, err error) {
		for _, j := range jobs {
			taken, err := tx.jobs(ctx, `WHERE job_id = $1 OR declaration_key = $2`, j.ID,
				sqldb.OptText(&j.DeclarationKey))
			if err != nil {
				return nil, err
			}
			if len(taken) > 0 {
				continue
			}
			fresh, err := tx.Exec(ctx, `INSERT INTO imports (kind, id) VALUES ('job', $1) ON CONFLICT DO NOTHING`, j.ID)
			if err == nil && fresh > 0 {
				added, err = append(added, j), tx.insertJob(ctx, j)
			}
			if err != nil {
				return nil, err
			}
		}
		return added, nil
	})
}

// isUnfinishedRun is the condition of the index task_runs_unfinished.
const isUnfinishedRun = `t.lane = 'cron' AND t.source_id IS NOT NULL AND t.ended_at IS NULL`

// RunningJobs returns, for each job that has an active run, when the oldest was made.
func (r Reader) RunningJobs(ctx context.Context) (map[task.JobID]task.Time, error) {
	type running struct {
		id    task.JobID
		since task.Time
	}
	rows, err := sqldb.All(ctx, r, func(r *running) []any { return []any{sqldb.Text(&r.id), sqldb.Number(&r.since)} },
		`SELECT t.source_id, t.created_at FROM task_runs t WHERE `+isUnfinishedRun)
	all := map[task.JobID]task.Time{}
	for _, r := range rows {
		all[r.id] = min(r.since, cmp.Or(all[r.id], r.since))
	}
	return all, err
}

// JobRuns is Page for the runs of one job, which may have been removed.
func (r Reader) JobRuns(ctx context.Context, id task.JobID, after Cursor, limit int) ([]task.Task, Cursor, error) {
	var where sqldb.Where
	where.Add(`t.source_id = %s AND t.runtime || '' = 'cron'`, id)
	return r.PageWhere(ctx, where, after, limit)
}

// CountRuns returns how many runs of a job have ended, perhaps with those that are active.
func (r Reader) CountRuns(ctx context.Context, id task.JobID, withActive bool) (int, error) {
	counted := `t.ended_at`
	if withActive {
		counted = `*`
	}
	n, err := r.Number(ctx, `SELECT COUNT(`+counted+`) FROM task_runs t
		WHERE t.source_id = $1 AND t.runtime || '' = 'cron'`, id)
	return int(n), err
}

// staleRunSessions returns the sessions of isolated runs that were last used before a
// time, but for those of jobs that are running.
func (r Reader) staleRunSessions(ctx context.Context, before task.Time) ([]string, error) {
	keys, err := sqldb.All(ctx, r, sqldb.OneText[string],
		`SELECT session_key FROM sessions WHERE session_key LIKE 'agent:%:cron:%:run:%' AND updated_at <= $1
			AND busy = 0`, before)
	if len(keys) == 0 {
		return nil, err
	}
	running, err := r.RunningJobs(ctx)
	return slices.DeleteFunc(keys, func(key string) bool {
		parts := strings.Split(key, ":")
		return len(parts) != 6 || parts[2] != "cron" || parts[4] != "run" || running[task.JobID(parts[3])] != 0
	}), err
}
