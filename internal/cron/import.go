package cron

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/cron/crontab"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// This file takes in other programs' jobs, and turns the lines of a crontab into jobs that do what cron did.

// cronPath is the PATH of a crontab that sets none: cron's own, and then what distributions add to it.
const cronPath = "/usr/bin:/bin:/usr/local/bin:/usr/local/sbin:/usr/sbin:/sbin"

// Import stores another program's job, disabled, and reports whether it is new. One that was imported
// before is not, even if it has been removed. What it needs of the config is checked when it is enabled.
func (c *Jobs) Import(ctx context.Context, imported task.Job) (added bool, err error) {
	j := job{Job: imported}
	if err := cmp.Or(normalizeSpec(j.ID, &j.JobSpec), checkSizes(j.JobSpec)); err != nil {
		return false, err
	}
	j.Revision, j.Enabled = newRevision(), false
	j.CreatedAt = cmp.Or(j.CreatedAt, c.Ledger.Now())
	j.UpdatedAt = j.CreatedAt
	defer c.lock(ctx, j.ID)()
	if j.JobSpec, err = c.storeSecrets(ctx, j, unmasked{Spec: j.JobSpec}); err != nil {
		return false, err
	}
	return ledger.WriteResult(ctx, c.Ledger, func(ctx context.Context, tx *ledger.Tx) (bool, error) {
		if _, found, err := findDuplicate(ctx, tx.Reader, j); found || err != nil {
			return false, err
		}
		n, err := tx.Exec(ctx, `INSERT INTO imports (kind, id) VALUES ('job', $1) ON CONFLICT DO NOTHING`, j.ID)
		if n == 0 || err != nil {
			return false, err
		}
		return true, insertJob(ctx, tx, j)
	})
}

// ImportCrontab adds a crontab's jobs, disabled. A job's id follows from its line, so an import that is
// repeated, also after a crash, adds only what is missing.
func (c *Jobs) ImportCrontab(ctx context.Context, in api.ImportCrontab) (api.CrontabImport, error) {
	report := api.CrontabImport{Added: []api.Job{}, NotTaken: []api.CrontabLine{}, Notes: []api.CrontabLine{}}
	entries, err := crontab.Parse(string(in.Text))
	if err != nil {
		return report, input.Invalid("%v", err)
	}
	seen := map[string]int{}
	for _, entry := range entries {
		// A line that stands twice runs twice, perhaps with other variables.
		line := strings.Join([]string{"crontab", entry.Expr, entry.Command, entry.Input}, "\x00")
		seen[line]++
		id := uuid.NewSHA1(uuid.NameSpaceURL, fmt.Append(nil, line, "\x00", seen[line]))

		err := c.importEntry(ctx, task.JobID(id.String()), entry, in, &report)
		if api.HasCode(err, api.CodeInvalid) {
			report.NotTaken = append(report.NotTaken, api.CrontabLine{Line: entry.Line, Message: err.Error()})
		} else if err != nil {
			return report, err
		}
	}
	return report, nil
}

func (c *Jobs) importEntry(
	ctx context.Context, id task.JobID, entry crontab.Entry, in api.ImportCrontab, report *api.CrontabImport,
) error {
	spec, notes, err := specOf(entry, in)
	if err != nil {
		return err
	}
	spec.On = c.Ledger.Node() // A crontab's commands and files are those of one machine.
	added, err := c.Import(ctx, task.Job{ID: id, JobSpec: spec})
	if err != nil {
		return err
	}
	stored, found, err := findJob(ctx, c.Ledger.Reader, id)
	if err != nil {
		return err
	}
	if added && found {
		report.Added = append(report.Added, viewOf(stored, 0, 0))
	} else {
		report.Existing++
		notes = c.compareWithImported(ctx, stored, found, spec)
	}
	for _, note := range notes {
		report.Notes = append(report.Notes, api.CrontabLine{Line: entry.Line, Message: note})
	}
	return nil
}

// compareWithImported says how the job that an earlier import made differs from what its line says now.
func (c *Jobs) compareWithImported(ctx context.Context, stored job, found bool, now task.JobSpec) (notes []string) {
	if !found {
		return []string{"it was imported before, and its job has been removed; errand cron add makes a new one"}
	}
	whole, _ := c.unmask(ctx, stored) // If its secrets are gone, it differs too.
	was := whole.Spec
	if !maps.Equal(was.Payload.Env, now.Payload.Env) || was.Payload.Path != now.Payload.Path || was.On != now.On {
		return []string{fmt.Sprintf("it was imported before, with other variables or on another node, and is left as "+
			"it is; see errand cron show %s", stored.quotedID())}
	}
	return nil
}

