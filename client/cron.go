package client

import (
	"cmp"
	"context"
	"strconv"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func jobPath(lookup, action string) string { return "/v1/cron/jobs/" + segment(lookup) + action }

// Job returns the job that a lookup names: an id, a name, or a unique prefix of an id.
func (c *Client) Job(ctx context.Context, lookup string) (api.Job, error) {
	return get[api.Job](ctx, c, jobPath(lookup, ""), nil)
}

// Jobs returns a page of jobs, oldest first.
func (c *Client) Jobs(ctx context.Context, q api.JobQuery) (api.JobPage, error) {
	return get[api.JobPage](ctx, c, "/v1/cron/jobs",
		params("all", strconv.FormatBool(q.All), "agentId", q.AgentID, "limit", strconv.Itoa(q.Limit), "offset",
			strconv.Itoa(q.Offset)))
}

// JobRuns returns a page of a job's runs. The job may have been removed.
func (c *Client) JobRuns(ctx context.Context, lookup string, q api.RunQuery) (api.RunPage, error) {
	return get[api.RunPage](ctx, c, jobPath(lookup, "/runs"), params(
		"runId", q.RunID, "status", string(q.Status), "deliveryStatus", string(q.Delivery), "query", q.Text,
		"active", strconv.FormatBool(q.Active), "oldestFirst", strconv.FormatBool(q.OldestFirst),
		"limit", strconv.Itoa(q.Limit), "offset", strconv.Itoa(q.Offset)))
}

// CronStatus sums up the jobs.
func (c *Client) CronStatus(ctx context.Context) (api.CronStatus, error) {
	return get[api.CronStatus](ctx, c, "/v1/cron", nil)
}

// AddJob adds a job, or edits the one that has its declaration key.
func (c *Client) AddJob(ctx context.Context, in api.PutJob) (api.Job, error) {
	in.ID = cmp.Or(in.ID, task.JobID(uuid.NewString()))
	return post[api.Job](ctx, c, repeatable, "/v1/cron/jobs", in)
}

// EditJob replaces what a job's owner says about it. A run that has started is left alone.
func (c *Client) EditJob(ctx context.Context, lookup string, in api.PutJob) (api.Job, error) {
	return post[api.Job](ctx, c, once, jobPath(lookup, "/edit"), in)
}

// EnableJob lets a job run, and forgets its failures.
func (c *Client) EnableJob(ctx context.Context, lookup string) (api.Job, error) {
	return post[api.Job](ctx, c, repeatable, jobPath(lookup, "/enable"), struct{}{})
}

// EnableAllJobs enables each job that is disabled or paused, and says why any is left.
func (c *Client) EnableAllJobs(ctx context.Context) (api.JobsEnabled, error) {
	return post[api.JobsEnabled](ctx, c, repeatable, "/v1/cron/enable", struct{}{})
}

// ImportCrontab adds the jobs of a crontab, disabled. A line that was imported before adds nothing.
func (c *Client) ImportCrontab(ctx context.Context, in api.ImportCrontab) (api.CrontabImport, error) {
	return post[api.CrontabImport](ctx, c, repeatable, "/v1/cron/import", in)
}

// DisableJob stops a job's schedule.
func (c *Client) DisableJob(ctx context.Context, lookup string) (api.Job, error) {
	return post[api.Job](ctx, c, repeatable, jobPath(lookup, "/disable"), struct{}{})
}

// RemoveJob deletes a job, and keeps its history.
func (c *Client) RemoveJob(ctx context.Context, lookup string) (api.JobRemoved, error) {
	return post[api.JobRemoved](ctx, c, once, jobPath(lookup, "/remove"), struct{}{})
}

// RunJob runs a job now.
func (c *Client) RunJob(ctx context.Context, lookup string, in api.RunJob) (api.JobStarted, error) {
	in.TaskID = cmp.Or(in.TaskID, task.ID(uuid.NewString()))
	return post[api.JobStarted](ctx, c, repeatable, jobPath(lookup, "/run"), in)
}
