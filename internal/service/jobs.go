package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// byAgent is what an agent's request for a job adds to a person's.
type byAgent struct {
	// depth is the job's State.WakeDepth.
	depth int
	// approval, if set, is the task that must succeed before the job is enabled.
	approval *ledger.Admission
}

func newRevision() string { return strings.ToLower(rand.Text()[:12]) }

// AddJob adds a job, or edits the one that has its declaration key.
func (s *Service) AddJob(ctx context.Context, in api.PutJob) (api.Job, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.Job{}, err
	}
	j, err := s.addJob(ctx, in, byAgent{})
	return s.answerJob(ctx, j, err)
}

func (s *Service) addJob(ctx context.Context, in api.PutJob, by byAgent) (j ledger.Job, err error) {
	if j.ID, err = input.IDOrNew("id", in.ID); err != nil {
		return j, err
	}
	in.DeclarationKey = strings.TrimSpace(in.DeclarationKey)
	if in.DeclarationKey != "" {
		if declared, found, err := s.Ledger.DeclaredJob(ctx, in.DeclarationKey); err != nil {
			return j, err
		} else if found && declared.ID != j.ID {
			return s.editJob(ctx, declared, in, by)
		}
	}
	defer s.Admission.Lock(task.ID(j.ID))()
	if earlier, err := s.Ledger.Job(ctx, j.ID); !errors.Is(err, ledger.ErrNotFound) {
		return earlier, err
	}
	if in.Schedule.Kind == task.ScheduleEvery {
		in.Schedule.Anchor = cmp.Or(in.Schedule.Anchor, s.Ledger.Now())
	}
	if err := completeNewSchedule(&in.Schedule); err != nil {
		return j, err
	}
	private := privateJob{Spec: in.JobSpec, Secrets: secret.InEnv(task.Strings(in.CallerEnv))}
	if err := s.completeJob(ctx, j.ID, &private); err != nil {
		return j, err
	}
	if j.DueAt, err = s.firstDue(j.ID, private.Spec.Schedule, 0); err != nil {
		return j, err
	}
	j.Revision, j.Enabled = newRevision(), in.Enabled == nil || *in.Enabled
	j.Unnamed = private.Spec.Name == ""
	by.mark(&j)
	if j.JobSpec, err = s.keepPrivate(ctx, j.Job, private); err != nil {
		return j, err
	}
	added, err := s.Ledger.AddJob(ctx, j, by.approval)
	s.tidyJob(ctx, j.ID)
	return added, err
}

func (by byAgent) mark(j *ledger.Job) {
	j.State.WakeDepth = by.depth
	if by.approval != nil {
		j.Enabled, j.State.ApprovalTaskID = false, by.approval.Task.ID
	}
}

// firstDue returns a schedule's first time from now, which is also after the last that
// the job has had, whatever the clock did since.
func (s *Service) firstDue(id task.JobID, sch task.Schedule, last task.Time) (task.Time, error) {
	times, err := schedule.Of(id, sch)
	if err != nil {
		return 0, invalid("%v", err)
	}
	due := times.Next(max(s.Ledger.Now(), last))
	if due == 0 && last == 0 && sch.Kind == task.ScheduleAt {
		// A time such as "in 1s" can pass on its way here, as while a gateway starts.
		due = times.Next(s.Ledger.Now().Add(-time.Minute))
	}
	if due == 0 {
		return 0, invalid("the time %s is in the past; give a later one with --at",
			strings.TrimPrefix(describe.Schedule(sch), "at "))
	}
	return due, nil
}

// EditJob replaces what a job's owner says about it. A run that has started is left alone.
func (s *Service) EditJob(ctx context.Context, lookup string, in api.PutJob) (api.Job, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.Job{}, err
	}
	return s.onJob(ctx, lookup, func(j ledger.Job) (ledger.Job, error) { return s.editJob(ctx, j, in, byAgent{}) })
}

