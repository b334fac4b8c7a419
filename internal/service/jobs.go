package service

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/task"
)

// This file lets callers reach package cron. A lookup is a job's id, its name, or a unique prefix of its id.

// jobAnswer is answer for a call that looks a job up.
func jobAnswer[T any](result T, err error) (T, error) {
	return result, withHint(err, "errand cron list --all")
}

type baseURLKey struct{}

// ReachedAt says by which address the caller reached the gateway. The URL of a job's webhook starts with it.
func ReachedAt(ctx context.Context, baseURL string) context.Context {
	return context.WithValue(ctx, baseURLKey{}, baseURL)
}

func (s *Service) addWebhookURLs(ctx context.Context, jobs []api.Job) {
	reachedAt, _ := ctx.Value(baseURLKey{}).(string)
	for i, j := range jobs {
		if j.Schedule.Kind == task.ScheduleWebhook {
			jobs[i].WebhookURL = cmp.Or(reachedAt, s.Gateway.URL) + api.WebhookPath + string(j.ID)
		}
	}
}

// showJob returns the jobAnswer for a call whose result is a job.
func (s *Service) showJob(ctx context.Context) func(api.Job, error) (api.Job, error) {
	return func(j api.Job, err error) (api.Job, error) {
		jobs := []api.Job{j}
		s.addWebhookURLs(ctx, jobs)
		return jobAnswer(jobs[0], err)
	}
}

// Job returns one job.
func (s *Service) Job(ctx context.Context, lookup string) (api.Job, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.Job{}, err
	}
	return s.showJob(ctx)(s.Cron.Get(ctx, lookup))
}

// Jobs returns a page of jobs, oldest first.
func (s *Service) Jobs(ctx context.Context, q api.JobQuery) (api.JobPage, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.JobPage{}, err
	}
	page, err := s.Cron.List(ctx, q)
	s.addWebhookURLs(ctx, page.Jobs)
	return answer(page, err)
}

// CronStatus sums up the jobs.
func (s *Service) CronStatus(ctx context.Context) (api.CronStatus, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.CronStatus{}, err
	}
	status, err := s.Cron.Status(ctx)
	status.GatewayRunning = s.Gateway.Running
	return answer(status, err)
}

// JobRuns returns a page of a job's runs. The job may have been removed.
func (s *Service) JobRuns(ctx context.Context, lookup string, q api.RunQuery) (api.RunPage, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.RunPage{}, err
	}
	return jobAnswer(s.Cron.Runs(ctx, lookup, q))
}

// JobHistory returns a page of a job's skipped runs, or of its others. The job may have been removed.
func (s *Service) JobHistory(ctx context.Context, lookup string, q cron.HistoryQuery) (cron.History, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return cron.History{}, err
	}
	return jobAnswer(s.Cron.History(ctx, lookup, q))
}

// AllJobRuns is JobRuns for every job at once.
func (s *Service) AllJobRuns(ctx context.Context, q api.RunQuery) (api.RunPage, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.RunPage{}, err
	}
	return answer(s.Cron.AllRuns(ctx, q))
}

// AsRun returns a task as an entry in its job's history, and the job if that has not been removed.
func (s *Service) AsRun(ctx context.Context, t task.Task) (api.Run, *api.Job, error) {
	if err := Authorize(ctx, ReadJobs); err != nil {
		return api.Run{}, nil, err
	}
	run, job, err := s.Cron.AsRun(ctx, t)
	return run, job, explain(err)
}

// AddJob adds a job, or edits the one that has its declaration key.
func (s *Service) AddJob(ctx context.Context, in api.PutJob) (api.Job, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.Job{}, err
	}
	return s.showJob(ctx)(s.Cron.Add(ctx, in))
}

// EditJob replaces all that a job's owner says about it.
func (s *Service) EditJob(ctx context.Context, lookup string, in api.PutJob) (api.Job, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.Job{}, err
	}
	return s.showJob(ctx)(s.Cron.Edit(ctx, lookup, in))
}

// EnableJob lets a job run from now on, and forgets its failures.
func (s *Service) EnableJob(ctx context.Context, lookup string) (api.Job, error) {
	return s.EnableJobRevision(ctx, lookup, "")
}

// EnableJobRevision is EnableJob for a job as someone has seen it. An empty revision stands for any.
func (s *Service) EnableJobRevision(ctx context.Context, lookup, revision string) (api.Job, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.Job{}, err
	}
	j, err := s.Cron.Get(ctx, lookup)
	if err == nil && j.State.ApprovalTaskID != "" {
		err = onlyPeople(ctx) // Enabling it is as good as approving it.
	}
	if err = cmp.Or(err, cron.CheckRevision(j.Job, revision)); err != nil {
		return jobAnswer(api.Job{}, err)
	}
	in := api.PutJob{JobSpec: j.JobSpec, Enabled: new(true), ExpectedRevision: j.Revision}
	return s.showJob(ctx)(s.Cron.Edit(ctx, string(j.ID), in))
}

// DisableJob stops a job's schedule.
func (s *Service) DisableJob(ctx context.Context, lookup string) (api.Job, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.Job{}, err
	}
	return s.showJob(ctx)(s.Cron.Disable(ctx, lookup))
}

// RemoveJob deletes a job. Its history stays.
func (s *Service) RemoveJob(ctx context.Context, lookup string) (api.JobRemoved, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.JobRemoved{}, err
	}
	return jobAnswer(s.Cron.Remove(ctx, lookup))
}

// RunJob runs a job now. Its schedule does not move.
func (s *Service) RunJob(ctx context.Context, lookup string, in api.RunJob) (api.JobStarted, error) {
	return s.RunJobRevision(ctx, lookup, "", in)
}

// RunJobRevision is RunJob for a job as someone has seen it. An empty revision stands for any.
func (s *Service) RunJobRevision(ctx context.Context, lookup, revision string, in api.RunJob) (api.JobStarted, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.JobStarted{}, err
	}
	return jobAnswer(s.Cron.RunRevision(ctx, lookup, revision, in))
}

// ImportJob stores another program's job, disabled, and reports whether it is new.
func (s *Service) ImportJob(ctx context.Context, job task.Job) (bool, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return false, err
	}
	return answer(s.Cron.Import(ctx, job))
}

// ImportCrontab adds the jobs of a crontab, disabled.
func (s *Service) ImportCrontab(ctx context.Context, in api.ImportCrontab) (api.CrontabImport, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.CrontabImport{}, err
	}
	return answer(s.Cron.ImportCrontab(ctx, in))
}

// EnableAllJobs enables each job that is disabled or paused, and says why any is left.
func (s *Service) EnableAllJobs(ctx context.Context) (api.JobsEnabled, error) {
	if err := Authorize(ctx, ChangeJobs); err != nil {
		return api.JobsEnabled{}, err
	}
	result, err := s.Cron.EnableAll(ctx)
	s.addWebhookURLs(ctx, result.Enabled)
	return answer(result, err)
}

// ReceiveWebhook stores a run for a request to a job's webhook. The job's secret stands in for a token.
func (s *Service) ReceiveWebhook(ctx context.Context, in cron.Incoming) (cron.Received, error) {
	received, err := s.Cron.Receive(ctx, in)
	if _, isRefusal := errors.AsType[*api.Error](err); isRefusal || err == nil {
		return received, err
	}
	// The caller may be a stranger, and the cause may name the gateway's files or its database.
	s.Log.Warn("cannot store a webhook's delivery", "error", err)
	return received, &api.Error{
		Status: http.StatusServiceUnavailable, Code: api.CodeUnavailable,
		Message: "the delivery could not be stored; send it again later",
	}
}