// specOf returns the job for a line, and what its owner should know of it.
func specOf(entry crontab.Entry, in api.ImportCrontab) (spec task.JobSpec, notes []string, err error) {
	if entry.Err != nil {
		return spec, nil, input.Invalid("%v", entry.Err)
	}
	env := entry.Env
	path, shell := cmp.Or(env["PATH"], cronPath), cmp.Or(env["SHELL"], "/bin/sh")
	if in.System || startsWithUser(entry.Command, path) {
		return spec, nil, input.Invalid("it names the user %.40s to run as, as a system crontab does, and errand runs "+
			"work only as its own user; take that column out", strings.Fields(entry.Command)[0])
	}
	home, _ := os.UserHomeDir()
	delete(env, "PATH")
	delete(env, "LOGNAME") // Cron does not let a crontab set it.
	env["SHELL"] = shell
	spec.Payload = task.Payload{
		Kind: task.PayloadCommand, Argv: []string{shell, "-c", entry.Command}, Input: entry.Input,
		Dir: cmp.Or(env["HOME"], home), Path: path, Env: env,
	}

	// Cron neither makes up a run nor waits for the last one.
	spec.Missed, spec.Overlap = task.MissedSkip, task.OverlapAllow
	spec.Schedule = scheduleOf(entry, in.TZ)

	notes = entry.Notes
	mailTo, namesMail := env["MAILTO"]
	if entry.OnlyFailures || namesMail && mailTo == "" {
		spec.Delivery.Mode = task.DeliverNone
	} else if namesMail {
		notes = append(notes, "errand sends no mail to MAILTO; the output goes to the owner's chat or to [notify]")
	}
	if strings.ContainsAny(path+env["HOME"], "$~") {
		notes = append(notes, "as in cron, a $ or a ~ in its PATH or HOME is not expanded")
	}
	return spec, notes, nil
}

func scheduleOf(entry crontab.Entry, usualZone string) task.Schedule {
	if isReboot(entry.Expr) {
		return task.Schedule{Kind: task.ScheduleBoot}
	}
	delay, _ := strconv.Atoi(entry.Env["RANDOM_DELAY"]) // In minutes. Cron too ignores what is no number.
	return task.Schedule{
		Kind: task.ScheduleCron, Expr: entry.Expr, TZ: cmp.Or(entry.Env["CRON_TZ"], usualZone),
		StaggerMs: int64(delay) * time.Minute.Milliseconds(),
	}
}

// startsWithUser reports whether a command's first word is the user column of a system crontab.
// Some users, such as mail and git, share their name with a program, which then counts.
func startsWithUser(command, path string) bool {
	words := strings.Fields(command)
	if len(words) < 2 || strings.HasPrefix(words[1], "-") {
		return false
	}
	if _, err := user.Lookup(words[0]); err != nil {
		return false
	}
	for _, dir := range filepath.SplitList(path) {
		if _, err := exec.LookPath(filepath.Join(dir, words[0])); err == nil {
			return false
		}
	}
	return true
}

// EnableAll enables each disabled job that can be, and says why any other is left.
func (c *Jobs) EnableAll(ctx context.Context) (api.JobsEnabled, error) {
	result := api.JobsEnabled{Enabled: []api.Job{}, Left: []api.JobLeft{}}
	jobs, err := selectJobs(ctx, c.Ledger.Reader, `WHERE enabled = 0 ORDER BY created_at, job_id`)
	if err != nil {
		return result, err
	}
	for _, j := range jobs {
		hasRunOut := j.Schedule.Kind == task.ScheduleAt && j.dueAt == 0 && j.State.LastDueAt != 0
		if hasRunOut {
			continue
		}
		enabled, err := c.enableUnnamed(ctx, j)
		switch {
		case err == nil:
			result.Enabled = append(result.Enabled, viewOf(enabled, 0, 0))
		case api.HasCode(err, api.CodeInvalid):
			result.Left = append(result.Left, api.JobLeft{ID: j.ID, Name: j.Name, Reason: err.Error()})
		default:
			return result, err
		}
	}
	return result, nil
}

// enableUnnamed enables a job that nobody has picked out, and so cannot stand for a person's approval.
func (c *Jobs) enableUnnamed(ctx context.Context, j job) (job, error) {
	if j.byAgent() && j.Payload.Kind.StartsProcesses() {
		return j, input.Invalid("an agent asked for it; if you approve of it, run errand cron enable %s", j.quotedID())
	}
	return c.edit(ctx, j, request{PutJob: api.PutJob{JobSpec: j.JobSpec, Enabled: new(true)}})
}
