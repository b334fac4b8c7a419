package cron

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// This file adds, edits and removes jobs. None of that touches a run that has started.

// errJobChanged reports that a job was edited, removed or fired since it was read.
var errJobChanged = ledger.Conflict("the job changed meanwhile; try again")

// CheckRevision refuses a job that has been edited since someone saw a revision of it. An empty one stands for any.
func CheckRevision(j task.Job, seen string) error {
	if seen == "" || seen == j.Revision {
		return nil
	}
	return ledger.Conflict("the %s has changed since it was shown, so nothing was done; look at it again",
		describe.Job(j))
}

// request asks for a job to be added or edited.
type request struct {
	api.PutJob
	// wakeDepth becomes the job's State.WakeDepth. It is zero if a person asks.
	wakeDepth int
	// approval, if set, is a task that must succeed before the job is enabled.
	approval *ledger.Admission
}

// Add adds a job, or edits the one that has its declaration key.
func (c *Jobs) Add(ctx context.Context, in api.PutJob) (api.Job, error) {
	j, err := c.add(ctx, request{PutJob: in})
	if err != nil {
		return api.Job{}, err
	}
	return c.viewWithSecret(ctx, j)
}

func (c *Jobs) add(ctx context.Context, in request) (j job, err error) {
	if j.ID, err = input.IDOrNew("id", in.ID); err != nil {
		return j, err
	}
	in.DeclarationKey = strings.TrimSpace(in.DeclarationKey)
	if in.DeclarationKey != "" {
		declared, found, err := firstJob(ctx, c.Ledger.Reader, `WHERE declaration_key = $1`, in.DeclarationKey)
		if err != nil {
			return j, err
		}
		if found && declared.ID != j.ID {
			return c.edit(ctx, declared, in)
		}
	}
	defer c.lock(ctx, j.ID)()
	if stored, found, err := findJob(ctx, c.Ledger.Reader, j.ID); found || err != nil {
		return stored, err // The request is a repeat of one that got no answer.
	}
	if j, err = c.revise(ctx, j, in.PutJob); err != nil {
		return j, err
	}
	if j.dueAt, err = j.firstDue(c.Ledger.Now(), 0); err != nil {
		return j, err
	}
	j.Enabled = in.Enabled == nil || *in.Enabled
	return ledger.WriteResult(ctx, c.Ledger, func(ctx context.Context, tx *ledger.Tx) (job, error) {
		if stored, found, err := findDuplicate(ctx, tx.Reader, j); found || err != nil {
			return stored, err
		}
		j.CreatedAt, j.UpdatedAt = tx.Now, tx.Now
		if err := in.finish(ctx, tx, job{}, &j); err != nil {
			return j, err
		}
		return j, insertJob(ctx, tx, j)
	})
}

// Edit replaces all that a job's owner says about it.
func (c *Jobs) Edit(ctx context.Context, name string, in api.PutJob) (api.Job, error) {
	seen, err := c.lookup(ctx, name)
	if err != nil {
		return api.Job{}, err
	}
	j, err := c.edit(ctx, seen, request{PutJob: in})
	switch {
	case err != nil:
		return api.Job{}, err
	case in.RotateSecret || !seen.hasWebhook():
		return c.viewWithSecret(ctx, j)
	}
	return c.view(ctx, j)
}

func (c *Jobs) edit(ctx context.Context, seen job, in request) (job, error) {
	defer c.lock(ctx, seen.ID)()
	if in.ExpectedRevision != "" && in.ExpectedRevision != seen.Revision {
		return seen, errJobChanged
	}
	in.DeclarationKey = seen.DeclarationKey
	revised, err := c.revise(ctx, seen, in.PutJob)
	if err != nil {
		return seen, err
	}
	return c.change(ctx, seen.ID, func(ctx context.Context, tx *ledger.Tx, j *job) (err error) {
		if j.Revision != seen.Revision {
			return errJobChanged
		}
		j.JobSpec, j.Revision = revised.JobSpec, revised.Revision
		enabling := in.Enabled != nil && *in.Enabled
		switch {
		case j.Schedule != seen.Schedule:
			// A one-shot is disabled by coming due, so a person who gives it a new time means it to run.
			// That is not enough for an agent's job, which may need approval.
			hasRunOut := j.dueAt == 0 && j.State.LastDueAt != 0
			if hasRunOut && in.wakeDepth == 0 && !j.byAgent() {
				j.Enabled, j.State.Missed, j.State.ConsecutiveErrors = true, nil, 0
			}
			j.State.LastDueAt = min(j.State.LastDueAt, tx.Now)
			j.dueAt, err = j.firstDue(tx.Now, 0)
		case enabling && (!j.Enabled || j.dueAt <= 0):
			j.dueAt, err = j.firstDue(tx.Now, j.State.LastDueAt)
		}
		if err != nil {
			return err
		}
		if in.Enabled != nil {
			j.setEnabled(enabling)
		}
		if enabling {
			j.forgetFailures()
		}
		return in.finish(ctx, tx, seen, j)
	})
}