func (s *Service) editJob(ctx context.Context, seen ledger.Job, in api.PutJob, by byAgent) (ledger.Job, error) {
	defer s.Admission.Lock(task.ID(seen.ID))()
	if in.ExpectedRevision != "" && in.ExpectedRevision != seen.Revision {
		return seen, ledger.ErrJobMoved
	}
	private, err := s.restoreJob(ctx, seen.Job, in.JobSpec)
	if err != nil {
		return seen, err
	}
	private.Secrets = append(private.Secrets, secret.InEnv(task.Strings(in.CallerEnv))...)
	spec, was := &private.Spec, seen.Schedule
	spec.DeclarationKey = seen.DeclarationKey
	if spec.Schedule.Kind == task.ScheduleEvery && spec.Schedule.Anchor == 0 {
		spec.Schedule.Anchor = s.Ledger.Now()
		if was.EveryMs == spec.Schedule.EveryMs {
			spec.Schedule.Anchor = was.Anchor
		}
	}
	if spec.Schedule != was {
		if err := completeNewSchedule(&spec.Schedule); err != nil {
			return seen, err
		}
	}
	if spec.Payload.Kind != seen.Payload.Kind && spec.PauseAfter == schedule.DefaultPauseAfter(seen.Payload.Kind) {
		spec.PauseAfter = 0 // The new payload has a default of its own.
	}
	if err := s.completeJob(ctx, seen.ID, &private); err != nil {
		return seen, err
	}
	edited := seen.Job
	edited.Revision = newRevision()
	defer s.tidyJob(ctx, seen.ID)
	if edited.JobSpec, err = s.keepPrivate(ctx, edited, private); err != nil {
		return seen, err
	}
	return s.Ledger.ChangeJob(ctx, seen.ID, by.approval, func(j *ledger.Job) (err error) {
		if j.Revision != seen.Revision {
			return ledger.ErrJobMoved
		}
		enabling := in.Enabled != nil && *in.Enabled
		switch {
		case edited.Schedule != was:
			// A one-shot is disabled by coming due, so whoever gives it a new time means it to run.
			// That is not enough for an agent's job, which may need approval.
			spent := j.DueAt == 0 && j.State.LastDueAt != 0
			if spent && by.depth == 0 && j.State.WakeDepth == 0 {
				j.Enabled, j.State.Missed, j.State.ConsecutiveErrors = true, nil, 0
			}
			j.State.LastDueAt = min(j.State.LastDueAt, s.Ledger.Now())
			j.DueAt, err = s.firstDue(j.ID, edited.Schedule, 0)
		case enabling && (!j.Enabled || j.DueAt <= 0):
			j.DueAt, err = s.firstDue(j.ID, edited.Schedule, j.State.LastDueAt)
		}
		j.JobSpec, j.Revision, j.Unnamed = edited.JobSpec, edited.Revision, spec.Name == ""
		if in.Enabled != nil {
			setEnabled(j, *in.Enabled)
		}
		if in.Enabled != nil && *in.Enabled {
			j.State.ConsecutiveErrors, j.State.BackoffUntil = 0, 0
		}
		by.mark(j)
		return err
	})
}

// setEnabled switches a job as a person says, who then knows how it stands.
func setEnabled(j *ledger.Job, enabled bool) {
	j.Enabled = enabled
	j.State.AutoDisabled, j.State.ApprovalTaskID, j.State.Missed = nil, "", nil
}

// EnableJob lets a job run from now on, and forgets its failures.
func (s *Service) EnableJob(ctx context.Context, lookup string) (api.Job, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.Job{}, err
	}
	return s.onJob(ctx, lookup, func(j ledger.Job) (ledger.Job, error) {
		if j.State.ApprovalTaskID != "" {
			if err := onlyPeople(ctx); err != nil {
				return j, err
			}
		}
		return s.editJob(ctx, j, api.PutJob{JobSpec: j.JobSpec, Enabled: new(true)}, byAgent{})
	})
}

// DisableJob stops a job's schedule. A run that has started is left alone.
func (s *Service) DisableJob(ctx context.Context, lookup string) (api.Job, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.Job{}, err
	}
	return s.onJob(ctx, lookup, func(j ledger.Job) (ledger.Job, error) {
		return s.Ledger.ChangeJob(ctx, j.ID, nil, func(j *ledger.Job) error {
			setEnabled(j, false)
			return nil
		})
	})
}

// RemoveJob deletes a job. Its history stays, and so does a run that has started.
func (s *Service) RemoveJob(ctx context.Context, lookup string) (api.JobRemoved, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.JobRemoved{}, err
	}
	j, err := s.findJob(ctx, lookup)
	if err == nil {
		defer s.Admission.Lock(task.ID(j.ID))()
		err = s.Ledger.RemoveJob(ctx, j.ID)
		s.tidyJob(ctx, j.ID)
	}
	return answer(api.JobRemoved{OK: true, Removed: true, ID: j.ID, Name: j.Name}, err)
}

// ImportJob stores another program's job, disabled, and reports whether it is new. What
// it needs of the config is checked when it is enabled.
func (s *Service) ImportJob(ctx context.Context, job task.Job) (added bool, err error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return false, err
	}
	if err := cmp.Or(normalJob(job.ID, &job.JobSpec), checkJobSize(job.JobSpec)); err != nil {
		return false, err
	}
	job.Revision, job.Enabled, job.CreatedAt = newRevision(), false, cmp.Or(job.CreatedAt, s.Ledger.Now())
	job.UpdatedAt = job.CreatedAt
	defer s.tidyJob(ctx, job.ID)
	if job.JobSpec, err = s.keepPrivate(ctx, job, privateJob{Spec: job.JobSpec}); err != nil {
		return false, err
	}
	stored, err := s.Ledger.ImportJobs(ctx, []ledger.Job{{Job: job}})
	return len(stored) > 0, err
}