// revise returns a new or a stored job with the spec that was asked for, under a new revision. The
// spec is checked, has its defaults, and has its secrets masked and stored apart.
func (c *Jobs) revise(ctx context.Context, j job, in api.PutJob) (job, error) {
	whole, err := c.unmaskEdit(ctx, j, in.JobSpec)
	if err != nil {
		return j, err
	}
	whole.Secrets = append(whole.Secrets, secret.InEnv(task.Strings(in.CallerEnv))...)
	if whole.WebhookSecret, err = c.webhookSecretFor(ctx, j, in); err != nil {
		return j, err
	}
	if whole.WebhookSecret != "" {
		whole.Secrets = append(whole.Secrets, whole.WebhookSecret)
	}
	spec := &whole.Spec
	if spec.Schedule.Kind == task.ScheduleBoot {
		spec.On = cmp.Or(spec.On, c.Ledger.Node()) // It runs on the machine that has booted.
	}
	if err := completeSchedule(&spec.Schedule, j.Schedule, c.Ledger.Now()); err != nil {
		return j, err
	}
	if spec.Payload.Kind != j.Payload.Kind && spec.PauseAfter == defaultPauseAfter(j.Payload.Kind) {
		spec.PauseAfter = 0 // The new payload has a default of its own.
	}
	if err := c.completeSpec(ctx, j.ID, &whole); err != nil {
		return j, err
	}
	j.Revision = newRevision()
	j.JobSpec, err = c.storeSecrets(ctx, j, whole)
	return j, err
}

func newRevision() string { return strings.ToLower(rand.Text()[:12]) }

// finish is the last step of both adding and editing. It notes who asked, checks a name that was
// chosen, and asks for any approval.
func (in request) finish(ctx context.Context, tx *ledger.Tx, before job, j *job) error {
	j.State.WakeDepth = in.wakeDepth
	// A name that errand made up may be another job's too.
	if plain.Line(in.Name) != "" && j.Name != before.Name {
		if err := checkNameIsFree(ctx, tx, *j); err != nil {
			return err
		}
	}
	if in.approval == nil {
		return nil
	}
	j.Enabled, j.State.ApprovalTaskID = false, in.approval.Task.ID
	_, err := tx.Admit(ctx, *in.approval)
	return err
}

// firstDue returns the job's first time after now. That is also after last, its latest due time so
// far, whatever the clock has done since.
func (j job) firstDue(now, last task.Time) (task.Time, error) {
	times, err := schedule.Of(j.ID, j.Schedule)
	if err != nil {
		return 0, input.Invalid("%v", err)
	}
	if j.Schedule.Kind.IsTrigger() {
		return ledger.Never, nil
	}
	due := times.Next(max(now, last))
	if due == 0 && last == 0 && j.Schedule.Kind == task.ScheduleAt {
		// A time such as "in 1s" can pass on its way here, as while a gateway starts.
		due = times.Next(now.Add(-time.Minute))
	}
	if due == 0 {
		return 0, input.Invalid("the time %s is in the past; give a later one with --at",
			strings.TrimPrefix(describe.Schedule(j.Schedule), "at "))
	}
	return due, nil
}

// setEnabled switches a job on request. Whoever asks has seen how it stands, so its warnings go.
func (j *job) setEnabled(enabled bool) {
	j.Enabled = enabled
	j.State.AutoDisabled, j.State.ApprovalTaskID, j.State.Missed = nil, "", nil
}

// Disable stops a job's schedule. Unlike an edit, it works for a job that could no longer run.
func (c *Jobs) Disable(ctx context.Context, name string) (api.Job, error) {
	j, err := c.lookup(ctx, name)
	if err == nil {
		j, err = c.change(ctx, j.ID, func(_ context.Context, _ *ledger.Tx, j *job) error {
			j.setEnabled(false)
			return nil
		})
	}
	if err != nil {
		return api.Job{}, err
	}
	return c.view(ctx, j)
}

// change has apply edit a job as it stands, and withdraws whatever waited on the job as it was.
func (c *Jobs) change(
	ctx context.Context, id task.JobID, apply func(context.Context, *ledger.Tx, *job) error,
) (job, error) {
	return ledger.WriteResult(ctx, c.Ledger, func(ctx context.Context, tx *ledger.Tx) (job, error) {
		before, err := getJob(ctx, tx.Reader, id)
		if err != nil {
			return before, err
		}
		j := before
		if err := apply(ctx, tx, &j); err != nil {
			return j, err
		}
		j.UpdatedAt = max(tx.Now, j.UpdatedAt)
		if err := saveJob(ctx, tx, before, j); err != nil {
			return j, err
		}
		if j.State.ApprovalTaskID != before.State.ApprovalTaskID {
			err = withdrawApproval(ctx, tx, before)
		}
		if err == nil && before.Enabled && !j.Enabled {
			err = skipWaitingRuns(ctx, tx, id, "the job was disabled while this run waited")
		}
		return j, err
	})
}

// Remove deletes a job. Its history stays.
func (c *Jobs) Remove(ctx context.Context, name string) (api.JobRemoved, error) {
	seen, err := c.lookup(ctx, name)
	if err != nil {
		return api.JobRemoved{}, err
	}
	defer c.lock(ctx, seen.ID)()
	err = c.Ledger.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		j, err := getJob(ctx, tx.Reader, seen.ID)
		if err != nil {
			return err
		}
		if err := deleteJob(ctx, tx, j.ID); err != nil {
			return err
		}
		if err := withdrawApproval(ctx, tx, j); err != nil {
			return err
		}
		return skipWaitingRuns(ctx, tx, j.ID, "the job was removed while this run waited")
	})
	return api.JobRemoved{OK: true, Removed: true, ID: seen.ID, Name: seen.Name}, err
}

// lock holds off other changes of a job, which would write and delete the same files. unlock first
// deletes the files that the job has no use for, whether or not the change was stored.
func (c *Jobs) lock(ctx context.Context, id task.JobID) (unlock func()) {
	release := c.Admission.Lock(task.ID(id))
	return func() {
		c.deleteUnusedSecrets(ctx, id)
		release()
	}
}
